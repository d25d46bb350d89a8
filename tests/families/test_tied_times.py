"""Times that differ only by rounding are one time in Cox's model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairstats as fs

TENTHS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]


def spells(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "s": rng.choice(["f", "m"], n)})
    tenths = np.minimum(np.ceil(rng.exponential(3 * np.exp(-data.x))), 7)
    start = rng.integers(200, 600, n) / 10
    event = (tenths < 7) & (rng.random(n) < 0.8)
    return data.assign(event=1 * event, exact=tenths / 10, start=start, end=np.round(start + tenths / 10, 1))


def cox(time, data):
    return fs.fair_cox(f"Surv({time}, event) ~ x", data, sensitive="s", eps=1)


def test_differences_of_dates_agree_with_r():
    """fit <- coxph(Surv(end - start, event) ~ x, data); summary(survfit(fit, data.frame(x = 0)), c(0.15, 0.35))"""
    fit = cox("end - start", spells())
    assert fit.params["x"] == pytest.approx(0.965867913, abs=1e-7)
    assert_allclose(fit.survival(pd.DataFrame({"x": [0.0]}), [0.1, 0.3]).iloc[0], [0.795606104, 0.509924863], atol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("time", "origin"), [("end - start", 0), ("end - start", 200), ("exact", 0)])
def test_rounded_times_give_the_model_of_the_exact_ones(time, origin, dtype, tmp_path):
    data = spells()
    rounded = data.assign(start=data.start + origin, end=data.end + origin)
    rounded = rounded.astype(dict.fromkeys(["exact", "start", "end"], dtype))
    fit, exact = cox(time, rounded), cox("exact", data)
    assert_allclose([fit.params, fit.bse], [exact.params, exact.bse], rtol=1e-9)
    assert_allclose(fit.resid, exact.resid, atol=1e-9)
    fit.save(tmp_path / "model", reveal=True)
    curves = exact.survival(data[:2], TENTHS)
    assert curves.notna().all().all()
    for model in (fit, exact, fs.load(tmp_path / "model")):
        for times in (TENTHS, np.float32(TENTHS)):
            assert_allclose(model.survival(data[:2], times), curves, rtol=1e-9)


def test_close_times_in_single_precision_are_not_chained_into_one():
    days = np.r_[np.arange(3000, 5000), 9000]
    data = spells(len(days)).assign(days=days, years=np.float32(days / 365.25))
    assert_allclose(cox("years", data).params, cox("days", data).params, rtol=1e-9)


def test_the_unit_and_a_far_time_tie_nothing():
    data = spells()
    data.loc[data.exact.idxmax(), "exact"] = 1
    far = data.assign(exact=data.exact.replace(1, 1e12) * 1e-10)
    assert_allclose(cox("exact", far).params, cox("exact", data).params, rtol=1e-9)


def test_curves_are_asked_for_in_numbers():
    data = spells()
    for times in (pd.Timedelta(days=1), np.array([1], dtype="timedelta64[ns]")):
        with pytest.raises(fs.InputError, match="not durations"):
            cox("exact", data).survival(data, times)


def test_a_duration_is_refused_with_the_way_to_a_number():
    data = spells().assign(spell=lambda rows: pd.to_timedelta(rows.exact, "D"))
    with pytest.raises(fs.InputError, match=r"dt\.days"):
        cox("spell", data)
    with pytest.raises(fs.InputError, match=r"dt\.days"):
        fs.fair_glm("event ~ x", data, sensitive="s", family="poisson", exposure="spell")
