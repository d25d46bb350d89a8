"""Every regression goes through one engine, whatever its options."""

from unittest.mock import patch

import pytest
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.formula.model_data import ModelFrame


@pytest.mark.parametrize("method", ["qcqp", "sdp", "exact"])
@pytest.mark.parametrize("eps", [0, 0.02])
def test_a_reference_changes_nothing_but_the_audit(method, eps):
    model = {**MODEL, "data": people(), "eps": eps, "method": method}
    alone, with_reference = fs.fair_ols(**model), fs.fair_ols(**model, reference={"sex": "f"})
    assert with_reference.tidy().equals(alone.tidy())
    assert with_reference.certificate == alone.certificate


@pytest.mark.parametrize(
    "options", [{"eps": {"sex": 0.01}, "sensitive": "sex"}, {"eps": 0.01, "legitimate": "job"}, {"missing": "keep"}]
)
def test_the_semidefinite_program_solves_any_one_cod(options):
    model = {**MODEL, "data": people(), "eps": 0.02} | options
    fit = fs.fair_ols(**model, method="sdp")
    assert fit.certificate.rank_ratio < 1e-5
    assert_allclose(fit.params, fs.fair_ols(**model, method="exact").params, 1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0.02},
        {"eps": {"sex": 0.01, "age": 0.002}},
        {"eps": 0.02, "signs": {"x2": "-"}},
        {"eps": 0.02, "legitimate": "job"},
        {"eps": 0.01, "criterion": "equalized_odds", "reference": {"sex": "m"}},
    ],
)
def test_bounds_that_need_only_moments_read_the_rows_once(options):
    with patch.object(ModelFrame, "of", side_effect=ModelFrame.of) as read:
        assert fs.fair_ols(**MODEL, data=people(), blind=False, **options).binding
    assert read.call_count == 1


def test_a_legitimate_factor_gives_one_fit_whether_or_not_it_is_a_predictor_by_that_name():
    data = people().assign(copy=lambda rows: rows.job)
    from_moments, from_rows = (fs.fair_ols(**MODEL, data=data, eps=0.02, legitimate=name) for name in ("job", "copy"))
    assert_allclose(from_moments.tidy().iloc[:, 1:], from_rows.tidy().iloc[:, 1:], 1e-9, 1e-12)
