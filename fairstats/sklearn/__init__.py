"""scikit-learn estimators over `fair_ols`, `fair_glm`, `fair_boost`, `fair_pca` and `fair_adjust`."""

from fairstats.errors import require

require("sklearn", "sklearn", "fairstats.sklearn")

from fairstats.sklearn.adjusted import FairAdjustedRegressor  # noqa: E402
from fairstats.sklearn.boosted import FairBoostClassifier, FairBoostRegressor  # noqa: E402
from fairstats.sklearn.linear import FairClassifier, FairRegressor  # noqa: E402
from fairstats.sklearn.pca import FairPCA  # noqa: E402

__all__ = [
    "FairAdjustedRegressor",
    "FairBoostClassifier",
    "FairBoostRegressor",
    "FairClassifier",
    "FairPCA",
    "FairRegressor",
]
