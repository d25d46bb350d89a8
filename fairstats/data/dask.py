"""A Dask DataFrame: workers summarise the partitions, and the summaries merge in a tree."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from fairstats.core.arrays import Array
from fairstats.data.columns import Key
from fairstats.data.sources import Chunk, Memory, Source, T, merge_all

FAN_IN = 8


class Partitions(Source):
    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, [str(name) for name in frame.columns]

    def select(self, names: Iterable[Key]) -> Partitions:
        originals = dict(zip(self.names, self.frame.columns, strict=True))
        return Partitions(self.frame[[originals[name] for name in self.check(names)]])

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        from dask import delayed

        def on_partition(frame: pd.DataFrame) -> T | None:
            return Memory(Chunk.of(frame)).reduce(summarise, merge)

        def on_summaries(*parts: T | None) -> T | None:
            return merge_all(merge, parts)

        merged = [delayed(on_partition)(part) for part in self.frame.to_delayed()]
        while len(merged) > 1:
            merged = [delayed(on_summaries)(*merged[start : start + FAN_IN]) for start in range(0, len(merged), FAN_IN)]
        return merged[0].compute()

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> Any:
        def on_partition(frame: pd.DataFrame) -> pd.DataFrame:
            return Memory(Chunk.of(frame)).map(compute, columns)

        meta = pd.DataFrame(columns=columns, index=self.frame._meta.index, dtype=float)
        return self.frame.map_partitions(on_partition, meta=meta)
