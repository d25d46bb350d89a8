"""Least squares on the indicators of some factors, which are never built as a dense matrix.

D is the (rows, levels) matrix of every factor's indicators side by side, and W holds the rows' weights. The effects e
of a column x solve D'WD e = D'Wx. The factor with the most levels has a diagonal block, so it is eliminated exactly.
What is left is solved directly if it is small, and else by conjugate gradients.

With the largest factor's levels first, write D'WD as [[A, B], [B', C]] and D'Wx as [a, c]. A is diagonal. The other
factors' effects solve (C - B'A⁻¹B) e = c - B'A⁻¹a, whose matrix is the Schur complement. The largest factor's effects
are then A⁻¹(a - Be).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.errors import ConvergenceError

# Up to this many levels outside the largest factor, their equations are held as a square matrix.
DIRECT_LEVELS = 2_500
# A level that the others leave less than this share of is determined by them.
RANK_TOLERANCE = 1e-10
# Undetermined effects are about 1 in size, and a sum of them that is less than this is only rounding.
UNDETERMINED = 1e-6
# The most entries of a dense block that the leverages hold at once.
CELLS = 2_000_000


def indicators(codes: Sequence[Array], sizes: Sequence[int], weights: Array | None = None) -> Any:
    """D as a sparse matrix, or WD. `codes` has each row's position among the levels of each factor."""
    n_rows = len(codes[0])
    n_factors = len(sizes)
    first_levels = np.cumsum([0, *sizes[:-1]])
    values = np.ones(n_rows * n_factors) if weights is None else np.repeat(weights, n_factors)
    columns = (np.column_stack(codes) + first_levels).ravel()
    row_starts = np.arange(n_rows + 1) * n_factors
    return scipy.sparse.csr_array((values, columns, row_starts), (n_rows, sum(sizes)))


@dataclass(frozen=True, eq=False)
class LevelRows:
    """How many rows each level has, and the sums (levels, factors) of those rows' levels. It adds up over chunks.

    For a level of one row, the sums are that row's own levels.
    """

    counts: Array
    level_sums: Array

    @classmethod
    def of(cls, codes: Sequence[Array], sizes: Sequence[int], counts: Array | None) -> LevelRows:
        copies = indicators(codes, sizes, counts).T
        levels = np.column_stack(codes) + np.cumsum([0, *sizes[:-1]])
        return cls(copies.sum(axis=1), copies @ levels)

    def __add__(self, other: LevelRows) -> LevelRows:
        return LevelRows(self.counts + other.counts, self.level_sums + other.level_sums)

    def singletons(self) -> tuple[int, Array]:
        """How many rows are alone in a level, or are so once those have gone; and the levels that this empties."""
        counts = self.counts.copy()
        level_sums = self.level_sums.copy()
        total = 0
        lone = np.flatnonzero(counts == 1)
        while len(lone):
            rows = level_sums[lone].astype(int)
            # A row that is alone in several levels is taken at the first.
            rows = rows[rows[np.arange(len(rows)), (counts[rows] == 1).argmax(axis=1)] == lone]
            total += len(rows)
            np.subtract.at(counts, rows, 1)
            np.subtract.at(level_sums, rows, rows[:, None])
            lone = np.unique(rows[counts[rows] == 1])
        return total, counts == 0


