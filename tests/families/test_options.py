"""Each family with the rest of the product, and with bad input."""

import numpy as np
import pandas as pd
import pytest
from families.cases import RESPONSES, RIGHT, fit, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.cli import main

DATA = people(600)
every_family = pytest.mark.parametrize("family", RESPONSES)


def good(family):
    return {"favourable": "car" if family == "multinomial" else "high"}


@every_family
def test_counts_repeat_rows(family):
    counted = fit(family, DATA, counts="repeats", eps=0.03)
    repeated = fit(family, DATA.loc[DATA.index.repeat(DATA["repeats"])], eps=0.03)
    assert_allclose([counted.params, counted.bse], [repeated.params, repeated.bse], atol=1e-7)
    assert_allclose([counted.deviance, counted.llf], [repeated.deviance, repeated.llf])


@every_family
def test_a_saved_model_is_whole(family, tmp_path):
    model = fit(family, DATA, eps=0.03)
    loaded = fs.load(model.save(tmp_path / "model"))
    assert type(loaded) is type(model)
    assert str(loaded) == str(model)
    gappy = DATA.assign(x1=DATA["x1"].mask(DATA.index == 3))
    for neutral in (False, True):
        found = loaded.predict(gappy, neutral=neutral)
        assert_allclose(found, model.predict(gappy, neutral=neutral))
        assert np.isnan(found.iloc[3]).all()
    pd.testing.assert_frame_equal(loaded.audit(DATA, **good(family)).groups, model.audit(**good(family)).groups)


@every_family
def test_a_neutral_prediction_averages_over_the_groups(family):
    weights = DATA["won"] + DATA["lost"] if family == "binomial" else 1 + 0 * DATA["w"]
    model, shares = fit(family, DATA, eps=0.1), weights.groupby(DATA["s"]).sum() / weights.sum()
    expected = sum(share * model.predict(DATA.assign(s=group)) for group, share in shares.items())
    assert_allclose(model.predict(DATA.drop(columns="s"), neutral=True), expected)


@every_family
def test_files_give_the_frame_s_fit(family, tmp_path):
    for part in range(3):
        DATA[part::3].to_parquet(tmp_path / f"{part}.parquet")
    if family == "cox":
        with pytest.raises(fs.InputError, match="still at risk"):
            fit(family, tmp_path)
        return
    streamed, whole = fit(family, tmp_path, eps=0.03), fit(family, DATA, eps=0.03)
    assert_allclose([streamed.params, streamed.bse], [whole.params, whole.bse], atol=1e-8)


@every_family
def test_paths_and_folds_hold_the_single_fits(family):
    formula, options = f"{RESPONSES[family]} ~ {RIGHT}", {"sensitive": "s", "family": family, "eps": [0.02, 1]}
    path, single = fs.fair_path(formula, DATA, test=DATA, **options), fit(family, DATA, eps=0.02)
    assert_allclose(path.params.iloc[0], single.tidy()["estimate"], atol=1e-8)
    assert_allclose(path.table.iloc[0][["cod", "mean_deviance"]].astype(float), [0.02, single.mse])
    assert_allclose(path.table.iloc[0][["test_cod", "test_mean_deviance"]].astype(float), [0.02, single.mse])
    assert len(path.audit(**good(family)))
    path.plot("coefficients")
    halves = np.arange(len(DATA)).reshape(2, -1)
    cv = fs.fair_cv(formula, DATA, folds=[halves, halves[::-1]], progress=False, **options)
    expected = fit(family, DATA.iloc[halves[0]], eps=0.02).predict(DATA.iloc[halves[1]])
    expected = expected @ np.arange(4) if family == "ordinal" else expected
    assert_allclose(cv.predictions[0.02].iloc[halves[1]], expected, atol=1e-7)
    assert "eps" in str(cv)


@every_family
@pytest.mark.end_to_end
def test_an_audit_and_a_report_are_of_the_predictions(family, tmp_path):
    model = fit(family, DATA, eps=0.03)
    predicted = model.predict()
    predicted = (
        predicted["car"] if family == "multinomial" else predicted @ np.arange(4) if family == "ordinal" else predicted
    )
    weights = DATA["won"] + DATA["lost"] if family == "binomial" else 1 + 0 * predicted
    expected = (predicted * weights).groupby(DATA["s"]).sum() / weights.groupby(DATA["s"]).sum()
    assert_allclose(model.audit(**good(family)).groups["mean"], expected)
    assert "The audit" in model.report(tmp_path / "r.html", **good(family)).read_text()


