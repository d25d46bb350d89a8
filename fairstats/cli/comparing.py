"""What `compare` and `search` share: the flags and the output of a comparison of models."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from fairstats.cli import shared_flags
from fairstats.cli.arguments import given
from fairstats.cli.output import Output, row_names, summaries
from fairstats.compare.results import ComparisonResults
from fairstats.render import spreadsheet


def add_flags(command: ArgumentParser, *, select_required: bool) -> None:
    command.add_argument(
        "--select", type=float, required=select_required, metavar="SHARE", help="the share that each model favours"
    )
    command.add_argument("--output", metavar="OUT.csv", help="write the table of models")
    command.add_argument(
        "--assumed-rate", type=float, metavar="RATE", help="the mean outcome of those swapped in who have none"
    )
    shared_flags.add_level(command)
    shared_flags.add_favourable(command)
    shared_flags.add_reference(command)


def report(comparison: ComparisonResults, checked: Sequence[str], flags: Namespace, **more_figures: Any) -> Output:
    """Write the comparison's files. Only the groups of the models that are `checked` count for --fail-on-flag."""
    if flags.report:
        comparison.report(flags.report, **given(flags, "title"))
    if flags.output:
        spreadsheet.write_csv(flags.output, comparison.performance.reset_index(), flags.decimal)
    groups = comparison.groups
    figures = {
        "nobs": comparison.nobs,
        "findings": comparison.findings,
        "performance": comparison.performance,
        "groups": groups,
        "swaps": comparison.swaps,
        "calibration": comparison.calibration,
        **more_figures,
    }
    flagged = row_names(groups, groups["flag"] & groups.index.isin(checked, "model"))
    return Output(summaries(comparison), figures, flagged)
