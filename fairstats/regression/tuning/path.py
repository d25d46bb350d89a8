"""Fits at many limits, and the results of `fair_path`."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstats.audit import running
from fairstats.audit.options import AuditOptions
from fairstats.audit.text import wording
from fairstats.bounds.cod import CoDBound
from fairstats.bounds.decisions import Decision
from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk, Source
from fairstats.errors import (
    InfeasibleError,
    InputError,
    TooFewRows,
    check_choice,
    check_number,
    listing,
    refuse_options,
    warn,
)
from fairstats.families.base import Family
from fairstats.groups.favourable import direction_needed
from fairstats.model.auditing.fit_audit import sets_cutoff, with_defaults
from fairstats.model.auditing.rows import AuditData, favourable_options, response_labels
from fairstats.model.bounding import DRIFT, references
from fairstats.model.cautions import Caution, ConstantPrediction
from fairstats.model.fit import Baseline
from fairstats.model.options import ModelOptions
from fairstats.model.pickling import NoRows, attempt
from fairstats.model.text import data_facts, reads_statement
from fairstats.predictors.base import Predictor
from fairstats.predictors.classes import ClassChance
from fairstats.regression.confidence.tightening import small_groups
from fairstats.regression.details import baselines, default_limits
from fairstats.regression.fitting import Solver, cautions_for, fit_within, general_notes
from fairstats.regression.model import BoundedEstimate, BoundedRegression
from fairstats.regression.results.coefficients import flat_params
from fairstats.regression.results.regression import RegressionResults
from fairstats.regression.scoring import (
    Score,
    bound_columns,
    cods_with_offset,
    leading_column,
    score,
    score_estimates,
    training_aucs,
    usual_columns,
)
from fairstats.render import plots
from fairstats.render.blocks import Facts, Notes, Table
from fairstats.render.summary import Printable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Predictions audited in one pass over the rows.
BATCH = 12
MOST_PROFILES = 12
WORST = {"impact_ratio": "Worst impact ratio", "smd": "Worst standardised mean difference"}


@dataclass(frozen=True, eq=False)
class Stretch:
    """The part of a path that one regression fitted: its estimates, by their limits.

    A path has several if the plain fit meets its looser limits, or if only some limits bind on the probabilities.
    """

    regression: BoundedRegression
    by_limit: dict[float, BoundedEstimate]

    @property
    def estimates(self) -> list[BoundedEstimate]:
        return list(self.by_limit.values())


def _joined(stretches: Sequence[Stretch], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A table for each stretch, as one in the order of the limits."""
    indexed = [table.set_axis(list(stretch.by_limit)) for stretch, table in zip(stretches, tables, strict=True)]
    return pd.concat(indexed).sort_index().reset_index(drop=True)


def default_grid(regression: BoundedRegression, points: int) -> list[float]:
    """Past the plain fit's own value every limit would give that fit, so the grid ends there."""
    if regression.options.prefers_plain:
        plain = default_limits(regression.without_attributes, points)
        leading = regression.options.leading
        is_joint = isinstance(leading, CoDBound) and leading.attribute is None
        # Reading the attributes, a model can reach 0 where a blind one may not.
        limits = (np.linspace(0, 1, points) ** 2 * plain[-1]).tolist() if is_joint else plain
    else:
        limits = default_limits(regression, points)
    # No sample can promise a CoD of 0.
    return [limit for limit in sorted(set(limits)) if limit or regression.options.confidence is None] or [1.0]


def fit_path(regression: BoundedRegression, grid: Sequence[float], test: Source | None) -> PathResults:
    stretches, name = _stretches(regression, grid), regression.options.limit_name
    tables, by_eps = [], {}
    for stretch in stretches:
        with_offset = cods_with_offset(stretch.regression, stretch.estimates)
        cautions = cautions_for(stretch.regression, stretch.estimates, with_offset)
        tables.append(_table(stretch, with_offset, name))
        # That no useful fit has a CoD of exactly 0 is the usual start of a path.
        for eps, own in zip(stretch.by_limit, cautions, strict=True):
            by_eps[eps] = [caution for caution in own if eps or not isinstance(caution, ConstantPrediction)]
    table = _joined(stretches, tables)
    general = dict.fromkeys(note for stretch in stretches for note in general_notes(stretch.regression))
    notes = [f"On this path: {note}" for note in (*general, *small_groups(regression, grid[0]))]
    notes += notes_by_eps(dict(sorted(by_eps.items())), "On this path", name)
    for note in notes:
        warn(note)
    if test is not None:
        weighing = regression.data.roles.measured(test, quiet=True)[0]
        scores = [score_estimates(stretch.regression, stretch.estimates, test, weighing) for stretch in stretches]
        _warn_of_rows(scores[0])
        table = table.join(_joined(stretches, [score.table for score in scores]).add_prefix("test_"))
    return PathResults(regression, stretches, table, test, (*regression.data.notes, *notes))


