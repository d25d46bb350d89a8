"""What is worked out from a boosted model's training rows, when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

from fairstats.boost.fit import BoostedFit
from fairstats.formula.model_data import TrainingData
from fairstats.model.contributions import typical
from fairstats.model.disclosure import lone_labels
from fairstats.model.fit import Baseline
from fairstats.predictors.neutral import Mix, attribute_mix
from fairstats.predictors.tree_features import digest_with_gaps


@dataclass(frozen=True, eq=False)
class BoostedDetails:
    """`auc` is out of fold."""

    fit: BoostedFit
    data: TrainingData
    baselines: tuple[Baseline, ...]
    null_deviance: float
    auc: float | None

    def verify(self) -> None:
        self.data.source.verify()

    @cached_property
    def mix(self) -> Mix | None:
        """Of the rows whose attributes are known."""
        design = self.data.whole_design
        known = {name: design.variables[name] for name in design.reads(design.sensitive.factors)} | dict(
            self.data.design.variables
        )
        self.verify()
        return (
            None
            if self.fit.predictor.blind
            else attribute_mix(replace(self.data, design=replace(design, variables=known)), None)
        )

    @cached_property
    def typical(self) -> dict[str, float]:
        self.verify()
        return typical(self.fit.predictor, self.fit.decision, self.data)

    @cached_property
    def digest(self) -> str:
        self.verify()
        return digest_with_gaps(self.data.usable, self.data.whole_design, self.data.roles)

    @cached_property
    def disclosures(self) -> tuple[str, ...]:
        self.verify()
        return tuple(lone_labels(self.data))
