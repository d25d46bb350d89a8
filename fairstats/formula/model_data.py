"""Rows read through a design: each factor's values, the design matrix in blocks, and passes over a whole source."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairstats.core.arrays import Array
from fairstats.core.moments import ROUGH_ROWS, Moments, rough_mean
from fairstats.core.sampling import row_hashes
from fairstats.core.threads import MOST_THREADS, in_threads, thread_count
from fairstats.data.columns import Column
from fairstats.data.roles import Roles, RowCounts
from fairstats.data.sources import EVERY_ROW, Chunk, Source, T, merge_all
from fairstats.data.variables import conform
from fairstats.errors import InputError
from fairstats.formula.design import Design, Subterm, Terms

# A block should stay in the processor's cache between being filled and being multiplied. Much smaller ones keep
# threads waiting for Python's lock, and columns whose length is a power of two compete for the same lines of the cache.
BLOCK_CELLS, LEAST_ROWS = 400_000, 4200
# From about this many columns on, BLAS puts every core to work on one product.
WIDE = 200


@dataclass(frozen=True, eq=False)
class Block:
    """Some `rows` of the `chunk` of usable rows, whose `weights` include any `counts`.

    `values` (rows, columns) may be overwritten, and does not outlive the next block."""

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
    """`values` maps a factor's position to its numbers, or to positions among its levels.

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
        names, given = design.reads(factors), len(chunk)
        kept = roles.usable_rows(chunk, names)
        chunk = conform(chunk.take(kept), design.variables, names)
        values = {at: design.factors[at].evaluate(chunk, strict) for at in dict.fromkeys(factors) if len(chunk)}
        seen = [value >= 0 for at, value in values.items() if not strict and design.factors[at].levels is not None]
        if not all(mask.all() for mask in seen):
            rows = np.logical_and.reduce(seen)
            chunk, kept = chunk.take(rows), np.arange(given)[kept][rows]
            values = {at: value[rows] for at, value in values.items()}
        for at in set(design.response.factors).intersection(values) if roles.by_rate else ():
            values[at] = values[at] / roles.extent_of(chunk)
        return cls(chunk, values, roles, kept, given)

    def __len__(self) -> int:
        return len(self.chunk)

    def head(self, count: int) -> ModelFrame:
        values = {at: value[:count] for at, value in self.values.items()}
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
        return self._reader(groups, centre, whole)(range(len(self))) if len(self) else iter(())

    def shared_out(
        self, work: Callable[[Iterator[Block]], T], groups: Sequence[Terms], centre: Array | None = None
    ) -> list[T]:
        """The `work` done on the blocks of each of some runs of rows, in threads.

        The runs do not depend on the number of cores, so neither does the order in which anything is added up.
        """
        count, width = len(self), max(sum(terms.width for terms in groups), 1)
        runs = max(min(count // max(BLOCK_CELLS // width, 20 * width), MOST_THREADS), 1)
        if runs == 1:
            return [work(self.blocks(groups, centre))]
        read, runs = self._reader(groups, centre, False), 2 ** int(np.log2(runs))
        spans = [range(count * at // runs, count * (at + 1) // runs) for at in range(runs)]
        if width > WIDE and runs < thread_count():
            return [work(read(span)) for span in spans]
        return in_threads(lambda span: work(read(span)), spans)

    def _reader(self, groups: Sequence[Terms], centre: Array | None, whole: bool) -> Callable[[range], Iterator[Block]]:
        count, width = len(self), sum(terms.width for terms in groups)
        weights, offset = self.roles.weights_of(self.chunk), self.roles.offset_of(self.chunk)
        counts = self.roles.counts_of(self.chunk)
        clusters = None if self.roles.cluster is None else self.chunk.columns[self.roles.cluster]
        size = count if whole else min(max(BLOCK_CELLS // max(width, 1), LEAST_ROWS), count)
        shift = np.zeros((width, 1)) if centre is None else centre[:, None]
        parts = [terms.parts(self.values) for terms in groups]
        # The buffer follows a frame that was laid out a row at a time, since transposing costs more than copying.
        views = [part for each in parts for part in each if not isinstance(part, Subterm)]
        by_row = 2 * sum(len(view) for view in views if 0 < view.strides[0] < view.strides[1]) > max(width, 16)

        def read(span: range) -> Iterator[Block]:
            buffer = np.empty(width * size)
            for start in span[::size]:
                rows = slice(start, min(start + size, span.stop))
                shape, first = (width, rows.stop - start), 0
                out = buffer[: width * shape[1]].reshape(shape, order="F" if by_row else "C")
                for terms, its in zip(groups, parts, strict=True):
                    columns = slice(first, first + terms.width)
                    terms.fill(self.values, its, rows, shift[columns], out[columns])
                    first = columns.stop
                yield Block(
                    self.chunk,
                    rows,
                    out.T,
                    None if weights is None else weights[rows],
                    None if counts is None else counts[rows],
                    0.0 if offset is None else offset[rows],
                    None if clusters is None else clusters[rows],
                )

        return read


def factor_values(chunk: Chunk, design: Design, position: int, strict: bool) -> Array:
    """One factor's numbers or level positions, with NaN where it is missing."""
    frame = ModelFrame.of(chunk, design, [position], Roles(), strict)
    return frame.padded(frame.values.get(position, np.empty(0)).ravel().astype(float))


def term_columns(chunk: Chunk, design: Design, groups: Sequence[Terms]) -> Array:
    """These terms' columns, with NaN in each row that has a missing value or an unseen level."""
    frame = ModelFrame.of(chunk, design, [position for terms in groups for position in terms.factors], Roles(), False)
    block = next(frame.blocks(groups, whole=True), None)
    return frame.padded(block.values if block else np.empty((0, sum(terms.width for terms in groups))))


@dataclass(frozen=True, eq=False)
class ModelData:
    """Gives blocks of [S, X, y]. Unless `strict`, rows with a level that training did not see are skipped."""

    source: Source
    design: Design
    roles: Roles
    strict: bool = True

    @property
    def usable(self) -> Source:
        """The source without the rows that a fit drops."""
        return self.source.derive(partial(self.roles.usable, names=list(self.design.variables)))

    @property
    def dropped(self) -> Source:
        """The source with only those rows."""
        roles, names = self.roles, list(self.design.variables)

        def others(chunk: Chunk) -> Chunk:
            return chunk.take(np.delete(np.arange(len(chunk)), roles.usable_rows(chunk, names)))

        return self.source.derive(others)

    @property
    def read(self) -> Callable[[Chunk], ModelFrame]:
        """A task for a worker, which must not carry the source with it."""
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
        """The blocks hold `only` these terms, if any are given."""
        read, terms = self.read, only or self.design.terms
        return _found(
            self.source.reduce(lambda chunk: merge_all(merge, read(chunk).shared_out(summarise, terms, centre)), merge)
        )

    def average(self, compute: Callable[[Block], Array], only: Sequence[Terms] = ()) -> float:
        """The weighted mean of a value for each row."""

        def sums(block: Block) -> Array:
            return np.array([block.weights_or_ones @ compute(block), block.weights_or_ones.sum()])

        total, weight = self.reduce(lambda blocks: sum(map(sums, blocks), np.zeros(2)), only=only)
        return float(total / weight)

    def moments(self, factored: bool = False) -> Moments:
        return _found(self.source.reduce(partial(moments_of, self.read, self.design.terms, factored)))

    def gather(self, purpose: str, only: Sequence[Terms] = ()) -> Block:
        """The whole design at once, or `only` these terms, from a source in memory."""
        return next(self.read(self.source.whole(purpose)).blocks(only or self.design.terms, whole=True))

    def digest(self) -> tuple[int, str]:
        """The number of usable rows, and a digest of their attributes and predictors that ignores their order."""
        read, factors = self.read, [*self.design.sensitive.factors, *self.design.predictors.factors]

        def summarise(chunk: Chunk) -> Array:
            frame = read(chunk)
            rows = (
                np.column_stack([frame.values[at] for at in factors])
                if len(frame) and factors
                else np.empty((len(frame), 0))
            )
            counts = frame.roles.counts_of(frame.chunk)
            counts = np.ones(len(rows), np.uint64) if counts is None else counts.astype(np.uint64)
            return np.array([counts.sum(), (row_hashes(rows) * counts).sum()], dtype=np.uint64)

        count, total = _found(self.source.reduce(summarise)).tolist()
        return count, f"{total:016x}"

    def has_means(self, count: int, means: Array) -> bool:
        """Whether the rows number `count`, and the last columns of [S, X] have these means."""
        found, end = self.moments(), self.design.sensitive.width + self.design.predictors.width
        columns = slice(end - len(means), end)
        return found.count == count and np.allclose(found.mean[columns], means, 1e-13, 1e-6 * found.sd[columns])


def moments_of(
    read: Callable[[Chunk], ModelFrame], terms: Sequence[Terms], factored: bool, chunk: Chunk
) -> Moments | None:
    frame, shift = read(chunk), None
    if len(frame) > 50 * ROUGH_ROWS:  # it pays to know the origin first, and take it off as blocks are filled
        first = next(frame.head(ROUGH_ROWS).blocks(terms))
        shift = rough_mean(first.values, first.weights)

    def summarise(blocks: Iterator[Block]) -> Moments | None:
        return Moments.of(((block.values, block.weights) for block in blocks), factored, shift)

    return merge_all(operator.add, frame.shared_out(summarise, terms, shift))


def _found(summary: T | None) -> T:
    if summary is None:
        raise InputError("No row is left once those with missing values are dropped.")
    return summary


@dataclass(frozen=True, eq=False)
class CachedMoments:
    """Moments that were found on the way. They hold only for the rows, design and roles that they are `of`."""

    of: tuple[Source, Design, Roles]
    moments: Moments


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
        names, roles = self.whole_design.reads(self.whole_design.sensitive.factors), self.roles
        found = self.usable.reduce(
            lambda rows: np.array([roles.size(rows, rows.columns[at].missing()) for at in names])
        )
        return {name: count for name, count in zip(names, _found(found).tolist(), strict=True) if count}


def require_training(data: TrainingData | None, purpose: str) -> TrainingData:
    if data is None:
        raise InputError(
            f"A loaded or unpickled model holds no training rows, so {purpose} needs data. Pass the rows to use."
        )
    data.source.verify()
    return data
