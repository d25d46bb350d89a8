"""Rows read through a design: each factor's values, the design matrix in blocks, and passes over a whole source."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.effects import Effects, indicators
from fairstats.core.moments import ROUGH_ROWS, Moments, rough_mean
from fairstats.core.sampling import row_hashes
from fairstats.core.threads import MOST_THREADS, in_threads, thread_count
from fairstats.data.columns import Column
from fairstats.data.filling import filled
from fairstats.data.roles import Roles, RowCounts
from fairstats.data.sources import EVERY_ROW, Chunk, Source, T, merge_all
from fairstats.data.variables import conform
from fairstats.errors import InputError
from fairstats.formula.design import Design, Subterm, Terms

# A block should stay in the processor's cache between being filled and being multiplied. Much smaller ones keep
# threads waiting for Python's lock, and columns whose length is a power of two compete for the same lines of the cache.
BLOCK_CELLS = 400_000
LEAST_ROWS = 4200
# From about this many columns on, BLAS puts every core to work on one product.
WIDE = 200


@dataclass(frozen=True, eq=False)
class Block:
    """Some `rows` of the `chunk` of usable rows, whose `weights` include any `counts`.

    `values` (rows, columns) may be overwritten, and does not outlive the next block.
    """

    chunk: Chunk
    rows: slice
    values: Array
    weights: Array | None
    counts: Array | None
    offset: Array | float
    clusters: Column | None

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.values)) if self.weights is None else self.weights


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Some factors' values on the usable rows of a chunk, like R's model frame.

    `values` maps a factor's position to its numbers, or to positions among its levels.
    `chunk` has the usable rows only. `kept` selects them from the `given` number of rows.
    """

    chunk: Chunk
    values: Mapping[int, Array]
    roles: Roles
    kept: slice | Array
    given: int

    @classmethod
    def of(cls, chunk: Chunk, design: Design, factors: Sequence[int], roles: Roles, strict: bool) -> ModelFrame:
        """A row with a level that training did not see is an error if `strict`, and else is left out."""
        if design.fills:
            chunk = filled(design.fills, chunk)
        names = design.reads(factors)
        kept = roles.usable_rows(chunk, names)
        usable = conform(chunk.take(kept), design.variables, names)
        if not len(usable):
            return cls(usable, {}, roles, kept, len(chunk))
        values = {position: design.factors[position].evaluate(usable, strict) for position in dict.fromkeys(factors)}

        if not strict:
            seen = [value >= 0 for position, value in values.items() if design.factors[position].levels is not None]
            if not all(mask.all() for mask in seen):
                rows = np.logical_and.reduce(seen)
                usable = usable.take(rows)
                kept = np.arange(len(chunk))[kept][rows]
                values = {position: value[rows] for position, value in values.items()}
        if roles.by_rate:
            for position in set(design.response.factors).intersection(values):
                values[position] = values[position] / roles.extent_of(usable)
        return cls(usable, values, roles, kept, len(chunk))

    def __len__(self) -> int:
        return len(self.chunk)

    def head(self, count: int) -> ModelFrame:
        values = {position: value[:count] for position, value in self.values.items()}
        return ModelFrame(self.chunk.take(slice(count)), values, self.roles, EVERY_ROW, count)

    def padded(self, values: Array) -> Array:
        """Values for the usable rows, with NaN in the places of the others."""
        if self.kept is EVERY_ROW:
            return values
        whole = np.full((self.given, *values.shape[1:]), np.nan)
        whole[self.kept] = values
        return whole

    def blocks(self, groups: Sequence[Terms], centre: Array | None = None, whole: bool = False) -> Iterator[Block]:
        """These terms' columns, less any `centre`, in blocks that each overwrite the last, or as one `whole`."""
        if not len(self):
            return iter(())
        return BlockReader(self, groups, centre, whole).read(range(len(self)))

    def map_blocks(
        self, work: Callable[[Iterator[Block]], T], groups: Sequence[Terms], centre: Array | None = None
    ) -> list[T]:
        """The `work` done on the blocks of each of some runs of rows, in threads.

        The runs do not depend on the number of cores, so neither does the order in which anything is added up.
        """
        n_rows = len(self)
        width = max(sum(terms.width for terms in groups), 1)
        least_rows_in_run = max(BLOCK_CELLS // width, 20 * width)
        most_runs = min(n_rows // least_rows_in_run, MOST_THREADS)
        if most_runs <= 1:
            return [work(self.blocks(groups, centre))]
        n_runs = 2 ** int(np.log2(most_runs))
        spans = [range(n_rows * run // n_runs, n_rows * (run + 1) // n_runs) for run in range(n_runs)]
        reader = BlockReader(self, groups, centre, whole=False)
        if width > WIDE and n_runs < thread_count():
            return [work(reader.read(span)) for span in spans]
        return in_threads(lambda span: work(reader.read(span)), spans)


class BlockReader:
    """Fills blocks from a model frame. Threads may share one, since each reading has a buffer of its own."""

    def __init__(self, frame: ModelFrame, groups: Sequence[Terms], centre: Array | None, whole: bool) -> None:
        self.frame = frame
        self.groups = groups
        self.weights = frame.roles.weights_of(frame.chunk)
        self.offset = frame.roles.offset_of(frame.chunk)
        self.counts = frame.roles.counts_of(frame.chunk)
        self.clusters = None if frame.roles.cluster is None else frame.chunk.columns[frame.roles.cluster]
        self.width = sum(terms.width for terms in groups)
        cached_rows = max(BLOCK_CELLS // max(self.width, 1), LEAST_ROWS)
        self.block_rows = len(frame) if whole else min(cached_rows, len(frame))
        self.centre = np.zeros((self.width, 1)) if centre is None else centre[:, None]
        self.parts = [terms.parts(frame.values) for terms in groups]
        self.by_row = self._is_laid_out_by_row()

    def _is_laid_out_by_row(self) -> bool:
        """The buffer follows a frame that was laid out a row at a time, since transposing costs more than copying."""
        views = [part for parts in self.parts for part in parts if not isinstance(part, Subterm)]
        columns_by_row = sum(len(view) for view in views if 0 < view.strides[0] < view.strides[1])
        return 2 * columns_by_row > max(self.width, 16)

    def read(self, span: range) -> Iterator[Block]:
        buffer = np.empty(self.width * self.block_rows)
        for start in span[:: self.block_rows]:
            rows = slice(start, min(start + self.block_rows, span.stop))
            n_rows = rows.stop - start
            out = buffer[: self.width * n_rows].reshape((self.width, n_rows), order="F" if self.by_row else "C")
            self._fill(rows, out)
            yield Block(
                chunk=self.frame.chunk,
                rows=rows,
                values=out.T,
                weights=None if self.weights is None else self.weights[rows],
                counts=None if self.counts is None else self.counts[rows],
                offset=0.0 if self.offset is None else self.offset[rows],
                clusters=None if self.clusters is None else self.clusters[rows],
            )

    def _fill(self, rows: slice, out: Array) -> None:
        start = 0
        for terms, parts in zip(self.groups, self.parts, strict=True):
            columns = slice(start, start + terms.width)
            terms.fill(self.frame.values, parts, rows, self.centre[columns], out[columns])
            start = columns.stop


def factor_values(chunk: Chunk, design: Design, position: int, strict: bool) -> Array:
    """One factor's numbers or level positions, with NaN where it is missing."""
    frame = ModelFrame.of(chunk, design, [position], Roles(), strict)
    return frame.padded(frame.values.get(position, np.empty(0)).ravel().astype(float))


def term_columns(chunk: Chunk, design: Design, groups: Sequence[Terms]) -> Array:
    """These terms' columns, with NaN in each row that has a missing value or an unseen level."""
    factors = [position for terms in groups for position in terms.factors]
    frame = ModelFrame.of(chunk, design, factors, Roles(), strict=False)
    block = next(frame.blocks(groups, whole=True), None)
    if block is None:
        return frame.padded(np.empty((0, sum(terms.width for terms in groups))))
    return frame.padded(block.values)


@dataclass(frozen=True, eq=False)
class ModelData:
    """A source read through a design, as blocks of [S, X, y].

    Unless `strict`, rows with a level that training did not see are skipped.
    """

    source: Source
    design: Design
    roles: Roles
    strict: bool = True

    @property
    def kept(self) -> Callable[[Chunk], slice | Array]:
        """Selects the rows of a chunk that a fit uses."""
        return partial(self.roles.usable_rows, names=list(self.design.variables))

    @property
    def narrow(self) -> Callable[[Chunk], Chunk]:
        """From a chunk to those rows."""
        return partial(self.roles.usable, names=list(self.design.variables))

    @property
    def usable(self) -> Source:
        """The source without the rows that a fit drops."""
        return self.source.derive(self.narrow)

    @property
    def dropped(self) -> Source:
        """The source with only the rows that a fit drops."""
        kept = self.kept
        return self.source.derive(lambda chunk: chunk.take(np.delete(np.arange(len(chunk)), kept(chunk))))

    @property
    def read(self) -> Callable[[Chunk], ModelFrame]:
        """From a chunk to its model frame. It is a task for a worker, which must not carry the source with it."""
        design = self.design
        factors = [position for terms in (*design.terms, design.legitimate) for position in terms.factors]
        return partial(ModelFrame.of, design=design, factors=factors, roles=self.roles, strict=self.strict)

    def reduce(
        self,
        summarise: Callable[[Iterator[Block]], T | None],
        merge: Callable[[T, T], T] = operator.add,
        centre: Array | None = None,
        only: Sequence[Terms] = (),
    ) -> T:
        """Summarise runs of blocks, and merge the summaries. The blocks hold `only` these terms, if any are given."""
        read = self.read
        terms = only or self.design.terms

        def summarise_chunk(chunk: Chunk) -> T | None:
            return merge_all(merge, read(chunk).map_blocks(summarise, terms, centre))

        return _require_rows(self.source.reduce(summarise_chunk, merge))

    def average(self, compute: Callable[[Block], Array], only: Sequence[Terms] = ()) -> float:
        """The weighted mean of a value for each row."""

        def sums(block: Block) -> Array:
            return np.array([block.weights_or_ones @ compute(block), block.weights_or_ones.sum()])

        total, weight = self.reduce(lambda blocks: sum(map(sums, blocks), np.zeros(2)), only=only)
        return float(total / weight)

    def moments(self, factored: bool = False) -> Moments:
        return _require_rows(self.source.reduce(partial(moments_of, self.read, self.design.terms, factored)))

    def gather(self, purpose: str, only: Sequence[Terms] = ()) -> Block:
        """The whole design at once, or `only` these terms, from a source in memory."""
        return next(self.read(self.source.whole(purpose)).blocks(only or self.design.terms, whole=True))

    def digest(self) -> tuple[int, str]:
        """The number of usable rows, and a digest of their attributes and predictors that ignores their order."""
        read = self.read
        factors = [*self.design.sensitive.factors, *self.design.predictors.factors]

        def summarise(chunk: Chunk) -> Array:
            frame = read(chunk)
            if len(frame) and factors:
                rows = np.column_stack([frame.values[position] for position in factors])
            else:
                rows = np.empty((len(frame), 0))
            counts = frame.roles.counts_of(frame.chunk)
            counts = np.ones(len(rows), np.uint64) if counts is None else counts.astype(np.uint64)
            return np.array([counts.sum(), (row_hashes(rows) * counts).sum()], dtype=np.uint64)

        count, total = _require_rows(self.source.reduce(summarise)).tolist()
        return count, f"{total:016x}"

    def has_means(self, count: int, means: Array) -> bool:
        """Whether the rows number `count`, and the last columns of [S, X] have these means."""
        moments = ModelData.moments(self)  # from the rows, and not any that were kept
        if moments.count != count:
            return False
        end = self.design.sensitive.width + self.design.predictors.width
        columns = slice(end - len(means), end)
        return np.allclose(moments.mean[columns], means, rtol=1e-13, atol=1e-6 * moments.sd[columns])


def moments_of(
    read: Callable[[Chunk], ModelFrame], terms: Sequence[Terms], factored: bool, chunk: Chunk
) -> Moments | None:
    """Of these terms' columns in one chunk. None if it has no usable row."""
    frame = read(chunk)
    origin = None
    if len(frame) > 50 * ROUGH_ROWS:  # it pays to know the origin first, and take it off as blocks are filled
        first = next(frame.head(ROUGH_ROWS).blocks(terms))
        origin = rough_mean(first.values, first.weights)

    def summarise(blocks: Iterator[Block]) -> Moments | None:
        return Moments.of(((block.values, block.weights) for block in blocks), factored, origin)

    return merge_all(operator.add, frame.map_blocks(summarise, terms, origin))


def _require_rows(summary: T | None) -> T:
    if summary is None:
        raise InputError("No row is left once those with missing values are dropped.")
    return summary


@dataclass(frozen=True, eq=False)
class CachedMoments:
    """Moments that were found on the way. They hold only for the rows, design and roles that they are `of`."""

    of: tuple[Source, Design, Roles]
    moments: Moments


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedLevels:
    """What the stand-in columns do not show of the absorbed factors.

    Attributes
    ----------
    singletons : the number of rows that are fitted exactly, as a level has no other
    spent : for each level, whether it has only such rows
    undetermined : as `Effects.undetermined` gives it
    """

    design: Design
    effects: Effects
    singletons: int
    spent: Array
    undetermined: Array | None

    def codes(self, block: Block) -> list[Array]:
        """For each factor, the positions of the block's rows among its levels."""
        rows = block.chunk.take(block.rows)
        return [self.design.factors[position].evaluate(rows, True) for position in self.design.absorbed]

    def indicators(self, block: Block) -> Any:
        return indicators(self.codes(block), [levels.stop - levels.start for levels in self.effects.levels])


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingData(ModelData):
    """The rows that the design was learned from, and what learning had to say about them.

    Absorbed factors have `unseen_rank` more effects than columns, and `nested_rank` effects that lie within clusters.
    If rows whose attributes are unknown are kept, `design` has no sensitive columns, and only `whole_design` does.
    The same goes for predictors.
    """

    whole_design: Design
    counts: RowCounts
    notes: tuple[str, ...]
    lone_levels: tuple[str, ...]  # those that only one row has
    unseen_rank: int = 0
    nested_rank: int = 0
    absorbed: AbsorbedLevels | None = None
    summed: CachedMoments | None = None

    def moments(self, factored: bool = False) -> Moments:
        if self.summed and not factored and self.summed.of == (self.source, self.design, self.roles):
            self.source.verify()
            return self.summed.moments
        return super().moments(factored)

    @property
    def keeps_unknown(self) -> bool:
        return not self.design.sensitive.subterms

    def unknown(self) -> dict[str, int]:
        """How many of the rows lack each sensitive column."""
        names = self.whole_design.reads(self.whole_design.sensitive.factors)
        roles = self.roles

        def count_missing(chunk: Chunk) -> Array:
            return np.array([roles.size(chunk, chunk.columns[name].missing()) for name in names])

        counts = _require_rows(self.usable.reduce(count_missing)).tolist()
        return {name: count for name, count in zip(names, counts, strict=True) if count}


def require_training(data: TrainingData | None, purpose: str) -> TrainingData:
    """The training rows, if the model still has them and they are unchanged."""
    if data is None:
        raise InputError(
            f"A loaded or unpickled model holds no training rows, so {purpose} needs data. Pass the rows to use."
        )
    data.source.verify()
    return data
