"""Fair statistical modelling, in the manner of R and statsmodels."""

from fairstats import datasets
from fairstats.adjust.fair_adjust import fair_adjust
from fairstats.adjust.results import AdjustmentResults
from fairstats.audit.fair_audit import fair_audit
from fairstats.audit.local_law import LocalLaw144
from fairstats.audit.results import Audit
from fairstats.boost.fair_boost import fair_boost
from fairstats.boost.results import BoostedResults
from fairstats.bounds.custom import CustomBound
from fairstats.bounds.means import MeanGap
from fairstats.bounds.rates import ImpactRatio, RateGap
from fairstats.compare.fair_compare import fair_compare
from fairstats.compare.fair_search import fair_search
from fairstats.compare.results import ComparisonResults
from fairstats.compare.search_results import SearchResults
from fairstats.core.kernels import Kernel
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
from fairstats.loading import load
from fairstats.pay.fair_gap import fair_gap
from fairstats.pay.results import GapResults, RaisePlan
from fairstats.pca.audit import ReductionAudit
from fairstats.pca.fair_pca import fair_pca
from fairstats.pca.hiding.bound import Recovery
from fairstats.pca.results import PCAResults
from fairstats.regression.fair_cox import fair_cox
from fairstats.regression.fair_glm import fair_glm
from fairstats.regression.fair_ols import fair_ols
from fairstats.regression.results.classes import ClassResults
from fairstats.regression.results.cox import CoxResults
from fairstats.regression.results.influence import RowInfluence
from fairstats.regression.results.postestimation import MarginalEffects, Prediction
from fairstats.regression.results.regression import GLMResults, RegressionResults
from fairstats.regression.results.tables.model_table import model_table
from fairstats.regression.tuning.cv import CVResults
from fairstats.regression.tuning.fair_cv import fair_cv
from fairstats.regression.tuning.fair_path import fair_path
from fairstats.regression.tuning.path import PathResults
from fairstats.render.summary import Summary
from fairstats.solvers.certificate import Certificate
from fairstats.version import __version__

__all__ = [
    "AdjustmentResults",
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
    "Recovery",
    "ReductionAudit",
    "RegressionResults",
    "RowInfluence",
    "SearchResults",
    "SeparationError",
    "SolverError",
    "Summary",
    "__version__",
    "datasets",
    "fair_adjust",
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
