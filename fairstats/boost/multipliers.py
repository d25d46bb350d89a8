"""Steering boosted trees to their bounds.

Each inequality is a contrast of groups' means, and has a multiplier. The multipliers add a smoothed form of the
contrasts to the trees' gradients. After each round they are set again from the scores out of fold, by a proportional
and an integral term. The training scores would not do, as trees can meet any bound on rows that they have seen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairstats.boost.boosters import SAMPLE, Boosters, Push
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.contrasts.smoothing import sigmoid
from fairstats.bounds.decisions import Decision
from fairstats.bounds.new_rows.margins import badness, held_limits, margins, mean_covariance, too_few
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio, split
from fairstats.families.base import Family

# The sigmoid's width is half the distance between the quantiles this far either side of the cutoff. A linear model's
# is narrower, but trees would then learn the few rows near the cutoff by heart.
WINDOW = 0.15
# The proportional and the integral gain, for rates and for means. A rate answers a multiplier more slowly.
GAINS = {True: (25.0, 15.0), False: (1.0, 0.3)}
# The multipliers aim this far inside a limit, as a rate or as a share of the predictions' spread. While one is not met
# they aim further, by this share of its worst shortfall: creeping up to it would take many rounds of fitting noise.
CUSHION, BEYOND = 0.001, 0.3
# Trees go on moving the rates long after a multiplier has stopped rising. So it answers to where a slack is heading:
# its value, plus this multiple of its lead over its own mean in about so many recent rounds.
LEAD, MEMORY = 3.0, 8
# Under confidence=, the limits are set again after so many rounds, from so many draws of the sampling error.
REFRESH, DRAWS = 10, 2_000
SCORE = np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class GroupRates:
    """Some scores' decision, each row's `outcomes` under each part, and the groups' `means` of those."""

    rows: Rows
    decision: Decision | None
    outcomes: list[Array]
    means: list[Array]


