import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import columns, people, r_squared, residual
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.decomposition import PCA, KernelPCA
from sklearn.preprocessing import StandardScaler

import fairstats as fs

NUMBERS = ["y", "x1", "x2", "x3", "claims", "hours"]
# Kose and Shen's form warns of counts, flags and levels among the columns.
DISCRETE = pytest.mark.filterwarnings("ignore:The values of .* are discrete:fairstats.FairstatsWarning")


@pytest.fixture
def data():
    return people(150)[[*NUMBERS, "sex"]]


def assert_same_but_for_signs(actual, expected, atol=1e-9):
    actual = np.asarray(actual)
    assert_allclose(actual, expected * np.sign((actual * expected).sum(axis=0)), atol=atol)


def share_explained(scores, s):
    return 1 - residual(scores, s).var(axis=0).sum() / np.asarray(scores).var(axis=0).sum()


@DISCRETE
@pytest.mark.parametrize("blind", [None, False])
def test_on_personality_as_shipped(blind):
    pca = fs.fair_pca(fs.datasets.load("personality"), sensitive="gender", d=25, blind=blind)
    assert (pca.scores.shape, pca.dropped) == ((2236, 25), 564)
    assert pca.correlations.abs().max(axis=None) < 1e-3


@DISCRETE
@pytest.mark.parametrize("beta", [0.001, 0.1, 1, 10])
@pytest.mark.parametrize("wide", [False, True])
def test_algorithm_1_to_the_letter(data, beta, wide):
    if wide:
        data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 50))).assign(sex=data.sex[:20])
    x = data.drop(columns="sex").to_numpy(dtype=float)
    x, s = (x - x.mean(axis=0)).T, (data.sex == "m").to_numpy(dtype=float)[:, None]
    c = np.linalg.inv(np.eye(len(s)) + beta * s @ s.T)
    d = -2 * x @ c @ x.T + x @ c @ c.T @ x.T + beta * x @ c @ s @ s.T @ c.T @ x.T
    u = np.linalg.eigh(d)[1][:, :3]
    y = u.T @ x @ c
    pca = fs.fair_pca(data, sensitive="sex", d=3, beta=beta, coding="raw")
    assert_same_but_for_signs(pca.loadings, u)
    assert_same_but_for_signs(pca.scores, y.T)
    assert f"{((y @ s) ** 2).sum():.4g} (plain" in str(pca.summary())
    assert pca.cod == pytest.approx(share_explained(y.T, s))
    assert_allclose(pca.correlations.iloc[:, 0], np.corrcoef(pca.scores.T, s.T)[-1, :3])
    errors = pd.Series(((x - u @ y) ** 2).sum(axis=0)).groupby(data.sex).mean()
    assert_allclose(pca.reconstruction_error["error"], errors)


@pytest.mark.parametrize("scale", [False, True])
def test_without_a_penalty_it_is_scikit_learn(personality, scale):
    pca = fs.fair_pca(personality, sensitive="gender", d=10, beta=0, scale=scale)
    scaler = StandardScaler(with_std=scale)
    x = scaler.fit_transform(personality.drop(columns="gender"))
    peer = PCA(10, svd_solver="full").fit(x)
    assert_allclose(pca.scores, peer.transform(x), atol=1e-9)
    assert_allclose(pca.loadings.T, peer.components_, atol=1e-9)
    assert_allclose(pca.explained_variance, peer.explained_variance_)
    assert_allclose(pca.explained_variance_ratio, peer.explained_variance_ratio_)
    assert_allclose(
        pca.inverse_transform(pca.scores), scaler.inverse_transform(peer.inverse_transform(peer.transform(x)))
    )


@DISCRETE
@pytest.mark.parametrize(
    "options",
    [{"beta": 0.01}, {"eps": 0.01, "blind": False}, {"eps": 0.01}, {"blind": True}, {"beta": np.inf, "scale": True}],
)
def test_labels_units_and_order_do_not_matter(options):
    data = people(200).drop(columns=["firm", "w"])
    changed = data.assign(
        sex=data.sex.map({"m": "a", "f": "z"}), age=data.age * -12 + 5, job=data.job.replace({"clerk": "writer"})
    )
    first, second = (fs.fair_pca(frame, sensitive="sex + age + job", d=3, **options) for frame in (data, changed[::-1]))
    assert_allclose(second.scores.sort_index(), first.scores, atol=1e-8)


