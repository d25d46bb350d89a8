"""The limit on how well an attribute can be recovered from a reduction's scores."""

from dataclasses import dataclass

import pandas as pd

from fairstats.core.arrays import Array, check_shapes
from fairstats.core.parts import Data
from fairstats.errors import check_number

COLUMNS = ["attribute", "group", "limit", "achieved", "achieved_low", "achieved_high", "unbounded"]


@dataclass(frozen=True)
class Recovery:
    """For `fair_pca`: a model may tell any group from the rest, by the scores, at no more than this AUC.

    The models are boosted trees and a logistic regression, and are judged on rows that they have not seen. A number
    such as age is judged by its quartiles.

    Parameters
    ----------
    limit : float
        Above 0.5, which is a coin's, and below 1.

    Examples
    --------
    >>> import fairstats as fs
    >>> fs.Recovery(0.6)
    Recovery(limit=0.6)
    """

    limit: float

    def __post_init__(self) -> None:
        check_number("Recovery's limit", self.limit, 0.5, 1, strict=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class RecoveryRecord:
    """How a reduction met its limit.

    Attributes
    ----------
    rows : of `PCAResults.bounds`, under `COLUMNS`
    method : how the scores were made, in words
    tried : (candidates, 2), the worst AUC and the share of the variance kept by each that the search tried
    plain, paper : the same two figures for plain PCA, and for Kose and Shen's scores
    """

    rows: tuple[tuple[object, ...], ...]
    method: str
    tried: Array
    plain: Array
    paper: Array

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.rows), columns=COLUMNS).set_index("attribute")

    def to_data(self) -> Data:
        return dict(vars(self))

    @classmethod
    def from_data(cls, data: Data) -> "RecoveryRecord":
        check_shapes((data["tried"], (len(data["tried"]), 2)), (data["plain"], (2,)), (data["paper"], (2,)))
        return cls(
            rows=tuple(map(tuple, data["rows"])),
            method=data["method"],
            tried=data["tried"],
            plain=data["plain"],
            paper=data["paper"],
        )
