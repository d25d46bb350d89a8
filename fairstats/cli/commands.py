"""Running a command."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd

from fairstats.api.audit import fair_audit
from fairstats.api.glm import fair_glm
from fairstats.api.load import load
from fairstats.api.ols import fair_ols
from fairstats.api.pca import fair_pca
from fairstats.cli import bounds
from fairstats.cli.parser import make_parser
from fairstats.cli.reading import index_columns, read_table, unnamed_columns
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
from fairstats.formula.parsing import has_dot, sensitive_text
from fairstats.render import spreadsheet
from fairstats.render.text import printable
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
_REDUCTION = ("d", "formula", "beta", "eps", "coding", "scale", "blind", "kernel", "method", "weights", "counts")


def _pick(flags: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(flags, name) for name in names}


def _sensitive(flags: argparse.Namespace, table: pd.DataFrame) -> str:
    """Each --sensitive is a column's name as it stands, or a formula's right side."""
    return " + ".join(sensitive_text(text, table.columns) for text in flags.sensitive)


def _labels(texts: list[str] | None, column: pd.Series | None) -> Any:
    """Values typed as text, in the type of the column that they are values of. One stands alone."""
    values = [] if column is None else column.dropna().unique()[:1000].tolist()
    spelt = {
        text: value
        for value in values
        if not isinstance(value, str)
        for text in (str(value), str(value).removesuffix(".0"))
    }
    spelt = {text.casefold(): value for text, value in spelt.items()}
    found = [spelt.get(text.casefold(), text) for text in texts or ()]
    return found if len(found) > 1 else next(iter(found), None)


def _audit_options(flags: argparse.Namespace, predicted: pd.Series | None) -> dict[str, Any]:
    favourable = _labels(flags.favourable, predicted)
    for flag in ("reference", "bins"):
        names = [name for name, _ in getattr(flags, flag) or ()]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(f"--{flag} is given more than once for {listing(sorted(repeated))}.")
    by_attribute = {flag: dict(getattr(flags, flag) or ()) for flag in ("reference", "bins")}
    return {"threshold": flags.threshold, "favourable": favourable, **by_attribute}


def _training_table(flags: argparse.Namespace) -> pd.DataFrame:
    """Without a stored index or a column that has no name, which a dot must not take for a predictor."""
    table = read_table(flags)
    typed = " ".join(
        str(value) for name, value in vars(flags).items() if name not in ("file", "save", "report", "output")
    )
    unused = [name for name in index_columns(table) if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", typed)]
    if index := [name for name in unused if name in table]:
        table = table.drop(columns=index)
        if flags.formula is None or has_dot(flags.formula):
            warn(f"{listing(index)} is taken for a stored index, and left out. To use it, name it in the formula.")
    if unnamed := unnamed_columns(table):
        warn(f"Columns without a name are left out: {listing(unnamed)}.")
    return table.drop(columns=unnamed)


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
    return (fair_glm if command == "glm" else fair_ols)(str(formula), table, **arguments)


def _model(flags: argparse.Namespace) -> str:
    reduction = flags.command == "pca"
    arguments = {} if reduction else bounds.arguments(flags)
    # These are the fit's own if a bound or --select needs them, and else only the audit's.
    decides = arguments.get("select") is not None or any(each.decides for each in arguments.get("bounds") or ())
    own = [*(["threshold", "favourable"] if decides else []), *(["reference"] if arguments.get("bounds") else [])]
    idle = [name for name in ("threshold", "favourable", "reference", "bins") if getattr(flags, name, None) is not None]
    if (idle := [name for name in idle if name not in own]) and not flags.report:
        raise InputError(f"--{idle[0]} is for the report's audit, so it needs --report.")
    table = _training_table(flags)
    options = {} if reduction else _audit_options(flags, table.get(flags.formula.partition("~")[0].strip()))
    extra = ("family", "offset", "exposure") if flags.command == "glm" else ()
    arguments |= _pick(flags, *(_REDUCTION if reduction else _REGRESSION), *extra)
    arguments |= {name: options.pop(name) for name in own}
    fit = _fit(flags.formula, table, flags.command, {**arguments, "sensitive": _sensitive(flags, table)})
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
        favourable_outcome=_labels(flags.favourable_outcome, table.get(flags.outcome)),
        sensitive=_sensitive(flags, table),
        **_pick(flags, "prediction", "outcome", "weights", "counts"),
        **_audit_options(flags, table.get(flags.prediction)),
    )
    if flags.report:
        audit.report(flags.report)
    if flags.output:
        spreadsheet.write_csv(flags.output, audit.groups.reset_index(), flags.decimal)
    return audit.summary().as_text() + "\n"


def _predict(flags: argparse.Namespace) -> str:
    model, table = load(flags.model, trusted=flags.trusted), read_table(flags)
    design = model._fit.predictor.design
    texts = [name for name, variable in design.variables.items() if variable.kind == "text" and name in table]
    misread = [name for name in texts if table[name].dtype.kind in "biuf"]
    if misread:  # labels such as "02", in a file where none has a letter
        table[misread] = read_table(flags, verbatim=True)[misread].where(table[misread].notna())
    if isinstance(model, PCAResults):
        if flags.neutral:
            raise InputError("--neutral is for a regression, and this model is a PCA.")
        added = model.transform(table, unseen=flags.unseen)
    else:
        added = model.predict(table, unseen=flags.unseen, neutral=flags.neutral).to_frame()
        if model.cutoff is not None and not flags.neutral:
            added["decision"] = model.decide(table, unseen=flags.unseen)
    if gaps := int(added.isna().any(axis=1).sum()):
        warn(f"{gaps:,} of {len(added):,} rows have a missing value or an unseen level, and get no result.")
    if not flags.output:
        return spreadsheet.as_csv(_with_input(flags, added), flags.decimal)
    spreadsheet.write_csv(flags.output, _with_input(flags, added), flags.decimal)
    return ""


def _check_outputs(flags: argparse.Namespace) -> None:
    """Before any work, so that a mistyped path neither wastes a fit nor overwrites an input."""
    file = url2pathname(urlparse(flags.file).path) if flags.file.startswith("file://") else flags.file
    used = {Path(name).expanduser().resolve() for name in (file, getattr(flags, "model", file))}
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
            if flag == "output" and path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".dta", ".tsv"):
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
            "for thousands --thousands; for words that mean missing, --na."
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
            _check_outputs(flags)
            output = {"audit": _audit, "predict": _predict}.get(flags.command, _model)(flags)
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
