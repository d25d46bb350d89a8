from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import MODEL, columns, people, r_squared
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.data.sources import Chunk
from fairstats.predictors.base import PREDICTORS, Predictor
from fairstats.regression.scoring import score


@dataclass(frozen=True, eq=False, kw_only=True)
class Stump(Predictor):
    """A tree of one split, on the first predictor."""

    kind = "stump"
    split: float
    leaves: np.ndarray

    def scores(self, frame, quiet=False):
        return self.leaves[(frame.values[self.design.predictors.factors[0]] > self.split).astype(int), None]

    def contributions(self, frame):
        return {self.design.predictors.names[0]: self.scores(frame)}

    def to_data(self):
        return {"kind": self.kind, "split": self.split, "leaves": self.leaves}

    @classmethod
    def from_data(cls, data, **shared):
        return cls(split=data["split"], leaves=data["leaves"], **shared)


def test_a_tree_is_scored_audited_and_saved_as_a_line_is(registries, tmp_path):
    PREDICTORS.register(Stump)
    data = people()
    linear, expected = fs.fair_ols(data=data, blind=True, **MODEL), np.where(data.x1 > 0.3, 0.9, -0.4)
    line = linear._fit.predictor
    stump = Stump(design=line.design, blind=True, offsets=line.offsets, split=0.3, leaves=np.array([-0.4, 0.9]))
    tree = replace(linear, _fit=replace(linear._fit, predictor=stump))
    for model in (tree, fs.load(tree.save(tmp_path / "tree"))):
        assert_allclose(model.predict(data), expected)
        assert_allclose(model.audit(data).groups.loc["sex", "mean"], data.assign(p=expected).groupby("sex").p.mean())
        assert "Coefficients" not in str(model)
    regression = linear._details.regression
    found = score(regression, stump, regression.data.source, regression.data.roles, [None]).table.iloc[0]
    assert found["rmse"] ** 2 == pytest.approx(np.mean((data.y - expected) ** 2))
    assert found["cod"] == pytest.approx(r_squared(expected, columns("sex + age", data)))


@pytest.mark.parametrize("kernel", [None, "rff"])
def test_contributions_add_up_to_the_score(kernel):
    data = people()
    fit = fs.fair_ols("y ~ x1 + job + x3:job", data, sensitive="sex", kernel=kernel)
    predictor = fit._fit.predictor
    parts = predictor.contributions(predictor.frame(Chunk.of(data), True))
    assert_allclose(sum(parts.values())[:, 0] + data.y.mean(), fit.fittedvalues)
    if kernel is None:
        assert list(parts) == ["sex", "x1", "job", "x3:job"]
        assert_allclose(parts["x1"][:, 0], fit.params["x1"] * (data.x1 - data.x1.mean()))
