"""`fairstats adjust`."""

from argparse import ArgumentParser, Namespace

from fairstats.adjust.fair_adjust import fair_adjust
from fairstats.cli import repeats, shared_flags
from fairstats.cli.arguments import given, pick, sensitive_of
from fairstats.cli.calling import call
from fairstats.cli.output import Output, summaries
from fairstats.cli.reading.uses import input_with, table_for_models
from fairstats.errors import InputError
from fairstats.loading import load
from fairstats.render import spreadsheet

PURPOSE = "give scores one distribution in all groups"


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command, probabilities=False)
    shared_flags.add_reporting(command, fail_on_flag=False)
    scores = command.add_mutually_exclusive_group(required=True)
    scores.add_argument("--prediction", metavar="COLUMN", help="the scores")
    scores.add_argument("--model", metavar="MODEL", help="or a file written by --save, whose predictions they are")
    command.add_argument("--trusted", action="store_true", help="let the model's formula run any code")
    command.add_argument("--strength", type=float, help="the share of the way that scores move (default: 1)")
    command.add_argument(
        "--legitimate", action=repeats.JoinTerms, metavar="COLUMNS", help="adjust within their levels; repeatable"
    )
    command.add_argument("--outcome", metavar="COLUMN", help="what really happened, to show what each strength costs")
    command.add_argument("--output", metavar="OUT.csv", help="write the rows with their adjusted scores")
    shared_flags.add_saving(command)


def run(flags: Namespace) -> Output:
    if flags.trusted and not flags.model:
        raise InputError("--trusted is about a saved model, so it needs --model.")
    models = [call(load, flags.model, trusted=flags.trusted)] if flags.model else []
    table = table_for_models(flags, models)
    adjusted = call(
        fair_adjust,
        table,
        prediction=models[0] if models else flags.prediction,
        sensitive=sensitive_of(flags, table),
        **pick(flags, "legitimate", "outcome", "weights", "counts"),
        **given(flags, "strength"),
    )
    text = summaries(adjusted)

    if flags.save:
        adjusted.save(flags.save, reveal=flags.reveal)
    if flags.report:
        adjusted.report(flags.report, **given(flags, "title"))
    if flags.output:
        scores = adjusted.predict(table, unseen="nan").to_frame()
        spreadsheet.write_csv(flags.output, input_with(scores, flags), flags.decimal)

    figures = {
        "nobs": adjusted.nobs,
        "strength": adjusted.strength,
        "findings": adjusted.findings,
        "attributes": adjusted.attributes,
        "tradeoff": adjusted.tradeoff,
        "groups": adjusted.groups,
    }
    return Output(text, figures)
