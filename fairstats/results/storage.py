"""The saved format: a zip archive of model.json and numpy arrays. Nothing in it is pickled.

Every release must open every earlier release's files. A field added to a class below needs a default; any other
change needs a new VERSION, a migration of the older JSON in `read`, and a new fixture beside the old ones.
"""

from __future__ import annotations

import dataclasses
import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairstats.core.kernels import Features, Kernel
from fairstats.core.solve import Certificate
from fairstats.design import expressions, maps, rows, spec, transforms, variables
from fairstats.design.safety import is_safe
from fairstats.errors import FileFormatError, InputError, warn
from fairstats.files import PathLike, as_path, write_whole
from fairstats.results import records
from fairstats.version import __version__

VERSION = 1

_CLASSES: dict[str, Any] = {
    "regression": records.Regression, "settings": records.Settings, "inference": records.Inference,
    "baseline": records.Baseline, "regression details": records.SavedRegressionDetails,
    "reduction": records.Reduction, "projection": records.Projection, "group errors": records.GroupErrors,
    "reduction details": records.SavedReductionDetails, "certificate": Certificate, "kernel": Kernel,
    "features": Features, "map": maps.LinearMap, "census": rows.Census, "roles": rows.Roles, "design": spec.Design,
    "side": spec.Side, "piece": spec.Piece, "factor": spec.Factor, "variable": variables.Variable,
    "expression": expressions.Expression, "imported": expressions.Imported, "borrowed": expressions.Borrowed,
    "transform": transforms.Transform,
}  # fmt: skip
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}


class _Writer:
    """Objects go in a list, each after those that it refers to, so that a shared design is written once."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[Any] = []
        self.written: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, tuple) else {"list": items}
        if id(value) not in self.written:
            if isinstance(value, expressions.Expression) and not is_safe(value):
                warn(
                    f"The term {value.text} is not among the known-safe expressions, so loading will need trusted=True."
                )
            names = [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]
            fields = {name: self.encode(getattr(value, name)) for name in names}
            self.written[id(value)] = len(self.objects)
            self.objects.append({"class": _TAGS[type(value)], "fields": fields})
        return {"object": self.written[id(value)]}


def write(path: PathLike, content: tuple[Any, ...]) -> Path:
    writer, buffer = _Writer(), io.BytesIO()
    root = writer.encode(content)
    document = {
        "format": "fairstats",
        "version": VERSION,
        "written_by": __version__,
        "root": root,
        "objects": writer.objects,
    }
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps(document, allow_nan=False))
        for position, array in enumerate(writer.arrays):
            stream = io.BytesIO()
            np.save(stream, array, allow_pickle=False)
            archive.writestr(f"arrays/{position}.npy", stream.getvalue())
    return write_whole(path, buffer.getvalue())


DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, ValueError, TypeError, AttributeError,
    SyntaxError, RuntimeError,
)  # fmt: skip


def damaged(path: PathLike) -> FileFormatError:
    return FileFormatError(f"{path} is damaged, or is not a saved fairstats model.")


def read(path: PathLike, namespace: Mapping[str, Any] | None) -> tuple[Any, ...]:
    """`namespace` is the caller's, if they trust the file."""
    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    objects: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"float": text}:
                return float(text)
            case {"list": items}:
                return list(map(decode, items))
            case {"dict": pairs}:
                return dict(map(decode, pairs))
            case {"array": position}:
                return np.load(io.BytesIO(archive.read(f"arrays/{position}.npy")), allow_pickle=False)
            case {"object": position}:
                return objects[position]
        return value

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read("model.json"))
            if document["format"] != "fairstats" or document["version"] < 1:
                raise damaged(path)
            if document["version"] > VERSION:
                raise FileFormatError(
                    f"{path} has format version {document['version']}, which is newer than the {VERSION} that "
                    f"fairstats {__version__} reads. Upgrade fairstats."
                )
            for entry in document["objects"]:
                made = _CLASSES[entry["class"]](**{name: decode(field) for name, field in entry["fields"].items()})
                objects.append(_admit(made, path, namespace) if isinstance(made, expressions.Expression) else made)
            return tuple(decode(document["root"]))
    except FileFormatError:
        raise
    except DAMAGE as error:
        raise damaged(path) from error


def _admit(
    expression: expressions.Expression, path: PathLike, namespace: Mapping[str, Any] | None
) -> expressions.Expression:
    if is_safe(expression):
        return expression
    if namespace is None:
        raise FileFormatError(
            f"{path} would run {expression.code!r} for the term {expression.text!r}, which is not known to be safe. "
            "If you trust whoever made the file, load it with trusted=True."
        )
    names = dict(expression.names)
    for name, value in expression.names.items():
        if isinstance(value, expressions.Borrowed):
            if name not in namespace:
                raise FileFormatError(
                    f"The term {expression.text} needs {name}, which is not saved. Define it before loading {path}."
                )
            names[name] = expressions.Borrowed(namespace[name])
    return dataclasses.replace(expression, names=names)
