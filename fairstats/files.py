"""Paths, and writing a file whole or not at all."""

import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from fairstats.errors import InputError

PathLike = str | os.PathLike[str]


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(re.match(r"[a-zA-Z][\w+.-]+://", path))


def as_path(path: object) -> Path:
    """A caller's argument as a path, with ~ expanded. It need not exist, but the system must be able to look for it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path must be a file's name, not {type(path).__name__}.")
    expanded = Path(os.path.expanduser(path))  # pathlib's would raise for a name such as ~draft.csv
    try:
        expanded.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use the path {path}: {reason_for(error)}.") from error
    return expanded


def reason_for(error: Exception) -> str:
    """The system's own words, without the number and the path that Python adds."""
    return str(getattr(error, "strerror", None) or error)


def write_whole(path: PathLike, content: bytes) -> Path:
    """Write beside `path`, then rename, so that a failure leaves any earlier file as it was."""
    target = as_path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    scratch = target.with_name(f".fairstats-{secrets.token_hex(6)}.tmp")
    try:
        with scratch.open("xb") as handle:
            handle.write(content)
            handle.flush()
            os.fsync(handle.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason_for(error)}.") from error
    finally:
        with suppress(OSError):  # it is gone if all went well
            scratch.unlink()
    return Path(path)
