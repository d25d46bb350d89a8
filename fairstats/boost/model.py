"""Boosted trees under bounds: first grown without them, then steered until they hold."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fairstats.audit.statistics.ranking import Ranking
from fairstats.boost.boosters import FOLDS, Boosters, Snapshot
from fairstats.boost.details import BoostedDetails
from fairstats.boost.fit import BoostedFit
from fairstats.boost.forest import lightgbm
from fairstats.boost.monotone import Monotone
from fairstats.boost.multipliers import SCORE, GroupRates, MultiplierController
from fairstats.boost.predictor import TreePredictor
from fairstats.boost.settings import DEFAULTS, TreeSettings
from fairstats.bounds.base import Context, Standing
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.decisions import Decision
from fairstats.bounds.new_rows.forecast import forecast, rate_errors
from fairstats.bounds.rows import Rows
from fairstats.bounds.signs import Sign
from fairstats.core.arrays import Array
from fairstats.core.sampling import deal
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.errors import InfeasibleError, InputError, TooFewRows, unknown_name
from fairstats.formula.model_data import TrainingData, factor_values
from fairstats.model.bounding import (
    USEFUL,
    check_free_terms,
    check_threshold,
    decision_for,
    on_share,
    references,
    unbounded_attributes,
    unmet,
    unreliable,
)
from fairstats.model.fit import Baseline, is_binary
from fairstats.model.options import ModelOptions
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps

LEAST_ROWS = 100
# A round that lowers the deviance by less than this share of it is no improvement.
PROGRESS = 2e-5
# The search for the bounds ends after this many rounds without coming nearer to them.
STALLED = 150
# A rate may pass its limit by this much. Past that, a round that is nearer the limit is better than one of less
# deviance.
OVERSHOOT = 0.002
# Each round towards the bounds also shrinks all earlier trees, by this share of the learning rate. A tree that keeps a
# sign could not otherwise undo what those made of a proxy.
FORGETTING = 0.15


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """`options.bounds` are bounds on groups, and signs."""

    data: TrainingData
    options: ModelOptions
    settings: TreeSettings

    @cached_property
    def chunk(self) -> Chunk:
        return self.data.usable.whole("A boosted model")

    @cached_property
    def features(self) -> TreeFeatures:
        design = self.data.whole_design
        return TreeFeatures(
            design, [design.predictors] if self.options.blind else [design.sensitive, design.predictors]
        )

    @cached_property
    def rows(self) -> Rows:
        design, roles, chunk = self.data.design, self.data.roles, self.chunk
        y, weights = factor_values(chunk, design, design.response.factors[0], True), roles.weights_of(chunk)
        self.options.family.check(design.outcome.name, y)
        if not np.ptp(y):
            raise InputError(f"The response {design.outcome.name!r} has only one value in the rows used.")
        offset = Roles(offset=roles.offset).offset_of(chunk)
        return Rows(
            chunk=chunk, columns=np.zeros((len(y), 2)), y=y, offset=0.0 if offset is None else offset, unbounded=SCORE,
            weights=None if weights is None else weights / weights.mean(), counts=roles.counts_of(chunk),
        )  # fmt: skip

    @cached_property
    def exposure(self) -> Array | None:
        """Its logarithm."""
        return Roles(exposure=self.data.roles.exposure).offset_of(self.chunk)

    @property
    def _log_exposure(self) -> Array | float:
        return 0.0 if self.exposure is None else self.exposure

    @cached_property
    def clusters(self) -> Array | None:
        key = self.data.roles.cluster
        return None if key is None else self.chunk.columns[key].clusters()[0]

    @cached_property
    def decision(self) -> Decision | None:
        return decision_for(self.data.whole_design, self.options)

    @cached_property
    def parts(self) -> list[Contrasts]:
        design, options = self.data.whole_design, self.options
        context = Context(
            design=design, family=options.family, decision=self.decision, over=lambda summarise: summarise(self.rows),
            reference=references(design, options), coefficients={}, mixing=None,
        )  # fmt: skip
        return [cast(Contrasts, each.inequalities(context)) for each in options.bounds if each.compares]

    @cached_property
    def signs(self) -> dict[str, bool]:
        owners, design, found = self.features.owners, self.data.whole_design, {}
        check_free_terms(design, self.options)
        # A term of two levels also goes by its coefficient's name.
        names = {
            name: owner
            for terms in self.features.terms
            for name, owner in zip(terms.names, design.owners(terms), strict=True)
        }
        for sign in (each for each in self.options.bounds if isinstance(each, Sign)):
            if (term := sign.name if sign.name in owners else names.get(sign.name)) is None:
                raise unknown_name("a term of the model", sign.name, dict.fromkeys(owners))
            if owners.count(term) > 1 or self.features.codes[owners.index(term)]:
                raise InputError(
                    f"Trees can keep a sign only for one number or for two levels, and {term!r} is neither."
                )
            found[term] = sign.positive
        return found

    def _folds(self) -> Array:
        units = np.arange(len(self.rows)) if self.clusters is None else self.clusters
        if len(units) < LEAST_ROWS or units.max() < 2 * FOLDS - 1:
            raise InputError(f"Boosted trees need at least {LEAST_ROWS} rows, and {2 * FOLDS} of any clusters.")
        return deal(units, FOLDS, self.options.seed)

    def _boosters(self, start: float) -> tuple[Boosters, Array]:
        """And which features have missing values."""
        features, folds, design = self.features, self._folds(), self.data.whole_design
        if not features.owners:
            raise InputError("The formula has no predictor for the trees to split on.")
        factors = [at for terms in features.terms for at in terms.factors]
        values = features.of(frame_with_gaps(self.chunk, design, factors, Roles(), True))
        gaps = np.array([np.isnan(each).any() for each in values.T])
        signs = [{True: 1, False: -1, None: 0}[self.signs.get(name)] for name in features.owners]
        settings = self.settings.for_lightgbm(self.options.family, self.options.seed, signs)
        by_category = np.flatnonzero(features.codes).tolist()
        dataset = lightgbm().Dataset(features.coded(values), categorical_feature=by_category, params=settings)
        del values
        boosters = Boosters(
            dataset.construct(), settings, self.options.family, y=self.rows.y, weights=self.rows.weights, folds=folds,
            start=start + self.rows.offset, exposure=self.exposure,
        )  # fmt: skip
        return boosters, gaps

    def _plain(self, boosters: Boosters, history: list[float], bar: Any) -> Snapshot:
        """The best round without bounds. The boosters are left a little past it."""
        best = boosters.snapshot(scores := boosters.out_of_fold(), boosters.deviance(scores))
        while boosters.rounds < min(best.round + self.settings.patience, self.settings.most_rounds):
            boosters.grow(None)
            history.append(boosters.deviance(scores := boosters.out_of_fold()))
            best = boosters.snapshot(scores, history[-1]) if history[-1] < best.deviance * (1 - PROGRESS) else best
            bar.update()
        return best

    def _steered(
        self, boosters: Boosters, steering: MultiplierController, history: list[float], bar: Any
    ) -> tuple[Snapshot, list[Array], list[Array]]:
        """The best round that is within the bounds, with the limits and the multipliers that it had."""
        best, scores, end = None, boosters.out_of_fold(), boosters.rounds + self.settings.most_rounds
        noise, judged = boosters.noise(scores), steering.judge(scores)
        slacks, first = steering.slacks(judged, boosters), steering.values(judged)
        nearest, least = (-np.inf, boosters.rounds, first), np.inf
        while boosters.rounds < min(end, best[0].round + self.settings.patience if best else nearest[1] + STALLED):
            boosters.shrink(1 - FORGETTING * self.settings.values["learning_rate"])
            boosters.grow(steering.steer(judged, slacks, noise))
            history.append(boosters.deviance(scores := boosters.out_of_fold()))
            judged = steering.judge(scores)
            slacks = steering.slacks(judged, boosters)
            if not (shortfall := np.minimum(np.concatenate(slacks), 0).sum()):
                beyond = max(steering.overshoot(slacks), OVERSHOOT)
                if best is None or (beyond, history[-1]) < (least, best[0].deviance * (1 - 10 * PROGRESS)):
                    least = beyond
                    best = boosters.snapshot(scores, history[-1]), steering.limits, list(steering.integrals)
            elif shortfall > 0.98 * nearest[0] and history[-1] < self._constant:
                nearest = shortfall, boosters.rounds, steering.values(judged)
            bar.update()
        if best is None:
            raise self._unmet(steering, nearest[2], first)
        return best

    def _unmet(self, steering: MultiplierController, best: list[Array], unbounded: list[Array]) -> InputError:
        problem = unmet(self.parts, steering.limits, best, unbounded)
        if steering.confidence is None:
            return InfeasibleError(problem)
        return TooFewRows(steering.too_few, f"the training rows need tighter limits. {problem}")

    @cached_property
    def _constant(self) -> float:
        """The deviance of a model that predicts nothing."""
        return self.options.family.constant(self.rows.y, self._log_exposure, self.rows.weights)[1]

    def _balance(self, boosters: Boosters, scores: Array) -> float:
        """No shift may move a threshold."""
        return boosters.balance(scores) if self.options.threshold is None else 0.0

    def _finished(
        self, boosters: Boosters, start: float, gaps: Array, at: Snapshot
    ) -> tuple[Baseline, Decision | None]:
        """The model and its figures. Calibration would undo a bound on means, and must not move a threshold."""
        rows, family, design = self.rows, self.options.family, self.data.whole_design
        if all(part.bound.decides for part in self.parts):
            fixed = self.decision.cutoff if self.decision else None
            for_one = Monotone.fitted(family, rows.y, at.out_of_fold, self._log_exposure, rows.mass, fixed)
            for_average = for_one.stretched(at.stretch)
            for_average = for_average.raised(self._balance(boosters, for_average(at.average)))
            for_one = for_one.raised(self._balance(boosters, for_one(at.out_of_fold)))
        else:
            for_one = for_average = Monotone.identity().raised(self._balance(boosters, at.out_of_fold))
        predictor = TreePredictor(
            design=design, blind=self.options.blind, offsets=self.data.roles.offsets, forest=boosters.forest(at),
            intercept=start, calibration=for_average, gaps=gaps, mean_offset=rows.average(rows.offset + 0 * rows.y),
        )  # fmt: skip
        decision = self.decision and self.decision.fixed(rows.scored(for_average(at.average)), SCORE)
        auc = Ranking.of(at.out_of_fold, rows.y > 0, rows.weights).auc if is_binary(design, family) else None
        deviance = boosters.deviance(for_one(at.out_of_fold))
        return Baseline(predictor, deviance, np.nan, decision.cutoff if decision else None, auc), decision

    def _expected(self, judged: GroupRates, values: list[Array]) -> list[Array | None] | None:
        """Values out of fold are those of new rows already, so they need no allowance."""
        if judged.decision is None:
            return None
        favoured = judged.decision.favours(judged.rows.linear(SCORE))
        errors = rate_errors(self.parts, self.rows, favoured, self.clusters)
        return forecast(self.parts, values, [np.zeros(len(part)) for part in self.parts], errors)

    def _notes(self, decision: Decision | None, plain_decision: Decision | None, plain: Snapshot) -> list[str]:
        design, options = self.data.whole_design, self.options
        notes = [note for part in self.parts for note in part.notes] + unbounded_attributes(design, options)
        cautions = on_share(decision, plain_decision, self.data.counts.used, options.bounds_decision)
        notes += [caution.text for caution in cautions]
        if options.confidence is not None:
            notes += unreliable(min(part.groups.sizes.min() for part in self.parts), "rows")
        if plain.round == self.settings.most_rounds == DEFAULTS["num_iterations"]:
            notes.append(
                "The trees were still improving at the last round. Raise num_iterations or learning_rate in params."
            )
        return notes

    def fit(self, progress: bool) -> tuple[BoostedFit, BoostedDetails]:
        from tqdm import tqdm

        options, rows, design = self.options, self.rows, self.data.whole_design
        family, asked = options.family, [np.full(len(part), part.bound.limit) for part in self.parts]
        start, null_deviance = family.constant(rows.y, rows.offset + self._log_exposure, rows.weights)
        (boosters, gaps), history = self._boosters(start), list[float]()
        balance = partial(self._balance, boosters)
        steering = MultiplierController(
            self.parts, asked, rows, family, self.decision, options.confidence, self.clusters, balance
        )
        with tqdm(desc="Trees", unit=" rounds", leave=False, delay=1, **({} if progress else {"disable": True})) as bar:
            plain = self._plain(boosters, history, bar)
            if plain.deviance >= self._constant * (1 - PROGRESS):
                raise InputError("Out of fold, the trees predict no better than a constant. Add predictors, or rows.")
            judged = steering.judge(plain.out_of_fold)
            check_threshold(judged.decision, options)
            unbounded = steering.values(judged)
            if self.parts and np.concatenate(steering.slacks(judged, boosters)).min() < 0:
                best, held, pushes = self._steered(boosters, steering, history, bar)
            else:
                best, held, pushes = plain, steering.limits, steering.integrals

        finished = partial(self._finished, boosters, start, gaps)
        (own, decision), values = finished(best), steering.values(steering.judge(best.out_of_fold))
        peer, plain_decision = (own, decision) if best is plain else finished(plain)
        undecided = options.bounds_decision and decision is not None and decision.selected in (0, 1)
        if undecided or self._constant - min(own.deviance, best.deviance) <= USEFUL * (self._constant - plain.deviance):
            raise self._unmet(steering, unbounded, unbounded)
        notes = self._notes(decision, plain_decision, plain)
        expected = self._expected(steering.judge(best.out_of_fold), values)
        prices = [np.where(each > 0, np.nan, 0.0) for each in pushes]
        standing = Standing(
            limits=asked, training_limits=held, values=values, prices=prices, expected=expected or [None] * len(asked)
        )
        fit = BoostedFit(
            predictor=own.predictor, roles=self.data.roles, counts=self.data.counts, kernel=None, family=family,
            notes=(*self.data.notes, *dict.fromkeys(notes)), confidence=options.confidence, seed=options.seed,
            bounds=standing.statuses(self.parts, unbounded),
            deviance=own.deviance, decision=decision, references=references(design, options),
            rounds=best.round, unknown=self.data.unknown() if self.data.keeps_unknown else None,
            plain_rounds=plain.round, history=np.array(history), signs=self.signs,
            settings=dict(self.settings.values),
        )  # fmt: skip
        baselines = () if best is plain else (peer,)
        return fit, BoostedDetails(fit, self.data, baselines, null_deviance, own.auc)
