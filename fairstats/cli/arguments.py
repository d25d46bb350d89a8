"""From flags to the functions' arguments."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from fairstats.core.kernels import Kernel
from fairstats.data.probabilities import Probabilities
from fairstats.errors import InputError, listing
from fairstats.families.tweedie import Tweedie
from fairstats.formula.syntax.parsing import as_right_side

# A typed label is looked for among this many of a column's distinct values.
MOST_LABELS = 1000


def flag_for(name: str) -> str:
    """The flag that stands for an argument: --min-share for min_share."""
    return f"--{name.replace('_', '-')}"


def pick(flags: Namespace, *names: str) -> dict[str, Any]:
    """These flags as keyword arguments, whether or not they were passed."""
    return {name: getattr(flags, name) for name in names}


def given(flags: Namespace, *names: str) -> dict[str, Any]:
    """Those of these flags that were passed. The others keep the function's own defaults."""
    return {name: getattr(flags, name) for name in names if getattr(flags, name, None) is not None}


def first_given(flags: Namespace, *names: str) -> str | None:
    """The first of these flags that was passed, as it is typed, for a message."""
    passed = list(given(flags, *names))
    return flag_for(passed[0]) if passed else None


def mapping(flags: Namespace, name: str) -> dict[Any, Any] | None:
    """The values of a flag that is given as KEY=VALUE, any number of times. None if it was not given.

    A value that was given without a key has the key None.
    """
    pairs = getattr(flags, name, None)
    if not pairs:
        return None
    keys = [key for key, _ in pairs if key is not None]
    bare = list(dict.fromkeys(value for key, value in pairs if key is None))
    if len(bare) > 1:
        raise InputError(
            f"{flag_for(name)} is given more than once, as {listing(bare)}. Give one, or name what each is for."
        )
    repeated = {key for key in keys if keys.count(key) > 1}
    if repeated:
        raise InputError(f"{flag_for(name)} is given more than once for {listing(sorted(repeated))}.")
    return dict(pairs)


def compared_model_files(flags: Namespace) -> list[Path]:
    """The files that `compare` was given with --model. They share a list with the columns of --score."""
    models = getattr(flags, "models", None) or ()
    return [model for model in models if isinstance(model, Path)]


def sensitive_of(flags: Namespace, table: pd.DataFrame) -> Any:
    """Each --sensitive is a column's name as it stands, or a formula's right side."""
    texts = flags.sensitive or ()
    probabilities = _probabilities_of(flags)
    if not probabilities:
        return " + ".join(as_right_side(text, table.columns) for text in texts) or None

    # Probabilities cannot be written in a formula, so the attributes are passed as a list.
    names = []
    for text in texts:
        if text in table:
            names.append(text)
        else:
            names += [term.strip() for term in text.split("+")]
    return [*names, *probabilities]


def _probabilities_of(flags: Namespace) -> list[Probabilities]:
    by_attribute: dict[str, dict[str, str]] = {}
    for (attribute, group), column in (mapping(flags, "probabilities") or {}).items():
        by_attribute.setdefault(attribute, {})[group] = column
    return [Probabilities(attribute, columns) for attribute, columns in by_attribute.items()]


def family_of(flags: Namespace) -> Any:
    if flags.power is None:
        return flags.family
    if flags.family != Tweedie.kind:
        raise InputError("--power is a setting of --family tweedie, so it needs that.")
    return Tweedie(flags.power)


def kernel_of(flags: Namespace) -> Kernel | None:
    names = ("kernel_on", "gamma", "n_components")
    if flags.kernel is None:
        if flag := first_given(flags, *names):
            raise InputError(f"{flag} is a setting of --kernel, so it needs that.")
        return None
    settings = {name.removeprefix("kernel_"): value for name, value in given(flags, *names).items()}
    return Kernel(flags.kernel, seed=flags.seed, **settings)


def intersections_of(flags: Namespace) -> dict[str, Any]:
    """The keyword `intersections`, or nothing if the function's default is to hold."""
    named = getattr(flags, "intersection", None)
    switched_off = getattr(flags, "no_intersections", False)
    if named and switched_off:
        raise InputError("Pass --intersection or --no-intersections, but not both.")
    if named:
        return {"intersections": [tuple(text.split(":")) for text in named]}
    if switched_off:
        return {"intersections": False}
    return {}


def typed_labels(texts: list[str] | None, column: pd.Series | None) -> Any:
    """Values typed as text, in the type of the column that they are values of. One stands alone, without a list."""
    if not texts:
        return None
    values = [] if column is None else column.dropna().unique()[:MOST_LABELS].tolist()
    by_spelling = {}
    for value in values:
        if not isinstance(value, str):
            spelling = str(value).casefold()
            by_spelling[spelling] = value
            by_spelling[spelling.removesuffix(".0")] = value
    labels = [by_spelling.get(text.casefold(), text) for text in texts]
    return labels[0] if len(labels) == 1 else labels


def response_column(flags: Namespace, table: pd.DataFrame) -> pd.Series | None:
    """The left side of the formula, if that is simply a column."""
    return table.get(flags.formula.partition("~")[0].strip())


def audit_options(flags: Namespace, predicted: pd.Series | None) -> dict[str, Any]:
    """Those of an audit's options that this command has. --favourable may name values of `predicted`."""
    options = {"favourable": typed_labels(flags.favourable, predicted)}
    for name in ("reference", "bins"):
        if name in flags:
            options[name] = mapping(flags, name) or {}
    if "threshold" in flags:
        options["threshold"] = flags.threshold
    options |= given(flags, "min_share", "ratio_limit", "level", "by", "controls")
    options |= intersections_of(flags)
    return options
