"""Steering boosted trees to their bounds.

Each inequality is a contrast of groups' means, and has a multiplier. The multipliers add a smoothed form of the
contrasts to the trees' gradients. After each round they are set again from the scores out of fold, by a proportional
and an integral term. The training scores would not do, as trees can meet any bound on rows that they have seen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fairstats.boost.boosters import Boosters, DerivativeSizes, Penalty
from fairstats.boost.training.penalties import SCORE, mean_penalty, rate_penalty, total_penalty
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.decisions import Decision
from fairstats.bounds.new_rows.margins import badness, margins, mean_covariance, tightened_limits, too_few
from fairstats.bounds.rows import Rows
from fairstats.core.arrays import Array, ratio, split
from fairstats.errors import InfeasibleError, InputError, TooFewRows
from fairstats.families.base import Family
from fairstats.model.bounding import unmet

# The proportional and the integral gain. A rate answers a multiplier more slowly than a mean does.
RATE_GAINS = (25.0, 15.0)
MEAN_GAINS = (1.0, 0.3)
# The multipliers aim this far inside a limit, as a rate or as a share of the predictions' spread.
CUSHION = 0.001
# While a limit is not met they aim further, by this share of its worst shortfall: creeping up to it would take many
# rounds of fitting noise.
BEYOND = 0.3
# Trees go on moving the rates long after a multiplier has stopped rising. So it answers to where a slack is heading:
# its value, plus LEAD times its lead over its own mean in about the last MEMORY rounds.
LEAD = 3.0
MEMORY = 8
# Under confidence=, the limits are set again every REFRESH rounds, from DRAWS draws of the sampling error.
REFRESH = 10
DRAWS = 2_000


@dataclass(frozen=True, eq=False)
class GroupRates:
    """How the groups fare under some scores. Each list has an array for each part of the bounds.

    Attributes
    ----------
    rows : with those scores
    decision : with its cutoff fixed for them
    outcomes : each row's decision or prediction, whichever the part bounds
    means : each group's mean outcome
    values : the gaps or ratios of those means, which the limits are on
    """

    rows: Rows
    decision: Decision | None
    outcomes: list[Array]
    means: list[Array]
    values: list[Array]


class LagrangeMultipliers:
    """Those of one part's inequalities, with what they remember of earlier rounds."""

    def __init__(self, part: Contrasts) -> None:
        self.proportional_gain, self.integral_gain = RATE_GAINS if part.bound.decides else MEAN_GAINS
        self.integral = np.zeros(len(part))
        self.worst_shortfall = np.zeros(len(part))
        self.recent_slack: Array | None = None

    def update(self, slack: Array, unit: float, sensitivity: Array) -> Array:
        """The multipliers for the next round. A slack is negative where its inequality is not met.

        `unit` is the scale of the outcomes, and `sensitivity` how fast each slack moves with its own multiplier.
        """
        is_unmet = slack < 0
        self.worst_shortfall = np.maximum(self.worst_shortfall, -slack)
        target = CUSHION * unit + BEYOND * self.worst_shortfall * is_unmet

        if self.recent_slack is None:
            self.recent_slack = slack
        else:
            self.recent_slack = self.recent_slack + (slack - self.recent_slack) / MEMORY
        heading = slack + LEAD * (slack - self.recent_slack)

        # Many inequalities that are unmet at once share the gain.
        sharing = max(np.sqrt(is_unmet.sum() / 2), 1)
        error = (target - heading) / sensitivity / sharing
        self.integral = np.maximum(self.integral + self.integral_gain * error, 0)
        return np.maximum(self.integral + self.proportional_gain * error, 0)