def _table(stretch: Stretch, with_offset: list[float], limit_name: str) -> pd.DataFrame:
    regression = stretch.regression
    estimates = stretch.estimates
    cods = [estimate.cod for estimate in estimates]
    deviances = [estimate.optimum.deviance for estimate in estimates]
    table = usual_columns(regression, cods, deviances, regression.correlations(estimates))
    table.insert(0, limit_name, list(stretch.by_limit))
    table.insert(3, "binding", [not estimate.is_slack for estimate in estimates])
    if with_offset:
        table["cod_with_offset"] = with_offset
    if regression.options.confidence is not None:
        leading = regression.parts[0]
        table.insert(1, "bound", [leading.tightest(estimate.standing.training_limits[0]) for estimate in estimates])
    figures = pd.DataFrame(
        bound_columns(regression, dict(zip(regression.parts, estimate.standing.values, strict=True)), estimate.decision)
        for estimate in estimates
    )
    for column in reversed(figures.columns):
        table.insert(table.columns.get_loc("cod"), column, figures[column])
    if aucs := training_aucs(regression, regression.predictor(estimates)):
        table["auc"] = aucs
    return table


def notes_by_eps(cautions: Mapping[float, Sequence[Caution]], where: str, name: str) -> list[str]:
    """Each kind of caution once, with the limits that it applies to. Its figures are those of the first."""
    first: dict[Hashable, Caution] = {}
    limits: dict[Hashable, list[float]] = {}
    for limit, at_limit in cautions.items():
        for caution in at_limit:
            first.setdefault(caution.kind, caution)
            limits.setdefault(caution.kind, []).append(float(f"{limit:.3g}"))
    return [f"{where}, at {name} of {listing(limits[kind])}: {caution.text}" for kind, caution in first.items()]


def _stretches(regression: BoundedRegression, grid: Sequence[float]) -> list[Stretch]:
    """Without the limits that cannot be met."""
    solver, found, failures = Solver(regression, "exact"), dict[BoundedRegression, Stretch](), dict[float, Exception]()
    for limit in grid:
        try:
            maker, estimate = solver.at(limit)
        except (TooFewRows, InfeasibleError) as error:
            failures[limit] = error
        else:
            found.setdefault(maker, Stretch(maker, {})).by_limit[limit] = estimate
    if not found:
        raise failures[grid[0 if regression.options.leading.lower else -1]]
    problems = {
        TooFewRows: "The sample is too small to promise {} of {} with that confidence",
        InfeasibleError: "No useful model was found at {} of {}",
    }
    for kind, problem in problems.items():
        if omitted := [float(f"{limit:.3g}") for limit, error in failures.items() if isinstance(error, kind)]:
            warn(problem.format(regression.options.limit_name, listing(omitted)) + ", so the path leaves them out.")
    return list(found.values())


def _warn_of_rows(found: Score) -> None:
    if found.skipped:
        warn(f"{found.skipped:,} held-out rows have a level that training did not see, and are left out.")
    if found.constant:
        warn(f"{listing(found.constant)} has only one value in the held-out rows, so no CoD there covers it.")


def bound_facts(options: ModelOptions) -> list[tuple[str, str]]:
    """Which bound a table varies, and which it holds fixed."""
    facts = [("Varied", options.leading.title)] if not options.has_lone_eps else []
    if fixed := [each.statement for each in options.bounds[1:]]:
        facts.append(("Fixed", "; ".join(fixed)))
    return facts


