"""How well a regression fits its training rows, in figures and in words."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fairstats.model.auditing.rows import logged
from fairstats.model.balance import balance_facts
from fairstats.model.fit import Baseline
from fairstats.model.results import first_baseline
from fairstats.regression.details import AnyRegressionDetails
from fairstats.regression.fit import RegressionFit
from fairstats.render.blocks import denoised, fixed, number, percent, to_show_gap


@dataclass(frozen=True, eq=False)
class GoodnessOfFit(ABC):
    """A fit's error beside that of a constant, and beside the plain fit's.

    Attributes
    ----------
    variation : what the fit explains a share of
    share_label : that share's name in a table of models
    scores : what a report calls the quantity that is bounded
    sample_size : the n of the BIC
    """

    variation: ClassVar[str]
    share_label: ClassVar[str]
    scores: ClassVar[str]

    fit: RegressionFit
    details: AnyRegressionDetails
    sample_size: int

    @property
    def plain(self) -> Baseline | None:
        """The fit to compare with. None if this one is itself the plain fit."""
        return None if self.fit.is_plain else first_baseline(self.details)

    def share_explained(self, deviance: float) -> float:
        """The R² of a model that has this mean deviance."""
        return 1 - deviance / self.details.null_deviance

    @property
    def aic(self) -> float:
        return self._minus_twice_llf + 2 * self.fit.rank

    @property
    def bic(self) -> float:
        return self._minus_twice_llf + float(np.log(self.sample_size)) * self.fit.rank

    @property
    def _minus_twice_llf(self) -> float:
        """NaN under a ridge, which leaves the number of parameters no meaning."""
        return np.nan if self.fit.ridge else -2 * self.details.llf

    def facts(self) -> list[tuple[str, str]]:
        """For a summary."""
        plain = self.plain
        share = fixed(self.share_explained(self.fit.deviance))
        if plain is not None:
            share += f" ({fixed(self.share_explained(plain.deviance))} for the {plain.name})"
        facts = self._error_facts(share)

        if np.isfinite(self.aic):
            facts.append(("AIC, BIC", f"{self.aic:.1f}, {self.bic:.1f}, counting {self.fit.rank:,} parameters"))
        if self.details.auc is not None:
            auc = fixed(self.details.auc)
            if plain and plain.auc:
                auc += f" ({fixed(plain.auc)} for the {plain.name})"
            facts.append(("AUC", auc))
        return facts

    def finding(self) -> str:
        """The share explained, as a sentence."""
        plain = self.plain
        finding = f"It accounts for {self.share_explained(self.fit.deviance):.1%} of the outcome's {self.variation}"
        if plain is not None:
            finding += f", against {self.share_explained(plain.deviance):.1%} for the {plain.name}"
        return finding + "."

    def price(self) -> str:
        """What the bounds cost, in the response's own units where it has any."""
        plain = self.plain
        if self.details.auc is not None:
            statement = (
                f"The model ranks a case with the outcome above one without {percent(self.details.auc)} of the time"
            )
            plain_figure = percent(plain.auc) if plain and plain.auc else None
        else:
            statement, plain_figure = self._error_statement(plain)
        if plain is None or plain_figure is None:
            return statement + "."
        return f"{statement}, against {plain_figure} for the {plain.name}."

    @abstractmethod
    def _error_facts(self, share: str) -> list[tuple[str, str]]:
        """The error, with the `share` explained as it is to be shown."""

    @abstractmethod
    def _error_statement(self, plain: Baseline | None) -> tuple[str, str | None]:
        """The error in everyday words, and the same figure for any plain fit."""


class ExplainedVariance(GoodnessOfFit):
    """Of least squares."""

    variation = "variance"
    share_label = "R-squared"
    scores = "predictions"

    def _error_facts(self, share: str) -> list[tuple[str, str]]:
        rmse = denoised(self.fit.family.error(self.fit.deviance), np.sqrt(self.details.null_deviance))
        return [("R-squared", share), ("RMSE", number(rmse))]

    def _error_statement(self, plain: Baseline | None) -> tuple[str, str | None]:
        errors = [float(self.fit.family.error(self.fit.deviance))]
        if plain is not None:
            errors.append(float(self.fit.family.error(plain.deviance)))
        if logged(self.fit.predictor.design):  # an error in a logarithm is a share of the amount
            figures = [percent(np.expm1(error)) for error in errors]
        else:
            size = max(errors[0], 1e-6 * np.sqrt(self.details.null_deviance))
            figures = to_show_gap(size, *errors)
        return f"The model's typical error is {figures[0]}", None if plain is None else figures[1]


class ExplainedDeviance(GoodnessOfFit):
    """Of any other likelihood."""

    variation = "deviance"
    share_label = "Pseudo R-squared"
    scores = "linear predictor"

    def _error_facts(self, share: str) -> list[tuple[str, str]]:
        fit = self.fit
        deviance = f"{fit.total(fit.deviance):.2f}"
        if not np.isnan(self.details.llf):
            deviance += f" (log-likelihood {self.details.llf:.2f})"
        facts = [("Deviance", deviance), ("Deviance R2", share), *fit.family.facts()]
        if fit.family.dispersed:
            facts.append(("Dispersion", f"{self.details.dispersion:.4g}"))
        return facts + balance_facts(self.details.balance)

    def _error_statement(self, plain: Baseline | None) -> tuple[str, str | None]:
        share = percent(self.share_explained(self.fit.deviance))
        plain_share = None if plain is None else percent(self.share_explained(plain.deviance))
        return f"The model removes {share} of the error that one figure for all would have", plain_share
