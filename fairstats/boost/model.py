"""Boosted trees under bounds: first grown without them, then steered until they hold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from fairstats.audit.statistics.ranking import Ranking
from fairstats.boost.boosters import FOLDS, Boosters, Snapshot
from fairstats.boost.details import BoostedDetails
from fairstats.boost.fit import BoostedFit
from fairstats.boost.forest import lightgbm
from fairstats.boost.monotone import Monotone
from fairstats.boost.predictor import TreePredictor
from fairstats.boost.settings import DEFAULTS, TreeSettings
from fairstats.boost.training.multipliers import GroupRates, MultiplierController
from fairstats.boost.training.penalties import SCORE
from fairstats.boost.training.stages import FeasibleRound, StagewiseFit
from fairstats.bounds.base import BoundStatus, Context, Standing
from fairstats.bounds.contrasts.inequalities import Contrasts
from fairstats.bounds.decisions import Decision
from fairstats.bounds.new_rows.forecast import forecast, rate_errors
from fairstats.bounds.rows import Rows
from fairstats.bounds.signs import Sign
from fairstats.core.arrays import Array
from fairstats.core.dealing import DealtPeople
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.errors import InputError, unknown_name
from fairstats.formula.applicants import applicants_of
from fairstats.formula.model_data import TrainingData, factor_values
from fairstats.model.auditing.out_of_fold import OutOfFoldScores
from fairstats.model.bounding import (
    SHORTFALL,
    USEFUL,
    check_free_terms,
    check_threshold,
    decision_for,
    on_share,
    references,
    unbounded_attributes,
    unreliable,
)
from fairstats.model.fit import Baseline, is_binary
from fairstats.model.options import ModelOptions
from fairstats.predictors.tree_features import TreeFeatures, frame_with_gaps
from fairstats.render.progress import progress_bar

LEAST_ROWS = 100


@dataclass(frozen=True, eq=False)
class CalibratedTrees:
    """The model that one round gives: its predictor with its figures out of fold, and its decision.

    `out_of_fold` has the rows' calibrated scores.
    """

    snapshot: Snapshot
    out_of_fold: Array
    model: Baseline
    decision: Decision | None


@dataclass(frozen=True, eq=False)
class BoostedModel:
    """Boosted trees that are yet to be fitted. `options.bounds` are bounds on groups, and signs."""

    data: TrainingData
    options: ModelOptions
    settings: TreeSettings

    def fit(self, progress: bool) -> tuple[BoostedFit, BoostedDetails]:
        """Grow the trees, steer them to the bounds if they are outside, and calibrate the best round."""
        rows = self.rows
        observed = rows.with_outcome
        parts = self.parts
        intercept, null_deviance = self.options.family.constant(
            observed.y, observed.offset + self._observed_log_exposure, observed.weights
        )
        boosters, gaps = self._start_boosters(intercept)
        controller = self._controller(parts, boosters)

        with progress_bar(progress, "Trees", "rounds") as on_round:
            stages = StagewiseFit(boosters, self.settings, self._constant_deviance, on_round)
            plain_round = stages.without_bounds()
            plain_rates = controller.group_rates(plain_round.out_of_fold)
            check_threshold(plain_rates.decision, self.options)
            is_outside = bool(parts) and np.concatenate(controller.slacks(plain_rates, boosters)).min() < 0
            if is_outside:
                best = stages.towards_bounds(controller)
            else:
                best = FeasibleRound(plain_round, controller.training_limits, controller.is_binding)

        fair = self._calibrate(boosters, best.snapshot, intercept, gaps)
        plain = self._calibrate(boosters, plain_round, intercept, gaps) if is_outside else fair
        if self._is_useless(fair, plain):
            raise controller.unmet_error(plain_rates.values, plain_rates.values)

        statuses = self._bound_statuses(controller, best, plain_rates)
        notes = self._notes(fair, plain) + self._notes_on_pool(controller, fair)
        fit = self._record(fair, plain, statuses, notes, stages.history)
        compared = [plain] if is_outside else []
        linear = np.column_stack([trees.out_of_fold for trees in (fair, *compared)])
        details = BoostedDetails(
            fit=fit,
            data=self.data,
            baselines=tuple(trees.model for trees in compared),
            null_deviance=null_deviance,
            auc=fair.model.auc,
            out_of_fold=OutOfFoldScores(self.data.whole_design, self.chunk, rows.mass, linear),
        )
        return fit, details

    # The rows and the bounds

    @cached_property
    def table(self) -> Chunk:
        """The usable rows as they were given. If the model decides, some may have no outcome."""
        return applicants_of(self.data).usable.whole("A boosted model")

    @cached_property
    def people(self) -> DealtPeople:
        """Dealt into the folds."""
        roles = self.data.roles
        counts = roles.counts_of(self.table)
        if counts is None:
            counts = np.ones(len(self.table))
        return DealtPeople.of(counts, FOLDS, self.options.seed, self._clusters_of(self.table))

    @cached_property
    def chunk(self) -> Chunk:
        """The rows that the trees are grown on: one for each bundle of `people`."""
        return self.table if self.data.roles.counts is None else self.table.take(self.people.rows)

    @cached_property
    def features(self) -> TreeFeatures:
        design = self.data.whole_design
        terms = [design.predictors] if self.options.blind else [design.sensitive, design.predictors]
        return TreeFeatures(design, terms)

    @cached_property
    def rows(self) -> Rows:
        """As the bounds read them, with weights whose mean is 1, and with no scores yet."""
        design = self.data.design
        roles = self.data.roles
        y = factor_values(self.chunk, design, design.response.factors[0], True)
        if roles.by_rate:
            y = y / roles.extent_of(self.chunk)
        weights = replace(roles, counts=None).weights_of(self.chunk)
        counts = self.people.sizes if self.people.sizes.max() > 1 else None
        if counts is not None:
            weights = counts if weights is None else weights * counts
        self.options.family.check(design.outcome.name, y[~np.isnan(y)])
        if np.nanmin(y) == np.nanmax(y):
            raise InputError(f"The response {design.outcome.name!r} has only one value in the rows used.")
        offset = Roles(offset=roles.offset).offset_of(self.chunk)
        return Rows(
            chunk=self.chunk,
            columns=np.zeros((len(y), 2)),
            y=y,
            offset=0.0 if offset is None else offset,
            unbounded=SCORE,
            weights=None if weights is None else weights / weights.mean(),
            counts=counts,
        )

    @cached_property
    def log_exposure(self) -> Array | None:
        """None if there is no exposure, or if it is the weight of a rate."""
        return replace(self.data.roles, offset=None).offset_of(self.chunk)

    @property
    def _observed_log_exposure(self) -> Array | float:
        """Of the rows that have an outcome."""
        return 0.0 if self.log_exposure is None else self.log_exposure[self.rows.has_outcome]

    @cached_property
    def _constant_deviance(self) -> float:
        """The deviance of a model that predicts nothing. Unlike the null model, it has no offset but the exposure."""
        observed = self.rows.with_outcome
        _, deviance = self.options.family.constant(observed.y, self._observed_log_exposure, observed.weights)
        return deviance

    @cached_property
    def clusters(self) -> Array | None:
        return self._clusters_of(self.chunk)

    def _clusters_of(self, chunk: Chunk) -> Array | None:
        """Each row's cluster, numbered from 0."""
        key = self.data.roles.cluster
        return None if key is None else chunk.columns[key].clusters()[0]

    @cached_property
    def decision(self) -> Decision | None:
        return decision_for(self.data.whole_design, self.options)

    @cached_property
    def parts(self) -> list[Contrasts]:
        """The inequalities of each bound that compares groups."""
        design = self.data.whole_design
        context = Context(
            design=design,
            family=self.options.family,
            decision=self.decision,
            over=lambda summarise: summarise(self.rows),
            reference=references(design, self.options),
            coefficients={},
            mixing=None,
        )
        return [cast(Contrasts, bound.inequalities(context)) for bound in self.options.bounds if bound.compares]

    @cached_property
    def signs(self) -> dict[str, bool]:
        """For each term that keeps a sign, whether that is positive."""
        check_free_terms(self.data.whole_design, self.options)
        return {self._term_of(bound): bound.positive for bound in self.options.bounds if isinstance(bound, Sign)}

    def _term_of(self, sign: Sign) -> str:
        """The term that a sign names, which must be one feature with an order."""
        owners = self.features.owners
        # A term of two levels also goes by its coefficient's name.
        term_by_coefficient = {
            name: owner
            for terms in self.features.terms
            for name, owner in zip(terms.names, self.data.whole_design.owners(terms), strict=True)
        }
        term = sign.name if sign.name in owners else term_by_coefficient.get(sign.name)
        if term is None:
            raise unknown_name("a term of the model", sign.name, dict.fromkeys(owners))
        if owners.count(term) > 1 or self.features.codes[owners.index(term)]:
            raise InputError(f"Trees can keep a sign only for one number or for two levels, and {term!r} is neither.")
        return term

    # Before the first round

    def _folds(self) -> Array:
        """Each row's fold. A cluster's rows share one."""
        units = np.arange(len(self.rows)) if self.clusters is None else self.clusters
        if self.data.counts.used < LEAST_ROWS or units.max() < 2 * FOLDS - 1:
            raise InputError(f"Boosted trees need at least {LEAST_ROWS} rows, and {2 * FOLDS} of any clusters.")
        return self.people.parts

    def _start_boosters(self, intercept: float) -> tuple[Boosters, Array]:
        """Boosters with no trees yet, and which features have missing values."""
        features = self.features
        folds = self._folds()
        if not features.owners:
            raise InputError("The formula has no predictor for the trees to split on.")

        factors = [position for terms in features.terms for position in terms.factors]
        values = features.of(frame_with_gaps(self.chunk, self.data.whole_design, factors, Roles(), True))
        gaps = np.array([np.isnan(column).any() for column in values.T])
        settings = self._lightgbm_settings()
        categorical = np.flatnonzero(features.codes).tolist()
        dataset = lightgbm().Dataset(features.coded(values), categorical_feature=categorical, params=settings)
        del values  # so that they are freed as soon as LightGBM has binned them

        boosters = Boosters(
            dataset.construct(),
            settings,
            self.options.family,
            y=self.rows.y,
            weights=self.rows.weights,
            counts=self.rows.counts,
            folds=folds,
            start=intercept + self.rows.offset,
            log_exposure=self.log_exposure,
        )
        return boosters, gaps

    def _lightgbm_settings(self) -> dict[str, Any]:
        directions = {term: 1 if positive else -1 for term, positive in self.signs.items()}
        by_feature = [directions.get(term, 0) for term in self.features.owners]
        return self.settings.for_lightgbm(self.options.family, self.options.seed, by_feature)

    def _controller(self, parts: list[Contrasts], boosters: Boosters) -> MultiplierController:
        return MultiplierController(
            parts,
            self.rows,
            family=self.options.family,
            decision=self.decision,
            confidence=self.options.confidence,
            clusters=self.clusters,
            balancing_shift=partial(self._balancing_shift, boosters),
        )

    def _balancing_shift(self, boosters: Boosters, scores: Array) -> float:
        """No shift may move a threshold."""
        return boosters.balancing_shift(scores) if self.options.threshold is None else 0.0

    # After the last round

    def _calibrate(self, boosters: Boosters, snapshot: Snapshot, intercept: float, gaps: Array) -> CalibratedTrees:
        rows = self.rows
        design = self.data.whole_design
        for_one, for_average = self._calibration_maps(boosters, snapshot)
        predictor = TreePredictor(
            design=design,
            blind=self.options.blind,
            offsets=self.data.roles.offsets,
            forest=boosters.forest(snapshot),
            intercept=intercept,
            calibration=for_average,
            gaps=gaps,
            mean_offset=rows.average(rows.offset + np.zeros(len(rows))),
        )

        decision = None
        cutoff = None
        if self.decision is not None:
            decision = self.decision.fixed(rows.scored(for_average(snapshot.average)), SCORE)
            cutoff = decision.cutoff
        auc = None
        if is_binary(design, self.options.family):
            observed = rows.with_outcome
            auc = Ranking.of(snapshot.out_of_fold[rows.has_outcome], observed.y > 0, observed.weights).auc
        out_of_fold = for_one(snapshot.out_of_fold)
        model = Baseline(predictor, boosters.deviance(out_of_fold), np.nan, cutoff, auc)
        return CalibratedTrees(snapshot, out_of_fold, model, decision)

    def _calibration_maps(self, boosters: Boosters, snapshot: Snapshot) -> tuple[Monotone, Monotone]:
        """For one booster's scores, and for the average of the four.

        Calibration would undo a bound on means, and must not move a threshold.
        """
        shift = partial(self._balancing_shift, boosters)
        out_of_fold = snapshot.out_of_fold
        if not all(part.bound.decides for part in self.parts):
            in_total = Monotone.identity().raised(shift(out_of_fold))
            return in_total, in_total

        cutoff = None if self.decision is None else self.decision.cutoff
        observed = self.rows.with_outcome
        scores = out_of_fold[self.rows.has_outcome]
        for_one = Monotone.fitted(
            self.options.family, observed.y, scores, self._observed_log_exposure, observed.mass, cutoff
        )
        for_average = for_one.stretched(snapshot.stretch)
        for_average = for_average.raised(shift(for_average(snapshot.average)))
        for_one = for_one.raised(shift(for_one(out_of_fold)))
        return for_one, for_average

    def _is_useless(self, fair: CalibratedTrees, plain: CalibratedTrees) -> bool:
        """Whether it meets the bounds only by deciding alike for everybody, or by predicting next to nothing."""
        if self.options.bounds_decision and fair.decision is not None and fair.decision.selected in (0, 1):
            return True
        gain = self._constant_deviance - min(fair.model.deviance, fair.snapshot.deviance)
        plain_gain = self._constant_deviance - plain.snapshot.deviance
        return gain <= USEFUL * plain_gain

    def _bound_statuses(
        self, controller: MultiplierController, best: FeasibleRound, plain_rates: GroupRates
    ) -> tuple[BoundStatus, ...]:
        rates = controller.group_rates(best.snapshot.out_of_fold)
        standing = Standing(
            limits=controller.limits,
            training_limits=best.training_limits,
            values=rates.values,
            prices=[np.where(is_binding, np.nan, 0.0) for is_binding in best.is_binding],
            expected=self._expected_on_new_rows(rates),
        )
        return standing.statuses(self.parts, plain_rates.values)

    def _expected_on_new_rows(self, rates: GroupRates) -> list[Array | None]:
        """Values out of fold are those of new rows already, so they need no allowance."""
        if rates.decision is None:
            return [None] * len(self.parts)
        favoured = rates.decision.favours(rates.rows.linear(SCORE))
        errors = rate_errors(self.parts, self.rows, favoured, self.clusters)
        no_allowance = [np.zeros(len(part)) for part in self.parts]
        return forecast(self.parts, rates.values, no_allowance, errors)

    def _notes(self, fair: CalibratedTrees, plain: CalibratedTrees) -> list[str]:
        """What the fit warns of, each once."""
        options = self.options
        notes = [note for part in self.parts for note in part.notes]
        notes += unbounded_attributes(self.data.whole_design, options)
        cautions = on_share(fair.decision, plain.decision, self.data.counts.used, options.bounds_decision)
        notes += [caution.text for caution in cautions]
        if options.confidence is not None:
            smallest_group = min(part.groups.sizes.min() for part in self.parts)
            notes += unreliable(smallest_group, "rows")
        if plain.snapshot.round == self.settings.most_rounds == DEFAULTS["num_iterations"]:
            notes.append(
                "The trees were still improving at the last round. Raise num_iterations or learning_rate in params."
            )
        return list(dict.fromkeys(notes))

    def _notes_on_pool(self, controller: MultiplierController, fair: CalibratedTrees) -> list[str]:
        """Where decisions on the training rows themselves, by all of the trees, miss a limit."""
        notes = []
        for part, values in zip(self.parts, controller.group_rates(fair.snapshot.average).values, strict=True):
            worst = part.worst(values)
            miss = part.bound.limit - worst if part.bound.lower else worst - part.bound.limit
            if part.bound.decides and miss > SHORTFALL:
                notes.append(
                    f"{part.bound.title} is met out of fold, but is {worst:.2f} if the model decides on its own "
                    "training rows, which the trees have partly learned by heart. To decide on those rows, fit with "
                    "more of them, or use a regression."
                )
        return notes

    def _balance(self, trees: CalibratedTrees) -> float | None:
        """The predicted total over the actual total, for amounts and counts."""
        family = self.options.family
        if not family.is_of_amounts:
            return None
        calibration = cast(TreePredictor, trees.model.predictor).calibration
        observed = self.rows.with_outcome
        scores = calibration(trees.snapshot.average[self.rows.has_outcome])
        return observed.average(family.mean(scores + self._observed_log_exposure)) / observed.average(observed.y)

    def _record(
        self,
        fair: CalibratedTrees,
        plain: CalibratedTrees,
        statuses: tuple[BoundStatus, ...],
        notes: list[str],
        history: list[float],
    ) -> BoostedFit:
        return BoostedFit(
            predictor=fair.model.predictor,
            roles=self.data.roles,
            counts=self.data.counts,
            kernel=None,
            family=self.options.family,
            notes=(*self.data.notes, *notes),
            confidence=self.options.confidence,
            seed=self.options.seed,
            bounds=statuses,
            deviance=fair.model.deviance,
            decision=fair.decision,
            references=references(self.data.whole_design, self.options),
            unknown=self.data.unknown() if self.data.keeps_unknown else None,
            signs=self.signs,
            balance=self._balance(fair),
            rounds=fair.snapshot.round,
            plain_rounds=plain.snapshot.round,
            history=np.array(history),
            settings=dict(self.settings.values),
        )
