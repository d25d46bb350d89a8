"""`fairstats gap`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from fairstats.cli import repeats, shared_flags, values
from fairstats.cli.arguments import first_given, given, intersections_of, mapping, sensitive_of
from fairstats.cli.calling import call
from fairstats.cli.output import Output, row_names, summaries
from fairstats.cli.reading.table import read_table
from fairstats.cli.reading.uses import training_table
from fairstats.errors import InputError
from fairstats.inference.sandwich import COV_TYPES
from fairstats.pay.fair_gap import fair_gap
from fairstats.pay.raises.rules import RULES
from fairstats.pay.results import GapResults, RaisePlan

PURPOSE = "measure, explain and close pay gaps"

_ANALYSIS_FLAGS = ("by", "variable", "weights", "cluster", "limit", "tolerance", "min_size", "cov_type", "level")
_PLAN_FLAGS = ("target", "budget", "cap", "rule", "eligible", "groups", "anyone", "measure")


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command, counts=False, probabilities=False)
    shared_flags.add_reporting(command)
    command.add_argument("second", nargs="?", metavar="FORMULA", help='as in "log(pay) ~ tenure + grade | site"')
    command.add_argument("--formula", help="the same, as a flag")
    shared_flags.add_reference(command)
    shared_flags.add_bins(command)
    shared_flags.add_intersections(command)
    command.add_argument("--by", action=repeats.JoinTerms, metavar="COLUMNS", help="the category of worker; repeatable")
    command.add_argument("--variable", metavar="COLUMN", help="bonuses or other variable pay")
    command.add_argument(
        "--cluster", action=repeats.JoinTerms, metavar="COLUMN", help="cluster the standard errors; twice for two ways"
    )
    command.add_argument("--cov-type", choices=COV_TYPES[:4], help="default: HC3, or HC1 with clusters or a bar")
    command.add_argument("--limit", type=float, default=0.05, help="flag categories with this gap (default: 0.05)")
    command.add_argument("--tolerance", type=float, default=0.05, help="test adjusted gaps against it (default: 0.05)")
    command.add_argument("--min-size", type=int, default=5, help="hold back figures for fewer people (default: 5)")
    command.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    command.add_argument("--output", metavar="OUT.xlsx", help="write a workbook of the tables and any raises")
    command.add_argument("--identify", metavar="COLUMN", help="names or staff numbers, for the workbook")

    section = command.add_argument_group("raises", "--target or --budget asks for a plan.")
    section.add_argument("--target", type=float, help="the largest adjusted gap to leave, such as 0.01")
    section.add_argument("--budget", type=float, help="the most to spend")
    section.add_argument(
        "--cap", type=values.number_or_text, help="the largest raise: a share, a column of them, or none (default: 0.3)"
    )
    section.add_argument("--rule", choices=RULES, help="who is served (default: underpaid)")
    section.add_argument("--eligible", metavar="COLUMN", help="true or 1 for those who may get a raise")
    section.add_argument(
        "--groups", type=values.pair, action="append", metavar="ATTRIBUTE=GROUP", help="whose gap to close"
    )
    section.add_argument("--anyone", action="store_const", const=True, help="let least_cost raise people in any group")
    section.add_argument("--measure", choices=("adjusted_gap", "coef"), help="what the target is for")


def run(flags: Namespace) -> Output:
    plan_flag = first_given(flags, *_PLAN_FLAGS)
    if plan_flag and flags.target is None and flags.budget is None:
        raise InputError(f"{plan_flag} is for a plan of raises, so it needs --target or --budget.")
    if flags.identify and not flags.output:
        raise InputError("--identify names people in the workbook, so it needs --output.")

    table = training_table(flags)
    gap = call(
        fair_gap,
        flags.formula,
        table,
        **given(flags, *_ANALYSIS_FLAGS),
        **intersections_of(flags),
        reference=mapping(flags, "reference"),
        bins=mapping(flags, "bins"),
        sensitive=sensitive_of(flags, table),
    )
    plan = _plan_raises(gap, flags)

    if flags.report:
        gap.report(flags.report, plan=plan, **given(flags, "title"))
    if flags.output:
        gap.to_excel(flags.output, plan=plan, identify=_identifiers(flags))
    return _output(gap, plan, flags)


def _plan_raises(gap: GapResults, flags: Namespace) -> RaisePlan | None:
    options = given(flags, *_PLAN_FLAGS)
    if not options:
        return None
    if flags.cap == "none":
        options["cap"] = None
    return gap.raises(**options)


def _identifiers(flags: Namespace) -> Any:
    """The column of --identify as it was written, so that 007 stays 007. If there is no such column, its name."""
    if not flags.identify:
        return flags.identify
    return read_table(flags, verbatim=True).get(flags.identify, flags.identify)


def _output(gap: GapResults, plan: RaisePlan | None, flags: Namespace) -> Output:
    figures = {
        "nobs": gap.nobs,
        "findings": gap.findings,
        "gaps": gap.gaps,
        "decomposition": gap.decomposition,
        "quartiles": gap.quartiles,
        "excluded": gap.excluded,
    }
    flagged = row_names(gap.gaps, gap.gaps["verdict"] == "exceeds")
    if flags.by:
        figures["categories"] = gap.categories
        flagged += row_names(gap.categories, gap.categories["flag"])
    if plan is not None:
        figures["cost"] = plan.cost
        figures["gaps_after"] = plan.after.gaps
    return Output(summaries(gap, plan), figures, flagged)
