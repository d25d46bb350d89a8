"""The call with the fewest arguments gives a model that is fair, and that can be explained."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import closed_form, columns, people, r_squared, text
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import fairstats as fs
from fairstats.cli import main
from fairstats.sklearn import FairPCA, FairRegressor

FORMULA = "y ~ x1 + x2 + x3 + job"
LOANS = "deny ~ pirat + hirat + lvrat + chist + mhist + phist"
LENDING = {"sensitive": "afam", "select": 0.8, "favourable": "no", "bounds": fs.ImpactRatio(0.8)}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("eps", [0.01, 0.1, 0.3, 1])
def test_it_is_the_plain_fit_if_that_will_do_and_else_the_papers(seed, eps):
    rows = people(seed=seed)
    s, plain = columns("sex + age", rows), smf.ols(FORMULA, rows).fit(cov_type="HC1")
    fit = fs.fair_ols(FORMULA, rows, sensitive="sex + age", eps=eps)
    assert fit.cod <= min(eps, r_squared(plain.fittedvalues, s)) + 1e-9
    if r_squared(plain.fittedvalues, s) <= eps:
        assert_allclose(fit.params[plain.params.index], plain.params)
        assert_allclose(fit.bse[plain.params.index], plain.bse)
        assert_allclose(fit.predict(rows.drop(columns=["sex", "age"])), plain.fittedvalues)
        assert not fit.binding and "the bound was not needed" in text(fit)
    else:
        assert_allclose(fit.fittedvalues, closed_form(rows.y, s, columns("x1 + x2 + x3 + job", rows), eps), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"eps": {"sex": 0.5, "age": 0.5}}, {"eps": 0.5, "legitimate": "job"}, {"eps": 0.5, "signs": {"x1": "+"}},
        {"eps": 0.5, "criterion": "equalized_odds"}, {"eps": 0.5, "criterion": "individual"},
        {"eps": 0.5, "confidence": 0.9}, {"eps": 0.5, "reference": {"sex": "m"}}, {"eps": 0.5, "method": "sdp"},
        {"eps": 0.5, "missing": "keep"},
    ],
    ids=str,
)  # fmt: skip
def test_the_plain_fit_is_the_result_under_any_option(options):
    rows = people()
    fit = fs.fair_ols(FORMULA, rows, sensitive="sex + age", **options)
    assert_allclose(
        fit.predict(rows.drop(columns=["sex", "age"])), smf.ols(FORMULA, rows).fit().fittedvalues, atol=1e-9
    )
    assert (fit.bounds["achieved"][fit.bounds["limit"] > 0] <= 0.5).all() and not fit.binding


def test_a_plain_fit_that_only_just_meets_the_bound_is_not_enough_for_confidence():
    rows = people()
    eps = fs.fair_ols(FORMULA, rows, sensitive="sex", eps=1).cod * 1.01
    assert fs.fair_ols(FORMULA, rows, sensitive="sex", eps=eps, confidence=0.95).cod < 0.8 * eps


def test_absorbed_factors_and_glms_follow():
    rows = people().assign(hired=lambda rows: rows.hired * 1)
    absorbed = fs.fair_ols("y ~ x1 | firm", rows, sensitive="sex", eps=1)
    assert_allclose(absorbed.fittedvalues, smf.ols("y ~ x1 + C(firm)", rows).fit().fittedvalues)
    logit = fs.fair_glm("hired ~ x1 + x2", rows, sensitive="sex", eps=0.5)
    assert_allclose(logit.params, smf.logit("hired ~ x1 + x2", rows).fit(disp=0).params, 1e-6)


def test_the_formula_can_settle_whether_a_model_is_blind():
    rows = people()
    assert "sex[T.m]" in fs.fair_ols("y ~ x1 + x1:sex", rows, sensitive="sex", eps=1).params
    assert "sex[T.m]" in fs.fair_ols("y ~ x1 + x1:sex", rows, sensitive="sex", select=0.5, favourable="high").params
    assert list(fs.fair_ols("y ~ x1 + x3 + age", rows, sensitive="I(age > 50)", eps=0.001).params.index[1:]) == [
        "x1", "x3", "age",
    ]  # fmt: skip


def test_neutral_predictions_need_the_attributes():
    with pytest.raises(fs.InputError, match="blind=False"):
        fs.fair_ols(FORMULA, people(), sensitive="sex", eps=1).predict(neutral=True)


def test_paths_folds_estimators_and_the_command_line_follow(tmp_path, capsys):
    rows, grid = people(), [0.01, 0.5, 1]
    plain = smf.ols(FORMULA, rows).fit()
    path = fs.fair_path(FORMULA, rows, sensitive="sex", eps=grid, test=people(seed=1))
    fits = [fs.fair_ols(FORMULA, rows, sensitive="sex", eps=eps) for eps in grid]
    assert_allclose(path.table["cod"], [fit.cod for fit in fits])
    assert_allclose(path.params, pd.DataFrame([fit.params for fit in fits]).fillna(0), atol=1e-8)
    assert_allclose(path.audit()["cod"], path.table["test_cod"])
    assert fs.fair_path(FORMULA, rows, sensitive="sex").table["cod"].max() == pytest.approx(fits[-1].cod)
    halves = np.arange(len(rows)) % 2
    held_out = fs.fair_cv(FORMULA, rows, sensitive="sex", eps=grid, folds=halves).predictions
    assert_allclose(held_out[1][::2], smf.ols(FORMULA, rows[1::2]).fit().predict(rows[::2]))
    paper = fs.fair_ols(FORMULA, rows[1::2], sensitive="sex", eps=0.01, blind=False)
    assert_allclose(held_out[0.01][::2], paper.predict(rows[::2]))
    features = rows[["x1", "x2", "x3", "job", "sex"]]
    model = FairRegressor("sex", eps=0.5).fit(features, rows.y)
    assert_allclose(model.predict(features.drop(columns="sex")), plain.fittedvalues)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    for flags, said in (([], "not needed"), (["--no-blind"], "reads the sensitive attributes")):
        assert main(["ols", FORMULA, str(file), "--sensitive", "sex", "--eps", "1", *flags]) == 0
        assert said in capsys.readouterr().out


def test_a_gap_that_is_wider_than_in_the_plain_fit_is_named(wages, tmp_path):
    formula = "wage ~ education + experience + occupation + union"
    fit = fs.fair_ols(formula, wages, sensitive="gender + age", eps=0.05)
    gaps = [
        each.fittedvalues.groupby(wages.gender).mean().diff().iloc[1] for each in (fit, smf.ols(formula, wages).fit())
    ]
    assert gaps[0] > gaps[1] > 0
    named = f"gender: female (a mean gap of {-gaps[0]:.3f}, against {-gaps[1]:.3f})"
    assert named in " ".join(fit.audit().findings)
    assert named in fit.report(tmp_path / "report.html").read_text("utf-8").partition("In more detail")[0]
    assert "The gap by 'gender[T.male]' is wider than in the plain fit" in text(fit)
    narrower = fs.fair_ols(formula, wages, sensitive="gender", eps=0.001)
    assert "wider" not in text(narrower) + " ".join(narrower.audit().findings)


def test_a_blind_fit_that_must_be_constant_gives_the_least_eps():
    rows = people()
    least = r_squared(rows.x1, columns("sex", rows))
    with pytest.raises(fs.InfeasibleError, match="least eps within reach") as caught:
        fs.fair_ols("y ~ x1", rows, sensitive="sex", eps=0.01, blind=True)
    offered = float(str(caught.value).split("within reach is ")[1].split(". ")[0])
    assert least < offered < 1.01 * least
    assert fs.fair_ols("y ~ x1", rows, sensitive="sex", eps=offered, blind=True).rsquared > 0.1
    assert fs.fair_path("y ~ x1 + x2", rows, sensitive="sex + age", blind=True).table["cod"].min() > 0


def test_a_lenders_model_gives_no_attribute_as_a_reason_and_keeps_its_signs(mortgages):
    fit = fs.fair_glm(LOANS, mortgages, **LENDING)
    assert "afam" not in fit.reasons(top=6).to_numpy()
    plain = smf.logit(LOANS, mortgages.assign(deny=(mortgages.deny == "yes") * 1)).fit(disp=0, cov_type="HC0")
    clear = [name for name in ("pirat", "hirat", "lvrat", "chist", "mhist") if plain.pvalues[name] < 0.05]
    assert "mhist" in clear and (fit.params[clear] * plain.params[clear] >= 0).all()
    assert not (fit.decide(mortgages.assign(mhist=4)) & ~fit.decide(mortgages)).any()
    assert fit.bounds.index.unique("bound").tolist() == ["Impact ratio"]
    for signs in ("free", {"mhist": "free"}):
        assert fs.fair_glm(LOANS, mortgages, signs=signs, **LENDING).params["mhist"] < 0


def test_a_number_in_several_terms_keeps_no_sign():
    fit = fs.fair_ols("y ~ x1 + I(x1**2) + x2 + x3", people(), sensitive="sex", bounds=fs.MeanGap(0.1))
    assert "Rises with: x2 Falls with: x3" in text(fit)


def test_a_free_term_must_be_a_term():
    with pytest.raises(fs.InputError, match="'x9' is not a term"):
        fs.fair_ols(FORMULA, people(), sensitive="sex", bounds=fs.MeanGap(0.1), signs={"x9": "free"})


@pytest.mark.simulation
def test_a_bound_on_decisions_holds_on_new_rows_on_average():
    rng, n = np.random.default_rng(0), 100_000
    behind = rng.random(n) < 0.25
    x = rng.normal(size=(n, 5)) - np.outer(behind, [0.6, 0.4, 0.2, 0, 0])
    everyone = pd.DataFrame(x, columns=list("abcde")).assign(
        g=behind, y=x @ [1, 0.7, 0.5, 0.5, 0.3] + rng.normal(size=n)
    )
    call = {"sensitive": "g", "select": 0.5, "favourable": "high", "bounds": fs.ImpactRatio(0.8)}
    truths, covered = {0: [], None: []}, 0
    for start in range(0, n, 2000):
        for confidence, ratios in truths.items():
            fit = fs.fair_ols("y ~ . - g", everyone[start : start + 2000], confidence=confidence, **call)
            rates = fit.decide(everyone).groupby(behind).mean()
            ratios.append(rates[True] / rates[False])
        covered += fit.bounds["expected_low"].max() <= ratios[-1] <= fit.bounds["expected_high"].max()
    assert np.mean(truths[0]) < 0.785
    assert np.mean(truths[None]) == pytest.approx(0.8, abs=0.015)
    assert covered >= 43


@pytest.mark.filterwarnings("ignore:The impact ratio meets its limit")
@pytest.mark.parametrize("seed", range(5))
def test_the_default_never_refuses_for_want_of_rows(seed):
    call = {"sensitive": "sex", "select": 0.5, "favourable": "high", "bounds": fs.ImpactRatio(0.9), "signs": "free"}
    fit = fs.fair_ols(FORMULA, people(60, seed), **call)
    assert fit.bounds["achieved"].min() >= 0.9
    assert (fit.bounds["expected_high"] - fit.bounds["expected_low"]).max() > 0.5


def diluting(n=3000):
    """A rare job that is nearly all men's, and nearly never hired, can soak up a bound on the linear predictor."""
    rng = np.random.default_rng(0)
    male = rng.random(n) < 0.5
    rare = rng.random(n) < np.where(male, 0.12, 0.01)
    x1, x2 = rng.normal(size=n) + male, rng.normal(size=n)
    hired = rng.random(n) < expit(1.5 * x1 + 0.5 * x2 - 3 * rare - 2)
    return pd.DataFrame({"hired": hired * 1, "x1": x1, "x2": x2, "rare": rare * 1.0, "male": male, "w": 1.0})


