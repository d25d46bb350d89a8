"""A Dask DataFrame: workers summarise the partitions, and the summaries merge in a tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Key
from fairstats.data.sources import Chunk, Memory, Source, T, merge_all

# How many summaries one task merges.
FAN_IN = 8
# So many rows come to the caller's process as the first chunk.
FIRST_ROWS = 10_000


class Partitions(Source):
    """The rows of a Dask DataFrame. A worker reads each partition as a frame in memory."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.names = [str(name) for name in frame.columns]

    def select(self, names: Iterable[Key]) -> Partitions:
        originals = dict(zip(self.names, self.frame.columns, strict=True))
        columns = [originals[name] for name in self.check(names)]
        return Partitions(self.frame[columns])

    def first_chunk(self) -> Chunk:
        return Chunk.of(self.frame.partitions[0].to_delayed()[0].head(FIRST_ROWS).compute())

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        from dask import delayed

        def on_partition(frame: pd.DataFrame) -> T | None:
            return Memory(Chunk.of(frame)).reduce(summarise, merge)

        def on_summaries(*parts: T | None) -> T | None:
            return merge_all(merge, parts)

        summaries = [delayed(on_partition)(partition) for partition in self.frame.to_delayed()]
        while len(summaries) > 1:
            batches = [summaries[start : start + FAN_IN] for start in range(0, len(summaries), FAN_IN)]
            summaries = [delayed(on_summaries)(*batch) for batch in batches]
        return summaries[0].compute()

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> Any:
        from dask.dataframe.utils import make_meta

        def on_partition(frame: pd.DataFrame) -> pd.DataFrame:
            return Memory(Chunk.of(frame)).map(compute, columns)

        meta = pd.DataFrame(columns=columns, index=make_meta(self.frame).index, dtype=float)
        return self.frame.map_partitions(on_partition, meta=meta)
