"""Least squares on the indicators of some factors, which are never built as a dense matrix.

D is the (rows, levels) matrix of every factor's indicators side by side, and W holds the rows' weights. The effects e
of a column x solve D'WD e = D'Wx. The factor with the most levels has a diagonal block, so it is eliminated exactly.
What is left is solved directly if it is small, and else by conjugate gradients.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from fairstats.core.arrays import Array, ratio
from fairstats.errors import ConvergenceError

# Up to this many levels outside the largest factor, their equations are held as a square matrix.
DIRECT_LEVELS = 2_500
# A level that the others leave less than this share of is determined by them.
RANK_TOLERANCE = 1e-10
CELLS = 2_000_000


def indicators(codes: Sequence[Array], sizes: Sequence[int], weights: Array | None = None) -> Any:
    """D as a sparse matrix, or WD. `codes` has each row's position among the levels of each factor."""
    rows, starts = len(codes[0]), np.cumsum([0, *sizes[:-1]])
    values = np.ones(rows * len(sizes)) if weights is None else np.repeat(weights, len(sizes))
    columns = (np.column_stack(codes) + starts).ravel()
    return scipy.sparse.csr_array((values, columns, np.arange(rows + 1) * len(sizes)), (rows, sum(sizes)))


class Effects:
    """Solves the equations whose matrix is `products`, D'WD. A level that others determine gets the effect 0.

    Attributes
    ----------
    levels : each factor's slice of the levels
    rank : how many effects are free, the intercept among them. With three factors or more and no direct solution,
        it may count a few too many.
    """

    def __init__(self, products: Any, sizes: Sequence[int]) -> None:
        self.levels = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes]).tolist())]
        products, self._totals = products.tocsr(), products.diagonal()
        self._order = np.argsort([-size for size in sizes], kind="stable").tolist()
        self._first = self.levels[self._order[0]]
        self._inverse = ratio(1.0, self._totals[self._first], 0.0)
        self._others = self._unpinned(products)
        self._cross, self._own = products[self._first][:, self._others], products[self._others][:, self._others]
        self._root: Array | None = None
        if 0 < len(self._others) <= DIRECT_LEVELS:
            self._factorise()
        self.rank = int(np.count_nonzero(self._inverse)) + len(self._others)

    def _unpinned(self, products: Any) -> Array:
        """The later factors' levels, less one in each set that no row links with the rest of an earlier factor."""
        kept = []
        for place, factor in enumerate(self._order[1:], 1):
            own, pinned = self.levels[factor], np.empty(0, dtype=int)
            for earlier in self._order[:place]:
                links = products[own][:, self.levels[earlier]] > 0
                graph = scipy.sparse.block_array([[None, links], [links.T, None]])
                sets = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][: own.stop - own.start]
                heaviest = np.argsort(-self._totals[own], kind="stable")
                pinned = max(pinned, heaviest[np.unique(sets[heaviest], return_index=True)[1]], key=len)
            kept.append(np.delete(np.arange(own.start, own.stop), pinned))
        return np.concatenate([np.empty(0, dtype=int), *kept])

    def _factorise(self) -> None:
        """A Cholesky root of the Schur complement. Its pivoting finds any level that is still determined."""
        complement = (self._own - self._cross.T @ self._cross.multiply(self._inverse[:, None]).tocsr()).toarray()
        scale = np.sqrt(self._totals[self._others])
        root, pivots, rank, _ = scipy.linalg.lapack.dpstrf(complement / np.outer(scale, scale), RANK_TOLERANCE)
        kept = pivots[:rank] - 1
        self._others, self._cross = self._others[kept], self._cross[:, kept]
        self._root = np.triu(root[:rank, :rank]) * scale[kept]

    def solve(self, sums: Array) -> Array:
        """The effects (levels, columns), from D'Wx."""
        effects, first = np.zeros(sums.shape), sums[self._first] * self._inverse[:, None]
        if len(self._others):
            left = sums[self._others] - self._cross.T @ first
            if self._root is not None:
                effects[self._others] = scipy.linalg.cho_solve((self._root, False), left)
            else:
                sizes = np.sqrt(ratio(1.0, self._totals, 0.0) @ sums**2)
                effects[self._others] = np.column_stack(list(map(self._iterate, left.T, sizes)))
        effects[self._first] = first - (self._cross @ effects[self._others]) * self._inverse[:, None]
        return effects

    def _iterate(self, left: Array, size: float) -> Array:
        scale, back = self._totals[self._others] ** -0.5, self._cross.T

        def times(vector: Array) -> Array:
            vector = vector * scale
            return np.asarray(scale * (self._own @ vector - back @ (self._inverse * (self._cross @ vector))))

        matrix = scipy.sparse.linalg.LinearOperator((len(left), len(left)), times, dtype=float)
        found, failed = scipy.sparse.linalg.cg(matrix, left * scale, rtol=0, atol=1e-13 * size, maxiter=5 * len(left))
        if failed:
            raise ConvergenceError("The absorbed factors' effects did not settle, as too few rows link their levels.")
        return np.asarray(found * scale)

    def leverage(self, codes: Sequence[Array]) -> Array:
        """d'(D'WD)⁻¹d for each row d of D. Without a direct solution, it is what a balanced table would give."""
        first = codes[self._order[0]]
        found = self._inverse[first]
        places = [codes[factor] + self.levels[factor].start for factor in self._order[1:]]
        if not len(self._others):
            return found
        if self._root is None:
            overall = 1 / self._totals[self._first].sum()
            return found + sum(ratio(1.0, self._totals[each], overall) - overall for each in places)
        # With T the complement's inverse, the later factors add v'Tv. Here v is the row's indicators of them, less
        # their means in its level of the first factor. A last row and column of zeros stand for the pinned levels.
        inverse = np.pad(scipy.linalg.cho_solve((self._root, False), np.eye(len(self._others))), (0, 1))
        position = np.full(len(self._totals), len(self._others))
        position[self._others] = np.arange(len(self._others))
        places = [position[each] for each in places]
        found = found + sum(inverse[one, other] for one in places for other in places)
        means, step = self._cross.multiply(self._inverse[:, None]).tocsr(), max(CELLS // len(inverse), 1)
        for start in range(0, len(self._inverse), step):
            some, rows = means[start : start + step], np.flatnonzero(first // step == start // step)
            product, level = some @ inverse[:-1], first[rows] - start
            found[rows] += some.multiply(product[:, :-1]).sum(axis=1)[level]
            found[rows] -= 2 * sum(product[level, each[rows]] for each in places)
        return found
