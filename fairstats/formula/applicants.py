"""The rows that a decision is about: those that a model is fitted to, and those that lack only the outcome.

A lender knows how a loan ended only if it was granted. The coefficients can be learned from those loans alone, but the
share that is selected, and each group's rate, are of everyone who applied.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.columns import number_column
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source
from fairstats.errors import listing, warn
from fairstats.formula.design import Design, Subterm, Terms
from fairstats.formula.model_data import ModelData, ModelFrame, TrainingData, factor_values


@dataclass(frozen=True, eq=False)
class ApplicantReader:
    """A task for a worker. A row needs the variables of the `design`, and levels that the `whole_design` knows."""

    design: Design
    whole_design: Design
    roles: Roles

    @property
    def _response(self) -> list[str]:
        return self.design.reads(self.design.response.factors)

    @property
    def _inputs(self) -> list[int]:
        """The positions of the factors that a row must have."""
        design = self.design
        return [*design.sensitive.factors, *design.predictors.factors, *design.legitimate.factors]

    def lacks_outcome(self, chunk: Chunk) -> Array:
        return np.logical_or.reduce([chunk.columns[name].missing() for name in self._response])

    def complete(self, chunk: Chunk) -> Array:
        """The positions of the rows in which nothing is missing, except perhaps the outcome."""
        usable = self.roles.usable_rows(self._with_exposures(chunk), self.design.reads(self._inputs))
        return np.arange(len(chunk))[usable]

    def unseen(self, chunk: Chunk) -> dict[str, Array]:
        """For each categorical factor, which of these rows have a level that the design lacks."""
        design = self.whole_design
        by_factor = {}
        for name, position in _categorical_inputs(design).items():
            is_missing = np.logical_or.reduce([chunk.columns[column].missing() for column in design.reads([position])])
            by_factor[name] = np.isnan(factor_values(chunk, design, position, False)) & ~is_missing
        return by_factor

    def kept(self, chunk: Chunk) -> Array:
        """The positions of the applicants who can be scored."""
        rows = self.complete(chunk)
        is_unseen = np.logical_or.reduce([np.zeros(len(rows), dtype=bool), *self.unseen(chunk.take(rows)).values()])
        return rows[~is_unseen]

    def narrow(self, chunk: Chunk) -> Chunk:
        return self._with_exposures(chunk.take(self.kept(chunk)))

    def frame(self, chunk: Chunk) -> ModelFrame:
        """Its response is a number, which is NaN where it is not known."""
        chunk = self.narrow(chunk)
        frame = ModelFrame.of(chunk, self.design, self._inputs, self.roles, strict=True)
        observed = ModelFrame.of(chunk, self.design, self.design.response.factors, self.roles, strict=False)
        response = {
            position: observed.padded(observed.values.get(position, np.empty(0)).ravel().astype(float))
            for position in self.design.response.factors
        }
        return replace(frame, values={**frame.values, **response})

    def _with_exposures(self, chunk: Chunk) -> Chunk:
        """A loan that was never made has no exposure either, and a decision needs none unless rows count by it."""
        name = self.roles.exposure
        if name is None or name in self.design.variables:
            return chunk
        column = chunk.columns[name]
        exposure = np.where(column.missing(), np.nan, column.values)
        has_none = self.lacks_outcome(chunk) & ~(exposure > 0)
        stand_in = np.nan if self.roles.by_rate else 1.0
        return chunk.replacing({name: number_column(np.where(has_none, stand_in, exposure))})


@dataclass(frozen=True, eq=False, kw_only=True)
class Applicants(ModelData):
    """Blocks of [S, X, y] in which y may be NaN."""

    reader: ApplicantReader

    @classmethod
    def of(cls, source: Source, design: Design, whole_design: Design, roles: Roles) -> Applicants:
        as_numbers = Terms(tuple(Subterm(term.factors, (None,), term.names) for term in design.response.subterms))
        reader = ApplicantReader(design, whole_design, roles)
        return cls(source, replace(design, response=as_numbers), roles, reader=reader)

    @property
    def kept(self) -> Callable[[Chunk], slice | Array]:
        return self.reader.kept

    @property
    def narrow(self) -> Callable[[Chunk], Chunk]:
        return self.reader.narrow

    @property
    def read(self) -> Callable[[Chunk], ModelFrame]:
        return self.reader.frame

    @property
    def without_outcome(self) -> Applicants:
        lacks_outcome = self.reader.lacks_outcome
        return replace(self, source=self.source.derive(lambda chunk: chunk.take(lacks_outcome(chunk))))


def all_applicants(data: TrainingData) -> Applicants:
    """Whether or not any lacks an outcome."""
    return Applicants.of(data.source, data.design, data.whole_design, data.roles)


def applicants_of(data: TrainingData) -> ModelData:
    """The rows that a fit's decision and its bounds on groups are about."""
    return all_applicants(data) if data.counts.without_outcome else data


def counting_applicants(data: TrainingData, quiet: bool = False) -> TrainingData:
    """For a model that decides: the same rows, with a count of those that lack only the outcome."""
    design = data.design
    some_lack_it = any(name in data.counts.missing for name in design.reads(design.response.factors))
    if data.counts.without_outcome or not some_lack_it:
        return data
    others = all_applicants(data).without_outcome
    reader = others.reader

    def tally(chunk: Chunk) -> Array:
        """How many can be scored, how many cannot, and how many have an unseen level of each factor."""
        complete = chunk.take(reader.complete(chunk))
        scored = reader.roles.size(chunk, reader.kept(chunk))
        by_factor = [reader.roles.size(complete, is_unseen) for is_unseen in reader.unseen(complete).values()]
        return np.array([scored, reader.roles.size(complete) - scored, *by_factor])

    sums = others.source.reduce(tally)
    if sums is None:
        return data
    scored, unscored, *by_factor = sums.tolist()
    notes = []
    if unscored:
        names = [name for name, count in zip(_categorical_inputs(data.whole_design), by_factor, strict=True) if count]
        notes.append(
            f"{unscored:,} rows have no outcome, and a level of {listing(names)} that no row with an outcome has. The "
            "model cannot score them, so the share selected and the bounds leave them out. Merge those levels with "
            "others."
        )
        if not quiet:
            warn(notes[0])
    return replace(data, counts=replace(data.counts, without_outcome=scored), notes=(*data.notes, *notes))


def _categorical_inputs(design: Design) -> dict[str, int]:
    """The positions of the factors that have levels, apart from the response, by their names."""
    positions = (*design.sensitive.factors, *design.predictors.factors, *design.legitimate.factors)
    factors = {position: design.factors[position] for position in positions}
    return {factor.name: position for position, factor in factors.items() if factor.levels is not None}
