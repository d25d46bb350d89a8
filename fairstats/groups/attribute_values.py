"""Each row's sensitive attributes as a design has them: a level's position, or a number as it stands."""

from collections.abc import Sequence

import numpy as np

from fairstats.core.arrays import Array
from fairstats.data.sources import Chunk
from fairstats.formula.design import Design
from fairstats.formula.model_data import factor_values


def attribute_sources(design: Design) -> list[int | str]:
    """Each sensitive factor that has levels, and each column of numbers behind any other."""
    sources: list[int | str] = []
    for position in design.sensitive.factors:
        factor = design.factors[position]
        if factor.levels is not None:
            sources.append(position)
        else:
            sources += [name for name in factor.variables if design.variables[name].kind == "number"]
    return list(dict.fromkeys(sources))


def attribute_values(design: Design, sources: Sequence[int | str], chunk: Chunk) -> Array:
    """With NaN where one is not known."""
    values = np.full((len(chunk), len(sources)), np.nan)
    for column, source in zip(values.T, sources, strict=True):
        if isinstance(source, int):
            column[:] = factor_values(chunk, design, source, False)
        else:
            known = chunk.complete([source])
            column[known] = design.variables[source].conform(source, chunk.columns[source][known]).values
    return values
