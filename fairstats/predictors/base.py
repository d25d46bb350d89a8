"""What a predictor knows. Audits, paths and cross-validation see no more of a model than this."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairstats.core.arrays import Array
from fairstats.core.parts import Part, Registry
from fairstats.data.columns import Key
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.families.base import Family
from fairstats.formula.design import Design, Terms
from fairstats.formula.model_data import ModelFrame

# Among contributions, the part that comes with the offset.
OFFSET = "(offset)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(Part):
    """Gives each row one or more scores. It reads [S, X], or X alone if `blind`, and the columns in `offsets`.

    If the family has parameters of its own, `families` has it as it was fitted for each output.
    """

    design: Design
    blind: bool
    offsets: Roles
    families: tuple[Family, ...] = ()

    def by_model(self, family: Family, scores: Array) -> list[tuple[Family, Array]]:
        """Its scores (rows, outputs) cut into each model's, with that model's family."""
        n_models = scores.shape[1] // family.outputs
        families = self.families or [family] * n_models
        parts = np.hsplit(scores, n_models) if family.outputs > 1 else list(scores.T)
        return list(zip(families, parts, strict=True))

    def means(self, family: Family, scores: Array) -> Array:
        """Of the response, for each of the scores."""
        if family.simple and not self.families:
            return family.mean(scores)
        return np.column_stack([fitted.mean(part) for fitted, part in self.by_model(family, scores)])

    @abstractmethod
    def scores(self, frame: ModelFrame, quiet: bool = False) -> Array:
        """(rows, outputs), without the offset. If `quiet`, rows that are unlike any in training get no warning."""

    @abstractmethod
    def contributions(self, frame: ModelFrame) -> dict[str, Array]:
        """Each term's part (rows, outputs) of the scores. They add up to the scores, less a constant."""

    def check(self, outputs: int) -> None:
        """Raise a ValueError if, having been read from a file, it does not fit its design."""

    @property
    def has_params(self) -> bool:
        return False

    def params(self) -> pd.DataFrame:
        """A row of coefficients for each output, if it `has_params`."""
        raise InputError("A kernel fit has no meaningful coefficients. Use predict(), correlations or audit().")

    @property
    def terms(self) -> tuple[Terms, ...]:
        return (self.design.predictors,) if self.blind else (self.design.sensitive, self.design.predictors)

    @property
    def factors(self) -> list[int]:
        """The positions of the design's factors that it reads."""
        return [position for terms in self.terms for position in terms.factors]

    @property
    def reads(self) -> list[Key]:
        """The data's columns that it needs."""
        return [*self.design.reads(self.factors), *self.offsets.names]

    @property
    def attributes_read(self) -> list[str]:
        """The sensitive columns among those. A blind model reads one only if no more than a band of it is sensitive."""
        return [name for name in self.design.reads(self.design.sensitive.factors) if name in self.reads]

    def split_attributes(self) -> tuple[Self, Callable[[Chunk], Array]] | None:
        """If a score is a function of the sensitive columns plus one of the others: the second, then the first."""
        return None

    @property
    def per_unit(self) -> Self:
        """For one unit of exposure. Audits compare these rates, since how long a row was observed is no prediction."""
        return replace(self, offsets=Roles(offset=self.offsets.offset))

    def frame(self, chunk: Chunk, strict: bool) -> ModelFrame:
        """The rows that it can score, with their factors evaluated."""
        return ModelFrame.of(chunk, self.design, self.factors, self.offsets, strict)

    def predict(self, chunk: Chunk, strict: bool = True, quiet: bool = False) -> Array:
        """The scores plus the offset. A row with a missing value gets NaN, as does an unseen level unless `strict`."""
        frame = self.frame(chunk, strict)
        scores = self.scores(frame, quiet)
        offset = self.offsets.offset_of(frame.chunk)
        return frame.padded(scores if offset is None else scores + offset[:, np.newaxis])


# The kinds that a saved file can hold.
PREDICTORS: Registry[Predictor] = Registry()
