"""A bounded random sample from any source, for plots and probes."""

from __future__ import annotations

import zlib
from collections.abc import Callable

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.sampling import Sample
from fairstats.design.sources import Chunk, Source


def sample_rows(source: Source, compute: Callable[[Chunk], Array], size: int, seed: int = 0) -> Array:
    """At most `size` of the rows that `compute` gives, each as likely as any other."""

    def draw(chunk: Chunk) -> Sample:
        rows = np.ascontiguousarray(compute(chunk))
        # A chunk does not know its place in the source, so its contents seed its draw.
        generator = np.random.default_rng([seed, zlib.crc32(rows[:256].astype(np.float32).tobytes()), len(rows)])
        return Sample.smallest(generator.integers(2**63, size=len(rows)), rows, size)

    sample = source.reduce(draw)
    assert sample is not None
    return sample.rows
