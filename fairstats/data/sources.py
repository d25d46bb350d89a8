"""Sources of rows. Each can be read many times, a chunk at a time, and nothing above knows which it has."""

from __future__ import annotations

import operator
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.sampling import Sample, Thinned
from fairstats.data.columns import Column, Key, overwritten, read_columns, stacked
from fairstats.errors import InputError, unknown_column

T = TypeVar("T")
K = TypeVar("K")

CHUNK_CELLS = 6_000_000
CHUNK_ROWS = 131_072
EVERY_ROW = slice(None)


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of some columns."""

    index: pd.Index
    columns: Mapping[Key, Column]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Chunk:
        return cls(frame.index, read_columns({str(name): series for name, series in frame.items()}))

    @classmethod
    def stacked(cls, chunks: Sequence[Chunk]) -> Chunk:
        """The rows of all, of which there must be some."""
        first, *others = chunks = [chunk for chunk in chunks if len(chunk)]
        index = first.index.append([chunk.index for chunk in others])
        return cls(index, {name: stacked([chunk.columns[name] for chunk in chunks]) for name in first.columns})

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: slice | Array) -> Chunk:
        if rows is EVERY_ROW:
            return self
        return Chunk(self.index[rows], {name: column[rows] for name, column in self.columns.items()})

    def complete(self, names: Iterable[Key]) -> slice | Array:
        """Selects the rows in which none of these columns is missing."""
        masks = [self.columns[name].missing() for name in names if not self.columns[name].clean]
        if not masks:
            return EVERY_ROW
        missing = np.logical_or.reduce(masks)
        return ~missing if missing.any() else EVERY_ROW

    def replacing(self, columns: Mapping[Key, Column]) -> Chunk:
        return Chunk(self.index, {**self.columns, **columns})


class Source(ABC):
    """A table with named columns. `select` the ones to read before reading."""

    names: Sequence[Key]
    length: int | None = None  # the number of rows, if they are in memory
    notices_changes = False  # whether `verify` can tell that the rows have changed

    @abstractmethod
    def select(self, names: Iterable[Key]) -> Source:
        """Only these columns, as they are now: later changes to the caller's frame do not show."""

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        """Summarise every chunk and merge the summaries in order. None stands for no rows."""
        return self.select(self.names).reduce(summarise, merge)

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> Any:
        """Join each chunk's (index, values) into one frame, which is lazy if the source is."""
        return self.select(self.names).map(compute, columns)

    def derive(self, change: Callable[[Chunk], Chunk]) -> Source:
        """The source with `change` applied to every chunk."""
        return Derived(self, change)

    def whole(self, purpose: str) -> Chunk:
        """All rows at once, which only a source in memory will give."""
        raise InputError(
            f"{purpose} needs all rows at once, so it cannot run on a Parquet or Dask source. "
            "Load the rows, or a sample of them, into a pandas frame."
        )

    @property
    def in_memory(self) -> bool:
        return self.length is not None

    def first_chunk(self) -> Chunk | None:
        """Some of the first rows, if they can be had without a pass."""
        return None

    def verify(self) -> None:  # noqa: B027
        """Refuse to go on if the rows are known to have changed since they were selected."""

    def notes(self) -> list[str]:
        """What a fit should warn of in the way that these columns were stored."""
        return []

    def check(self, names: Iterable[Key]) -> list[Key]:
        """The distinct `names`, each of which must be exactly one column."""
        wanted = list(dict.fromkeys(names))
        counts = Counter(self.names)
        for name in wanted:
            if not counts[name]:
                raise unknown_column(str(name), list(map(str, self.names)))
            if counts[name] > 1:
                raise InputError(f"The data has {counts[name]} columns named {name!r}. Rename or drop all but one.")
        return wanted


class Sequential(Source):
    """A source that one process reads from start to end."""

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """At least one, which may be empty."""

    def first_chunk(self) -> Chunk:
        return next(self.chunks())

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        return merge_all(merge, map(summarise, self.chunks()))

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> pd.DataFrame:
        indexes, values = zip(*map(compute, self.chunks()), strict=True)
        if len(values) == 1:
            return pd.DataFrame(values[0], index=indexes[0], columns=columns, copy=False)
        index = indexes[0].append(list(indexes[1:]))
        return pd.DataFrame(np.vstack(values), index=index, columns=columns, copy=False)


