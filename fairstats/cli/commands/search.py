"""`fairstats search`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import pandas as pd

from fairstats.bounds.rates import ImpactRatio
from fairstats.cli import bounds, comparing, fitting, values
from fairstats.cli.arguments import audit_options, family_of, given, mapping, pick, response_column, sensitive_of
from fairstats.cli.calling import call
from fairstats.cli.output import Output
from fairstats.cli.reading.table import read_table
from fairstats.cli.reading.uses import training_table
from fairstats.compare.candidates import KINDS
from fairstats.compare.fair_search import fair_search
from fairstats.errors import warn

PURPOSE = "look for a model that is fairer than the incumbent"


def add_flags(command: ArgumentParser) -> None:
    fitting.add_tree_flags(command, counts=False)
    command.add_argument("--incumbent", required=True, metavar="COLUMN", help="the scores in use today")
    command.add_argument("--limits", type=float, nargs="+", metavar="RATIO", help="the impact ratios to try")
    command.add_argument("--kinds", choices=KINDS, nargs="+", default=KINDS, help="default: both")
    command.add_argument(
        "--tolerance",
        type=values.limit,
        action="append",
        help="a loss of accuracy that you would accept; for one figure, as in auc=0.01",
    )
    command.add_argument("--test", metavar="FILE", help="rows to judge on, read as FILE is")
    bounds.add_flags(command, search=True)
    comparing.add_flags(command, select_required=True)


def run(flags: Namespace) -> Output:
    table = training_table(flags)
    search = call(fair_search, flags.formula, table, **_arguments(flags, table))
    if flags.save:
        if search.best is None:
            warn(f"The verdict is {search.verdict!r}, and not 'adopt', so {flags.save} was not written.")
        else:
            search.best.save(flags.save, reveal=flags.reveal)
    incumbent = search.performance.index[0]
    checked = search.best_name or incumbent
    figures = {"verdict": search.verdict, "best": search.best_name, "candidates": search.candidates}
    return comparing.report(search, [checked], flags, **figures)


def _arguments(flags: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    family = family_of(flags)
    options = audit_options(flags, response_column(flags, table))
    arguments = {
        **fitting.tree_arguments(flags),
        **pick(flags, "incumbent", "select", "kinds", "assumed_rate"),
        **given(flags, "level"),
        "family": family,
        "favourable": options["favourable"],
        "reference": options["reference"],
        "sensitive": sensitive_of(flags, table),
        "signs": bounds.signs_of(flags),
        "params": mapping(flags, "params"),
        "tolerance": _tolerance_of(flags),
    }
    other_bounds = bounds.group_bounds(flags)
    if flags.limits or other_bounds or flags.intersections or flags.min_share is not None:
        ratio = ImpactRatio(flags.limits or 0.8, **bounds.group_settings(flags))
        arguments["bounds"] = [ratio, *other_bounds]
    if flags.test:
        test_flags = Namespace(**vars(flags))
        test_flags.file = flags.test
        arguments["test"] = read_table(test_flags)
    return arguments


def _tolerance_of(flags: Namespace) -> Any:
    """One number, or one for each figure that is named."""
    tolerances = mapping(flags, "tolerance")
    if tolerances is not None and set(tolerances) == {None}:
        return tolerances[None]
    return tolerances
