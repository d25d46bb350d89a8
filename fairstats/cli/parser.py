"""The commands and their flags."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from fairstats.bounds.cod import CRITERIA
from fairstats.cli import bounds
from fairstats.cli.codes import MISSING
from fairstats.compare.candidates import KINDS
from fairstats.families.base import glm_families, tree_families
from fairstats.inference.sandwich import COV_TYPES
from fairstats.pay.raises.rules import RULES
from fairstats.solvers.quadratic import METHODS
from fairstats.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fairstats: error: {message} (see {self.prog} --help)\n")


def _pair(text: str) -> tuple[str, str]:
    """The attribute may be an expression such as I(age >= 62)."""
    if (found := re.fullmatch(r"(\w*\(.*?\)|[^=]*)=(.*)", text, re.DOTALL)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form ATTRIBUTE=VALUE")
    return found[1], found[2]


def _cuts(text: str) -> tuple[str, Any]:
    name, values = _pair(text)
    try:
        if ":" in values:
            return name, {label: float(end) for label, _, end in (each.rpartition(":") for each in values.split(","))}
        return name, [float(value) for value in values.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form age=40,60 or age=young:40,older:inf") from None


def _probability(text: str) -> tuple[tuple[str, str], str]:
    if (found := re.fullmatch(r"([^:]+):(.+)=([^=]+)", text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form race:Black=p_black")
    return (found[1], found[2]), found[3]


def _components(text: str) -> float:
    try:
        return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"invalid int value: {text!r}") from None


def _file(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file", metavar="FILE", help="a .csv, .tsv, .txt, .xlsx, .parquet or .dta file, or the URL of a Parquet one"
    )
    group = command.add_argument_group("reading the file")
    group.add_argument("--sep", help="the character between columns, or 'tab' (default: a comma; a tab in .tsv)")
    group.add_argument("--decimal", default=".", help="the decimal mark (default: .)")
    group.add_argument("--thousands", help="the thousands separator, if there is one")
    group.add_argument("--currency", metavar="SIGN", help="a sign beside amounts of money, such as '$' or EUR")
    group.add_argument("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")
    group.add_argument("--skip-rows", type=int, default=0, metavar="N", help="lines above the column names")
    group.add_argument("--names", metavar="A,B,C", help="the column names, for a file that has none")
    group.add_argument("--sheet", help="an Excel sheet's name (default: the first)")
    missing = f"a value that means missing; repeatable (default: {', '.join(MISSING)})"
    group.add_argument("--na", action="append", metavar="TEXT", help=missing)


def _common(
    command: argparse.ArgumentParser, counts: bool = True, probabilities: bool = True, check: bool = True
) -> None:
    _file(command)
    command.add_argument("--sensitive", action="append", help='the sensitive columns, as in "race + age"; repeatable')
    if probabilities:
        command.add_argument(
            "--probabilities",
            "--probability",
            type=_probability,
            action="append",
            metavar="ATTRIBUTE:GROUP=COLUMN",
            help="a group that is known by its probability; repeatable",
        )
    command.add_argument("--weights", metavar="COLUMN", help="sampling weights")
    if counts:
        command.add_argument("--counts", metavar="COLUMN", help="how many times each row is repeated")
    command.add_argument("--report", metavar="R.html", help="write a one-page report")
    command.add_argument("--title", help="the report's heading")
    command.add_argument(
        "--json", nargs="?", const="-", metavar="OUT.json", help="write the results as JSON, or print them so"
    )
    if check:
        command.add_argument("--fail-on-flag", action="store_true", help="exit with status 3 if a group is flagged")


def _save(command: argparse.ArgumentParser) -> None:
    command.add_argument("--save", metavar="MODEL", help="write the model, for predict")
    command.add_argument("--reveal", action="store_true", help="save it even if it gives away one person's value")


def _model(command: argparse.ArgumentParser, regression: bool = True) -> None:
    _common(command, probabilities=regression, check=regression)
    command.add_argument(
        "--blind",
        action=argparse.BooleanOptionalAction,
        help="never read the sensitive columns for new rows, or always do, as the paper's model does",
    )
    command.add_argument("--kernel", choices=("rff", "nystroem"), help="use kernel features")
    command.add_argument("--kernel-on", choices=("both", "predictors"), help="whose features (default: both)")
    command.add_argument("--gamma", type=float, help="the kernel's (default: 1 over the number of columns)")
    command.add_argument("--n-components", type=int, metavar="N", help="kernel features (default: ten for each column)")
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    _save(command)


def _setting(text: str) -> tuple[str, Any]:
    name, value = _pair(text)
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _power(command: argparse.ArgumentParser) -> None:
    command.add_argument("--power", type=float, help="of the mean in Tweedie's variance (default: 1.5)")


def _trees(command: argparse.ArgumentParser, counts: bool = True) -> None:
    command.add_argument("formula", metavar="FORMULA", help='as in "y ~ x1 + x2"')
    _common(command, counts)
    command.add_argument("--family", choices=tree_families(), default="binomial", help="default: binomial")
    _power(command)
    command.add_argument("--exposure", metavar="COLUMN", help="for a family with the log link")
    command.add_argument("--cluster", metavar="COLUMN", help="rows that belong together")
    command.add_argument("--confidence", type=float, help="make the bounds hold in the population this often")
    command.add_argument(
        "--params",
        "--param",
        type=_setting,
        action="append",
        metavar="NAME=VALUE",
        help="as in num_leaves=8; repeatable",
    )
    command.add_argument("--seed", type=int, default=0, help="default: 0")
    command.add_argument("--progress", action=argparse.BooleanOptionalAction, default=True, help="show a progress bar")
    _save(command)


def _comparison(command: argparse.ArgumentParser, required: bool = True) -> None:
    command.add_argument(
        "--select", type=float, required=required, metavar="SHARE", help="the share that each model favours"
    )
    command.add_argument("--output", metavar="OUT.csv", help="write the table of models")
    _sides(command)


def _audit(command: argparse.ArgumentParser, title: str) -> None:
    group = command.add_argument_group(title)
    group.add_argument("--threshold", type=float, help="scores past it are favourable (default: the median)")
    _sides(group)
    _groups(group)
    _ratio_limit(group)
    group.add_argument("--by", metavar="COLUMNS", help="strata, within which like is compared with like")
    group.add_argument("--controls", metavar="TERMS", help='what to allow for, as in "income + C(grade)"')


def _bins(group: Any) -> None:
    group.add_argument("--bins", type=_cuts, action="append", metavar="ATTRIBUTE=CUTS", help="as in age=40,60")


def _groups(group: Any) -> None:
    _bins(group)
    group.add_argument("--intersection", action="append", metavar="A:B", help="only this intersection; repeatable")
    group.add_argument("--no-intersections", action="store_const", const=True, help="each attribute by itself only")


def _ratio_limit(group: Any) -> None:
    group.add_argument("--ratio-limit", type=float, help="flag impact ratios below this (default: 0.8)")


def _scores(command: argparse.ArgumentParser) -> None:
    """What an audit and a comparison of any scores share."""
    command.add_argument("--outcome", metavar="COLUMN", help="what really happened")
    command.add_argument(
        "--favourable-outcome",
        "--favorable-outcome",
        action="append",
        metavar="WHICH",
        help="if it differs from --favourable",
    )
    command.add_argument("--cluster", metavar="COLUMN", help="rows that belong together")
    command.add_argument("--min-share", type=float, help="smaller groups get no ratio (default: 0.02)")


def _sides(group: Any) -> None:
    group.add_argument("--level", type=float, help="of the intervals (default: 0.95)")
    group.add_argument(
        "--favourable",
        "--favorable",
        action="append",
        metavar="WHICH",
        help="high, low, or a favourable label; repeatable",
    )
    group.add_argument(
        "--reference", type=_pair, action="append", metavar="ATTRIBUTE=GROUP", help="the group to compare with"
    )


def _cap(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _gap(command: argparse.ArgumentParser) -> None:
    _common(command, counts=False, probabilities=False)
    command.add_argument("second", nargs="?", metavar="FORMULA", help='as in "log(pay) ~ tenure + grade | site"')
    command.add_argument("--formula", help="the same, as a flag")
    command.add_argument(
        "--reference", type=_pair, action="append", metavar="ATTRIBUTE=GROUP", help="the group to compare with"
    )
    _groups(command)
    command.add_argument("--by", metavar="COLUMN", help="the category of worker")
    command.add_argument("--variable", metavar="COLUMN", help="bonuses or other variable pay")
    command.add_argument("--cluster", metavar="COLUMN", help='cluster the standard errors, in one way or as "a + b"')
    command.add_argument("--cov-type", choices=COV_TYPES[:4], help="default: HC3, or HC1 with clusters or a bar")
    command.add_argument("--limit", type=float, default=0.05, help="flag categories with this gap (default: 0.05)")
    command.add_argument("--tolerance", type=float, default=0.05, help="test adjusted gaps against it (default: 0.05)")
    command.add_argument("--min-size", type=int, default=5, help="hold back figures for fewer people (default: 5)")
    command.add_argument("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    command.add_argument("--output", metavar="OUT.xlsx", help="write a workbook of the tables and any raises")
    command.add_argument("--identify", metavar="COLUMN", help="names or staff numbers, for the workbook")
    group = command.add_argument_group("raises", "--target or --budget asks for a plan.")
    group.add_argument("--target", type=float, help="the largest adjusted gap to leave, such as 0.01")
    group.add_argument("--budget", type=float, help="the most to spend")
    group.add_argument("--cap", type=_cap, help="the largest raise: a share, a column of them, or none (default: 0.3)")
    group.add_argument("--rule", choices=RULES, help="who is served (default: underpaid)")
    group.add_argument("--eligible", metavar="COLUMN", help="true or 1 for those who may get a raise")
    group.add_argument(
        "--groups", "--group", type=_pair, action="append", metavar="ATTRIBUTE=GROUP", help="whose gap to close"
    )
    group.add_argument("--anyone", action="store_const", const=True, help="let least_cost raise people in any group")
    group.add_argument("--measure", choices=("adjusted_gap", "coef"), help="what the target is for")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fairstats", description="Fair regression, fair PCA, pay gaps and fairness audits.")
    parser.add_argument("--version", action="version", version=f"fairstats {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        # Abbreviations would break as flags are added.
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    for name, model in (
        ("ols", "linear regression"),
        ("glm", "generalised linear model"),
        ("cox", "Cox model of times to an event"),
    ):
        command = add(name, f"fit a fair {model}")
        command.add_argument("formula", metavar="FORMULA", help='as in "y ~ x1 + x2"')
        _model(command)
        bounds.add_flags(command)
        command.add_argument(
            "--missing",
            choices=("drop", "raise", "keep"),
            default="drop",
            help="keep fits rows whose attributes are unknown",
        )
        command.add_argument("--ridge", type=float, help="the ridge penalty")
        command.add_argument("--method", choices=METHODS, default="qcqp", help="the solver")
        if name != "cox":
            command.add_argument("--criterion", choices=CRITERIA, default="parity", help="what is bounded")
        command.add_argument(
            "--confidence",
            type=float,
            help="make the bounds hold in the population this often; 0 for the file's rows alone",
        )
        command.add_argument("--cluster", metavar="COLUMN", help="cluster the standard errors")
        command.add_argument("--cov-type", choices=COV_TYPES, help="the standard errors (default: robust)")
        if name == "glm":
            command.add_argument("--family", choices=glm_families(), default="binomial", help="default: binomial")
            command.add_argument("--exposure", metavar="COLUMN", help="for a family with the log link")
            command.add_argument(
                "--weigh", choices=("rows", "exposure"), default="rows", help="how the bound weighs Poisson counts"
            )
            _power(command)
        if name != "ols":
            command.add_argument("--offset", metavar="COLUMN", help="added to the linear predictor")
        _audit(command, "the decision, and the report's audit")

    command = add("boost", "fit fair boosted trees")
    _trees(command)
    bounds.add_flags(command, shares=False)
    command.add_argument("--blind", action=argparse.BooleanOptionalAction, default=True, help="default: blind")
    command.add_argument("--offset", metavar="COLUMN", help="a score to start from, on the linear predictor's scale")
    command.add_argument("--missing", choices=("keep", "drop", "raise"), default="keep", help="default: keep")
    _audit(command, "the decision, and the report's audit")

    command = add("search", "look for a model that is fairer than the incumbent")
    _trees(command, counts=False)
    command.add_argument("--incumbent", required=True, metavar="COLUMN", help="the scores in use today")
    command.add_argument("--limits", type=float, nargs="+", metavar="RATIO", help="the impact ratios to try")
    command.add_argument("--kinds", choices=KINDS, nargs="+", default=KINDS, help="default: both")
    command.add_argument(
        "--tolerance",
        type=bounds.limit,
        action="append",
        help="a loss of accuracy that you would accept; for one figure, as in auc=0.01",
    )
    command.add_argument("--test", metavar="FILE", help="rows to report on, read as FILE is")
    bounds.add_flags(command, shares=False, search=True)
    _comparison(command)

    command = add("compare", "compare scores and saved models at the same share selected")
    _common(command)
    models: dict[str, Any] = {"dest": "models", "action": "append"}
    command.add_argument("--score", **models, metavar="COLUMN", help="repeatable; the first model is the baseline")
    command.add_argument("--model", **models, type=Path, metavar="MODEL", help="a file written by --save; repeatable")
    command.add_argument(
        "--score-favourable", type=_pair, action="append", metavar="SCORE=WHICH", help="high or low, for one score"
    )
    _scores(command)
    _bins(command)
    _ratio_limit(command)
    command.add_argument("--intersections", action="store_true", help="compare the groups of every two attributes too")
    command.add_argument("--intersection", action="append", metavar="A:B", help="or only this intersection; repeatable")
    command.add_argument("--trusted", action="store_true", help="let the models' formulas run any code")
    _comparison(command, required=False)

    command = add("pca", "find fair principal components")
    _model(command, regression=False)
    _bins(command)
    command.add_argument("--missing", choices=("drop", "raise"), default="drop", help="default: drop")
    command.add_argument(
        "-d",
        "--d",
        type=_components,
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

    command = add("audit", "audit a column of scores or decisions")
    _common(command)
    command.add_argument("--prediction", required=True, metavar="COLUMN", help="the scores or decisions")
    _scores(command)
    command.add_argument("--select", type=float, metavar="SHARE", help="favour this share of the rows")
    command.add_argument("--output", metavar="OUT.csv", help="write the table of groups; to .xlsx, every table")
    _audit(command, "the audit")
    group = command.add_argument_group("New York City's Local Law 144")
    group.add_argument("--local-law-144", action="store_true", help="add its tables, and write those to --output")
    group.add_argument("--sex", metavar="COLUMN", help="if there are over two attributes")
    group.add_argument("--race", metavar="COLUMN", help="likewise")
    group.add_argument(
        "--keep-small", action="store_const", const=True, help="give a ratio to categories under 2%% too"
    )

    _gap(add("gap", "measure, explain and close pay gaps"))

    command = add("predict", "apply a saved model to new rows")
    command.add_argument("model", metavar="MODEL", help="a file written by --save")
    _file(command)
    command.add_argument(
        "--output", metavar="OUT.csv", help="write the rows with their predictions (default: print them)"
    )
    command.add_argument("--unseen", choices=("raise", "nan"), default="raise", help="what a new level gives")
    command.add_argument("--which", choices=("mean", "linear"), help="the linear predictor, or the mean (default)")
    command.add_argument(
        "--times", type=float, nargs="+", metavar="TIME", help="for a Cox model, add the chance of no event by each"
    )
    command.add_argument("--offset", metavar="COLUMN", help="in place of the fit's own column")
    command.add_argument("--exposure", metavar="COLUMN", help="likewise")
    command.add_argument("--neutral", action="store_true", help="average over the training mix of the attributes")
    command.add_argument("--reasons", type=int, metavar="N", help="add up to N reasons for each adverse decision")
    command.add_argument("--trusted", action="store_true", help="let the model's formula run any code")
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    flags = (parser := make_parser()).parse_args(arguments)
    # A saved model brings these with it.
    if flags.command != "predict" and not any(isinstance(each, Path) for each in getattr(flags, "models", None) or ()):
        lacking = [] if flags.sensitive or getattr(flags, "probabilities", None) else ["--sensitive"]
        lacking += ["--outcome"] if flags.command == "compare" and flags.outcome is None else []
        if lacking:
            parser.prog += f" {flags.command}"
            parser.error(f"the following arguments are required: {', '.join(lacking)}")
    return flags
