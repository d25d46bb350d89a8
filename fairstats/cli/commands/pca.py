"""`fairstats pca`."""

from argparse import ArgumentParser, Namespace

from fairstats.cli import repeats, shared_flags, values
from fairstats.cli.arguments import given, kernel_of, mapping, pick, sensitive_of
from fairstats.cli.calling import call
from fairstats.cli.output import Output, summaries
from fairstats.cli.reading.uses import input_with, training_table
from fairstats.errors import InputError
from fairstats.pca.fair_pca import fair_pca
from fairstats.pca.hiding.bound import Recovery
from fairstats.render import spreadsheet

PURPOSE = "find fair principal components"

_FIT_FLAGS = (
    "d",
    "formula",
    "beta",
    "eps",
    "coding",
    "scale",
    "blind",
    "method",
    "weights",
    "counts",
    "missing",
    "legitimate",
    "seed",
    "progress",
)


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command, probabilities=False)
    shared_flags.add_reporting(command, fail_on_flag=False)
    shared_flags.add_linear_model(command)
    shared_flags.add_bins(command)
    command.add_argument(
        "--missing", choices=("drop", "raise", "impute"), help="default: drop, if that is at most half"
    )
    command.add_argument("--progress", action=repeats.Switch, default=True, help="show the progress of --recovery")
    command.add_argument("--recovery", type=float, metavar="AUC", help="the most at which a probe may tell a group")
    command.add_argument(
        "--legitimate", action=repeats.JoinTerms, metavar="TERMS", help="factors whose effect is kept; repeatable"
    )
    command.add_argument(
        "--d",
        type=values.count_or_share,
        required=True,
        help="the number of components, or the share of the variance to keep",
    )
    command.add_argument("--formula", help="the columns to reduce (default: all others)")
    command.add_argument("--beta", type=float, help="the penalty (default: 1)")
    command.add_argument("--eps", type=float, help="the bound on the scores' CoD, instead of --beta")
    command.add_argument("--coding", choices=("whitened", "raw"), default="whitened", help="raw is the paper's 0/1")
    command.add_argument("--scale", action="store_true", help="standardise the columns")
    command.add_argument(
        "--method", choices=("decorrelate", "minimax"), default="decorrelate", help="minimax is Samadi et al.'s"
    )
    command.add_argument("--output", metavar="OUT.csv", help="write the rows with their scores")


def run(flags: Namespace) -> Output:
    if flags.bins and not flags.report:
        raise InputError("--bins is for the report's audit, so it needs --report.")
    table = training_table(flags)
    fit = call(
        fair_pca,
        table,
        **pick(flags, *_FIT_FLAGS),
        bounds=None if flags.recovery is None else Recovery(flags.recovery),
        kernel=kernel_of(flags),
        sensitive=sensitive_of(flags, table),
    )
    text = summaries(fit)

    if flags.save:
        fit.save(flags.save, reveal=flags.reveal)
    if flags.report:
        fit.report(flags.report, **given(flags, "title", "seed"), bins=mapping(flags, "bins"))
    if flags.output:
        spreadsheet.write_csv(flags.output, input_with(fit.scores, flags), flags.decimal)

    figures = {
        "nobs": fit.nobs,
        "cod": fit.cod,
        "beta": fit.beta,
        "components": fit.explained_variance_ratio.rename_axis("component").to_frame("variance_share"),
        "loadings": fit.loadings.rename_axis("column"),
        "groups": fit.reconstruction_error,
    }
    if flags.recovery is not None:
        figures["bounds"] = fit.bounds
    return Output(text, figures)
