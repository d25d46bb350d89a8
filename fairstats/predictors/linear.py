"""A linear function of the design's columns, which may be kernel features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.effects import UNDETERMINED, indicators
from fairstats.core.parts import Data
from fairstats.data.sources import Chunk
from fairstats.errors import listing, warn
from fairstats.families.base import FAMILIES
from fairstats.formula.design import Factor
from fairstats.formula.model_data import Block, ModelFrame, term_columns
from fairstats.predictors.base import PREDICTORS, Predictor


@PREDICTORS.register
@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPredictor(Predictor):
    """(columns - centre) @ coefficients + intercept. Centring first keeps the digits of columns with large means.

    Attributes
    ----------
    coefficients : (columns, outputs)
    aliased : the names of the columns that others determined in training
    dependencies : for those that a new row could set free, a combination of the centred columns that was zero in
        training. It is scaled so that a row breaks the dependency where it passes 1.
    undetermined : if some levels of absorbed factors are not connected, a number for each level. A row's add up to 0
        where the training rows determine its prediction
    """

    kind = "linear"

    centre: Array
    coefficients: Array
    intercept: Array
    aliased: tuple[str, ...]
    dependencies: dict[str, Array]
    undetermined: Array | None = None

    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        scores = np.empty((len(frame), len(self.intercept)))
        dependencies = {} if quiet else self.dependencies
        combinations = np.array(list(dependencies.values())).T
        is_broken = np.zeros((len(frame), len(dependencies)), dtype=bool)

        def fill(blocks: Iterator[Block]) -> None:
            for block in blocks:
                scores[block.rows] = self.of_centred(block.values)
                if dependencies:
                    is_broken[block.rows] = np.abs(block.values @ combinations) > 1

        frame.map_blocks(fill, self.terms, self.centre)
        if is_broken.any():
            names = [name for name, broken in zip(dependencies, is_broken.T, strict=True) if broken.any()]
            warn(
                f"In training, other columns determined {listing(names)}; in {is_broken.any(axis=1).sum():,} of these "
                "rows they do not. The data cannot tell what to predict there, and the aliased columns count as 0."
            )
        if not quiet:
            self._check_connected(frame)
        return scores

    @property
    def _absorbed_sizes(self) -> list[int]:
        return [self.design.factors[position].n_levels for position in self.design.absorbed]

    def _check_connected(self, frame: ModelFrame) -> None:
        if self.undetermined is None or not len(frame):
            return
        absorbed = self.design.absorbed
        levels = indicators([frame.values[position] for position in absorbed], self._absorbed_sizes)
        if count := np.count_nonzero(np.abs(levels @ self.undetermined) > UNDETERMINED):
            names = listing(self.design.factors[position].name for position in absorbed)
            warn(
                f"In {count:,} of these rows, the levels of {names} come from sets that no training row connects. The "
                "data cannot tell what to predict there, so those predictions are arbitrary."
            )

    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        owners = np.array([owner for terms in self.terms for owner in self.design.owners(terms)])
        parts = {owner: np.empty((len(frame), len(self.intercept))) for owner in owners.tolist()}
        for block in frame.blocks(self.terms, self.centre):
            for owner, part in parts.items():
                part[block.rows] = block.values[:, owners == owner] @ self.coefficients[owners == owner]
        return parts

    def check(self, outputs: int) -> None:
        width = sum(terms.width for terms in self.terms)
        check_shapes((self.centre, (width,)), (self.coefficients, (width, outputs)), (self.intercept, (outputs,)))
        if len(self.families) not in (0, outputs):
            raise ValueError("each output has one family")
        check_shapes(*((combination, (width,)) for combination in self.dependencies.values()))
        if self.undetermined is not None:
            check_shapes((self.undetermined, (sum(self._absorbed_sizes),)))

    def of_centred(self, columns: Array) -> Array:
        """The scores (rows, outputs) of columns from which the centre has been taken."""
        return (self.coefficients.T @ columns.T).T + self.intercept

    @property
    def has_params(self) -> bool:
        return self.design.predictors.features is None

    def split_attributes(self) -> tuple[Self, Callable[[Chunk], Array]] | None:
        design = self.design
        other_columns = [*design.reads(design.predictors.factors), *self.offsets.names]
        if not set(self.attributes_read).isdisjoint(other_columns):
            return None
        n_sensitive = design.sensitive.width
        without_attributes = replace(
            self,
            blind=True,
            centre=self.centre[n_sensitive:],
            coefficients=self.coefficients[n_sensitive:],
            dependencies={},
        )

        def added_by_attributes(chunk: Chunk) -> Array:
            centred = term_columns(chunk, design, [design.sensitive]) - self.centre[:n_sensitive]
            return centred @ self.coefficients[:n_sensitive]

        return without_attributes, added_by_attributes

    def _uncentred_intercept(self) -> Array:
        return self.intercept - self.centre @ self.coefficients

    def params(self) -> pd.DataFrame:
        """On the original columns: the intercept, the predictors, then the sensitive columns. NaN where aliased."""
        if not self.has_params:
            return super().params()
        names = pd.Index(["Intercept", *(name for terms in self.terms for name in terms.names)])
        values = np.c_[self._uncentred_intercept(), self.coefficients.T]
        values = np.where(names.isin(self.aliased), np.nan, values)
        return pd.DataFrame(values, columns=names).iloc[:, self.order]

    @property
    def order(self) -> Array:
        """The places of `params` among the intercept and the columns."""
        first_predictor = 1 if self.blind else 1 + len(self.design.sensitive.names)
        places = np.r_[0, first_predictor : 1 + len(self.centre), 1:first_predictor]
        return places[len(self.design.unreported) :]

    def effects(self) -> list[tuple[Factor, Array]]:
        """Each absorbed factor with its effects (levels, outputs). The first one's include the intercept."""
        design = self.design
        start = 0 if self.blind else design.sensitive.width
        constant = self._uncentred_intercept()
        effects = []
        for position, subterm in zip(design.absorbed, design.predictors.subterms, strict=False):
            stop = start + len(subterm.names)
            by_level = np.asarray(subterm.contrasts[0]) @ self.coefficients[start:stop] + constant
            effects.append((design.factors[position], by_level))
            start = stop
            constant = np.zeros_like(constant)
        return effects

    def to_data(self) -> Data:
        return {
            "kind": self.kind,
            "centre": self.centre,
            "coefficients": self.coefficients,
            "intercept": self.intercept,
            "aliased": self.aliased,
            "dependencies": list(self.dependencies.items()),
            "undetermined": self.undetermined,
            "families": [family.to_data() for family in self.families],
        }

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        return cls(
            centre=data["centre"],
            coefficients=data["coefficients"],
            intercept=data["intercept"],
            aliased=tuple(data["aliased"]),
            dependencies=dict(data["dependencies"]),
            undetermined=data.get("undetermined"),
            families=tuple(FAMILIES[family["kind"]].from_data(family) for family in data.get("families", ())),
            **shared,
        )