@pytest.mark.parametrize("eps", [0, 1e-10, 1e-6, 1e-3])
def test_a_tiny_eps_leaves_a_blind_model_calibrated_and_useful(mortgages, eps):
    formula = "deny ~ . - chist - mhist + C(chist) + C(mhist)"
    fit = fs.fair_glm(formula, mortgages, sensitive="afam", eps=eps, blind=True)
    assert fit.fittedvalues.mean() == pytest.approx((mortgages.deny == "yes").mean(), abs=2e-7)
    assert r_squared(fit.fittedvalues, columns("afam", mortgages)) <= max(eps, 1e-4)
    assert fit.bounds["limit"].tolist() == [eps, max(eps, 1e-4)]
    assert fit.auc > 0.65


def test_a_blind_reduction_names_the_least_eps_that_serves():
    rows = people(300)[["x1", "x2", "x3", "sex", "age"]]
    with pytest.raises(fs.InputError, match="eps=") as refusal:
        fs.fair_pca(rows, sensitive="sex + age", d=2, eps=0.01)
    least = float(re.search(r"eps=([\d.]+)", str(refusal.value))[1])
    assert fs.fair_pca(rows, sensitive="sex + age", d=2, eps=least).cod == pytest.approx(least)
    with pytest.raises(fs.InputError):
        fs.fair_pca(rows, sensitive="sex + age", d=2, eps=0.99 * least)