@every_family
def test_ridges_kernels_and_legitimate_factors(family):
    plain = fit(family, DATA, eps=0.03)
    for options in ({"ridge": 30}, {"kernel": fs.Kernel("rff", n_components=8)}, {"legitimate": "x2"}):
        model = fit(family, DATA, eps=0.03, **options)
        assert model.cod == pytest.approx(0.03, abs=1e-7)
        assert model.mse != pytest.approx(plain.mse)
        assert "CoD" in str(model)


@every_family
def test_the_command_line(family, tmp_path, capsys):
    data = DATA.assign(grade=DATA["grade"].cat.codes)
    data.to_csv(file := tmp_path / "people.csv", index=False)
    command = ["cox"] if family == "cox" else ["glm", "--family", family]
    saved, out = str(tmp_path / "model"), str(tmp_path / "out.csv")
    assert (
        main(
            [
                *command,
                f"{RESPONSES[family]} ~ {RIGHT}",
                str(file),
                "--sensitive",
                "s",
                "--eps",
                "0.03",
                "--save",
                saved,
            ]
        )
        == 0
    )
    model = fit(family, data, eps=0.03)
    assert f"{model.deviance:.2f}" in capsys.readouterr().out
    assert main(["predict", saved, str(file), "--output", out, *(["--times", "5"] if family == "cox" else [])]) == 0
    found = pd.read_csv(out)
    if isinstance(model, fs.ClassResults):
        assert_allclose(found.filter(regex="^p_"), model.predict(), atol=1e-8)
        assert found["prediction"].tolist() == model.predict().idxmax(axis=1).tolist()
    else:
        assert_allclose(found["prediction"], model.predict(), atol=1e-8)
    if family == "cox":
        assert_allclose(found["survival_5"], model.survival(times=5)[5], atol=1e-8)


@pytest.mark.parametrize(("formula", "options", "message"), [
    ("total ~ x1", {"family": "gamma"}, r"above zero, but has 0.0, in the rows \d.*would fit: .*tweedie"),
    ("amount ~ x1", {"family": "negative_binomial"}, "whole numbers.*gamma"),
    ("x2 ~ x1", {"family": "tweedie"}, "Use fair_ols"),
    ("visits ~ x1", {"family": "probit"}, "poisson, negative_binomial"),
    ("choice ~ x1", {"family": "ordinal"}, "have no order"),
    ("choice ~ x1", {}, "multinomial and ordinal"),
    ("event ~ x1", {"family": "multinomial"}, "two labels"),
    ("x2 ~ x1", {"family": "ordinal"}, "600 values"),
    ("rare ~ x1", {"family": "multinomial"}, r"fewer: 'ski \(2\)'"),
    ("choice ~ walks", {"family": "multinomial"}, "Separation: .*walks"),
    ("cbind(won, lost) ~ x1", {"family": "poisson"}, "successes and failures"),
    ("cbind(won, lost - 3) ~ x1", {}, "negative"),
    ("Surv(time, died) ~ x1", {}, "fair_cox"),
    ("time ~ x1", {"family": "cox"}, "Surv"),
    ("Surv(time, won) ~ x1", {"family": "cox"}, "event"),
    ("Surv(time - 9, died) ~ x1", {"family": "cox"}, "at least 0"),
    ("Surv(time, 0 * died) ~ x1", {"family": "cox"}, "has an event"),
    ("Surv(time, died) ~ lived", {"family": "cox"}, "lived.*0 or infinite"),
    ("grade ~ x1", {"family": "ordinal", "bounds": fs.MeanGap(0.1)}, "bounds"),
    ("choice ~ x1", {"family": "multinomial", "signs": {"x1": "+"}}, "signs"),
    ("amount ~ x1", {"family": "gamma", "exposure": "years", "weigh": "exposure"}, "Poisson counts"),
])  # fmt: skip
def test_bad_input(formula, options, message):
    data = DATA.assign(rare=DATA["choice"].mask(DATA.index < 2, "ski"), walks=DATA["choice"] == "foot")
    with pytest.raises(fs.FairstatsError, match=message):
        fs.fair_glm(formula, data.assign(lived=(DATA["died"] == 0) & (DATA["x1"] > 1)), sensitive="s", eps=1, **options)


def test_listed_levels_give_an_order():
    text = DATA.assign(grade=DATA["grade"].astype(str))
    formula = f"C(grade, levels=['D', 'C', 'B', 'A']) ~ {RIGHT}"
    listed = fs.fair_glm(formula, text, sensitive="s", family="ordinal", blind=False)
    assert_allclose(listed.predict(), fit("ordinal", DATA).predict())
    assert list(listed.predict(which="class").cat.categories) == list("DCBA")
