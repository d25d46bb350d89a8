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

_ANALYSIS_FLAGS = (
    "by",
    "entity",
    "hours",
    "variable",
    "weights",
    "cluster",
    "limit",
    "tolerance",
    "min_size",
    "cov_type",
    "level",
)
_PLAN_FLAGS = (
    "target",
    "budget",
    "within",
    "minimum",
    "round_to",
    "cap",
    "rule",
    "eligible",
    "groups",
    "anyone",
    "measure",
    "include_review",
)


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command, counts=False, probabilities=False)
    shared_flags.add_reporting(command)
    command.add_argument("second", nargs="?", metavar="FORMULA", help='as in "log(pay) ~ tenure + grade | site"')
    command.add_argument("--formula", help="the same, as a flag")
    shared_flags.add_reference(command)
    shared_flags.add_bins(command)
    shared_flags.add_intersections(command)
    command.add_argument("--by", action=repeats.JoinTerms, metavar="COLUMNS", help="the category of worker; repeatable")
    command.add_argument("--entity", metavar="COLUMN", help="the legal entity that employs each person")
    command.add_argument("--hours", metavar="COLUMN", help="the hours that the pay is for, or a share of full time")
    command.add_argument(
        "--variable", action=repeats.JoinTerms, metavar="COLUMNS", help="bonuses or other variable pay; repeatable"
    )
    command.add_argument(
        "--cluster", action=repeats.JoinTerms, metavar="COLUMN", help="cluster the standard errors; twice for two ways"
    )
    command.add_argument("--cov-type", choices=COV_TYPES[:4], help="default: HC3, or HC1 with clusters or a bar")
    command.add_argument("--limit", type=float, default=0.05, help="flag categories with this gap (default: 0.05)")
    command.add_argument("--tolerance", type=float, default=0.05, help="test adjusted gaps against it (default: 0.05)")
    command.add_argument("--min-size", type=int, default=5, help="hold back figures for fewer people (default: 5)")
    command.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    command.add_argument("--output", metavar="OUT.xlsx", help="write a workbook of the tables")
    command.add_argument("--period", help="what the pay is for, such as year, for the report and the workbook")
    command.add_argument("--people", metavar="OUT.xlsx", help="write a confidential workbook of people and any raises")
    command.add_argument("--identify", metavar="COLUMN", help="names or staff numbers, for --people")

    section = command.add_argument_group("raises", "--target, --budget or --within asks for a plan.")
    section.add_argument("--target", type=float, help="the largest adjusted gap to leave, such as 0.01")
    section.add_argument("--budget", type=float, help="the most to spend")
    section.add_argument("--within", choices=["category"], help="close the gap in each flagged category")
    section.add_argument("--minimum", type=float, metavar="AMOUNT", help="the least raise to give")
    section.add_argument("--round-to", type=float, metavar="AMOUNT", help="make every raise a multiple of this")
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
    section.add_argument(
        "--include-review", action="store_const", const=True, help="also raise those whose pay needs review"
    )


def run(flags: Namespace) -> Output:
    plan_flag = first_given(flags, *_PLAN_FLAGS)
    if plan_flag and not first_given(flags, "target", "budget", "within"):
        raise InputError(f"{plan_flag} is for a plan of raises, so it needs --target, --budget or --within.")
    if flags.identify and not flags.people:
        raise InputError("--identify names people in the confidential workbook, so it needs --people.")
    if flags.period and not (flags.report or flags.output):
        raise InputError("--period is for the report and the workbook, so it needs --report or --output.")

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
        gap.report(flags.report, plan=plan, **given(flags, "title", "currency", "period"))
    if flags.output:
        gap.to_excel(flags.output, plan=plan, **given(flags, "currency", "period"))
    if flags.people:
        gap.list_people(flags.people, plan=plan, identify=_identifiers(flags))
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
    if flags.entity:
        figures["entities"] = gap.entities
        figures["entity_quartiles"] = gap.entity_quartiles
    if plan is not None:
        figures["cost"] = plan.cost if plan._allocation.shows_cost else None
        figures["gaps_after"] = plan.after.gaps
    return Output(summaries(gap, plan), figures, flagged)
