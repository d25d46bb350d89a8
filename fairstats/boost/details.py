"""What is worked out from a boosted model's training rows, when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

from fairstats.boost.fit import BoostedFit
from fairstats.formula.model_data import TrainingData
from fairstats.model import contributions
from fairstats.model.auditing.out_of_fold import OutOfFoldScores
from fairstats.model.disclosure import lone_labels
from fairstats.model.fit import Baseline
from fairstats.predictors.neutral import Mix, attribute_mix
from fairstats.predictors.tree_features import digest_with_gaps


@dataclass(frozen=True, eq=False)
class BoostedDetails:
    """`baselines` has the model without bounds, if the bounds changed it. `auc` is out of fold."""

    fit: BoostedFit
    data: TrainingData
    baselines: tuple[Baseline, ...]
    null_deviance: float
    auc: float | None
    out_of_fold: OutOfFoldScores

    def verify(self) -> None:
        """Raise if the training rows have changed since the fit."""
        self.data.source.verify()

    @cached_property
    def mix(self) -> Mix | None:
        """The attributes' distribution, over the rows in which they are known. A blind model needs none."""
        self.verify()
        if self.fit.predictor.blind:
            return None
        design = self.data.whole_design
        attributes = {name: design.variables[name] for name in design.reads(design.sensitive.factors)}
        # A row is used only if it has all of the design's variables.
        required = attributes | dict(self.data.design.variables)
        with_attributes = replace(self.data, design=replace(design, variables=required))
        return attribute_mix(with_attributes, None)

    @cached_property
    def typical(self) -> dict[str, float]:
        self.verify()
        return contributions.typical(self.fit.predictor, self.fit.decision, self.data)

    @cached_property
    def digest(self) -> str:
        self.verify()
        return digest_with_gaps(self.data.usable, self.data.whole_design, self.data.roles)

    @cached_property
    def disclosures(self) -> tuple[str, ...]:
        self.verify()
        return tuple(lone_labels(self.data))
