"""What the results of a regression and of a reduction share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.kernels import Kernel
from fairstats.design.maps import LinearMap
from fairstats.design.opening import attach, open_source
from fairstats.design.rows import Census, Roles, Rows
from fairstats.design.sources import Chunk
from fairstats.design.spec import Design
from fairstats.errors import InputError, check_choice, warn
from fairstats.render.summary import Summary


class Printable(ABC):
    """Shows its summary in a terminal and in a notebook."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def training_rows(rows: Rows | None, purpose: str) -> Rows:
    if rows is None:
        raise InputError(f"A loaded model holds no training rows, so {purpose} needs data. Pass the rows to use.")
    rows.source.verify()
    return rows


def on_training(rows: Rows, compute: Callable[[Chunk], Array], columns: Sequence[str]) -> Any:
    """A frame of `compute` on the rows that the fit used, under their index."""
    reader = rows.reader

    def each(chunk: Chunk) -> tuple[pd.Index, Array]:
        chunk = reader.usable(chunk)
        return chunk.index, compute(chunk)

    return rows.source.map(each, columns)


def is_strict(unseen: str) -> bool:
    check_choice("unseen", unseen, ("raise", "nan"))
    return unseen == "raise"


def on_new(
    data: Any,
    linear: LinearMap,
    unseen: str,
    columns: Sequence[str],
    finish: Callable[[Array], Array] = lambda values: values,
    extras: Mapping[str, Any] | None = None,
) -> Any:
    """A frame of the map's outputs for every row of `data`."""
    strict, source = is_strict(unseen), open_source(data)
    names = linear.names or source.names[:1]  # a constant model still needs the rows counted
    source = attach(source, names, extras or {})
    return source.map(lambda chunk: (chunk.index, finish(linear.apply(chunk, strict))), columns)


def warn_of_landmarks(kernel: Kernel | None) -> None:
    if kernel is not None and kernel.kind == "nystroem":
        warn('Nystroem landmarks are training rows, and the saved file holds them. To save none, use kernel="rff".')


def data_facts(
    design: Design, census: Census, roles: Roles, kernel: Kernel | None, label: str
) -> list[tuple[str, str]]:
    formula = design.formula if len(design.formula) <= 400 else design.formula[:400] + " ..."
    pairs = [
        (label, formula),
        ("Sensitive", design.sensitive_formula),
        ("Rows", f"{census.used:,} used, {census.dropped:,} dropped"),
    ]
    pairs += [
        (role.capitalize(), name.rstrip("=") if name != f"{role}=" else "given as values")
        for role, name in vars(roles).items()
        if name and role != "cluster"
    ]
    features = design.predictors.features
    if kernel is not None and features is not None:
        kind = "Nystroem" if kernel.kind == "nystroem" else "random Fourier"
        other = f", and {design.sensitive.features.width} of the sensitive columns" if design.sensitive.features else ""
        pairs.append(("Kernel", f"{features.width:,} {kind} features (gamma {features.gamma:.3g}){other}"))
    return pairs


def reads_statement(linear: LinearMap) -> str:
    return "does not read the sensitive attributes" if linear.blind else "reads the sensitive attributes"
