"""Fair statistical modelling, in the manner of R and statsmodels."""

from fairstats import datasets
from fairstats.audit.reduction import ReductionAudit
from fairstats.audit.result import Audit
from fairstats.core.kernels import Kernel
from fairstats.errors import (
    ConvergenceError,
    FairstatsError,
    FairstatsWarning,
    FileFormatError,
    InputError,
    MissingExtraError,
    SeparationError,
    SolverError,
)
from fairstats.models.auditing import fair_audit
from fairstats.models.path import fair_path
from fairstats.models.pca import fair_pca
from fairstats.models.regression import fair_glm, fair_ols
from fairstats.models.validation import fair_cv
from fairstats.render.summary import Summary
from fairstats.results.loading import load
from fairstats.results.path import PathResults
from fairstats.results.reduction import PCAResults
from fairstats.results.regression import GLMResults, RegressionResults
from fairstats.results.validation import CVResults
from fairstats.version import __version__

__all__ = [
    "Audit", "CVResults", "ConvergenceError", "FairstatsError", "FairstatsWarning", "FileFormatError", "GLMResults",
    "InputError", "Kernel", "MissingExtraError", "PCAResults", "PathResults", "ReductionAudit", "RegressionResults",
    "SeparationError", "SolverError", "Summary", "__version__", "datasets", "fair_audit", "fair_cv", "fair_glm",
    "fair_ols", "fair_path", "fair_pca", "load",
]  # fmt: skip