def test_eps_holds_for_a_blind_models_probabilities(tmp_path):
    rows = diluting()
    s, x = columns("male", rows), np.c_[np.ones(len(rows)), rows[["x1", "x2", "rare"]]]
    call = {"sensitive": "male", "eps": 0.02, "blind": True}
    fit = fs.fair_glm("hired ~ x1 + x2 + rare", rows, **call)
    assert r_squared(fit.fittedvalues, s) == pytest.approx(0.02, rel=1e-5) and fit.cod < 0.02
    best = minimize(
        lambda b: 2 * np.mean(np.logaddexp(0, x @ b) - rows.hired * (x @ b)), [-1, 0.1, 0.5, -1], method="SLSQP",
        constraints=[
            {"type": "ineq", "fun": lambda b: [0.02 - r_squared(each, s) for each in (x @ b, expit(x @ b))]},
            {"type": "eq", "fun": lambda b: np.mean(expit(x @ b) - rows.hired)},
        ],
        options={"ftol": 1e-13},
    )  # fmt: skip
    assert_allclose(fit.params, best.x, atol=1e-4)
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=1500)
    streamed = fs.fair_glm("hired ~ x1 + x2 + rare", tmp_path / "rows.parquet", **call)
    assert_allclose([streamed.params, streamed.bse], [fit.params, fit.bse], 1e-5)
    assert str(fs.load(fit.save(tmp_path / "fit"))) == str(fit)