@DISCRETE
def test_an_infinite_beta_is_pca_of_the_residuals():
    data = people(200)
    pca = fs.fair_pca(data, sensitive="sex + age + C(firm)", formula="x1 + x2 + x3 + job", d=4, beta=np.inf)
    x = np.c_[data[["x1", "x2", "x3"]], pd.get_dummies(data.job, dtype=float)]
    assert list(pca.loadings.index[3:]) == ["job[clerk]", "job[nurse]", "job[smith]"]
    assert_same_but_for_signs(pca.scores, PCA(4).fit_transform(residual(x, columns("sex + age + C(firm)", data))))
    assert pca.cod < 1e-20


@DISCRETE
@pytest.mark.parametrize("eps", [0, 1e-6, 0.01, 0.05])
@pytest.mark.parametrize("blind", [False, True])
def test_eps_is_met_exactly(data, eps, blind):
    pca = fs.fair_pca(data, sensitive="sex", d=2, eps=eps, blind=blind)
    assert share_explained(pca.scores, data.sex == "m") == pytest.approx(eps, abs=1e-10)
    assert pca.cod <= eps + 1e-20
    if eps and not blind:
        assert fs.fair_pca(data, sensitive="sex", d=2, beta=pca.beta * 0.999).cod > eps


def test_a_slack_eps_is_plain_pca(data):
    assert fs.fair_pca(data, sensitive="sex", d=2, eps=0.9, blind=False).beta == 0


def test_blind_components_lie_in_the_null_space(data):
    x = (data[NUMBERS] - data[NUMBERS].mean()).to_numpy()
    pca = fs.fair_pca(data, sensitive="sex", d=3, blind=True)
    expected = PCA(3).fit_transform(x @ null_space((data.sex == "m").to_numpy()[None] @ x))
    assert_same_but_for_signs(pca.transform(data[NUMBERS]), expected)


def test_kernel_pca_with_every_landmark_is_scikit_learn(data):
    pca = fs.fair_pca(data, sensitive="sex", d=3, beta=0, kernel=fs.Kernel("nystroem", gamma=0.2, n_components=150))
    expected = KernelPCA(3, kernel="rbf", gamma=0.2).fit_transform(StandardScaler().fit_transform(data[NUMBERS]))
    assert_same_but_for_signs(pca.scores, expected, atol=1e-7)
    with pytest.raises(fs.InputError, match="cannot be mapped back"):
        pca.inverse_transform(pca.scores)


@pytest.mark.parametrize("blind", [None, False])
@pytest.mark.parametrize("kind", ["rff", "nystroem"])
def test_a_kernel_on_both_sides_removes_a_curve(kind, blind):
    data = people(2000)[["x1", "x3", "age"]].assign(curve=lambda frame: ((frame.age - 40) / 10) ** 2 + frame.x1 / 10)
    cubic = columns("bs(age, df=3)", data)
    half, full = (
        fs.fair_pca(data, sensitive="age", d=4, kernel=fs.Kernel(kind, on), blind=blind)
        for on in ("predictors", "both")
    )
    assert share_explained(half.scores, cubic) > 0.05
    assert share_explained(full.scores, cubic) < 0.002


def minimax_sdp(x, groups, d):
    seconds = [x[groups == group].T @ x[groups == group] / (groups == group).sum() for group in np.unique(groups)]
    best = [np.linalg.eigvalsh(second)[-d:].sum() for second in seconds]
    p = cp.Variable((x.shape[1],) * 2, PSD=True)
    worst = cp.max(cp.hstack([top - cp.trace(second @ p) for top, second in zip(best, seconds, strict=True)]))
    return (
        cp.Problem(cp.Minimize(worst), [np.eye(x.shape[1]) - p >> 0, cp.trace(p) <= d]).solve(cp.CLARABEL),
        seconds,
        best,
    )