class MultiplierController:
    """`asked` has an array of limits for each part. Under `confidence` the `limits` that it steers to are tighter.

    `balance` gives the shift that the finished model's scores will get, which changes its means.
    """

    def __init__(
        self,
        parts: Sequence[Contrasts],
        asked: list[Array],
        rows: Rows,
        family: Family,
        decision: Decision | None,
        confidence: float | None,
        clusters: Array | None,
        balance: Callable[[Array], float],
    ) -> None:
        self.parts, self.asked, self.limits, self.rows, self.family = parts, asked, asked, rows, family
        self.decision, self.confidence, self.clusters, self.averaging = decision, confidence, clusters, np.zeros(1)
        self.totals = [part.groups.sums(rows, np.ones(len(rows))) for part in parts]
        self.integrals = [np.zeros(len(part)) for part in parts]
        self.recent: list[Any] = [None] * len(parts)
        self.worst = [np.zeros(len(part)) for part in parts]
        self.at_fault: list[Array] = []
        self.balance = balance
        self.sample = slice(None, None, len(rows) // SAMPLE + 1)

    def judge(self, scores: Array) -> GroupRates:
        rows = self.rows.scored(scores)
        decision = self.decision and self.decision.fixed(rows, SCORE)
        outcomes = [
            decision.favours(scores).astype(float)
            if decision and part.bound.decides
            else self.family.mean(scores + self.balance(scores))
            for part in self.parts
        ]
        means = [
            ratio(part.groups.sums(rows, its), total)
            for part, its, total in zip(self.parts, outcomes, self.totals, strict=True)
        ]
        return GroupRates(rows, decision, outcomes, means)

    def values(self, judged: GroupRates) -> list[Array]:
        return [part.compare(means) for part, means in zip(self.parts, judged.means, strict=True)]

    def _slacks(self, judged: GroupRates) -> list[Array]:
        contrasts = (part.contrast(limits) for part, limits in zip(self.parts, self.limits, strict=True))
        return [matrix @ means + constant for (matrix, constant), means in zip(contrasts, judged.means, strict=True)]

    def slacks(self, judged: GroupRates, boosters: Boosters) -> list[Array]:
        """Out of fold. Where the plain model fell short, the boosters' average must meet the limit on the rows too.

        With coarse predictors it may not: four boosters can split a tie that their average cannot.
        """
        if self.confidence is not None and (self.limits is self.asked or not boosters.rounds % REFRESH):
            self._tighten(judged, boosters, self.confidence)
        found = self._slacks(judged)
        self.at_fault = self.at_fault or [each < 0 for each in found]
        if min(each.min() for each in found) < 0:
            return found
        own = self._slacks(self.judge(boosters.scores.mean(axis=0)))
        return [np.where(fault, np.minimum(a, b), a) for a, b, fault in zip(found, own, self.at_fault, strict=True)]

    def overshoot(self, slacks: list[Array]) -> float:
        """The most by which a bound on rates that is being pushed is passed. Under confidence none is counted."""
        spare = [
            its[pushes > 0]
            for part, its, pushes in zip(self.parts, slacks, self.integrals, strict=True)
            if part.bound.decides
        ]
        return 0.0 if self.confidence else float(np.concatenate([[0.0], *spare]).max())

    @property
    def too_few(self) -> str:
        assert self.confidence is not None
        if self.clusters is not None:
            return too_few(self.confidence, self.clusters.max() + 1, "clusters")
        return too_few(
            self.confidence, len(self.rows) if self.rows.counts is None else int(self.rows.counts.sum()), "rows"
        )

    def _tighten(self, judged: GroupRates, boosters: Boosters, confidence: float) -> None:
        """By the sampling error of the values out of fold, and by what averaging the boosters does to them.

        One booster's noise evens out groups' rates a little, and the average of four has less of it.
        """
        here = badness(self.parts, self.values(judged))
        *single, average = (
            badness(self.parts, self.values(self.judge(each)))
            for each in (*boosters.scores, boosters.scores.mean(axis=0))
        )
        self.averaging = (self.averaging + np.nan_to_num(average - np.mean(single, axis=0), posinf=0, neginf=0)) / 2
        covariance = mean_covariance([part.groups for part in self.parts], self.rows, judged.outcomes, self.clusters)
        errors = np.random.default_rng(0).multivariate_normal(
            0 * covariance[0], covariance, DRAWS, "ignore", method="eigh"
        )
        by_part = split(errors.T, list(map(len, judged.means)))
        drawn = [
            part.compare(means[:, None] + its)
            for part, means, its in zip(self.parts, judged.means, by_part, strict=True)
        ]
        optimism = np.clip(np.nan_to_num(badness(self.parts, drawn).T - here), -1e6, 1e6)
        every = margins(optimism, badness(self.parts, self.asked) - here, confidence) + np.maximum(self.averaging, 0)
        self.limits = held_limits(self.parts, self.asked, self.values(judged), every, self.too_few)

    def steer(self, judged: GroupRates, slacks: list[Array], noise: tuple[float, float]) -> Push | None:
        """Set the multipliers, and give their part of the next round's gradients. `noise` is the boosters'."""
        pulls, count = {True: np.zeros(len(self.rows)), False: np.zeros(len(self.rows))}, self.rows.mass.sum()
        for at, (part, slack) in enumerate(zip(self.parts, slacks, strict=True)):
            decides, matrix = part.bound.decides, part.contrast(self.limits[at])[0]
            (proportional, integral), shares = GAINS[decides], self.totals[at] / count
            unit = 1.0 if decides else judged.outcomes[at].std()
            self.worst[at] = np.maximum(self.worst[at], -slack)
            cushion = CUSHION * unit + BEYOND * self.worst[at] * (slack < 0)
            self.recent[at] = slack if self.recent[at] is None else self.recent[at] + (slack - self.recent[at]) / MEMORY
            ahead = slack + LEAD * (slack - self.recent[at])
            # A small group's rows each pull harder, so its multiplier moves less. Many at once share the gain.
            short = (cushion - ahead) / (matrix**2 @ (1 / shares)) / max(np.sqrt((slack < 0).sum() / 2), 1)
            self.integrals[at] = np.maximum(self.integrals[at] + integral * short, 0)
            multipliers = np.maximum(self.integrals[at] + proportional * short, 0)
            if multipliers.any():
                pulls[decides] += part.groups.members(self.rows).T @ (multipliers @ matrix / shares)
        pushes = [self._on_rates(judged, pulls[True], noise[0])] if pulls[True].any() else []
        pushes += [self._on_means(judged, pulls[False], noise[1])] if pulls[False].any() else []
        if len(pushes) < 2:
            return next(iter(pushes), None)
        return lambda scores: tuple(map(np.add, *(each(scores) for each in pushes)))

    def _on_rates(self, judged: GroupRates, pull: Array, noise: float) -> Push:
        """In units of the gradient's own noise, which the pull must stand out from to be learned."""
        rule, weights = judged.decision, self.rows.weights
        assert rule is not None and rule.selected is not None
        below = 1 - rule.selected if rule.high else rule.selected
        window = float(np.clip(min(below, 1 - below) * 0.75, WINDOW / 10, WINDOW))
        low, high, bottom, top = judged.rows.quantiles(
            SCORE, np.clip([below - window, below + window, 0.02, 0.98], 0, 1)
        )
        width = float(max((high - low) / 2, 0.02 * (top - bottom)) or 1.0)
        pull = (rule.sign * noise * pull).astype(np.float32)

        def push(scores: Array) -> tuple[Array, Array]:
            cutoff = rule.cutoff
            if rule.select is not None:
                some = None if weights is None else weights[self.sample]
                cutoff = np.quantile(scores[self.sample], below, weights=some, method="inverted_cdf")
            slopes = sigmoid(np.multiply(scores - cutoff, 1 / width, dtype=np.float32))[1]
            near = slopes if weights is None else slopes * weights
            # With the share fixed, a row that is favoured takes the place of a typical one at the cutoff.
            force = slopes * (pull if rule.select is None else pull - np.float32(np.sum(near * pull) / near.sum()))
            return force, np.abs(force) * np.float32(0.25 / width)

        return push

    def _on_means(self, judged: GroupRates, pull: Array, curvature: float) -> Push:
        def slopes(scores: Array) -> Array:
            step = 1e-5 * (1 + np.abs(scores))
            return (self.family.mean(scores + step) - self.family.mean(scores - step)) / (2 * step)

        scale = curvature / self.rows.average(slopes(judged.rows.linear(SCORE)) ** 2)

        def push(scores: Array) -> tuple[Array, Array]:
            force = scale * pull * slopes(scores)
            return force, np.abs(force) * (0.0 if self.family.least_squares else 1.0)

        return push
