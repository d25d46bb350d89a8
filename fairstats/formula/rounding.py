"""How much of a design's columns is rounding, where the data came in single precision.

Terms are computed in double precision from the rounded numbers, so the errors of x, x² and x³ go together, and largely
cancel in what the first two leave of the third. So the errors are not guessed from the columns' sizes. The data is
moved by as much as rounding could have moved it, and the columns are computed again.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fairstats.core.arrays import SINGLE_EPS, Array, in_single_precision
from fairstats.core.moments import Moments
from fairstats.data.columns import Column, Key
from fairstats.data.sources import Chunk
from fairstats.errors import InputError
from fairstats.formula.design import Design, Factor, Terms
from fairstats.formula.model_data import ModelData, ModelFrame


def rounding_errors(data: ModelData) -> Array:
    """A root of the covariance of the errors in [S, X, y]. That takes a pass, unless no column holds numbers."""
    design = data.design
    moments = None
    if any(variable.kind == "number" for variable in design.variables.values()):
        moments = data.source.reduce(partial(_errors_in_chunk, data.read, design))
    return _root(moments, design.terms)


def rounding_errors_in(frame: ModelFrame, design: Design, groups: Sequence[Terms]) -> Array:
    """The same for these terms' columns, on rows that are at hand."""
    return _root(_error_moments(frame, design, groups), groups)


def _root(moments: Moments | None, groups: Sequence[Terms]) -> Array:
    """It has no rows if there are no errors."""
    if moments is None:
        return np.empty((0, sum(terms.width for terms in groups)))
    return np.asarray(moments.root())


def _errors_in_chunk(read: Callable[[Chunk], ModelFrame], design: Design, chunk: Chunk) -> Moments | None:
    return _error_moments(read(chunk), design, design.terms)


def _error_moments(frame: ModelFrame, design: Design, groups: Sequence[Terms]) -> Moments | None:
    """None if no number behind these terms is in single precision."""
    if not len(frame):
        return None
    numeric = [position for terms in groups for position in terms.factors if design.factors[position].levels is None]
    columns = {name: frame.chunk.columns[name] for name in design.reads(numeric)}
    steps = {
        name: _random_steps(name, column.values)
        for name, column in columns.items()
        if column.kind == "number" and in_single_precision(column.values)
    }
    if not steps:
        return None

    values = dict(frame.values)
    for position in numeric:
        factor = design.factors[position]
        if steps.keys() & factor.variables:
            values[position] = frame.values[position] + _change(factor, frame.chunk, steps)
    pairs = zip(replace(frame, values=values).blocks(groups), frame.blocks(groups), strict=True)
    return Moments.of(((moved.values - block.values, block.weights) for moved, block in pairs), factored=True)


def _random_steps(name: str, values: Array) -> Array:
    """Up or down by a unit or two of the last binary digit. The least and greatest values stay within their range."""
    signs = np.random.default_rng(zlib.crc32(name.encode(errors="replace"))).choice([-1.0, 1.0], len(values))
    steps = SINGLE_EPS * signs * values
    furthest = values + 2 * steps
    return np.where((furthest < values.min()) | (furthest > values.max()), -steps, steps)


def _change(factor: Factor, chunk: Chunk, steps: Mapping[str, Array]) -> Array | float:
    """What the steps add to a factor. A jump, as np.floor makes, is no error: twice the step does not double it."""

    def after(count: int) -> Array:
        names = steps.keys() & factor.variables
        moved: dict[Key, Column] = {
            name: Column("number", chunk.columns[name].values + count * steps[name], True) for name in names
        }
        return factor.evaluate(chunk.replacing(moved), strict=True)

    try:
        start = after(0)
        once = after(1) - start
        twice = after(2) - start
    except InputError:  # a row on the edge of the term's domain, as in np.sqrt(a - b) where a equals b
        return 0.0
    return np.where(np.abs(twice - 2 * once) <= 0.1 * np.abs(once), once, 0.0)
