import numpy as np
import pytest
from helpers import MODEL, columns, people, r_squared, residual
from scipy import stats

import fairstats as fs


@pytest.mark.simulation
def test_the_population_stays_within_the_bound():
    runs, population = 300, people(40_000, seed=999)
    s = columns("sex + age", population)
    z = np.c_[columns("x1 + x2 + x3 + job", population), s]
    total, explained = np.cov(z.T), np.cov((z - residual(z, s)).T)
    cods = {None: [], 0.95: []}
    for seed in range(runs):
        sample = population.sample(800, replace=True, random_state=seed)
        for confidence, found in cods.items():
            fit = fs.fair_ols(data=sample, eps=0.05, confidence=confidence, blind=False, method="exact", **MODEL)
            b = fit.params[["job[T.nurse]", "job[T.smith]", "x1", "x2", "x3", "sex[T.m]", "age"]].to_numpy()
            found.append(b @ explained @ b / (b @ total @ b))
    assert cods[0.95][-1] == pytest.approx(r_squared(fit.predict(population), s))
    assert np.mean(np.array(cods[None]) > 0.05) > 0.35
    # What a true rate of 5% gives 98 times in 100: from 2.3% to 8%.
    low, high = stats.binom.interval(0.98, runs, 0.05)
    assert low <= np.sum(np.array(cods[0.95]) > 0.05) <= high


def test_the_summary_shows_the_tighter_bound():
    fit = fs.fair_ols(data=people(1000), eps=0.05, confidence=0.95, **MODEL)
    assert fit.eps == 0.05
    assert fit.cod == pytest.approx(fit.bound)
    assert fit.params.equals(fs.fair_ols(data=people(1000), eps=fit.bound, **MODEL).params)
    assert f"95% confidence, by holding the training rows to {fit.bound:.4g}" in " ".join(str(fit.summary()).split())
    assert fit.bound < fs.fair_ols(data=people(1000), eps=0.05, confidence=0.8, **MODEL).bound < 0.05


def test_resampling_respects_clusters_and_weights():
    def bound(data, **options):
        return fs.fair_ols(data=data, eps=0.1, confidence=0.95, **MODEL, **options).bound

    data = people(500).assign(person=np.arange(500))
    copies = data.loc[data.index.repeat(6)]
    assert bound(copies, cluster="person") == pytest.approx(bound(data))
    # Taken for independent, six times the rows shrink the margin by the square root of six.
    margins = np.sqrt(0.1) - np.sqrt([bound(data), bound(copies)])
    assert margins[0] / margins[1] == pytest.approx(np.sqrt(6), rel=0.25)
    assert bound(data, weights=np.where(data.person < 200, 1, 1e-6)) < 0.85 * bound(data)


@pytest.mark.parametrize(("n", "options"), [(40, {"eps": 0.01}), (400, {"eps": 0}), (400, {"cluster": "job"})])
def test_too_small_a_sample_is_said_to_be(n, options):
    with pytest.raises(fs.InputError, match="sample is too small"):
        fs.fair_ols(data=people(n), confidence=0.95, **MODEL, **options)


@pytest.mark.parametrize("family", [None, "binomial"])
@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("criterion", ["parity", "equalized_odds"])
@pytest.mark.parametrize(
    "extra", [{"ridge": 5, "weights": "w"}, {"kernel": fs.Kernel(on="predictors", n_components=20)}]
)
@pytest.mark.end_to_end
def test_everything_combines(family, blind, criterion, extra, tmp_path):
    data = people(900)
    data.loc[:1, ["job", "hired"]] = [["pilot", True], ["pilot", False]]  # a level that many resamples lack
    function, response = fs.fair_glm if family else fs.fair_ols, "hired"
    options = {
        "sensitive": "sex + age",
        "eps": 0.025,
        "blind": blind,
        "criterion": criterion,
        "confidence": 0.9,
        **extra,
    }
    fit = function(f"{response} ~ x1 + x2 + x3 + job", data, **options)
    linear = fit.predict(which="linear") if family else fit.fittedvalues
    given = data[response] if criterion != "parity" else None
    weights = data.w if "weights" in extra else None
    cod = r_squared(linear, columns("sex + age", data), weights, given)
    assert cod == pytest.approx(fit.cod, abs=1e-10)
    if family and blind and fit.bounds is not None and len(fit.bounds) > 1:
        # The probabilities are bounded too, with their own margin, and either bound may be the one that binds.
        achieved, held = fit.bounds["achieved"], fit.bounds["training_limit"]
        of_probabilities = r_squared(fit.predict(), columns("sex + age", data), weights, given)
        assert achieved.tolist() == pytest.approx([cod, of_probabilities], abs=1e-10)
        assert 0 <= (held - achieved).min() < 1e-8
        assert held.max() < 0.9 * 0.025
    else:
        assert cod == pytest.approx(fit.bound, abs=1e-10)
    assert 0 < fit.bound < 0.9 * 0.025
    loaded = fs.load(fit.save(tmp_path / "fit"))
    assert loaded.audit(data, favourable="high").groups.equals(fit.audit(favourable="high").groups)


def test_a_group_of_a_few_rows_gets_a_caution():
    data = people(3000)
    data.loc[:4, "sex"] = "x"
    with pytest.warns(fs.FairstatsWarning, match="equivalent of only 5 rows"):
        fs.fair_ols(data=data, eps=0.1, confidence=0.9, **MODEL)