def table_by_eps(caption: str, table: pd.DataFrame) -> Table:
    """A table by its first column, the limit, without the many columns of correlations."""
    shown = table.drop(columns=[name for name in table if "corr[" in name]).set_index(table.columns[0])
    shown.index = pd.Index([f"{limit:.4g}" for limit in shown.index], name=table.columns[0])
    return Table(caption, shown, {name: 4 for name in shown if "cod" in name or name == "rsquared"})


@dataclass(frozen=True, eq=False, repr=False)
class PathResults(Printable):
    """Fits along the trade-off between fairness and error."""

    _regression: BoundedRegression
    _stretches: Sequence[Stretch]
    _table: pd.DataFrame
    _test: Source | None
    _notes: tuple[str, ...]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the table, the coefficients and the summary. It has no rows, so it can fit nothing more."""
        kept = {"_table": self._table, "_summary": self._summary, "_params": attempt(lambda: self._params, NoRows())}
        return dict.fromkeys(("_regression", "_stretches", "_test"), NoRows()) | kept

    @property
    def table(self) -> pd.DataFrame:
        """A row for each eps: cod, rmse (for a GLM, mean_deviance), binding, and ``corr[...]`` for each sensitive
        column. A response of two values adds `auc`. With ``test=`` the same figures follow for those rows, prefixed
        ``test_``.

        If the path varies one of `bounds`, the first column is `limit`. `achieved` is the worst value of the bound
        that varies, ``achieved[...]`` that of any other, and `selected` the share that gets a favourable decision."""
        return self._table.copy()

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, a row for each eps. Where the fit is the plain one, the attributes' are 0."""
        return self._params.copy()

    @cached_property
    def _params(self) -> pd.DataFrame:
        tables = [
            pd.DataFrame([flat_params(stretch.regression.predictor([estimate])) for estimate in stretch.estimates])
            for stretch in self._stretches
        ]
        names = max((table.columns for table in tables), key=len)
        tables = [table.reindex(columns=names, fill_value=0.0) for table in tables]
        return _joined(self._stretches, tables).set_axis(pd.Index(self._table.iloc[:, 0]))

    def at(self, eps: float) -> RegressionResults:
        """The full result at one bound.

        Parameters
        ----------
        eps : float
            Any limit of the bound that the path varies, on its grid or not.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender + age")
        >>> round(path.at(0.003).cod, 6)
        0.003
        """
        options = self._regression.options
        return fit_within(self._regression, check_number(options.limit_name, eps, *options.leading.span))

    def _audit(self, data: Any, given: dict[str, Any], uses: Collection[str]) -> pd.DataFrame:
        """`uses` names the figures that the caller will show, whose limits a bare table or curve cannot state."""
        if "impact_ratio" in uses and given.get("favourable") is None and self._regression.decision is None:
            design = self._regression.data.whole_design
            raise direction_needed("An impact ratio", response_labels(design, self._regression.options.family))
        first, *others = self._stretches
        tables = [self._judged(first, data, given, uses), *(self._judged(each, data, given, ()) for each in others)]
        return _joined(self._stretches, tables)

    def _judged(
        self, stretch: Stretch, data: Any, given: dict[str, Any], uses: Collection[str], plain: Baseline | None = None
    ) -> pd.DataFrame:
        """The stretch's fits, or one `plain` fit. It warns only if the caller `uses` some figures."""
        regression, estimates, training = stretch.regression, stretch.estimates, stretch.regression.data
        design, family, decision = training.whole_design, regression.options.family, regression.decision
        also = [*design.reads(design.legitimate.factors), *regression.options.reads]
        audited = AuditData.of(design, training.roles, training, self._test if data is None else data, also)
        if not audited.observed:
            raise InputError(f"Judging a path on other rows needs their response, {design.outcome.name}.")
        judged, chance = audited, None
        if family.outputs > 1:
            chance, given = (
                ClassChance.of(regression.predictor(estimates[:1]), given.get("favourable")),
                {**given, "favourable": "high"},
            )
            design, family, audited = chance.design, chance.family, replace(audited, design=chance.design)
        decisions = (
            [decision and replace(decision, cutoff=plain.cutoff)]
            if plain
            else [estimate.decision for estimate in estimates]
        )
        thresholds = [each.on_mean(family) for each in decisions if each and not sets_cutoff(given)]
        given = with_defaults(given, decision, references(design, regression.options), family, audited)
        options = AuditOptions.of({"intersections": False, **favourable_options(design, family, given)})
        worst = []
        for start in range(0, len(decisions), BATCH):
            batch = slice(start, start + BATCH)
            predictor = plain.predictor if plain else regression.predictor(estimates[batch])
            predictor = chance.like(predictor) if chance else predictor
            names = [f"prediction {position}" for position in range(len(decisions[batch]))]
            source, columns = audited.with_predictions(names, partial(_predict, predictor, family))
            audits = running.run(
                source, replace(columns, outcome=None), options, modelled=family.predicts, ranks=False,
                thresholds=thresholds[batch],
            )  # fmt: skip
            worst += [
                tables.worst() | ({"selected": tables.selected} if tables.decides else {}) for _, tables in audits
            ]
        if ("impact_ratio" in uses or "smd" in uses) and (small := wording.untested(*audits[0])):
            warn(f"{small} Pass min_share=0 to count them among the worst gaps.")
        if uses and training.roles.weights and not audited.roles.weights:
            warn("These rows are unweighted, although the fit was weighted. Give both a weights column.")
        predictor = plain.predictor if plain else regression.predictor(estimates)
        if decision and options.select is not None:
            decisions = [Decision(decision.high, options.select, None)] * len(decisions)
        scored = score(regression, predictor, judged.source, judged.roles, decisions)
        if uses:
            _warn_of_rows(scored)
        return pd.concat([scored.table.drop(columns="selected", errors="ignore"), pd.DataFrame(worst)], axis=1)

    def audit(self, data: Any = None, **options: Any) -> pd.DataFrame:
        """For each eps, the error, CoD and correlations, and the worst group's gaps. This reads the rows.

        Parameters
        ----------
        data : optional
            Rows to judge on. The default is the path's `test` rows, or else its training rows.
        **options
            As in `fair_audit`, except that `intersections` is off unless asked for. A fit that makes a decision is
            judged at its own cutoff.

        Returns
        -------
        pandas.DataFrame
            `smd` is the largest standardised mean difference in size, between any two groups of an attribute or
            against its named `reference`, and `impact_ratio` the smallest ratio. `smd_group` and
            `impact_ratio_group` say whose they are. `selected` is the share of all rows that is favoured. The last
            three need `favourable`, or a path whose fits decide.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.audit(favourable="high")["impact_ratio_group"].iloc[-1]
        'gender: female'
        """
        return pd.concat([self._table.iloc[:, :1], self._audit(data, options, ["smd"])], axis=1)

    def select(
        self,
        *,
        impact_ratio: float | None = None,
        smd: float | None = None,
        cod: float | None = None,
        data: Any = None,
        **options: Any,
    ) -> RegressionResults:
        """The most accurate fit on the grid that meets every target given, judged as in `audit`.

        Figures on the rows that made the choice flatter it, so audit the chosen fit on others. At a `threshold`, a fit
        can reach an impact ratio by favouring more people. Pass ``select=0.7`` to judge every fit at that share.

        Parameters
        ----------
        impact_ratio : float, optional
            The least that any group's impact ratio may be. It needs `favourable`, unless the fits decide.
        smd, cod : float, optional
            The most that the worst standardised mean difference, or the CoD, may be.
        data, **options
            As in `audit`.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> bool(path.select(cod=0.05).cod <= 0.05)
        True
        """
        targets = {"impact_ratio": impact_ratio, "smd": smd, "cod": cod}
        given = {name: check_number(name, value, 0) for name, value in targets.items() if value is not None}
        if not given:
            raise InputError("Give select() a target: impact_ratio=, smd= or cod=.")
        table = self._audit(data, options, given).assign(eps=self._table.iloc[:, 0])
        meets = pd.Series(True, table.index)
        for name, value in given.items():
            if table[name].isna().all():
                raise InputError(f"These rows give no {name}: it needs rows from several groups of each attribute.")
            meets &= table[name] >= value - 1e-10 if name == "impact_ratio" else table[name] <= value + 1e-10
        if not meets.any():
            best = {name: table[name].max() if name == "impact_ratio" else table[name].min() for name in given}
            reached = ", ".join(f"{name} {value:.3g}" for name, value in best.items())
            raise InputError(f"No fit on this path meets the target. The best on it: {reached}.")
        errors = table[self._regression.options.family.error_name]
        chosen, loosest = table.loc[errors[meets].idxmin()], table.loc[errors.idxmin()]
        if "impact_ratio" in given and chosen["selected"] > loosest["selected"] + DRIFT:
            warn(
                f"The chosen fit meets the ratio in part by favouring {chosen['selected']:.1%} of the rows, where the "
                f"most accurate favours {loosest['selected']:.1%}. To hold the share fixed, pass select= in place of "
                "threshold=."
            )
        return self.at(chosen["eps"])

    def plot(self, kind: str = "cod", ax: Axes | None = None, *, data: Any = None, **options: Any) -> Axes:
        """Draw the frontier with plain regression marked, or the coefficients' profiles.

        Parameters
        ----------
        kind : {"cod", "achieved", "impact_ratio", "smd", "coefficients"}
            All but the last put the error against that measure, where "achieved" is the bound that the path varies.
            "coefficients" shows the twelve that move most, each times its column's standard deviation.
        ax : matplotlib.axes.Axes, optional
            Where to draw. It is returned.
        data, **options
            As in `audit`.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.plot("smd").get_xlabel()
        'Worst standardised mean difference'
        """
        regression, family = self._regression, self._regression.options.family
        labels = {"cod": regression.options.criterion.label, "achieved": regression.options.leading.title, **WORST}
        check_choice("kind", kind, [*labels, "coefficients"])
        kind, varied = leading_column(self._table) if kind == "achieved" else kind, regression.options.limit_name
        if kind == "coefficients":
            refuse_options(f"plot({kind!r})", data=data, **options)
            sd, classes = (
                pd.Series(regression.coordinates.moments.sd[:-1], regression.data.design.names),
                regression.data.design.outcome.levels or (),
            )
            sd = pd.concat([sd.add_prefix(f"{label}:") for label in classes]) if family.outputs > 1 else sd
            scaled = (self.params * sd.reindex(self.params.columns)).dropna(axis=1)
            moving: Sequence[str] = (scaled.max() - scaled.min()).nlargest(MOST_PROFILES).index
            return plots.lines(scaled[moving], varied, "Coefficient times its column's SD", ax)
        columns = [kind, family.error_name]
        held_out = data is not None or self._test is not None
        curve = self._audit(data, options, [kind])[columns]
        curve.columns = [labels[kind], family.error_label + (" (held out)" if held_out else "")]
        plain = {each.name: self._judged(self._stretches[0], data, options, (), each) for each in baselines(regression)}
        marks = {name: tuple(table[columns].iloc[0]) for name, table in plain.items()}
        return plots.frontier(curve, marks, f"fair fits, by {varied}", ax)

    def _reads(self) -> str:
        first = self._stretches[0]
        statement = reads_statement(first.regression.predictor(first.estimates))
        blind = [min(stretch.by_limit) for stretch in self._stretches if stretch.regression.options.blind]
        if first.regression.options.blind or not blind:
            return statement
        return f"{statement}, but not from an eps of {min(blind):.4g} on, where the plain fit meets the bound"

    def summary(self) -> Summary:
        """The table, as text, HTML or LaTeX.

        Examples
        --------
        >>> import fairstats as fs
        >>> path = fs.fair_path("wage ~ education + union", fs.datasets.load("wages"), sensitive="gender")
        >>> path.summary().title
        'Fairness against error'
        """
        return self._summary

    @cached_property
    def _summary(self) -> Summary:
        data = self._regression.data
        facts = data_facts(data.whole_design, data.counts, data.roles, self._regression.options.kernel)
        facts += bound_facts(self._regression.options)
        hint = Notes(
            [*self._notes, "audit() adds the worst group's gaps, select() picks a fit by them, and at() gives any one."]
        )
        facts.append(("Prediction", self._reads()))
        return Summary("Fairness against error", [Facts(facts), table_by_eps("By bound", self._table), hint])


def _predict(predictor: Predictor, family: Family, chunk: Chunk) -> Array:
    return predictor.means(family, predictor.per_unit.predict(chunk, strict=False, quiet=True))
