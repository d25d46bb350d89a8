"""What a study needs besides the scores: legitimate factors, missing answers, and pictures of the components."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

import fairstats as fs

pytestmark = pytest.mark.usefixtures("quick_probes")


def patients(n=600, width=5, seed=0):
    """The illness is far commoner at one site. It raises the first columns, and the site raises the first and last."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["north", "south"], n)
    ill = rng.random(n) < np.where(site == "south", 0.8, 0.2)
    values = rng.normal(size=(n, width))
    values[:, :2] += 3 * ill[:, None]
    values[:, [0, -1]] += 2 * (site == "south")[:, None]
    return pd.DataFrame(values).add_prefix("x").assign(site=site, ill=ill, w=rng.uniform(1, 3, n))


def same_up_to_sign(ours, theirs):
    assert_allclose(np.abs(ours), np.abs(theirs), atol=1e-7)


@pytest.mark.parametrize("size", [(600, 5), (30, 50)])
def test_with_a_legitimate_factor_the_papers_form_is_batch_correction(size):
    data = patients(*size).drop(columns="w")
    columns = data.filter(like="x")
    corrected = columns.apply(
        lambda x: x - smf.ols("x ~ site + ill", data.assign(x=x)).fit().params["site[T.south]"] * (data.site == "south")
    )
    pca = fs.fair_pca(data, sensitive="site", legitimate="ill", d=2, beta=np.inf)
    expected = PCA(2).fit(corrected)
    same_up_to_sign(pca.transform(data.drop(columns="ill")), expected.transform(corrected))
    assert_allclose(pca.explained_variance, expected.explained_variance_)


@pytest.mark.parametrize("eps", [0, 0.01])
def test_blind_scores_keep_the_diagnosis_and_meet_the_partial_cod(eps, quick_probes):
    data = patients()
    options = {"sensitive": "site", "d": 2, "weights": "w", "scale": True, "eps": eps}
    pca = fs.fair_pca(data, legitimate="ill", **options)
    rows = data.join(pca.scores)
    fits = [
        [smf.wls(f"{pc} ~ {right}", rows, weights=rows.w).fit() for pc in ("PC1", "PC2")]
        for right in ("ill", "ill + site")
    ]
    partial = sum(short.ssr - long.ssr for short, long in zip(*fits, strict=True)) / sum(
        one.centered_tss for one in fits[0]
    )
    assert_allclose([pca.cod, partial, pca.audit().attributes["cod"].item()], eps, atol=1e-9)
    without = fs.fair_pca(data.drop(columns="ill"), **options)
    assert rows.PC1.corr(rows.ill) ** 2 > 0.5 > without.scores.PC1.corr(rows.ill) ** 2


def test_a_factor_that_determines_the_attribute_is_refused():
    with pytest.raises(fs.InputError, match="determine the sensitive"):
        fs.fair_pca(patients().assign(ill=lambda rows: rows.site == "south"), sensitive="site", legitimate="ill", d=1)


def questionnaire(share=0.05):
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.integers(1, 6, (500, 20)).astype(float)).add_prefix("q")
    answers["town"] = rng.choice(["a", "b", "c"], 500, p=[0.2, 0.6, 0.2])
    return answers.mask(rng.random(answers.shape) < share).assign(sex=rng.choice(["f", "m"], 500))


def test_losing_most_rows_is_refused_unless_asked_for():
    data = questionnaire()
    with pytest.raises(fs.InputError, match='missing="impute"'):
        fs.fair_pca(data, sensitive="sex", d=2)
    assert fs.fair_pca(data, sensitive="sex", d=2, missing="drop").nobs == len(data.dropna())


def test_imputed_rows_are_those_that_scikit_learn_fills(tmp_path):
    data = questionnaire()
    filled = data.fillna({"town": "b"})
    filled[data.columns[:20]] = SimpleImputer().fit_transform(data.iloc[:, :20])
    expected = fs.fair_pca(filled, sensitive="sex", d=2).scores
    data.to_parquet(tmp_path / "rows.parquet")
    for source in (data, tmp_path / "rows.parquet"):
        pca = fs.fair_pca(source, sensitive="sex", d=2, missing="impute")
        assert_allclose(pca.scores, expected, atol=1e-9)
    assert f"{data.isna().sum().sum():,} missing values were filled" in " ".join(str(pca).split())

    loaded = fs.load(pca.save(tmp_path / "pca"))
    assert_allclose(loaded.transform(data.drop(columns="sex")), expected, atol=1e-9)
    one = data[data.town.isna() & data.q0.notna()][:1]
    assert_allclose(loaded.transform(one.assign(town=np.nan)), expected.loc[one.index], atol=1e-9)
    assert loaded.audit(data).groups["n"].sum() == 500


def test_a_row_with_few_answers_gets_no_scores():
    data = questionnaire(0.01)
    data.iloc[0, :15] = np.nan
    pca = fs.fair_pca(data, sensitive="sex", d=2, missing="impute")
    assert (pca.dropped, pca.transform(data[:2])["PC1"].isna().tolist()) == (1, [True, False])


def test_any_pair_of_components_in_the_colours_of_any_column():
    data = patients()
    pca = fs.fair_pca(data, sensitive="site", d=3, formula=["x0", "x1", "x2", "x4"])
    _, after = pca.plot("scores", data=data, components=(1, 3), by="ill")
    assert (after.get_ylabel(), after.get_title()) == ("PC3", "Fair reduction, by ill")
    assert_allclose(after.collections[0].get_offsets(), pca.scores.loc[~data.ill, ["PC1", "PC3"]])
    with pytest.raises(fs.InputError, match="pass the data too"):
        pca.plot("scores", by="ill")
    with pytest.raises(fs.InputError, match="from 1 to 3"):
        pca.plot("scores", components=(1, 4))


def test_a_biplots_arrows_point_along_the_loadings():
    pca = fs.fair_pca(patients().drop(columns=["ill", "w"]), sensitive="site", d=2)
    tips = pd.DataFrame(
        {text.get_text(): text.get_position() for text in pca.plot("biplot").texts if text.get_text()}
    ).T
    scales = tips.to_numpy() / pca.loadings.loc[tips.index].to_numpy()
    assert len(tips) == 5
    assert_allclose(scales, abs(scales[0, 0]))


def test_the_report_opens_on_the_components_that_differ_and_loadings_are_grouped(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(800, 4)) * [2, 6, 0.5, 4], columns=list("abcd")).assign(
        s=rng.random(800) < 0.5
    )
    pca = fs.fair_pca(data.assign(a=data.a + 3 * data.s), sensitive="s", d=3)
    drawn = []
    monkeypatch.setattr("fairstats.render.plots.scatter", lambda points, *_: drawn.append(list(points)))
    pca.report(tmp_path / "pca.html")
    assert "PC3" in drawn[0]
    assert pca.summary().tables[-1].abs().idxmax(axis=1).is_monotonic_increasing
