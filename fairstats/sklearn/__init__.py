"""scikit-learn estimators over `fair_ols`, `fair_glm`, `fair_boost` and `fair_pca`."""

from fairstats.errors import require

require("sklearn", "sklearn", "fairstats.sklearn")

from fairstats.sklearn.boosted import FairBoostClassifier, FairBoostRegressor  # noqa: E402
from fairstats.sklearn.linear import FairClassifier, FairRegressor  # noqa: E402
from fairstats.sklearn.pca import FairPCA  # noqa: E402

__all__ = ["FairBoostClassifier", "FairBoostRegressor", "FairClassifier", "FairPCA", "FairRegressor"]
