"""Plain data to and from a file: a zip archive of model.json and NumPy arrays. Nothing in it is pickled.

Every release opens every earlier release's files. A new key that old files lack needs a default where it is read.
Any other change needs a new VERSION, and a migration from the last one.
"""

import hashlib
import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fairstats.core.arrays import MAX_SIDE, Array
from fairstats.core.parts import Data
from fairstats.errors import FileFormatError, InputError, advice
from fairstats.files import PathLike, as_path, write_whole
from fairstats.saving import version1
from fairstats.version import __version__

VERSION = 2
# Unless it is trusted, a file may unpack to this many bytes, plus this multiple of its own size.
ALLOWANCE = 2**27
MOST_RATIO = 50

# What reading a damaged file may raise, from the zip, the arrays' headers, the JSON or the parts of the model.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    SyntaxError,
    RuntimeError,
    ArithmeticError,
    MemoryError,
    tokenize.TokenError,
)


def _digest(members: Mapping[str, bytes]) -> bytes:
    """Of the lines that `sha256sum` would print for the members, in the order of their names."""
    names = sorted(set(members) - {"digest"})
    lines = "".join(f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in names)
    return hashlib.sha256(lines.encode()).hexdigest().encode()


def _unpacked_sizes(archive: zipfile.ZipFile) -> dict[str, int]:
    return {member.filename: member.file_size for member in archive.infolist()}


def _too_large(sizes: Mapping[str, int], packed_size: int) -> bool:
    """Whether members of these sizes are out of proportion to their file. JSON counts for more: parsed, it grows."""
    return sum(sizes.values()) + 15 * sizes["model.json"] > ALLOWANCE + MOST_RATIO * packed_size


def pack(members: Mapping[str, bytes], compression: int = zipfile.ZIP_DEFLATED) -> bytes:
    """A zip of the members and their digest. One that would unpack past the limit is left uncompressed, so it opens."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in {**members, "digest": _digest(members)}.items():
            archive.writestr(name, content)
    if _too_large(_unpacked_sizes(archive), buffer.tell()):
        return pack(members, zipfile.ZIP_STORED)
    return buffer.getvalue()


def _unpack(content: bytes, trusted: bool) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in archive.infolist()):
        raise ValueError("another compression, which zipfile would unpack without a limit")
    sizes = _unpacked_sizes(archive)
    if _too_large(sizes, len(content)) and not trusted:
        raise FileFormatError(
            f"It would unpack to {sum(sizes.values()) / 1e6:,.0f} MB, which is out of proportion to its size. ",
            advice("If you trust whoever made the file, load it with {}.", trusted=True),
        )
    # A member may hold more than it declares, so no read is left without a limit.
    return {name: archive.open(name).read(size + 1) for name, size in sizes.items()}


def write(path: PathLike, model: Data) -> Path:
    members: dict[str, bytes] = {}
    document = {"format": "fairstats", "version": VERSION, "written_by": __version__, "model": _encode(model, members)}
    members["model.json"] = json.dumps(document, allow_nan=False).encode()
    return write_whole(path, pack(members))


def _encode(value: Any, arrays: dict[str, bytes]) -> Any:
    """The value as JSON can hold it. Each array is added to `arrays`, and leaves its name in its place."""
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        arrays[name] = buffer.getvalue()
        return {"kind": "array", "file": name}
    if isinstance(value, Mapping):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"kind": "float", "text": str(value)}
    return value


@contextmanager
def opened(path: PathLike, trusted: bool) -> Iterator[Data]:
    """The model in a file, in the current format. A failure to make sense of it inside the block counts as damage."""
    try:
        content = as_path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        yield _read_model(_unpack(content, trusted))
    except FileFormatError as error:
        raise FileFormatError(f"Cannot open {path}. ", *error.args) from None
    except _DAMAGE as error:
        raise FileFormatError(f"{path} is damaged, or is not a saved fairstats model.") from error


def _read_model(members: Mapping[str, bytes]) -> Data:
    @cache  # so that naming one array many times takes no more memory
    def read_array(name: str) -> Array:
        array: Array = np.lib.format.read_array(io.BytesIO(members[name]), allow_pickle=False)
        if max(array.shape, default=0) > len(members[name]) + MAX_SIDE:
            raise ValueError("an array of no bytes that claims to be huge")
        return array

    def decode(value: dict[str, Any]) -> Any:
        match value.get("kind"):
            case "array":
                return read_array(value["file"])
            case "float":
                return float(value["text"])
        return value

    document = json.loads(members["model.json"], object_hook=decode)
    if document["format"] != "fairstats" or document["version"] < 1:
        raise ValueError("another format")
    if document["version"] > VERSION:
        raise FileFormatError(
            f"It has format version {document['version']}, which is newer than the {VERSION} that "
            f"fairstats {__version__} reads. Upgrade fairstats."
        )
    if document["version"] == 1:  # which has no digest
        return version1.migrate(document, read_array)
    if members["digest"] != _digest(members):
        raise FileFormatError("It is damaged, or was edited after it was saved: its digest does not match.")
    return document["model"]