class Effects:
    """Solves the equations whose matrix is `products`, D'WD. A level that others determine gets the effect 0.

    Attributes
    ----------
    levels : each factor's slice of the levels
    rank : how many effects are free, the intercept among them. With three factors or more and no direct solution,
        it may count a few too many.
    """

    def __init__(self, products: Any, sizes: Sequence[int]) -> None:
        boundaries = np.cumsum([0, *sizes]).tolist()
        self.levels = [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]
        self._level_weights = products.diagonal()
        products = products.tocsr()

        self._factors_by_size = np.argsort([-size for size in sizes], kind="stable").tolist()
        # The levels that are eliminated, which are the largest factor's, and the free levels of the others.
        self._largest = self.levels[self._factors_by_size[0]]
        self._free = self._free_levels(products)
        self._a_inverse = ratio(1.0, self._level_weights[self._largest], 0.0)
        self._b = products[self._largest][:, self._free]
        self._c = products[self._free][:, self._free]

        self._complement_root: Array | None = None
        if 0 < len(self._free) <= DIRECT_LEVELS:
            self._factorise()
        self.rank = int(np.count_nonzero(self._a_inverse)) + len(self._free)

    def _free_levels(self, products: Any) -> Array:
        """The smaller factors' levels, less those that are pinned at 0.

        Each factor is set against every larger one, and takes the longest of those lists of levels to pin.
        """
        free = [np.empty(0, dtype=int)]
        for place in range(1, len(self.levels)):
            levels = self.levels[self._factors_by_size[place]]
            candidates = [
                self._pinned_levels(products, levels, self.levels[larger]) for larger in self._factors_by_size[:place]
            ]
            pinned = max(candidates, key=len)
            free.append(np.delete(np.arange(levels.start, levels.stop), pinned))
        return np.concatenate(free)

    def _pinned_levels(self, products: Any, levels: slice, other_levels: slice) -> Array:
        """Positions among one factor's `levels`: the heaviest in each set that rows link through another factor.

        Within such a set, a constant can move from one factor's effects to the other's, so one effect is not free.
        """
        links = products[levels][:, other_levels] > 0
        graph = scipy.sparse.block_array([[None, links], [links.T, None]])
        _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
        heaviest_first = np.argsort(-self._level_weights[levels], kind="stable")
        _, first_in_component = np.unique(components[heaviest_first], return_index=True)
        return heaviest_first[first_in_component]

    def _level_means(self) -> Any:
        """A⁻¹B, as a sparse matrix: the means of the free levels' indicators in each level of the largest factor."""
        return self._b.multiply(self._a_inverse[:, None]).tocsr()

    def _factorise(self) -> None:
        """Take a Cholesky root of the Schur complement. Its pivoting finds any level that is still determined."""
        complement = (self._c - self._b.T @ self._level_means()).toarray()
        scale = np.sqrt(self._level_weights[self._free])
        root, pivots, rank, _ = scipy.linalg.lapack.dpstrf(complement / np.outer(scale, scale), RANK_TOLERANCE)
        kept = pivots[:rank] - 1  # LAPACK counts from 1
        self._free = self._free[kept]
        self._b = self._b[:, kept]
        self._complement_root = np.triu(root[:rank, :rank]) * scale[kept]

    def solve(self, sums: Array) -> Array:
        """The effects (levels, columns), from D'Wx."""
        effects = np.zeros(sums.shape)
        means = sums[self._largest] * self._a_inverse[:, None]
        if len(self._free):
            right_sides = sums[self._free] - self._b.T @ means
            effects[self._free] = self._solve_complement(right_sides, sums)
        effects[self._largest] = means - (self._b @ effects[self._free]) * self._a_inverse[:, None]
        return effects

    def _solve_complement(self, right_sides: Array, sums: Array) -> Array:
        """The free levels' effects. An iteration's tolerance is in proportion to the size of its column's `sums`."""
        if self._complement_root is not None:
            return np.asarray(scipy.linalg.cho_solve((self._complement_root, False), right_sides))
        sizes = np.sqrt(ratio(1.0, self._level_weights, 0.0) @ sums**2)
        solutions = [
            self._conjugate_gradients(right_side, 1e-13 * size)
            for right_side, size in zip(right_sides.T, sizes, strict=True)
        ]
        return np.column_stack(solutions)

    def _conjugate_gradients(self, right_side: Array, tolerance: float) -> Array:
        """Solve the complement's equations for one column, with each level scaled to a weight of 1."""
        scale = self._level_weights[self._free] ** -0.5
        b_transposed = self._b.T
        size = len(right_side)

        def times_complement(vector: Array) -> Array:
            vector = vector * scale
            return np.asarray(scale * (self._c @ vector - b_transposed @ (self._a_inverse * (self._b @ vector))))

        complement = scipy.sparse.linalg.LinearOperator((size, size), times_complement, dtype=float)
        solution, failed = scipy.sparse.linalg.cg(
            complement, right_side * scale, rtol=0, atol=tolerance, maxiter=5 * size
        )
        if failed:
            raise ConvergenceError("The absorbed factors' effects did not settle, as too few rows link their levels.")
        return np.asarray(solution * scale)

    def undetermined(self, products: Any) -> Array | None:
        """Effects that add up to 0 in every row, drawn at random. So they do not in a new row that the rows say nothing
        of, such as one that joins two unconnected sets of levels. None if there can be no such row."""
        if len(self.levels) == 1:
            return None
        drawn = np.random.default_rng(0).normal(size=(products.shape[0], 1))
        effects = (drawn - self.solve(products @ drawn))[:, 0]
        return effects if any(np.ptp(effects[levels]) > UNDETERMINED for levels in self.levels) else None

    def leverage(self, codes: Sequence[Array]) -> Array:
        """d'(D'WD)⁻¹d for each row d of D. Without a direct solution, it is what a balanced table would give."""
        largest, *smaller = self._factors_by_size
        if not len(self._free):
            return self._a_inverse[codes[largest]]
        other_levels = [codes[factor] + self.levels[factor].start for factor in smaller]
        if self._complement_root is None:
            return self._balanced_leverage(codes[largest], other_levels)
        return self._exact_leverage(codes[largest], other_levels)

    def _balanced_leverage(self, largest_level: Array, other_levels: list[Array]) -> Array:
        """Each factor after the largest adds one over the weight of the row's level, less one over the whole weight."""
        of_intercept = 1 / self._level_weights[self._largest].sum()
        added = sum(ratio(1.0, self._level_weights[level], of_intercept) - of_intercept for level in other_levels)
        return self._a_inverse[largest_level] + added

    @cached_property
    def _complement_inverse(self) -> Array:
        """A last row and column of zeros stand for the pinned levels."""
        return np.pad(scipy.linalg.cho_solve((self._complement_root, False), np.eye(len(self._free))), (0, 1))

    def _exact_leverage(self, largest_level: Array, other_levels: list[Array]) -> Array:
        """With T the complement's inverse, the smaller factors add (v - m)'T(v - m) to the largest one's leverage.

        Here v is the row's indicators of the free levels, and m their means in its level of the largest factor.
        """
        n_free = len(self._free)
        inverse = self._complement_inverse
        position_of_level = np.full(len(self._level_weights), n_free)
        position_of_level[self._free] = np.arange(n_free)
        positions = [position_of_level[level] for level in other_levels]

        v_t_v = sum(inverse[one, other] for one in positions for other in positions)
        leverage = self._a_inverse[largest_level] + v_t_v

        # m'T is dense, so it is formed for a block of the largest factor's levels at a time.
        present, largest_level = np.unique(largest_level, return_inverse=True)
        means = self._level_means()[present]
        block_size = max(CELLS // len(inverse), 1)
        for start in range(0, len(present), block_size):
            block_means = means[start : start + block_size]
            rows = np.flatnonzero(largest_level // block_size == start // block_size)
            level_in_block = largest_level[rows] - start
            m_t = block_means @ inverse[:-1]
            m_t_m = block_means.multiply(m_t[:, :-1]).sum(axis=1)
            m_t_v = sum(m_t[level_in_block, position[rows]] for position in positions)
            leverage[rows] += m_t_m[level_in_block]
            leverage[rows] -= 2 * m_t_v
        return leverage
