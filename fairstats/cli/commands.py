"""Running a command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from fairstats.api.audit import fair_audit
from fairstats.api.boost import fair_boost
from fairstats.api.compare import fair_compare
from fairstats.api.glm import fair_glm
from fairstats.api.load import load
from fairstats.api.ols import fair_ols
from fairstats.api.pca import fair_pca
from fairstats.api.search import fair_search
from fairstats.cli import bounds
from fairstats.cli.arguments import audit_options, pick, sensitive_of, training_table, typed_labels
from fairstats.cli.gap import run_gap, settle_formula
from fairstats.cli.parser import make_parser
from fairstats.cli.reading import read_table, unnamed_columns
from fairstats.constraints.rates import ImpactRatio
from fairstats.errors import (
    Argument,
    FairstatsError,
    FairstatsWarning,
    InputError,
    Message,
    NumbersAsTextError,
    UnknownColumnError,
    listing,
    warn,
)
from fairstats.render import spreadsheet
from fairstats.render.text import printable
from fairstats.results.comparison import ComparisonResults
from fairstats.results.reduction import PCAResults

_REGRESSION = (
    "missing",
    "ridge",
    "method",
    "criterion",
    "blind",
    "confidence",
    "kernel",
    "weights",
    "counts",
    "cluster",
    "cov_type",
)
_TREES = ("family", "exposure", "confidence", "weights", "cluster", "seed")
_FITS: dict[str, Any] = {"ols": fair_ols, "glm": fair_glm, "boost": fair_boost, "search": fair_search}
_REDUCTION = ("d", "formula", "beta", "eps", "coding", "scale", "blind", "kernel", "method", "weights", "counts")


def _with_input(flags: argparse.Namespace, added: pd.DataFrame) -> pd.DataFrame:
    original = read_table(flags, verbatim=True)
    if taken := [name for name in added if name in original]:
        raise InputError(
            f"{flags.file} already has a column {listing(taken)}, which the output would repeat. Rename it."
        )
    joined = original.join(added)
    return joined.rename(columns=dict.fromkeys(unnamed_columns(original), ""))


def _fit(formula: str | None, table: pd.DataFrame, command: str, arguments: dict[str, Any]) -> Any:
    # In a function of its own, because a formula can see its caller's variables.
    if command == "pca":
        return fair_pca(table, **arguments)
    return _FITS[command](str(formula), table, **arguments)


def _model(flags: argparse.Namespace) -> str:
    reduction = flags.command == "pca"
    arguments = {} if reduction else bounds.arguments(flags)
    # These are the fit's own if a bound or --select needs them, and else only the audit's.
    decides = arguments.get("select") is not None or any(each.decides for each in arguments.get("bounds") or ())
    own = [*(["threshold", "favourable"] if decides else []), *(["reference"] if arguments.get("bounds") else [])]
    idle = [name for name in ("threshold", "favourable", "reference", "bins") if getattr(flags, name, None) is not None]
    if (idle := [name for name in idle if name not in own]) and not flags.report:
        raise InputError(f"--{idle[0]} is for the report's audit, so it needs --report.")
    table = training_table(flags)
    options = {} if reduction else audit_options(flags, table.get(flags.formula.partition("~")[0].strip()))
    if flags.command == "boost":
        arguments |= pick(flags, *_TREES, "blind", "offset", "counts", "missing") | {
            "params": bounds.mapping(flags, "params")
        }
    else:
        extra = ("family", "offset", "exposure") if flags.command == "glm" else ()
        arguments |= pick(flags, *(_REDUCTION if reduction else _REGRESSION), *extra)
    arguments |= {name: options.pop(name) for name in own}
    fit = _fit(flags.formula, table, flags.command, {**arguments, "sensitive": sensitive_of(flags, table)})
    summary = fit.summary().as_text()
    if flags.report:
        fit.report(flags.report, **options)
    if reduction and flags.output:
        spreadsheet.write_csv(flags.output, _with_input(flags, fit.scores), flags.decimal)
    if flags.save:
        fit.save(flags.save)
    return summary + "\n"


def _audit(flags: argparse.Namespace) -> str:
    table = read_table(flags)
    audit = fair_audit(
        table,
        favourable_outcome=typed_labels(flags.favourable_outcome, table.get(flags.outcome)),
        sensitive=sensitive_of(flags, table),
        **pick(flags, "prediction", "outcome", "select", "weights", "counts"),
        **audit_options(flags, table.get(flags.prediction)),
    )
    if flags.report:
        audit.report(flags.report)
    if flags.output:
        spreadsheet.write_csv(flags.output, audit.groups.reset_index(), flags.decimal)
    return audit.summary().as_text() + "\n"


def _compared(flags: argparse.Namespace, result: ComparisonResults) -> str:
    if flags.report:
        result.report(flags.report)
    if flags.output:
        spreadsheet.write_csv(flags.output, result.performance.reset_index(), flags.decimal)
    return result.summary().as_text() + "\n"


def _compare(flags: argparse.Namespace) -> str:
    if not flags.models:
        raise InputError("Name what to compare, with --score COLUMN or --model MODEL for each.")
    models = {str(each): load(each, trusted=flags.trusted) if isinstance(each, Path) else each for each in flags.models}
    table = _table_for(flags, [each for each in models.values() if not isinstance(each, str)])
    arguments = pick(flags, "outcome", "select", "weights", "counts", "cluster") | audit_options(
        flags, table.get(flags.outcome)
    )
    arguments["reference"] = arguments["reference"] or None
    return _compared(flags, fair_compare(models, table, sensitive=sensitive_of(flags, table), **arguments))


def _search(flags: argparse.Namespace) -> str:
    table = training_table(flags)
    arguments = pick(flags, *_TREES, "incumbent", "select", "kinds", "tolerance")
    arguments |= audit_options(flags, table.get(flags.formula.partition("~")[0].strip()))
    arguments |= {flag: bounds.mapping(flags, flag) for flag in ("signs", "params")}
    arguments |= {"sensitive": sensitive_of(flags, table), "bounds": flags.limits and ImpactRatio(flags.limits)}
    search = _fit(flags.formula, table, "search", arguments)
    if flags.save and search.best is None:
        warn(f"No model is recommended, so {flags.save} was not written.")
    elif flags.save:
        search.best.save(flags.save)
    return _compared(flags, search)


def _table_for(flags: argparse.Namespace, models: Sequence[Any]) -> pd.DataFrame:
    """With the columns that were text for these models as text."""
    table, variables = read_table(flags), [each._fit.predictor.design.variables for each in models]
    texts = {
        name: None for each in variables for name, variable in each.items() if variable.kind == "text" and name in table
    }
    if misread := [
        name for name in texts if table[name].dtype.kind in "biuf"
    ]:  # labels such as "02", none with a letter
        table[misread] = read_table(flags, verbatim=True)[misread].where(table[misread].notna())
    return table


def _predict(flags: argparse.Namespace) -> str:
    table = _table_for(flags, [model := load(flags.model, trusted=flags.trusted)])
    if isinstance(model, PCAResults):
        if flags.neutral or flags.reasons is not None:
            raise InputError("--neutral and --reasons are for a model of a response, and this one is a PCA.")
        added = model.transform(table, unseen=flags.unseen)
    else:
        added = model.predict(table, unseen=flags.unseen, neutral=flags.neutral).to_frame()
        if model.cutoff is not None and not flags.neutral:
            added["decision"] = model.decide(table, unseen=flags.unseen)
    if gaps := int(added.isna().any(axis=1).sum()):
        warn(f"{gaps:,} of {len(added):,} rows have a missing value or an unseen level, and get no result.")
    if flags.reasons is not None and not isinstance(model, PCAResults):
        if "decision" not in added:
            raise InputError("--reasons explains decisions. It needs a model fitted with --select, and no --neutral.")
        added = added.join(model.reasons(table, top=flags.reasons, unseen=flags.unseen))
    if not flags.output:
        return spreadsheet.as_csv(_with_input(flags, added), flags.decimal)
    spreadsheet.write_csv(flags.output, _with_input(flags, added), flags.decimal)
    return ""


def _check_outputs(flags: argparse.Namespace) -> None:
    """Before any work, so that a mistyped path neither wastes a fit nor overwrites an input."""
    file = url2pathname(urlparse(flags.file).path) if flags.file.startswith("file://") else flags.file
    saved = [each for each in getattr(flags, "models", None) or () if isinstance(each, Path)]
    used = {Path(name).expanduser().resolve() for name in (file, getattr(flags, "model", file), *saved)}
    for flag in ("report", "save", "output"):
        if name := getattr(flags, flag, None):
            path = Path(name).expanduser().resolve()
            if path in used:
                raise InputError(f"--{flag} {name} would overwrite another file of this command.")
            if any(path.is_relative_to(folder) for folder in used if folder.is_dir()):
                raise InputError(
                    f"--{flag} {name} is inside the input folder, where it would be read as data next time."
                )
            if not path.parent.is_dir():
                raise InputError(f"--{flag} {name} is in a folder that does not exist.")
            if flag == "output" and flags.command == "gap":
                if path.suffix.lower() != ".xlsx":
                    raise InputError(f"--output writes a workbook, so {name} should end in .xlsx.")
            elif flag == "output" and path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".dta", ".tsv"):
                raise InputError(f"--output writes CSV, so {name} should end in .csv.")
            used.add(path)


def _spelt(part: str | Argument, flags: argparse.Namespace) -> str:
    """An argument that this command has a flag for is shown as that flag."""
    if isinstance(part, str) or part.name not in vars(flags):
        return str(part)
    flag = f"--{part.name.replace('_', '-')}"
    return flag if part.value is True or part.value == "" else f"{flag} {part.value}"


def _say(kind: str, problem: Exception | str, flags: argparse.Namespace) -> None:
    """One line, with the library's advice put in terms of flags."""
    parts = Message(problem if isinstance(problem, str) else problem.args[0]).parts
    if isinstance(problem, NumbersAsTextError):
        parts[-1] = (
            "Mend it in the file, or wrap it in C() if the values are labels. For decimal commas pass --decimal , and "
            "for thousands --thousands; for a sign such as $, --currency; for words that mean missing, --na."
        )
    if isinstance(problem, UnknownColumnError):
        parts.append(" If those are not its column names, see --skip-rows, --sheet and --sep.")
    print(f"fairstats: {kind}: {printable(''.join(_spelt(part, flags) for part in parts))}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    flags = make_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            if flags.command == "gap":
                settle_formula(flags)
            _check_outputs(flags)
            output = {"audit": _audit, "predict": _predict, "compare": _compare, "search": _search, "gap": run_gap}.get(
                flags.command, _model
            )(flags)
        for warning in {str(each.message): each.message for each in caught}.values():
            _say("warning", warning if isinstance(warning, FairstatsWarning) else str(warning), flags)
        if flags.command == "predict" and isinstance(
            sys.stdout, io.TextIOWrapper
        ):  # CSV is a file, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8", newline="\n")
        sys.stdout.write(output)
        sys.stdout.flush()
    except FairstatsError as error:
        _say("error", error, flags)
        return 1
    except UnicodeEncodeError:
        _say("error", "This terminal cannot show the data's labels. Set PYTHONUTF8=1.", flags)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
    except KeyboardInterrupt:
        return 130
    return 0