class Memory(Sequential):
    """Columns already read. `owner` keeps pandas' copy-on-write aware that their arrays are in use."""

    notices_changes = True

    def __init__(self, chunk: Chunk, owner: object = None) -> None:
        self.chunk = chunk
        self.owner = owner
        self.names = list(chunk.columns)
        self.length = len(chunk)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "owner": None}

    def select(self, names: Iterable[Key]) -> Memory:
        columns = {name: self.chunk.columns[name] for name in self.check(names)}
        return Memory(Chunk(self.chunk.index, columns), self.owner)

    def chunks(self) -> Iterator[Chunk]:
        size = self._chunk_rows()
        if len(self.chunk) <= size:
            yield self.chunk
            return
        for start in range(0, len(self.chunk), size):
            yield self.chunk.take(slice(start, start + size))

    def _chunk_rows(self) -> int:
        """Chunks bound the copy that dropping incomplete rows makes. Complete columns are only viewed."""
        if all(column.clean for column in self.chunk.columns.values()):
            return 2 * CHUNK_ROWS
        return min(max(CHUNK_CELLS // len(self.names), 8192), CHUNK_ROWS)

    def whole(self, purpose: str) -> Chunk:
        return self.chunk

    def verify(self) -> None:
        if names := overwritten(self.chunk.columns):
            raise InputError(
                f"The array behind {names[0]!r} was overwritten after the fit, bypassing pandas. Fit again."
            )

    def derive(self, change: Callable[[Chunk], Chunk]) -> Memory:
        return Memory(change(self.chunk), self.owner)


class InMemoryTable(Source):
    """A table in memory, whose columns are converted only once selected. `fetch` gives those at some positions."""

    def __init__(self, names: Sequence[Key], index: pd.Index, fetch: Callable[[list[int]], list[Any]]) -> None:
        self.names = names
        self.index = index
        self.fetch = fetch
        self.length = len(index)

    def select(self, names: Iterable[Key]) -> Memory:
        wanted = self.check(names)
        positions = {name: position for position, name in enumerate(self.names)}
        originals = self.fetch([positions[name] for name in wanted])
        columns = read_columns(dict(zip(wanted, originals, strict=True)))
        return Memory(Chunk(self.index.view(), columns), owner=originals)


class Derived(Source):
    """Another source, with a `change` made to each chunk as it is read."""

    def __init__(self, parent: Source, change: Callable[[Chunk], Chunk]) -> None:
        self.parent = parent
        self.change = change
        self.names = parent.names

    def select(self, names: Iterable[Key]) -> Source:
        return self

    def reduce(self, summarise: Callable[[Chunk], T | None], merge: Callable[[T, T], T] = operator.add) -> T | None:
        change = self.change  # the task must not carry the source with it
        return self.parent.reduce(lambda chunk: summarise(change(chunk)), merge)

    def map(self, compute: Callable[[Chunk], tuple[pd.Index, Array]], columns: Sequence[str]) -> Any:
        change = self.change
        return self.parent.map(lambda chunk: compute(change(chunk)), columns)


def merge_all(merge: Callable[[T, T], T], parts: Iterable[T | None]) -> T | None:
    """The parts merged in order, skipping None. None if there are no others."""
    present = (part for part in parts if part is not None)
    first = next(present, None)
    return None if first is None else reduce(merge, present, first)


def merge_dicts(first: Mapping[K, T], second: Mapping[K, T], merge: Callable[[T, T], T] = operator.add) -> dict[K, T]:
    """The keys of both, with the values of a shared key merged."""
    merged = dict(first)
    for key, value in second.items():
        merged[key] = merge(first[key], value) if key in first else value
    return merged


def sample_rows(source: Source, compute: Callable[[Chunk], Array], size: int, seed: int = 0) -> Array:
    """At most `size` of the rows that `compute` gives, each as likely as any other."""

    def draw(chunk: Chunk) -> Sample:
        rows = np.ascontiguousarray(compute(chunk))
        return Sample.smallest(random_keys(rows, seed), rows, size)

    sample = source.reduce(draw)
    assert sample is not None
    return sample.rows


def thin_rows(source: Source, compute: Callable[[Chunk], Array], size: int) -> Thinned:
    """At most `size` of the rows that `compute` gives, with the extremes of its last two columns among them."""

    def draw(chunk: Chunk) -> Thinned:
        rows = np.ascontiguousarray(compute(chunk))
        return Thinned.of(random_keys(rows, 0), rows, len(rows), size)

    thinned = source.reduce(draw)
    assert thinned is not None
    return thinned


def random_keys(rows: Array, seed: int) -> Array:
    """A chunk does not know its place in the source, so its contents seed its draw."""
    generator = np.random.default_rng([seed, zlib.crc32(rows[:256].astype(np.float32).tobytes()), len(rows)])
    return generator.integers(2**63, size=len(rows))
