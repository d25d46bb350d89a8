"""What each command does."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.audit.fair_audit import fair_audit
from fairstats.audit.local_law import flat
from fairstats.audit.results import Audit, checked_flags, flags_of, tables_of
from fairstats.boost.fair_boost import fair_boost
from fairstats.bounds.rates import ImpactRatio
from fairstats.cli import bounds
from fairstats.cli.arguments import (
    audit_options,
    family_of,
    given,
    kernel_of,
    pick,
    sensitive_of,
    training_table,
    typed_labels,
)
from fairstats.cli.gap import run_gap
from fairstats.cli.output import Output, flagged, text_of
from fairstats.cli.reading import read_table, unnamed_columns
from fairstats.compare.fair_compare import fair_compare
from fairstats.compare.fair_search import fair_search
from fairstats.compare.results import ComparisonResults
from fairstats.errors import (
    InputError,
    listing,
    warn,
)
from fairstats.loading import load
from fairstats.model.predictions import LinkedResults
from fairstats.pca.fair_pca import fair_pca
from fairstats.pca.results import PCAResults
from fairstats.regression.fair_cox import fair_cox
from fairstats.regression.fair_glm import fair_glm
from fairstats.regression.fair_ols import fair_ols
from fairstats.regression.results.classes import ClassResults
from fairstats.regression.results.cox import CoxResults
from fairstats.regression.results.regression import RegressionResults
from fairstats.render import spreadsheet

_REGRESSION = (
    "missing", "ridge", "method", "blind", "confidence", "weights", "counts", "cluster", "cov_type",
    "seed",
)  # fmt: skip
_TREES = ("exposure", "confidence", "weights", "cluster", "seed", "progress")
_AUDIT_ONLY = ("bins", "ratio_limit", "level", "by", "controls", "intersection", "no_intersections")
_FITS: dict[str, Any] = {"ols": fair_ols, "glm": fair_glm, "cox": fair_cox, "boost": fair_boost, "search": fair_search}
_REDUCTION = ("d", "formula", "beta", "eps", "coding", "scale", "blind", "method", "weights", "counts", "missing")


def _with_input(flags: argparse.Namespace, added: pd.DataFrame) -> pd.DataFrame:
    original = read_table(flags, verbatim=True)
    if taken := [name for name in added if name in original]:
        raise InputError(
            f"{flags.file} already has a column {listing(taken)}, which the output would repeat. Rename it."
        )
    joined = original.join(added)
    return joined.rename(columns=dict.fromkeys(unnamed_columns(original), ""))


def _fit(formula: str | None, table: pd.DataFrame, command: str, arguments: dict[str, Any]) -> Any:
    # In a function of its own, because a formula can see its caller's variables.
    if command == "pca":
        return fair_pca(table, **arguments)
    return _FITS[command](str(formula), table, **arguments)


def _checked(flags: argparse.Namespace, audit: Audit) -> list[str] | None:
    """What is flagged. None if nothing could be tested, and no check was asked for."""
    return checked_flags(audit) if flags.fail_on_flag else flags_of(audit)


def _model(flags: argparse.Namespace) -> Output:
    audited = bool(flags.report or flags.json or flags.fail_on_flag)
    arguments = bounds.arguments(flags, audited)
    # These are the fit's own if a bound or --select needs them, and else only the audit's.
    decides = arguments["select"] is not None or any(each.decides for each in arguments["bounds"] or ())
    own = [*(["threshold", "favourable"] if decides else []), *(["reference"] if arguments["bounds"] else [])]
    for name in given(flags, "threshold", "favourable", "reference", *_AUDIT_ONLY):
        if name not in own and not audited:
            raise InputError(
                f"--{name.replace('_', '-')} is for the report's audit, so it needs --report, --json or --fail-on-flag."
            )
    table = training_table(flags)
    options = audit_options(flags, table.get(flags.formula.partition("~")[0].strip()))
    if flags.command == "boost":
        arguments |= pick(flags, *_TREES, "blind", "offset", "counts", "missing") | {
            "params": bounds.mapping(flags, "params")
        }
    else:
        extra = [name for name in ("criterion", "offset", "exposure", "weigh") if name in flags]
        arguments |= pick(flags, *_REGRESSION, *extra) | {"kernel": kernel_of(flags)}
    arguments |= {name: options.pop(name) for name in own} | ({"family": family_of(flags)} if "family" in flags else {})
    if flags.command == "cox" and arguments.pop("bounds"):
        raise InputError("A Cox model takes no bounds on groups. Bound its CoD with --eps.")
    fit = _fit(flags.formula, table, flags.command, {**arguments, "sensitive": sensitive_of(flags, table)})
    text, options["data"] = text_of(fit), table if flags.by or flags.controls else None
    audit = fit.audit(**options) if flags.json or flags.fail_on_flag else None
    flagged_names = None if audit is None else _checked(flags, audit)
    if flags.save:  # first, since it may be refused
        fit.save(flags.save, reveal=flags.reveal)
    if flags.report:
        fit.report(flags.report, **given(flags, "title"), **options)
    if audit is None:
        return Output(text)
    figures = {"nobs": fit.nobs, "auc": fit.auc, "cutoff": fit.cutoff, "bounds": fit.bounds}
    if isinstance(fit, RegressionResults):
        figures |= {"cod": fit.cod, "rsquared": fit.rsquared, "mse": fit.mse}
        figures |= {} if flags.kernel else {"coefficients": fit.tidy().set_index("term")}
    return Output(text, figures | {"findings": audit.findings, **tables_of(audit)}, flagged_names)


def _reduction(flags: argparse.Namespace) -> Output:
    if flags.bins and not flags.report:
        raise InputError("--bins is for the report's audit, so it needs --report.")
    table = training_table(flags)
    arguments = pick(flags, *_REDUCTION) | {"kernel": kernel_of(flags), "sensitive": sensitive_of(flags, table)}
    text = text_of(fit := _fit(flags.formula, table, "pca", arguments))
    if flags.save:
        fit.save(flags.save, reveal=flags.reveal)
    if flags.report:
        fit.report(flags.report, **given(flags, "title", "seed"), bins=bounds.mapping(flags, "bins"))
    if flags.output:
        spreadsheet.write_csv(flags.output, _with_input(flags, fit.scores), flags.decimal)
    components = fit.explained_variance_ratio.rename_axis("component").to_frame("variance_share")
    tables = {
        "components": components,
        "loadings": fit.loadings.rename_axis("column"),
        "groups": fit.reconstruction_error,
    }
    return Output(text, {"nobs": fit.nobs, "cod": fit.cod, "beta": fit.beta, **tables})


def _audit(flags: argparse.Namespace) -> Output:
    for name in () if flags.local_law_144 else given(flags, "sex", "race", "keep_small"):
        raise InputError(f"--{name.replace('_', '-')} is for --local-law-144, so it needs that.")
    table = read_table(flags)
    audit = fair_audit(
        table,
        favourable_outcome=typed_labels(flags.favourable_outcome, table.get(flags.outcome)),
        sensitive=sensitive_of(flags, table),
        **pick(flags, "prediction", "outcome", "select", "weights", "counts", "cluster"),
        **audit_options(flags, table.get(flags.prediction)),
    )
    flagged_names = _checked(flags, audit)
    law = audit.local_law_144(flags.sex, flags.race, exclude=not flags.keep_small) if flags.local_law_144 else None
    if flags.report:
        audit.report(flags.report, **given(flags, "title"), local_law_144=law or False)
    if flags.output and flags.output.lower().endswith(".xlsx"):
        (law or audit).to_excel(flags.output)
    elif flags.output:
        spreadsheet.write_csv(flags.output, flat(law) if law else audit.groups.reset_index(), flags.decimal)
    figures = {"nobs": audit.nobs, "threshold": audit.threshold, "cod": audit.cod, "findings": audit.findings}
    figures |= {**tables_of(audit), **({"local_law_144": law.table} if law else {})} if flags.json else {}
    return Output(text_of(audit, law), figures, flagged_names)


def _compared(flags: argparse.Namespace, result: ComparisonResults, judged: Sequence[str], **more: Any) -> Output:
    """The groups of the models that are `judged` may fail the check."""
    if flags.report:
        result.report(flags.report, **given(flags, "title"))
    if flags.output:
        spreadsheet.write_csv(flags.output, result.performance.reset_index(), flags.decimal)
    figures = {
        name: getattr(result, name) for name in ("nobs", "findings", "performance", "groups", "swaps", "calibration")
    }
    groups = result.groups
    return Output(text_of(result), figures | more, flagged(groups, groups["flag"] & groups.index.isin(judged, "model")))


def _compare(flags: argparse.Namespace) -> Output:
    if not flags.models:
        raise InputError("Name what to compare, with --score COLUMN or --model MODEL for each.")
    models = {str(each): load(each, trusted=flags.trusted) if isinstance(each, Path) else each for each in flags.models}
    table = _table_for(flags, [each for each in models.values() if not isinstance(each, str)])
    arguments = pick(flags, "outcome", "select", "weights", "counts", "cluster")
    arguments |= {"intersections": flags.intersections} | audit_options(flags, table.get(flags.outcome))
    arguments |= {"reference": arguments["reference"] or None, "sensitive": sensitive_of(flags, table)}
    arguments["favourable_outcome"] = typed_labels(flags.favourable_outcome, table.get(flags.outcome))
    if sides := bounds.mapping(flags, "score_favourable"):
        if flags.favourable:
            raise InputError("Beside --score-favourable, give the outcome's good end with --favourable-outcome.")
        arguments["favourable"] = sides
    return _compared(flags, fair_compare(models, table, **arguments), list(models)[1:] or list(models))


def _search(flags: argparse.Namespace) -> Output:
    table = training_table(flags)
    arguments = (
        pick(flags, *_TREES, "incumbent", "select", "kinds") | given(flags, "level") | {"family": family_of(flags)}
    )
    sides = audit_options(flags, table.get(flags.formula.partition("~")[0].strip()))
    arguments |= {name: sides[name] for name in ("favourable", "reference")} | {"sensitive": sensitive_of(flags, table)}
    arguments |= {"signs": bounds.signs(flags), "params": bounds.mapping(flags, "params")}
    tolerance, others = bounds.mapping(flags, "tolerance") or {None: 0.0}, bounds.group_bounds(flags)
    arguments["tolerance"] = tolerance[None] if set(tolerance) == {None} else tolerance
    if flags.limits or others or flags.intersections or flags.min_share is not None:
        arguments["bounds"] = [ImpactRatio(flags.limits or 0.8, **bounds.settings(flags)), *others]
    if flags.test:
        arguments["test"] = read_table(argparse.Namespace(**vars(flags) | {"file": flags.test}))
    search = _fit(flags.formula, table, "search", arguments)
    if flags.save and search.best is None:
        warn(f"No model is recommended, so {flags.save} was not written.")
    elif flags.save:
        search.best.save(flags.save, reveal=flags.reveal)
    judged = search.best_name or search.performance.index[0]
    return _compared(flags, search, [judged], best=search.best_name, candidates=search.candidates)


def _table_for(flags: argparse.Namespace, models: Sequence[Any]) -> pd.DataFrame:
    """With the columns that were text for these models as text."""
    table, variables = read_table(flags), [each._fit.predictor.design.variables for each in models]
    texts = {
        name: None for each in variables for name, variable in each.items() if variable.kind == "text" and name in table
    }
    if misread := [
        name for name in texts if table[name].dtype.kind in "biuf"
    ]:  # labels such as "02", none with a letter
        table[misread] = read_table(flags, verbatim=True)[misread].where(table[misread].notna())
    return table


def _predict(flags: argparse.Namespace) -> Output:
    table = _table_for(flags, [model := load(flags.model, trusted=flags.trusted)])
    linked = given(flags, "which", "offset", "exposure")
    if linked and not isinstance(model, LinkedResults):
        raise InputError(f"--{next(iter(linked))} is for a GLM or boosted trees, and this model is neither.")
    if flags.times and not isinstance(model, CoxResults):
        raise InputError("--times is for a Cox model, and this is not one.")
    if isinstance(model, ClassResults):
        predicted = partial(model.predict, table, unseen=flags.unseen, neutral=flags.neutral)
        added = pd.DataFrame(predicted(**linked))
        if flags.which != "linear":
            added = (
                predicted(which="class", **pick(flags, "offset", "exposure")).to_frame().join(added.add_prefix("p_"))
            )
    elif isinstance(model, PCAResults):
        if flags.neutral or flags.reasons is not None:
            raise InputError("--neutral and --reasons are for a model of a response, and this one is a PCA.")
        added = model.transform(table, unseen=flags.unseen)
    else:
        added = model.predict(table, unseen=flags.unseen, neutral=flags.neutral, **linked).to_frame()
        if model.cutoff is not None and not flags.neutral and not flags.offset:
            added["decision"] = model.decide(table, unseen=flags.unseen)
    if gaps := int(added.isna().any(axis=1).sum()):
        warn(f"{gaps:,} of {len(added):,} rows have a missing value or an unseen level, and get no result.")
    if flags.times and isinstance(model, CoxResults):
        curves = model.survival(table, flags.times, **pick(flags, "offset", "unseen", "neutral"))
        added = added.join(curves.rename(columns="survival_{:g}".format))
    if flags.reasons is not None and not isinstance(model, PCAResults):
        if "decision" not in added:
            raise InputError("--reasons explains decisions. It needs a model fitted with --select, and no --neutral.")
        added = added.join(model.reasons(table, top=flags.reasons, unseen=flags.unseen))
    if not flags.output:
        return Output(spreadsheet.as_csv(_with_input(flags, added), flags.decimal))
    spreadsheet.write_csv(flags.output, _with_input(flags, added), flags.decimal)
    return Output("")


COMMANDS = {
    "ols": _model, "glm": _model, "cox": _model, "boost": _model, "pca": _reduction, "audit": _audit,
    "compare": _compare,
    "search": _search, "gap": run_gap, "predict": _predict,
}  # fmt: skip