@pytest.mark.parametrize("options", [{"eps": 0.02}, {"eps": 0}, {"eps": 0.005, "criterion": "equalized_odds"}], ids=str)
def test_its_standard_errors_are_the_infinitesimal_jackknife(options):
    rows = diluting(1200).assign(firm=lambda rows: rows.index % 8)
    rows["x3"] = rows.hired * (1 + rows.male) + np.random.default_rng(1).normal(size=len(rows))

    def fitted(weights):
        call = {"sensitive": "male", "blind": True, "weights": "w", "cluster": "firm", "cov_type": "HC0"}
        return fs.fair_glm("hired ~ x1 + x2 + x3 + rare", rows.assign(w=weights), **call, **options)

    nudges = [0.02 * (rows.firm == firm) for firm in range(8)]
    influence = np.array([(fitted(1 + nudge).params - fitted(1 - nudge).params) / 0.04 for nudge in nudges])
    fit = fitted(1.0)
    assert len(fit.bounds) == 2
    assert_allclose(fit.bse, np.sqrt((influence**2).sum(axis=0)), 0.01)


def test_the_reference_figures_on_adult(dataset):
    adult = dataset("adult")
    formula = "income ~ age + education_num + hours_per_week + occupation + marital_status"
    fit = fs.fair_glm(formula, adult, sensitive="sex", eps=0.01, blind=True)
    assert_allclose(fit.bounds["achieved"], [0.005, 0.010], atol=5e-4)
    assert fit.params["occupation[T.Handlers-cleaners]"] == pytest.approx(-1.8, abs=0.05)
    assert fit.audit(select=0.25, favourable="high").groups["impact_ratio"].min() == pytest.approx(0.68, abs=0.005)


def test_components_cannot_reveal_a_coin_toss(either_probes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(3, size=(3000, 4)), columns=list("abcd")).assign(coin=rng.random(3000) < 0.5)
    blind = fs.fair_pca(rows, sensitive="coin", d=2)
    assert_allclose(blind.transform(rows.drop(columns="coin")), blind.scores)
    assert_allclose(FairPCA("coin", d=2).fit_transform(rows), blind.scores)
    assert blind.audit().attributes["tree_probe"].item() < 0.55
    for options in ({"blind": False}, {"beta": 1}, {"coding": "raw"}):
        with pytest.warns(fs.FairstatsWarning, match="are discrete"):
            paper = fs.fair_pca(rows, sensitive="coin", d=2, **options)
    assert paper.audit().attributes["tree_probe"].item() > 0.7


@pytest.mark.parametrize("fit", [fs.fair_ols, fs.fair_path, fs.fair_cv])
def test_codes_must_be_called_groups_or_a_line(fit):
    rows = people().assign(race=lambda rows: rows.firm % 5 + 1)
    with pytest.raises(fs.InputError, match=r"write C\(race\).*write I\(race\)"):
        fit(FORMULA, rows, sensitive="race")
    means = fs.fair_ols(FORMULA, rows, sensitive="C(race)", eps=0).fittedvalues.groupby(rows.race).mean()
    assert np.ptp(means) < 1e-9
