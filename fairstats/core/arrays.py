"""Array types, size limits and small linear algebra shared by the core."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from scipy.linalg import qr_delete

from fairstats.errors import InputError

Array = NDArray[Any]

MAX_SIDE = 10_000


def check_side(side: int, what: str, remedy: str = "") -> None:
    """Refuse a problem whose square matrices would be too large to hold."""
    if side > MAX_SIDE:
        raise InputError(
            f"{what} would need matrices {side:,} on a side, past the limit of {MAX_SIDE:,}. "
            f"Use fewer columns, levels or kernel features.{remedy}"
        )


def check_shapes(*pairs: tuple[Array, tuple[int, ...]]) -> None:
    """For arrays that were read from a file, each with the shape that it must have."""
    if not all(array.shape == shape and np.isfinite(array).all() for array, shape in pairs):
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
    top, bottom = np.asarray(top, dtype=float), np.asarray(bottom, dtype=float)
    out = np.empty(np.broadcast(top, bottom).shape)
    out.fill(otherwise)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def runs(vectors: Sequence[Array]) -> Iterator[Array]:
    """Vectors of one length as the rows of a few arrays, in order. Only short ones are copied.

    A frame keeps like columns in one array, which is far quicker to read whole than a column at a time.
    """
    for _, alike in groupby(vectors, lambda vector: (id(vector.base), vector.dtype, vector.strides)):
        group = list(alike)
        if len(group) > len(group[0]) * 2:  # copying these is quicker than finding where each lies
            yield np.array(group)
            continue
        if len(group) < 3 or group[0].base is None:
            yield from (vector[None] for vector in group)
            continue
        steps = np.diff([vector.ctypes.data for vector in group]).tolist()
        start = 0
        while start < len(group):
            first, stop, step = group[start], start + 1, steps[min(start, len(steps) - 1)]
            while stop < len(group) and steps[stop - 1] == step:
                stop += 1
            yield as_strided(first, (stop - start, len(first)), (step, first.strides[0]), writeable=False)
            start = stop


def split(values: Array, lengths: Sequence[int]) -> list[Array]:
    """Into consecutive pieces of these lengths."""
    return np.split(values, np.cumsum(lengths)[:-1]) if lengths else []


# A column is aliased when the earlier ones leave less than this share of its standard deviation,
RESIDUAL_SHARE = 1e-9
# or when rounding in the data could account for more than this share of what they leave.
NOISE_SHARE = 1e-3


def independent(root: Array, sizes: Array) -> Array:
    """Positions of the columns that earlier columns do not determine, in order, as R's lm picks them.

    `root` is a triangular root of their covariance, and `sizes` their root mean squares.
    """
    kept = np.arange(root.shape[1])
    floor = np.maximum(RESIDUAL_SHARE * np.linalg.norm(root, axis=0), 1e-13 * sizes)
    upper, rotation = root, np.eye(len(root))
    while len(kept):
        suspect = np.abs(np.diag(upper)) <= floor[kept]
        if not suspect.any():
            inverse = invert_triangle(upper[: len(kept)])
            suspect = np.finfo(float).eps * np.linalg.norm(sizes[kept, None] * inverse, axis=0) > NOISE_SHARE
            if not suspect.any():
                break
        first = int(suspect.argmax())
        kept = np.delete(kept, first)
        if len(kept):
            rotation, upper = qr_delete(rotation, upper, first, which="col", check_finite=False)
    return kept
