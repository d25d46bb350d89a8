"""What the commands that fit a model of a response share: their flags, the fit, its audit and its files."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairstats.audit.results import Audit, tables_of
from fairstats.bounds.cod import CRITERIA
from fairstats.cli import bounds, repeats, shared_flags, values
from fairstats.cli.arguments import audit_options, first_given, given, kernel_of, pick, response_column, sensitive_of
from fairstats.cli.calling import call
from fairstats.cli.output import Output, flagged_in_audit, summaries
from fairstats.cli.reading.uses import training_table
from fairstats.errors import InputError
from fairstats.families.base import tree_families
from fairstats.inference.sandwich import COV_TYPES
from fairstats.regression.results.regression import RegressionResults
from fairstats.solvers.quadratic import METHODS

# The flags that `add_audit_flags` adds.
_AUDIT_FLAGS = (
    "threshold",
    "favourable",
    "reference",
    "bins",
    "ratio_limit",
    "level",
    "by",
    "controls",
    "intersection",
    "no_intersections",
)
_REGRESSION_FLAGS = (
    "missing",
    "ridge",
    "method",
    "blind",
    "confidence",
    "weights",
    "counts",
    "cluster",
    "cov_type",
    "seed",
)


def add_regression_flags(command: ArgumentParser, *, criterion: bool = True) -> None:
    """What ols, glm and cox share."""
    shared_flags.add_formula(command)
    shared_flags.add_data(command)
    shared_flags.add_reporting(command)
    shared_flags.add_linear_model(command)
    bounds.add_flags(command, cod=True)
    command.add_argument(
        "--missing",
        choices=("drop", "raise", "keep"),
        default="drop",
        help="keep fits rows whose attributes are unknown",
    )
    command.add_argument("--ridge", type=float, help="the ridge penalty")
    command.add_argument("--method", choices=METHODS, default="qcqp", help="the solver")
    if criterion:
        command.add_argument("--criterion", choices=CRITERIA, default="parity", help="what is bounded")
    command.add_argument(
        "--confidence",
        type=float,
        help="make the bounds hold in the population this often; 0 for the file's rows alone",
    )
    command.add_argument(
        "--cluster", action=repeats.JoinTerms, metavar="COLUMN", help="cluster the standard errors; twice for two ways"
    )
    command.add_argument("--cov-type", choices=COV_TYPES, help="the standard errors (default: robust)")


def regression_arguments(flags: Namespace) -> dict[str, Any]:
    return {**pick(flags, *_REGRESSION_FLAGS), "kernel": kernel_of(flags)}


def add_tree_flags(command: ArgumentParser, *, counts: bool = True) -> None:
    """What boost and search share."""
    shared_flags.add_formula(command)
    shared_flags.add_data(command, counts=counts)
    shared_flags.add_reporting(command)
    shared_flags.add_family(command, tree_families())
    shared_flags.add_power(command)
    shared_flags.add_exposure(command)
    command.add_argument("--cluster", metavar="COLUMN", help="rows that belong together")
    command.add_argument("--confidence", type=float, help="make the bounds hold in the population this often")
    command.add_argument(
        "--params", type=values.setting, action="append", metavar="NAME=VALUE", help="as in num_leaves=8; repeatable"
    )
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    command.add_argument("--progress", action=repeats.Switch, default=True, help="show a progress bar")
    shared_flags.add_saving(command)


def tree_arguments(flags: Namespace) -> dict[str, Any]:
    return pick(flags, "exposure", "confidence", "weights", "cluster", "seed", "progress")


def add_audit_flags(command: ArgumentParser) -> None:
    shared_flags.add_audit(command, "the decision, and the report's audit")


@dataclass
class FitInputs:
    """The rows, and the keyword arguments of the fit and of its audit. A command adds its own `arguments`."""

    table: pd.DataFrame
    arguments: dict[str, Any]
    audit_options: dict[str, Any]


def read_inputs(flags: Namespace) -> FitInputs:
    """Read the file, and share out the flags of the bounds and of the audit."""
    audited = bool(flags.report or flags.json or flags.fail_on_flag)
    arguments = bounds.bound_arguments(flags, audited)
    for_the_fit = _audit_flags_that_the_fit_takes(arguments)
    if not audited:
        audit_only = [name for name in _AUDIT_FLAGS if name not in for_the_fit]
        if flag := first_given(flags, *audit_only):
            raise InputError(f"{flag} is for the report's audit, so it needs --report, --json or --fail-on-flag.")

    table = training_table(flags)
    options = audit_options(flags, response_column(flags, table))
    for name in for_the_fit:
        arguments[name] = options.pop(name)
    options["data"] = table if flags.by or flags.controls else None
    return FitInputs(table, arguments, options)


def _audit_flags_that_the_fit_takes(arguments: dict[str, Any]) -> list[str]:
    """They are the fit's if a bound or --select needs them, and otherwise only the audit's."""
    group_bounds = arguments["bounds"] or ()
    names = []
    if arguments["select"] is not None or any(bound.decides for bound in group_bounds):
        names += ["threshold", "favourable"]
    if group_bounds:
        names.append("reference")
    return names


def fit_and_report(fit_model: Callable[..., Any], inputs: FitInputs, flags: Namespace) -> Output:
    """Fit the model, audit it if that is wanted, and write its files."""
    sensitive = sensitive_of(flags, inputs.table)
    fit = call(fit_model, flags.formula, inputs.table, sensitive=sensitive, **inputs.arguments)
    text = summaries(fit)
    audit = None
    flagged = None
    if flags.json or flags.fail_on_flag:
        audit = call(fit.audit, **inputs.audit_options)
        flagged = flagged_in_audit(audit, flags.fail_on_flag)

    if flags.save:  # before the report, since it may be refused
        fit.save(flags.save, reveal=flags.reveal)
    if flags.report:
        call(fit.report, flags.report, **given(flags, "title"), **inputs.audit_options)
    if audit is None:
        return Output(text)
    return Output(text, _figures(fit, audit, flags), flagged)


def _figures(fit: Any, audit: Audit, flags: Namespace) -> dict[str, Any]:
    figures = {"nobs": fit.nobs, "auc": fit.auc, "cutoff": fit.cutoff, "bounds": fit.bounds}
    if isinstance(fit, RegressionResults):
        figures |= {"cod": fit.cod, "rsquared": fit.rsquared, "mse": fit.mse}
        if not flags.kernel:
            figures["coefficients"] = fit.tidy().set_index("term")
    return {**figures, "findings": audit.findings, **tables_of(audit)}
