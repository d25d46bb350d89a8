"""The flags that several commands have. The order in which they are added is the order of --help."""

from argparse import ArgumentParser
from collections.abc import Collection
from typing import Any, Protocol

from fairstats.cli import repeats, values
from fairstats.cli.reading.codes import MISSING
from fairstats.families.binomial import Binomial

# The value of --json that means standard output.
STANDARD_OUTPUT = "-"


class FlagSection(Protocol):
    """A command's parser, or a titled group of flags in it."""

    def add_argument(self, *names: str, **options: Any) -> Any: ...


def add_formula(command: ArgumentParser) -> None:
    command.add_argument("formula", metavar="FORMULA", help='as in "y ~ x1 + x2"')


def add_file(command: ArgumentParser) -> None:
    """The file of rows, and how to read it."""
    command.add_argument(
        "file", metavar="FILE", help="a .csv, .tsv, .txt, .xlsx, .parquet or .dta file, or the URL of a Parquet one"
    )
    section = command.add_argument_group("reading the file")
    section.add_argument("--sep", help="the character between columns, or 'tab' (default: a comma; a tab in .tsv)")
    section.add_argument("--decimal", default=".", help="the decimal mark (default: .)")
    section.add_argument("--thousands", help="the thousands separator, if there is one")
    section.add_argument("--currency", metavar="SIGN", help="a sign beside amounts of money, such as '$' or EUR")
    section.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")
    section.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines above the column names")
    section.add_argument("--names", metavar="A,B,C", help="the column names, for a file that has none")
    section.add_argument("--sheet", help="an Excel sheet's name (default: the first)")
    section.add_argument(
        "--na",
        action="append",
        metavar="TEXT",
        help=f"a value that means missing; repeatable (default: {', '.join(MISSING)})",
    )


def add_data(command: ArgumentParser, *, counts: bool = True, probabilities: bool = True) -> None:
    """The file, its sensitive columns, and what each row weighs."""
    add_file(command)
    command.add_argument("--sensitive", action="append", help='the sensitive columns, as in "race + age"; repeatable')
    if probabilities:
        command.add_argument(
            "--probabilities",
            "--probability",
            type=values.probability_column,
            action="append",
            metavar="ATTRIBUTE:GROUP=COLUMN",
            help="a group that is known by its probability; repeatable",
        )
    command.add_argument("--weights", metavar="COLUMN", help="sampling weights")
    if counts:
        command.add_argument("--counts", metavar="COLUMN", help="how many times each row is repeated")


def add_reporting(command: ArgumentParser, *, fail_on_flag: bool = True) -> None:
    command.add_argument("--report", metavar="R.html", help="write a one-page report")
    command.add_argument("--title", help="the report's heading")
    command.add_argument(
        "--json",
        nargs="?",
        const=STANDARD_OUTPUT,
        metavar="OUT.json",
        help="write the results as JSON, or print them so",
    )
    if fail_on_flag:
        command.add_argument("--fail-on-flag", action="store_true", help="exit with status 3 if a group is flagged")


def add_saving(command: ArgumentParser) -> None:
    command.add_argument("--save", metavar="MODEL", help="write the model, for predict")
    command.add_argument("--reveal", action="store_true", help="save it even if it gives away one person's value")


def add_linear_model(command: ArgumentParser) -> None:
    """What a regression and a PCA share."""
    command.add_argument(
        "--blind",
        action=repeats.Switch,
        help="never read the sensitive columns for new rows, or always do, as the paper's model does",
    )
    command.add_argument("--kernel", choices=("rff", "nystroem"), help="use kernel features")
    command.add_argument("--kernel-on", choices=("both", "predictors"), help="whose features (default: both)")
    command.add_argument("--gamma", type=float, help="the kernel's (default: 1 over the number of columns)")
    command.add_argument("--n-components", type=int, metavar="N", help="kernel features (default: ten for each column)")
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    add_saving(command)


def add_family(command: ArgumentParser, families: Collection[str]) -> None:
    command.add_argument("--family", choices=families, default=Binomial.kind, help=f"default: {Binomial.kind}")


def add_power(command: ArgumentParser) -> None:
    command.add_argument("--power", type=float, help="of the mean in Tweedie's variance (default: 1.5)")


def add_exposure(command: ArgumentParser) -> None:
    command.add_argument("--exposure", metavar="COLUMN", help="for a family with the log link")


def add_offset(command: ArgumentParser) -> None:
    command.add_argument("--offset", metavar="COLUMN", help="added to the linear predictor")


def add_audit(command: ArgumentParser, title: str) -> None:
    """The options of an audit, under a heading."""
    section = command.add_argument_group(title)
    section.add_argument("--threshold", type=float, help="scores past it are favourable (default: the median)")
    add_level(section)
    add_favourable(section)
    add_reference(section)
    add_bins(section)
    add_intersections(section)
    add_ratio_limit(section)
    section.add_argument(
        "--by",
        action=repeats.JoinTerms,
        metavar="COLUMNS",
        help="strata, within which like is compared with like; repeatable",
    )
    section.add_argument(
        "--controls",
        action=repeats.JoinTerms,
        metavar="TERMS",
        help='what to allow for, as in "income + C(grade)"; repeatable',
    )


def add_level(section: FlagSection) -> None:
    section.add_argument("--level", type=float, help="of the intervals (default: 0.95)")


def add_favourable(section: FlagSection) -> None:
    section.add_argument(
        "--favourable",
        "--favorable",
        action="append",
        metavar="WHICH",
        help="high, low, or a favourable label; repeatable",
    )


def add_reference(section: FlagSection) -> None:
    section.add_argument(
        "--reference", type=values.pair, action="append", metavar="ATTRIBUTE=GROUP", help="the group to compare with"
    )


def add_bins(section: FlagSection) -> None:
    section.add_argument("--bins", type=values.cuts, action="append", metavar="ATTRIBUTE=CUTS", help="as in age=40,60")


def add_intersections(section: FlagSection) -> None:
    section.add_argument("--intersection", action="append", metavar="A:B", help="only this intersection; repeatable")
    section.add_argument("--no-intersections", action="store_const", const=True, help="each attribute by itself only")


def add_ratio_limit(section: FlagSection) -> None:
    section.add_argument("--ratio-limit", type=float, help="flag impact ratios below this (default: 0.8)")


def add_scored_rows(command: ArgumentParser) -> None:
    """What an audit and a comparison of any scores share."""
    command.add_argument("--outcome", metavar="COLUMN", help="what really happened")
    command.add_argument(
        "--favourable-outcome", action="append", metavar="WHICH", help="if it differs from --favourable"
    )
    command.add_argument("--cluster", metavar="COLUMN", help="rows that belong together")
    command.add_argument("--min-share", type=float, help="smaller groups get no ratio (default: 0.02)")