@pytest.mark.filterwarnings("ignore:No projection")
@pytest.mark.parametrize("k", [2, 3, 5])
@pytest.mark.parametrize("seed", range(4))
def test_minimax_reaches_its_sdp(k, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(k, size=300)
    x = np.einsum("ni,nij->nj", rng.normal(size=(300, 6)), rng.normal(size=(k, 6, 6))[groups])
    x -= x.mean(axis=0)
    value, seconds, best = minimax_sdp(x, groups, 2)
    pca = fs.fair_pca(pd.DataFrame(x).assign(g=groups), sensitive="C(g)", d=2, method="minimax")
    errors = ((x - pca.inverse_transform(pca.transform(pd.DataFrame(x))).to_numpy()) ** 2).sum(axis=1)
    excess = [errors[groups == group].mean() - np.trace(seconds[group]) + best[group] for group in range(k)]
    assert max(excess) == pytest.approx(value, rel=1e-6)
    assert 2 <= pca.scores.shape[1] <= 2 + k - 1


def test_minimax_says_when_it_needs_another_dimension():
    # Three groups on lines 60 degrees apart: any one line is nearly orthogonal to some group.
    angles = np.repeat([0, np.pi / 3, 2 * np.pi / 3], 2)
    data = pd.DataFrame(np.c_[np.cos(angles), np.sin(angles)] * np.tile([1, -1], 3)[:, None]).assign(g=list("aabbcc"))
    with pytest.warns(fs.FairstatsWarning, match="has 2 components"):
        pca = fs.fair_pca(data, sensitive="g", d=1, method="minimax")
    assert_allclose(pca.reconstruction_error["error"], 0.5, atol=1e-7)


@DISCRETE
@pytest.mark.parametrize("blind", [None, False])
def test_weights_are_repeated_rows(data, blind):
    counts, model = np.arange(150) % 3 + 1, {"sensitive": "sex", "d": 2, "eps": 0.01, "blind": blind}
    weighted, repeated = (
        fs.fair_pca(data, weights=counts, **model),
        data.loc[data.index.repeat(counts)],
    )
    assert_allclose(weighted.scores, fs.fair_pca(repeated, **model).transform(data), atol=1e-8)


def test_wide_data_needs_no_square_matrix():
    rng = np.random.default_rng(0)
    x, s = rng.normal(size=(60, 12_000)), rng.random(60) < 0.5
    frame = pd.DataFrame(x).assign(s=s)
    tracemalloc.start()
    pca = fs.fair_pca(frame, sensitive="s", d=5, beta=np.inf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2  # an eighth of that matrix
    assert_same_but_for_signs(pca.scores, PCA(5, svd_solver="full").fit_transform(residual(x, s)), atol=1e-8)


@DISCRETE
def test_new_rows(data):
    pca = fs.fair_pca(data, sensitive="sex", d=2, blind=False)
    new = data[:3].assign(sex=[None, "x", data.sex[2]]).set_axis([7, 7, 8])
    with pytest.raises(fs.InputError, match="'sex'.*'x'"):
        pca.transform(new)
    scores = pca.transform(new, unseen="nan")
    assert scores.loc[7].isna().all(axis=None)
    assert_allclose(scores.loc[8], pca.scores.loc[2])
    assert pca.inverse_transform(scores[["PC2", "PC1"]]).equals(pca.inverse_transform(scores))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d": 7, "blind": False}, "has rank 6, so d=7"),
        ({"d": 6, "blind": True}, "has rank 5"),
        ({"d": 3, "formula": "x1 + x2 + I(x1 + x2)", "blind": False}, "has rank 2"),
        ({"d": 0}, "d must be a whole number"),
        ({"d": 1.5}, "d must be a whole number"),
        ({"beta": 1, "eps": 0.1}, "not both"),
        ({"beta": -1}, "beta must"),
        ({"eps": 1e-9, "coding": "raw"}, "No beta reaches"),
        ({"method": "minimax", "beta": 2}, "takes no beta"),
        ({"method": "minimax", "sensitive": "x1", "formula": "x2 + x3"}, "at most 32 groups"),
        ({"blind": True, "beta": 2}, "takes no beta"),
        ({"formula": "y ~ x1"}, "no response"),
        ({"formula": "x1 + sex"}, "only sensitive"),
        ({"sensitive": "sx"}, "Did you mean 'sex'"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fair_pca(data, **{"sensitive": "sex", "d": 2, **options})


def test_the_audit_says_when_trees_succeed(either_probes):
    data = people(1500)[["x1", "x2", "x3", "sex", "age"]]
    hidden = fs.fair_pca(data, sensitive="sex + age", d=2, blind=False).audit()
    assert not hidden.attributes["recovered"].any()
    assert hidden.attributes.loc["sex", "plain_linear_probe"] > 0.6
    data["x3"] *= np.where(data.sex == "m", 5, 1)  # the same mean in both groups, but not the same spread
    pca = fs.fair_pca(data, sensitive="sex + age", d=2, beta=0.01)
    audit = pca.audit()
    row = audit.attributes.loc["sex"]
    assert row["linear_probe"] < 0.55 < 0.75 < row["tree_probe"]
    assert "do not hide sex" in audit.findings[0]
    assert audit.attributes.loc["age", "cod"] == pytest.approx(share_explained(pca.scores, data.age))
    assert r_squared(pca.scores.PC1, data.sex == "m") < 0.01


def test_probes_work_on_few_rows_and_own_up_to_groups_left_out():
    data = people(44).assign(x1=lambda frame: frame.x1 + 20 * (frame.sex == "m"))
    data.loc[:1, "sex"] = "x"
    audit = fs.fair_pca(data, sensitive="sex", formula="x1 + x2 + x3", d=2, beta=0).audit()
    assert audit.attributes.loc["sex", ["recovered_by", "unprobed"]].tolist() == ["trees", 1]
    assert "leaves out 1 of the groups" in audit.findings[1]


@pytest.mark.parametrize("blind", [None, False])
def test_probes_find_a_numbers_bins_where_its_mean_is_hidden(blind, either_probes):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(800, 3)), columns=list("abc")).assign(age=rng.uniform(20, 60, 800))
    hidden = fs.fair_pca(data, sensitive="age", d=2, blind=blind).audit().attributes.loc["age"]
    assert (hidden["recovered"], hidden["metric"]) == (False, "R2")
    fit = fs.fair_pca(data.assign(a=data.a + (data.age - 40).abs()), sensitive="age", d=2, blind=blind)
    assert "do not hide age" in fit.audit().findings[0]
    assert fit.audit(bins={"age": [30, 50]}).attributes.loc["age", "tree_probe"] > 0.95


@DISCRETE
@pytest.mark.parametrize(
    "options", [{"blind": False}, {"beta": 0}, {"eps": 0.002, "blind": False}, {"eps": 0.002}, {"blind": True}], ids=str
)
def test_a_share_of_variance_takes_the_fewest_components_that_keep_it(personality, options):
    def kept(d):
        return fs.fair_pca(personality, sensitive="gender", d=d, scale=True, **options).explained_variance_ratio

    shares = kept(0.8)
    assert shares.sum() >= 0.8 > kept(len(shares) - 1).sum()


def test_a_share_out_of_reach_says_what_is_in_reach(personality):
    with pytest.raises(fs.InputError, match=r"at most 98.9% of the variance"):
        fs.fair_pca(personality, sensitive="gender", d=0.999, scale=True, blind=False)


@DISCRETE
def test_the_scree_plot_goes_past_d_and_loadings_are_shown(personality, tmp_path):
    few, more = (fs.fair_pca(personality, sensitive="gender", d=d, scale=True, beta=np.inf) for d in (3, 13))
    few = fs.load(few.save(tmp_path / "m"))
    np.testing.assert_allclose(few.plot("scree").lines[2].get_ydata(), more.explained_variance_ratio[2:])
    shown = few.summary().tables[-1]
    pd.testing.assert_frame_equal(shown, few.loadings, check_like=True)
    np.testing.assert_allclose(few.plot("loadings").images[0].get_array(), shown)
