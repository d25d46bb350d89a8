"""Every benchmark beside its peer and its floor, in one run. Name some to run only those."""

import compileall
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import fairstats as fs

sys.path.insert(0, str(Path(__file__).parents[1]))


def timed(*calls, repeat=5):
    """Each call's times. They take turns, so that a busy spell on the machine hits them all."""
    times = np.zeros((len(calls), repeat))
    for turn in range(repeat):
        for position, call in enumerate(calls):
            start = time.perf_counter()
            call()
            times[position, turn] = time.perf_counter() - start
    return times if len(calls) > 1 else times[0]


def show(name, mine, **others):
    """Medians, and the range of the ratios over the rounds."""
    parts = []
    for label, theirs in others.items():
        ratios = np.asarray(mine) / (theirs if np.size(theirs) == np.size(mine) else np.median(theirs))
        spread = f"{np.median(ratios):.3g} ({ratios.min():.3g} to {ratios.max():.3g})"
        parts.append(f"{label.replace('_', ' ')} {np.median(theirs):.3g} s, ratio {spread}")
    print(" | ".join([f"{name}: {np.median(mine):.3g} s", *parts]), flush=True)


def simulated(n, k, seed=0):
    rng = np.random.default_rng(seed)
    group, age = rng.integers(3, size=n), rng.normal(40, 10, n)
    columns = {f"x{j}": rng.normal(size=n) + 0.2 * (j % 3) * group for j in range(k)}
    y = sum(columns.values()) / np.sqrt(k) + group + 0.02 * age + rng.normal(size=n)
    text = {"job": rng.choice([f"job {j}" for j in range(8)], n), "race": np.array(["a", "b", "c"])[group]}
    return pd.DataFrame({"y": y, **columns, **text, "age": age})


def larger(name):
    try:
        return fs.datasets.load(name), fs.datasets.describe(name)
    except fs.FairstatsError as error:
        print(f"skipped: {error}")
        return None, None


def million(n=1_000_000):
    """A frame, and a formula that gives it 51 columns with the intercept and the attributes."""
    data = simulated(n, 40)
    return data, "y ~ " + " + ".join(data.columns[1:-2])


def ols():
    import statsmodels.formula.api as smf

    data, formula = million()
    fit = partial(fs.fair_ols, formula, data, sensitive="race + age", eps=0.05)
    bare = np.random.default_rng(0).normal(size=(len(data), len(fit().params)))
    mine, errors, floor, tenth = timed(
        fit,
        lambda: fit().bse,
        lambda: bare.T @ bare,
        partial(fs.fair_ols, formula, million(100_000)[0], **fit.keywords),
        repeat=11,
    )
    peer = timed(lambda: smf.ols(formula + " + race + age", data).fit(), repeat=1)
    show("fair_ols, 1,000,000 x 51", mine, statsmodels=peer, cross_product=floor, a_tenth_of_the_rows=tenth)
    show("  with standard errors", errors, statsmodels=peer, cross_product=floor)
    tracemalloc.start()
    fit()
    print(f"  extra memory: {tracemalloc.get_traced_memory()[1] / data.memory_usage(deep=True).sum():.3f} of the frame")
    tracemalloc.stop()


def after_the_fit():
    data, formula = million()
    fit = partial(fs.fair_ols, formula, data, sensitive="race + age", eps=0.05)
    options = {
        "an eps for each attribute": {"eps": {"race": 0.03, "age": 0.02}},
        "signs": {"signs": {"x1": "+", "x2": "-"}},
        "legitimate": {"legitimate": "job"},
    }
    lone, *others = timed(fit, *(partial(fit, **each) for each in options.values()), repeat=7)
    for name, times in zip(options, others, strict=True):
        show(f"fair_ols, 1,000,000 x 51, with {name}", times, a_lone_eps=lone)
    with tempfile.TemporaryDirectory() as folder:
        lone, groups, printed, reported = timed(
            fit,
            lambda: fit().audit().groups,
            lambda: str(fit().audit().summary()),
            lambda: fit().report(f"{folder}/r.html"),
        )
    show("  and its audit's table of groups", groups, the_fit=lone)
    show("  and its audit's summary", printed, the_fit=lone)
    show("  and its report", reported, the_fit=lone)

    data, formula = million(100_000)
    fit = partial(fs.fair_ols, formula, data, sensitive="race + age", eps=0.3, criterion="individual")
    alone, errors = timed(fit, lambda: fit().bse)
    show("the individual criterion with standard errors, 100,000 x 51", errors, the_fit=alone)


