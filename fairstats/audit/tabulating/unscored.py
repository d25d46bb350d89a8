"""Who is left out of an audit for want of a prediction. If that differs by group, the audit cannot see it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairstats.audit.reading.grouping import Attribute
from fairstats.data.columns import Label, fold
from fairstats.data.labels import labelled_index
from fairstats.data.roles import Roles
from fairstats.data.sources import Chunk, Source

COLUMNS = ["n", "share"]


def count_by_group(source: Source | None, attributes: Sequence[Attribute], roles: Roles) -> Counter[tuple[str, Label]]:
    """The rows of `source` in each (attribute, group). A label that no audited row has is a group too."""

    def summarise(chunk: Chunk) -> Counter[tuple[str, Label]]:
        found, repeats = Counter[tuple[str, Label]](), roles.repeats(chunk)
        for attribute in (each for each in attributes if each.name in chunk.columns):
            if attribute.edges is not None and not attribute.by_value:
                tally = np.bincount(attribute.codes(chunk) + 1, repeats, len(attribute.labels) + 1)[1:]
                counts = dict(zip(attribute.labels, tally.astype(int).tolist(), strict=True))
            else:
                counts = chunk.columns[attribute.name].counts(repeats)
            spellings = {fold(label): label for label in attribute.labels if attribute.text}
            for label, count in counts.items():
                found[attribute.name, spellings.get(fold(label), label)] += count
        return +found

    return (source and source.reduce(summarise)) or Counter()


def unscored_table(counts: Counter[tuple[str, Label]], audited: pd.Series) -> pd.DataFrame:
    """With each count's share of its whole group, the largest first. `audited` is the audit's count in each group."""
    sizes = dict(zip(audited.index, audited, strict=True))
    rows = {key: (count, count / (count + sizes.get(key, 0))) for key, count in counts.items()}
    keys = sorted(rows, key=lambda key: (-rows[key][1], str(key)))
    return pd.DataFrame([rows[key] for key in keys], labelled_index(keys) if keys else None, COLUMNS)
