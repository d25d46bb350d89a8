import numpy as np
import pytest
from helpers import MODEL, people

import fairstats as fs


def gap(predictions, rows, weights):
    men = rows["sex"] == "m"
    return np.average(predictions, weights=weights * men) - np.average(predictions, weights=weights * ~men)


@pytest.mark.parametrize(("function", "response"), [(fs.fair_ols, "y"), (fs.fair_glm, "hired")])
def test_a_mean_gap_written_by_hand_is_the_built_in_one(function, response, tmp_path):
    data, formula = people(), f"{response} ~ x1 + x2 + x3"
    own, built_in = (
        function(formula, data, sensitive="sex", weights="w", bounds=bound, blind=False, signs="free")
        for bound in (fs.CustomBound(0.05, gap, name="My gap"), fs.MeanGap(0.05))
    )
    assert own.params.to_numpy() == pytest.approx(built_in.params.to_numpy(), abs=1e-5)
    assert own.bse.to_numpy() == pytest.approx(built_in.bse.to_numpy(), rel=0.15)
    loaded = fs.load(own.save(tmp_path / "fit"))
    assert loaded.bounds.equals(own.bounds)
    assert "My gap" in str(loaded.summary())


def test_it_can_read_other_columns():
    data = people()

    def tilt(predictions, rows, weights):
        return np.average(predictions * (1 - rows["hours"]), weights=weights)

    with pytest.raises(fs.InputError, match=r"'hours'.*columns="):
        fs.fair_ols(data=data, bounds=fs.CustomBound(0, tilt), **MODEL)
    fit = fs.fair_ols(data=data, bounds=fs.CustomBound(0, tilt, columns="hours"), blind=False, **MODEL)
    assert np.mean(fit.fittedvalues * (1 - data.hours)) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda predictions, rows, weights: predictions, "one number"),
        (lambda predictions, rows, weights: np.nan, "not finite"),
        (lambda predictions, rows, weights: np.mean(predictions > 0), "No model was found"),
    ],
)
def test_a_function_that_cannot_serve(function, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_ols(data=people(), bounds=fs.CustomBound(0.1, function), **MODEL)