def clustered_audit():
    rng, n = np.random.default_rng(0), 200_000
    for groups in (90, 900):
        codes = {"group": rng.integers(groups, size=n).astype(str), "site": rng.integers(2000, size=n)}
        data = pd.DataFrame({"score": rng.random(n), **codes}).assign(group=lambda rows: "g" + rows["group"])
        tracemalloc.start()
        table = fs.fair_audit(data, prediction="score", sensitive="group", cluster="site", favourable="high").groups
        print(f"a clustered audit of {len(table)} groups adds {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


SERVED = """
import sys, speed
data, formula = speed.million()
for _ in sys.stdin:
    speed.fs.fair_ols(formula, data, sensitive="race + age", eps=0.05)
    print(speed.pd.__version__, flush=True)
"""


def pandas2():
    """Two processes take turns. One has pandas 2 from a scratch folder, and all other libraries are in common."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
        subprocess.run([*install, "pandas<3", "pytz", "tzdata"], check=True, capture_output=True)
        options = {"cwd": Path(__file__).parent, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        old, new = (
            stack.enter_context(subprocess.Popen([sys.executable, "-c", SERVED], env=os.environ | each, **options))
            for each in ({"PYTHONPATH": folder}, {})
        )

        def fit(process):
            print(file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        versions = fit(old), fit(new)
        mine, peer = timed(partial(fit, old), partial(fit, new), repeat=11)
    show(f"fair_ols, 1,000,000 x 51, on pandas {versions[0]}", mine, **{f"pandas {versions[1]}": peer})


def resampling():
    data, formula = million()
    fit, options = partial(fs.fair_ols, formula, data, eps=0.05), {"sensitive": "race + age"}
    calls = (
        lambda: fit(**options), lambda: fs.fair_cv(formula, data, progress=False, **options).table,
        lambda: fit(confidence=0.95, **options),
    )  # fmt: skip
    single, folds, sure = timed(*calls, repeat=7)
    show("fair_cv, five folds and eight bounds, 1,000,000 x 51", folds, one_fit=single)
    show("confidence=0.95, 1,000,000 x 51", sure, one_fit=single)


def glm():
    from glum import GeneralizedLinearRegressor

    def calls(n):
        data, formula = million(n)
        data["y"] = (data["y"] > 3) * 1
        # glum is quickest on a frame of its own columns, with the text as categories.
        peer = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
        text = dict.fromkeys(["job", "race"], "category")
        mine = partial(fs.fair_glm, formula, data, sensitive="race + age", eps=0.05)
        return mine, lambda: peer.fit(data.drop(columns="y").astype(text), data["y"])

    mine, peer, tenth = timed(*calls(1_000_000), calls(100_000)[0])
    show("fair_glm, logistic, 1,000,000 x 51", mine, glum=peer, a_tenth_of_the_rows=tenth)


def families():
    """Under a bound and with robust errors, beside statsmodels' plain fit from a formula."""
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from families.cases import RESPONSES, fit, people
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    data, links = people(100_000), sm.families.links
    data = data.join(simulated(len(data), 9).iloc[:, 4:10]).assign(code=lambda frame: pd.factorize(frame.choice)[0])
    right = "k + " + " + ".join(f"x{j}" for j in range(1, 9))
    glms = {
        "gamma": sm.families.Gamma(links.Log()), "tweedie": sm.families.Tweedie(var_power=1.5),
        "cloglog": sm.families.Binomial(links.CLogLog()), "binomial": sm.families.Binomial(),
    }  # fmt: skip
    peers = {
        **{name: lambda f, family=family: smf.glm(f, data, family=family).fit() for name, family in glms.items()},
        "probit": lambda f: smf.probit(f, data).fit(disp=0),
        "negative_binomial": lambda f: smf.negativebinomial(f, data).fit(disp=0, maxiter=200),
        "multinomial": lambda f: smf.mnlogit(f, data).fit(disp=0),
        "ordinal": lambda f: OrderedModel.from_formula(f, data, distr="logit").fit(method="lbfgs", disp=0),
        "cox": lambda f: smf.phreg(f, data, status="died", ties="efron").fit(),
    }
    left = RESPONSES | {"binomial": "won + lost", "multinomial": "code", "cox": "time"}
    for name, peer in peers.items():
        calls = (lambda name=name: fit(name, data, right, eps=0.02).bse), partial(peer, f"{left[name]} ~ {right} + s")
        mine, theirs = timed(*calls, repeat=1 if name in ("ordinal", "cox") else 5)
        show(f"{name}, 100,000 x 11", mine, statsmodels=theirs)


def small():
    import statsmodels.formula.api as smf

    data, entry = larger("compas")
    if data is None:
        return
    data["two_year_recid"] = (data["two_year_recid"] == "Yes") * 1.0
    formula = "two_year_recid ~ " + " + ".join(data.columns.drop("two_year_recid"))
    fits = [
        lambda m=m: fs.fair_ols(entry.formula, data, sensitive=entry.sensitive, eps=0.05, method=m)
        for m in ("qcqp", "exact")
    ]
    default, exact, peer = timed(*fits, lambda: smf.ols(formula, data).fit(), repeat=30)
    show("compas fit", default, statsmodels=peer)
    show("  with the exact solver", exact, statsmodels=peer)
    fit, plain, row = fits[0](), smf.ols(formula, data).fit(), data[:1]
    mine, peer = timed(lambda: fit.predict(row), lambda: plain.predict(row), repeat=200)
    show("one-row prediction", mine, statsmodels=peer)


def confidence():
    data, entry = larger("lsac")
    if data is not None:
        sample = data.sample(2000, random_state=0)
        show(
            "confidence=0.95, 2,000 rows of lsac",
            timed(lambda: fs.fair_ols(entry.formula, sample, sensitive=entry.sensitive, eps=0.05, confidence=0.95)),
        )


def imports():
    compileall.compile_dir(Path(fs.__file__).parent, quiet=1)  # as pip did for the others
    calls = [
        lambda code=code: subprocess.run([sys.executable, "-c", code], check=True)
        for code in ("import fairstats", "import pandas, scipy.linalg, patsy")
    ]
    mine, floor = timed(*calls, repeat=15)
    show("import fairstats", mine, its_libraries=floor)


def path():
    data, grid = simulated(300_000, 20), np.linspace(0, 0.5, 100)
    mine, single = timed(
        lambda: fs.fair_path("y ~ .", data, sensitive="race + age", eps=grid).table,
        lambda: fs.fair_ols("y ~ .", data, sensitive="race + age", eps=0.05, method="exact"),
        repeat=9,
    )
    show("path of 100 bounds, 300,000 x 20", mine, one_exact_fit=single)


def solvers():
    for k in (10, 30, 100, 300, 1000, 3000):
        data = simulated(2 * k + 1000, k - 3).drop(columns="job")
        fits = [
            lambda m=m, data=data: fs.fair_ols("y ~ .", data, sensitive="race + age", eps=0.05, method=m)
            for m in ("exact", "qcqp", "sdp")
        ]
        exact, qcqp, sdp = np.median(timed(*fits, repeat=3 if k < 3000 else 1), axis=1)
        print(
            f"{k} columns: exact {exact:.3g} s; qcqp {qcqp:.3g} s, ratio {qcqp / exact:.3g}; "
            f"sdp {sdp:.3g} s, ratio {sdp / exact:.3g}"
        )


def pca():
    from fairlearn.preprocessing import CorrelationRemover
    from sklearn.decomposition import PCA

    def table(n, p):
        rng = np.random.default_rng(0)
        male = rng.random(n) < 0.42
        values = rng.normal(size=(n, 30)) @ rng.normal(size=(30, p)) + rng.normal(size=(n, p)) + male[:, None]
        plain = pd.DataFrame(values).add_prefix("p")
        return plain, plain.assign(male=male * 1.0)

    def scores(data):
        return lambda: fs.fair_pca(data, sensitive="male", d=25).scores

    plain, data = table(40_519, 822)
    values = plain.to_numpy()
    mine, peer, floor = timed(scores(data), lambda: PCA(25).fit_transform(plain), lambda: values.T @ values, repeat=9)
    removed = timed(
        lambda: PCA(25).fit_transform(CorrelationRemover(sensitive_feature_ids=["male"]).fit_transform(data)), repeat=2
    )
    show("fair_pca, 40,519 x 822", mine, plain_PCA=peer, fairlearn_and_PCA=removed, cross_product=floor)
    show("  four times the rows", timed(scores(table(4 * 40_519, 822)[1]), repeat=2), the_paper_size=mine)
    plain, data = table(200, 20_000)
    mine, peer = timed(scores(data), lambda: PCA(25).fit_transform(plain), repeat=7)
    show("fair_pca, 200 x 20,000", mine, plain_PCA=peer)


def audit():
    from fairlearn import metrics
    from sklearn.metrics import accuracy_score, precision_score

    def scored(n):
        return simulated(n, 2).assign(
            good=lambda frame: frame.y > 2, sex=lambda frame: np.where(frame.x0 > 0, "f", "m")
        )

    judged = {"prediction": "x1", "favourable": "high", "outcome": "good", "favourable_outcome": True}

    def run(data):
        return lambda: fs.fair_audit(data, sensitive="race + sex", **judged).groups

    data = scored(30_000)
    measures = {"rate": metrics.selection_rate, "tpr": metrics.true_positive_rate, "fpr": metrics.false_positive_rate}
    options = {"y_true": data.good, "y_pred": data.x1 > data.x1.median(), "sensitive_features": data[["race", "sex"]]}
    options["metrics"] = measures | {"precision": precision_score, "accuracy": accuracy_score}
    peer = timed(
        lambda: metrics.MetricFrame(**options, n_boot=100, ci_quantiles=[0.025, 0.975], random_state=0), repeat=1
    )
    show("fair_audit, 30,000 rows", timed(run(data)), MetricFrame=peer)
    show("fair_audit, 1,000,000 rows", timed(run(scored(1_000_000)), repeat=3))
    data, rng = scored(100_000), np.random.default_rng(0)
    data = data.assign(**{f"a{j}": np.array(list("pqrs"))[rng.integers(2 + j % 3, size=len(data))] for j in range(31)})

    def many(count, **options):
        names = [f"a{j}" for j in range(count)]
        return lambda: fs.fair_audit(data, sensitive=names, **judged, **options).groups

    paired, alone, few = timed(many(31), many(31, intersections=False), many(4))
    show("fair_audit, 31 attributes and their 465 pairs, 100,000 rows", paired, four_attributes=few)
    show("  without the pairs", alone, four_attributes=few)


def absorbed():
    import pyfixest

    rng, n = np.random.default_rng(0), 300_000
    data = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdey"))
    data = data.assign(
        **{name: rng.integers(k, size=n) for name, k in {"s": 2, "g": 3000, "t": 20, "h": 50_000}.items()}
    )
    data["label"] = "firm " + data.g.astype(str)
    for bar, cluster in (("g", None), ("label", "label"), ("g + t", "g + t"), ("g + h", None)):

        def ours(bar=bar, cluster=cluster):
            formula = f"y ~ a + b + c + d + e | {bar}"
            fit = fs.fair_ols(formula, data, sensitive="s", eps=1, blind=False, cluster=cluster)
            return np.c_[fit.params, fit.bse]

        def theirs(bar=bar, cluster=cluster):
            errors = {"CRV1": cluster.replace(" ", "")} if cluster else "HC1"
            fit = pyfixest.feols(f"y ~ a + b + c + d + e + s | {bar}", data, vcov=errors, fixef_rm="none")
            return np.c_[fit.coef(), fit.se()]

        print(
            f"largest difference from pyfixest, in standard errors: "
            f"{np.abs((ours() - theirs()) / theirs()[:, 1:]).max():.1g}"
        )
        mine, peer = timed(ours, theirs)
        show(f"fair_ols, 300,000 rows | {bar}, cluster={cluster}", mine, pyfixest=peer)
    census, _ = larger("census_pay")
    if census is not None:
        controls, bar = "age + education_level + hours_worked + weeks_worked", "occupation + industry + economic_region"
        with tempfile.TemporaryDirectory() as folder:
            mine, peer = timed(
                lambda: fs.fair_gap(f"np.log(salary) ~ {controls} | {bar}", census, sensitive="sex").report(
                    f"{folder}/r.html"
                ),
                lambda: pyfixest.feols(
                    f"np.log(salary) ~ sex + {controls} | {bar}", census, vcov="HC1", fixef_rm="none"
                ),
            )
        show("fair_gap on census_pay, frame to report", mine, pyfixest=peer)


STREAMED = """
import sys, time, fairstats as fs, cvxpy, pyarrow.dataset, psutil

def peak(pid):
    return next(int(line.split()[1]) / 1e6 for line in open(f"/proc/{pid}/status") if line.startswith("VmHWM"))

if __name__ == "__main__":
    how, data = sys.argv[1:]
    if how.startswith("dask"):
        import dask.dataframe, distributed
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        client = distributed.Client(n_workers=2, threads_per_worker=1, **loopback)
        data = dask.dataframe.read_parquet(data)
        fs.fair_ols("y ~ .", data.partitions[:4], sensitive="race + age")  # the workers' imports
    start = time.perf_counter()
    if how == "read":
        sum(batch.num_rows for part in pyarrow.dataset.dataset(data).get_fragments() for batch in part.to_batches())
    elif how == "dask read":
        data.map_partitions(lambda frame: frame[:1]).compute()
    elif how == "decide":
        from unittest import mock
        from fairstats.data.parquet import Parquet
        with mock.patch.object(Parquet, "reduce", autospec=True, side_effect=Parquet.reduce) as passes:
            decision = {"select": 0.6, "favourable": "high", "bounds": fs.ImpactRatio(0.8, on="race")}
            fit = fs.fair_glm("I(y > 2) ~ .", data, sensitive="race + age", **decision)
        print(passes.call_count, "passes, to a ratio of", fit.bounds["achieved"][:3].min(), file=sys.stderr)
    else:
        fs.fair_ols("y ~ .", data, sensitive="race + age", eps=0.05)
    took, me = time.perf_counter() - start, psutil.Process()
    print(took, max(peak(process.pid) for process in [me, *me.children(recursive=True)]))
    if how.startswith("dask"):
        client.shutdown()
"""


def scale():
    """Each run is a fresh process, so that its peak resident memory is its own. Linux only."""
    for n in (2_000_000, 20_000_000):
        with tempfile.TemporaryDirectory() as scratch:
            script, folder = Path(scratch, "run.py"), Path(scratch, "rows")
            script.write_text(STREAMED)
            folder.mkdir()
            for part in range(n // 250_000):
                simulated(250_000, 16, part).to_parquet(folder / f"{part:03}.parquet", use_dictionary=["job", "race"])
            ways, quiet = ("read", "parquet", "dask", "dask read"), os.environ | {"TQDM_DISABLE": "1"}
            runs = [
                [subprocess.check_output([sys.executable, script, how, folder], env=quiet).split() for how in ways]
                for _ in range(3)
            ]
            decided = subprocess.check_output([sys.executable, script, "decide", folder], env=quiet).split()
        times, peaks = np.array(runs, dtype=float).T
        for how, took, peak in list(zip(ways, times, peaks, strict=True))[1:3]:
            show(f"{how}, {n:,} x 20, at most {peak.max():.2f} GB a process", took, one_read=times[0])
        show("  Dask again", times[2], Parquet=times[1], its_own_reading=times[3])
        took, peak = map(float, decided)
        show(f"  fair_glm with an impact ratio, from Parquet, at most {peak:.2f} GB", [took], one_read=times[0])


BENCHMARKS = {
    each.__name__: each
    for each in (
        imports,
        ols,
        after_the_fit,
        pandas2,
        resampling,
        glm,
        families,
        small,
        confidence,
        path,
        solvers,
        pca,
        audit,
        clustered_audit,
        absorbed,
        scale,
    )
}

if __name__ == "__main__":
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "pandas", "statsmodels", "scikit-learn", "fairlearn")
    )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {libraries}")
    print("A ratio is fairstats' time over the other's.")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
