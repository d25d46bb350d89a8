"""Array types, size limits and small linear algebra shared by the core."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from scipy.linalg import qr_delete
from scipy.linalg.lapack import dpocon

from fairstats.errors import InputError

Array = NDArray[Any]

# The most rows, and columns, that a square matrix may have.
MAX_SIDE = 10_000
# A column is aliased when the earlier ones leave less than this share of its standard deviation,
RESIDUAL_SHARE = 1e-9
# or when rounding in the data could account for more than this share of what they leave.
NOISE_SHARE = 1e-3
# Single precision has too few digits to spare for such a margin. Its errors are measured, and may come to this share.
ROUNDING_SHARE = 0.25
SINGLE_EPS = float(np.finfo(np.float32).eps)


def check_side(side: int, what: str, remedy: str = "") -> None:
    """Refuse a problem whose square matrices would be too large to hold."""
    if side > MAX_SIDE:
        raise InputError(
            f"{what} would need matrices {side:,} on a side, past the limit of {MAX_SIDE:,}. "
            f"Use fewer columns, levels or kernel features.{remedy}"
        )


def check_shapes(*pairs: tuple[Array, tuple[int, ...]]) -> None:
    """For arrays that were read from a file, each with the shape that it must have."""
    for array, shape in pairs:
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError("an array has the wrong shape, or is not finite")


def triangle(matrix: Array) -> Array:
    """The square upper-triangular R with R'R = matrix' matrix."""
    upper = np.asarray(np.linalg.qr(matrix, mode="r"))
    missing = upper.shape[1] - upper.shape[0]
    return np.vstack([upper, np.zeros((missing, upper.shape[1]))]) if missing else upper


def invert_triangle(upper: Array) -> Array:
    """The inverse of a non-singular upper-triangular matrix."""
    # numpy and scipy each bring a BLAS with its own threads, and alternating between them stalls both.
    # LU never pivots on a triangular matrix, so numpy's general inverse is back-substitution here.
    return np.linalg.inv(upper)


def whitener(covariance: Array) -> Array:
    """A matrix M, one column for each direction that varies, with M' covariance M = I."""
    scale = ratio(1.0, np.sqrt(np.maximum(np.diag(covariance), 0)), 0.0)
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    kept = values > 1e-13 * values.max(initial=1.0)
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def ratio(top: Any, bottom: Any, otherwise: float = np.nan) -> Array:
    """top / bottom, and `otherwise` where the bottom is not positive."""
    top = np.asarray(top, dtype=float)
    bottom = np.asarray(bottom, dtype=float)
    out = np.empty(np.broadcast(top, bottom).shape)
    out.fill(otherwise)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def runs(vectors: Sequence[Array]) -> Iterator[Array]:
    """Vectors of one length as the rows of a few arrays, in order. Only short ones are copied.

    A frame keeps like columns in one array, which is far quicker to read whole than a column at a time.
    """
    for _, alike in groupby(vectors, _layout):
        group = list(alike)
        if len(group) > len(group[0]) * 2:  # copying these is quicker than finding where each lies
            yield np.array(group)
        elif len(group) < 3 or group[0].base is None:
            yield from (vector[None] for vector in group)
        else:
            yield from _evenly_spaced(group)


def _layout(vector: Array) -> tuple[Any, ...]:
    """What vectors must share to be read as rows of one array."""
    return id(vector.base), vector.dtype, vector.strides


def _evenly_spaced(vectors: list[Array]) -> Iterator[Array]:
    """For views of one array: a read-only view of each run of them that lies at even steps in memory."""
    steps = np.diff([vector.ctypes.data for vector in vectors]).tolist()
    start = 0
    while start < len(vectors):
        first = vectors[start]
        step = steps[min(start, len(steps) - 1)]
        stop = start + 1
        while stop < len(vectors) and steps[stop - 1] == step:
            stop += 1
        yield as_strided(first, (stop - start, len(first)), (step, first.strides[0]), writeable=False)
        start = stop


def split(values: Array, lengths: Sequence[int]) -> list[Array]:
    """The values in consecutive pieces of these lengths."""
    return np.split(values, np.cumsum(lengths)[:-1]) if lengths else []


def in_single_precision(values: Array) -> bool:
    """Whether these numbers were rounded to single precision, even if they have been widened since.

    Whole numbers, halves and quarters are taken to be exact, unless they are too long for the type that holds them.
    """
    if values.dtype.kind != "f":
        return False
    if values.dtype == np.float32:
        if np.abs(values).max(initial=0) > 2**24:
            return True
    else:
        with np.errstate(over="ignore"):
            if any((part.astype(np.float32) != part).any() for part in (values[:64], values)):
                return False
    return bool((values % 0.25).any())


def is_nearly_singular(root: Array, sizes: Array) -> bool:
    """Whether rounding to single precision could decide which columns are `independent`."""
    varies = np.linalg.norm(root, axis=0) > 0
    if not varies.any():
        return False
    upper = root if varies.all() else triangle(root[:, varies])
    least_variance, _ = dpocon(upper / sizes[varies], 1.0)
    return bool(least_variance < (1e3 * SINGLE_EPS) ** 2)


def independent(root: Array, sizes: Array, rounding: Array | None = None) -> Array:
    """Positions of the columns that earlier columns do not determine, in order, as R's lm picks them.

    `root` is a triangular root of their covariance, and `sizes` their root mean squares. `rounding` is a root of the
    covariance of any errors that single precision left in them.
    """
    if rounding is None:
        rounding = np.empty((0, root.shape[1]))
    kept = np.arange(root.shape[1])
    floor = np.maximum(RESIDUAL_SHARE * np.linalg.norm(root, axis=0), 1e-13 * sizes)
    upper = root
    rotation = np.eye(len(root))
    while len(kept):
        aliased = _aliased(upper, floor[kept], sizes[kept], rounding[:, kept])
        if not aliased.any():
            break
        # Only the first is dropped, as the later ones are then judged without it.
        first = int(aliased.argmax())
        kept = np.delete(kept, first)
        if len(kept):
            rotation, upper = qr_delete(rotation, upper, first, which="col", check_finite=False)
    return kept


def _aliased(upper: Array, floor: Array, sizes: Array, rounding: Array) -> Array:
    """Which columns of a triangular root have a residual at or under their `floor`.

    If none has, it is those whose residual the rounding in the data could account for too much of.
    """
    too_small = np.abs(np.diag(upper)) <= floor
    if too_small.any():
        return too_small
    inverse = invert_triangle(upper[: len(sizes)])
    noise_shares = np.finfo(float).eps * np.linalg.norm(sizes[:, None] * inverse, axis=0)
    rounding_shares = np.linalg.norm(rounding @ inverse, axis=0)
    return (noise_shares > NOISE_SHARE) | (rounding_shares > ROUNDING_SHARE)


def second_derivatives(gradient: Callable[[Array], Array], point: Array, step: float) -> Array:
    """A function's Hessian, by forward differences of its `gradient`, made symmetric."""
    at_point = gradient(point)
    differences = np.array([(gradient(point + step * axis) - at_point) / step for axis in np.eye(len(point))])
    return (differences + differences.T) / 2
