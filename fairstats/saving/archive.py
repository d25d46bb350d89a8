"""Plain data to and from a file: a zip archive of model.json and NumPy arrays. Nothing in it is pickled.

Every release opens every earlier release's files. A new key that old files lack needs a default where it is read.
Any other change needs a new VERSION, and a migration from the last one.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fairstats.core.parts import Data
from fairstats.errors import FileFormatError, InputError
from fairstats.files import PathLike, as_path, write_whole
from fairstats.saving import version1
from fairstats.version import __version__

VERSION = 2

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, ValueError, TypeError, AttributeError,
    SyntaxError, RuntimeError,
)  # fmt: skip


def write(path: PathLike, model: Data) -> Path:
    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {"kind": "array", "file": name}
        if isinstance(value, Mapping):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return {"kind": "float", "text": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        document = {"format": "fairstats", "version": VERSION, "written_by": __version__, "model": encode(model)}
        archive.writestr("model.json", json.dumps(document, allow_nan=False))
    return write_whole(path, buffer.getvalue())


@contextmanager
def opened(path: PathLike) -> Iterator[Data]:
    """The model in a file, in today's format. A failure to make sense of it inside the block counts as damage."""
    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    def array(name: str) -> Any:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    def decode(value: dict[str, Any]) -> Any:
        kind = value.get("kind")
        return array(value["file"]) if kind == "array" else float(value["text"]) if kind == "float" else value

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        document = json.loads(archive.read("model.json"), object_hook=decode)
        if document["format"] != "fairstats" or document["version"] < 1:
            raise ValueError("another format")
        if document["version"] > VERSION:
            raise FileFormatError(
                f"It has format version {document['version']}, which is newer than the {VERSION} that "
                f"fairstats {__version__} reads. Upgrade fairstats."
            )
        yield version1.migrate(document, array) if document["version"] == 1 else document["model"]
    except FileFormatError as error:
        raise FileFormatError(f"Cannot open {path}. ", *error.args) from None
    except _DAMAGE as error:
        raise FileFormatError(f"{path} is damaged, or is not a saved fairstats model.") from error
