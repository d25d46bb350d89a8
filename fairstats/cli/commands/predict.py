"""`fairstats predict`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import pandas as pd

from fairstats.adjust.results import AdjustmentResults
from fairstats.boost.results import BoostedResults
from fairstats.cli import shared_flags, values
from fairstats.cli.arguments import first_given, given, mapping, pick
from fairstats.cli.calling import call
from fairstats.cli.output import Output
from fairstats.cli.reading.uses import input_with, table_for_models
from fairstats.errors import InputError, warn
from fairstats.loading import load
from fairstats.pca.results import PCAResults
from fairstats.regression.results.classes import ClassResults
from fairstats.regression.results.cox import CoxResults
from fairstats.regression.results.regression import GLMResults
from fairstats.render import spreadsheet

PURPOSE = "apply a saved model to new rows"

# The flags that only a model with a link function takes.
_LINK_FLAGS = ("which", "offset", "exposure")


def add_flags(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file written by --save")
    shared_flags.add_file(command)
    command.add_argument(
        "--output", metavar="OUT.csv", help="write the rows with their predictions (default: print them)"
    )
    command.add_argument("--unseen", choices=("raise", "nan"), default="raise", help="what a new level gives")
    command.add_argument("--prediction", metavar="COLUMN", help="for an adjustment, the scores (default: its own)")
    command.add_argument("--which", choices=("mean", "linear"), help="the linear predictor, or the mean (default)")
    command.add_argument(
        "--times", type=float, nargs="+", metavar="TIME", help="for a Cox model, add the chance of no event by each"
    )
    command.add_argument("--offset", metavar="COLUMN", help="in place of the fit's own column")
    command.add_argument("--exposure", metavar="COLUMN", help="likewise")
    command.add_argument("--neutral", action="store_true", help="average over the training mix of the attributes")
    command.add_argument("--reasons", type=int, metavar="N", help="add up to N reasons for each adverse decision")
    command.add_argument(
        "--label", type=values.pair, action="append", metavar="VARIABLE=TEXT", help="your wording for a reason"
    )
    command.add_argument("--select", type=float, metavar="SHARE", help="move the cutoff to favour this share")
    command.add_argument("--trusted", action="store_true", help="let the model's formula run any code")


def run(flags: Namespace) -> Output:
    model = call(load, flags.model, trusted=flags.trusted)
    table = table_for_models(flags, [model])
    _check_flags_suit(model, flags)

    results = _predictions(model, table, flags)
    if incomplete := int(results.isna().any(axis=1).sum()):
        warn(f"{incomplete:,} of {len(results):,} rows have a missing value or an unseen level, and get no result.")
    if flags.times:
        curves = model.survival(table, flags.times, **pick(flags, "offset", "unseen", "neutral"))
        results = results.join(curves.rename(columns="survival_{:g}".format))
    if flags.reasons is not None:
        if "decision" not in results:
            raise InputError("--reasons explains decisions. It needs a model fitted with --select, and no --neutral.")
        options = pick(flags, "select", "unseen")
        results = results.join(model.reasons(table, top=flags.reasons, labels=mapping(flags, "label"), **options))
    elif flags.label:
        raise InputError("--label words a reason, so it needs --reasons.")
    if flags.select is not None and "decision" not in results:
        raise InputError("--select moves a cutoff. It needs a model that decides, and no --neutral or --offset.")

    rows = input_with(results, flags)
    if flags.output:
        spreadsheet.write_csv(flags.output, rows, flags.decimal)
        return Output("")
    return Output(spreadsheet.as_csv(rows, flags.decimal))


def _check_flags_suit(model: Any, flags: Namespace) -> None:
    link_flag = first_given(flags, *_LINK_FLAGS)
    if link_flag and not isinstance(model, GLMResults | BoostedResults):
        raise InputError(f"{link_flag} is for a GLM or boosted trees, and this model is neither.")
    if flags.times and not isinstance(model, CoxResults):
        raise InputError("--times is for a Cox model, and this is not one.")
    if isinstance(model, PCAResults) and (flags.neutral or flags.reasons is not None):
        raise InputError("--neutral and --reasons are for a model of a response, and this one is a PCA.")
    is_adjustment = isinstance(model, AdjustmentResults)
    if is_adjustment and (flags.neutral or flags.reasons is not None):
        raise InputError("--neutral and --reasons are for a model of a response, and this one is an adjustment.")
    if flags.prediction and not is_adjustment:
        raise InputError("--prediction is for an adjustment, and this is not one.")


def _predictions(model: Any, table: pd.DataFrame, flags: Namespace) -> pd.DataFrame:
    """A PCA's scores, a row's likeliest label with each label's probability, or a prediction with any decision."""
    if isinstance(model, PCAResults):
        return model.transform(table, unseen=flags.unseen)
    if isinstance(model, AdjustmentResults):
        return model.predict(table, **pick(flags, "prediction", "unseen")).to_frame()

    options = pick(flags, "unseen", "neutral")
    predicted = model.predict(table, **options, **given(flags, *_LINK_FLAGS))
    if isinstance(model, ClassResults):
        by_label = pd.DataFrame(predicted)
        if flags.which == "linear":
            return by_label
        likeliest = model.predict(table, which="class", **options, **pick(flags, "offset", "exposure"))
        return likeliest.to_frame().join(by_label.add_prefix("p_"))

    results = predicted.to_frame()
    if model.cutoff is not None and not flags.neutral and not flags.offset:
        results["decision"] = model.decide(table, **pick(flags, "select", "unseen"))
    return results