class MultiplierController:
    """A proportional-integral controller of all the bounds' multipliers.

    Attributes
    ----------
    limits : for each part, those that the caller asked for
    training_limits : those that it steers to, which under `confidence` are tighter
    balancing_shift : from scores to the shift that the finished model would add to them, which changes its means
    """

    def __init__(
        self,
        parts: Sequence[Contrasts],
        rows: Rows,
        *,
        family: Family,
        decision: Decision | None,
        confidence: float | None,
        clusters: Array | None,
        balancing_shift: Callable[[Array], float],
    ) -> None:
        self.parts = parts
        self.rows = rows
        self.family = family
        self.decision = decision
        self.confidence = confidence
        self.clusters = clusters
        self.balancing_shift = balancing_shift
        self.limits = [np.full(len(part), part.bound.limit) for part in parts]
        self.training_limits = self.limits

        self._group_weights = [part.groups.sums(rows, np.ones(len(rows))) for part in parts]
        self._multipliers = [LagrangeMultipliers(part) for part in parts]
        self._is_tightened = False
        self._cost_of_averaging = np.zeros(1)
        self._unmet_at_first: list[Array] | None = None

    @property
    def is_binding(self) -> list[Array]:
        """For each part, which of its inequalities are being pushed."""
        return [multipliers.integral > 0 for multipliers in self._multipliers]

    def group_rates(self, scores: Array) -> GroupRates:
        rows = self.rows.scored(scores)
        decision = None if self.decision is None else self.decision.fixed(rows, SCORE)
        outcomes = []
        means = []
        for part, group_weights in zip(self.parts, self._group_weights, strict=True):
            if decision is not None and part.bound.decides:
                outcome = decision.favours(scores).astype(float)
            else:
                outcome = self.family.mean(scores + self.balancing_shift(scores))
            outcomes.append(outcome)
            means.append(ratio(part.groups.sums(rows, outcome), group_weights))
        values = [part.compare(group_means) for part, group_means in zip(self.parts, means, strict=True)]
        return GroupRates(rows, decision, outcomes, means, values)

    def slacks(self, rates: GroupRates, boosters: Boosters) -> list[Array]:
        """How far inside its limit each inequality is, given the `rates` out of fold. It tightens the limits when due.

        Where the plain model fell short, the boosters' average must meet the limit on the rows too. With coarse
        predictors it may not: four boosters can split a tie that their average cannot.
        """
        is_due = not self._is_tightened or boosters.rounds % REFRESH == 0
        if self.confidence is not None and is_due:
            self._tighten(rates, boosters, self.confidence)

        out_of_fold = self._slacks_of(rates)
        if self._unmet_at_first is None:
            self._unmet_at_first = [slack < 0 for slack in out_of_fold]
        if not self.is_met(rates):
            return out_of_fold

        of_average = self._slacks_of(self.group_rates(boosters.average()))
        return [
            np.where(was_unmet, np.minimum(slack, slack_of_average), slack)
            for slack, slack_of_average, was_unmet in zip(out_of_fold, of_average, self._unmet_at_first, strict=True)
        ]

    def is_met(self, rates: GroupRates) -> bool:
        return all(slack.min() >= 0 for slack in self._slacks_of(rates))

    def _slacks_of(self, rates: GroupRates) -> list[Array]:
        slacks = []
        for part, limits, means in zip(self.parts, self.training_limits, rates.means, strict=True):
            matrix, constant = part.contrast(limits)
            slacks.append(matrix @ means + constant)
        return slacks

    def overshoot(self, slacks: list[Array]) -> float:
        """The most by which a bound on rates that is being pushed is passed. Under confidence none is counted."""
        if self.confidence:
            return 0.0
        spare = [
            slack[is_binding]
            for part, slack, is_binding in zip(self.parts, slacks, self.is_binding, strict=True)
            if part.bound.decides
        ]
        return float(np.concatenate([[0.0], *spare]).max())

    def next_penalty(self, rates: GroupRates, slacks: list[Array], sizes: DerivativeSizes) -> Penalty | None:
        """Set the multipliers, and give their part of the next round's gradients."""
        pull_on_rates = np.zeros(len(self.rows))
        pull_on_means = np.zeros(len(self.rows))
        total_weight = self.rows.mass.sum()
        for position, part in enumerate(self.parts):
            matrix, _ = part.contrast(self.training_limits[position])
            shares = self._group_weights[position] / total_weight
            unit = 1.0 if part.bound.decides else rates.outcomes[position].std()
            # A small group's rows each pull harder, so its multiplier moves less.
            sensitivity = matrix**2 @ (1 / shares)
            multipliers = self._multipliers[position].update(slacks[position], unit, sensitivity)
            if not multipliers.any():
                continue
            pull = part.groups.members(self.rows).T @ (multipliers @ matrix / shares)
            if part.bound.decides:
                pull_on_rates += pull
            else:
                pull_on_means += pull

        penalties = []
        if pull_on_rates.any():
            assert rates.decision is not None
            penalties.append(rate_penalty(rates.rows, rates.decision, pull_on_rates, sizes.noise))
        if pull_on_means.any():
            penalties.append(mean_penalty(rates.rows, self.family, pull_on_means, sizes.curvature))
        return total_penalty(penalties)

    def _tighten(self, rates: GroupRates, boosters: Boosters, confidence: float) -> None:
        """By the sampling error of the values out of fold, and by what averaging the boosters does to them."""
        observed = badness(self.parts, rates.values)
        self._cost_of_averaging = (self._cost_of_averaging + self._badness_from_averaging(boosters)) / 2

        drawn = badness(self.parts, self._draw_values(rates))
        optimism = np.clip(np.nan_to_num(drawn.T - observed), -1e6, 1e6)
        spare = badness(self.parts, self.limits) - observed
        margin = margins(optimism, spare, confidence) + np.maximum(self._cost_of_averaging, 0)
        self.training_limits = tightened_limits(
            self.parts, self.limits, rates.values, margin, self._too_few(confidence)
        )
        self._is_tightened = True

    def _badness_from_averaging(self, boosters: Boosters) -> Array:
        """One booster's noise evens out groups' rates a little, and the average of four has less of it."""
        singly = [badness(self.parts, self.group_rates(scores).values) for scores in boosters.scores]
        together = badness(self.parts, self.group_rates(boosters.average()).values)
        return np.nan_to_num(together - np.mean(singly, axis=0), posinf=0, neginf=0)

    def _draw_values(self, rates: GroupRates) -> list[Array]:
        """For each part, (inequalities, draws): its values when the groups' means are given normal sampling errors."""
        covariance = mean_covariance([part.groups for part in self.parts], self.rows, rates.outcomes, self.clusters)
        errors = np.random.default_rng(0).multivariate_normal(
            np.zeros(len(covariance)), covariance, DRAWS, check_valid="ignore", method="eigh"
        )
        errors_by_part = split(errors.T, [len(means) for means in rates.means])
        return [
            part.compare(means[:, None] + part_errors)
            for part, means, part_errors in zip(self.parts, rates.means, errors_by_part, strict=True)
        ]

    def _too_few(self, confidence: float) -> str:
        """The start of the error for a sample that is too small."""
        if self.clusters is not None:
            return too_few(confidence, self.clusters.max() + 1, "clusters")
        n_rows = len(self.rows) if self.rows.counts is None else int(self.rows.counts.sum())
        return too_few(confidence, n_rows, "rows")

    def worse_values(self, rates: GroupRates, boosters: Boosters) -> list[Array]:
        """For each inequality, the worse of its values out of fold and under the boosters' average."""
        of_average = self.group_rates(boosters.average()).values
        return [
            np.fmin(values, averaged) if part.bound.lower else np.fmax(values, averaged)
            for part, values, averaged in zip(self.parts, rates.values, of_average, strict=True)
        ]

    def unmet_error(self, nearest: list[Array], unbounded: list[Array]) -> InputError:
        """For bounds that no useful model met, given the `nearest` values that one had, and those without bounds."""
        problem = unmet(self.parts, self.training_limits, nearest, unbounded)
        if self.confidence is None:
            return InfeasibleError(problem)
        return TooFewRows(self._too_few(self.confidence), f"the training rows need tighter limits. {problem}")
