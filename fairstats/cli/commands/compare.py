"""`fairstats compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.cli import comparing, shared_flags, values
from fairstats.cli.arguments import audit_options, mapping, pick, sensitive_of, typed_labels
from fairstats.cli.calling import call
from fairstats.cli.output import Output
from fairstats.cli.reading.uses import table_for_models
from fairstats.compare.fair_compare import fair_compare
from fairstats.errors import InputError
from fairstats.loading import load

PURPOSE = "compare scores and saved models at the same share selected"


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command)
    shared_flags.add_reporting(command)
    # Scores and models go into one list, which keeps the order that they were given in.
    command.add_argument(
        "--score", dest="models", action="append", metavar="COLUMN", help="repeatable; the first model is the baseline"
    )
    command.add_argument(
        "--model",
        dest="models",
        action="append",
        type=Path,
        metavar="MODEL",
        help="a file written by --save; repeatable",
    )
    command.add_argument(
        "--score-favourable",
        type=values.pair,
        action="append",
        metavar="SCORE=WHICH",
        help="high or low, for one score",
    )
    shared_flags.add_scored_rows(command)
    shared_flags.add_bins(command)
    shared_flags.add_ratio_limit(command)
    command.add_argument("--intersections", action="store_true", help="compare the groups of every two attributes too")
    command.add_argument("--intersection", action="append", metavar="A:B", help="or only this intersection; repeatable")
    command.add_argument("--exposure", metavar="COLUMN", help="give outcomes as rates for one unit of this")
    command.add_argument("--neutral", action="store_true", help="average the models over the attributes")
    command.add_argument("--trusted", action="store_true", help="let the models' formulas run any code")
    comparing.add_flags(command, select_required=False)


def run(flags: Namespace) -> Output:
    models = _models(flags)
    table = table_for_models(flags, [model for model in models.values() if not isinstance(model, str)])
    comparison = call(fair_compare, models, table, **_arguments(flags, table))
    baseline, *challengers = models
    return comparing.report(comparison, challengers or [baseline], flags)


def _models(flags: Namespace) -> dict[str, Any]:
    """Each column's name or loaded model, under the name that it was given by."""
    if not flags.models:
        raise InputError("Name what to compare, with --score COLUMN or --model MODEL for each.")
    models = {}
    for source in flags.models:
        models[str(source)] = call(load, source, trusted=flags.trusted) if isinstance(source, Path) else source
    return models


def _arguments(flags: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    outcome = table.get(flags.outcome)
    arguments = pick(flags, "outcome", "select", "weights", "counts", "cluster", "intersections")
    arguments |= pick(flags, "exposure", "neutral", "assumed_rate")
    arguments |= audit_options(flags, outcome)  # any --intersection replaces --intersections
    arguments["reference"] = arguments["reference"] or None
    arguments["sensitive"] = sensitive_of(flags, table)
    arguments["favourable_outcome"] = typed_labels(flags.favourable_outcome, outcome)
    if directions := mapping(flags, "score_favourable"):
        if flags.favourable:
            raise InputError("Beside --score-favourable, give the outcome's good end with --favourable-outcome.")
        arguments["favourable"] = directions
    return arguments
