"""Fair statistical modelling, in the manner of R and statsmodels."""

from fairstats import datasets
from fairstats.api.audit import fair_audit
from fairstats.api.boost import fair_boost
from fairstats.api.compare import fair_compare
from fairstats.api.cox import fair_cox
from fairstats.api.cv import fair_cv
from fairstats.api.gap import fair_gap
from fairstats.api.glm import fair_glm
from fairstats.api.load import load
from fairstats.api.ols import fair_ols
from fairstats.api.path import fair_path
from fairstats.api.pca import fair_pca
from fairstats.api.search import fair_search
from fairstats.api.table import model_table
from fairstats.audit.local_law import LocalLaw144
from fairstats.audit.reduction import ReductionAudit
from fairstats.audit.result import Audit
from fairstats.constraints.custom import CustomBound
from fairstats.constraints.means import MeanGap
from fairstats.constraints.rates import ImpactRatio, RateGap
from fairstats.core.kernels import Kernel
from fairstats.core.solve import Certificate
from fairstats.data.probabilities import Probabilities
from fairstats.errors import (
    ConvergenceError,
    FairstatsError,
    FairstatsWarning,
    FileFormatError,
    InfeasibleError,
    InputError,
    MissingExtraError,
    SeparationError,
    SolverError,
)
from fairstats.render.summary import Summary
from fairstats.results.boosted import BoostedResults
from fairstats.results.classes import ClassResults
from fairstats.results.comparison import ComparisonResults
from fairstats.results.cox import CoxResults
from fairstats.results.derived import MarginalEffects, Prediction
from fairstats.results.gap import GapResults, RaisePlan
from fairstats.results.reduction import PCAResults
from fairstats.results.regression import GLMResults, RegressionResults
from fairstats.results.search import SearchResults
from fairstats.selection.cv import CVResults
from fairstats.selection.path import PathResults
from fairstats.version import __version__

__all__ = [
    "Audit",
    "BoostedResults",
    "CVResults",
    "Certificate",
    "ClassResults",
    "ComparisonResults",
    "ConvergenceError",
    "CoxResults",
    "CustomBound",
    "FairstatsError",
    "FairstatsWarning",
    "FileFormatError",
    "GLMResults",
    "GapResults",
    "ImpactRatio",
    "InfeasibleError",
    "InputError",
    "Kernel",
    "LocalLaw144",
    "MarginalEffects",
    "MeanGap",
    "MissingExtraError",
    "PCAResults",
    "PathResults",
    "Prediction",
    "Probabilities",
    "RaisePlan",
    "RateGap",
    "ReductionAudit",
    "RegressionResults",
    "SearchResults",
    "SeparationError",
    "SolverError",
    "Summary",
    "__version__",
    "datasets",
    "fair_audit",
    "fair_boost",
    "fair_compare",
    "fair_cox",
    "fair_cv",
    "fair_gap",
    "fair_glm",
    "fair_ols",
    "fair_path",
    "fair_pca",
    "fair_search",
    "load",
    "model_table",
]  # fmt: skip
