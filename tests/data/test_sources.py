"""Dask, Parquet, Polars and Arrow give what a pandas frame gives."""

import os
import pickle
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from helpers import MODEL, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.cli import main

pytestmark = pytest.mark.usefixtures("quick_probes")

FORMULA = " ~ center(x1) + bs(x2, knots=[1.5]) + I(x3 > 0) + job + C(np.minimum(firm, 2)) + x3"


@pytest.fixture(scope="module")
def parts():
    """Sorted by group, with an empty partition, one that is all missing, and a level in the last alone."""
    data = people(3000).sort_values(["sex", "firm"], ignore_index=True).astype({"job": "string", "sex": "string"})
    data.loc[2950:, "job"] = "pilot"
    data.loc[:99, ["y", "job", "x1"]] = None
    return [
        data[start:stop] for start, stop in [(0, 100), (100, 100), *((row, row + 290) for row in range(100, 3000, 290))]
    ]


@pytest.fixture(scope="module")
def frame(parts):
    return pd.concat(parts)


def as_dask(parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[-1][:0])


@pytest.fixture(scope="module", params=["dask", "folder", "file", "polars", "arrow"])
def source(request, parts, frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    if request.param == "folder":
        for position, part in enumerate(parts):
            part.astype({"job": object}).assign(job=lambda rows: rows.job.where(rows.job.notna(), None)).to_parquet(
                folder / f"{position:02}.parquet"
            )
        return folder
    if request.param == "file":
        frame.to_parquet(folder / "rows.parquet", row_group_size=700)
        return str(folder / "rows.parquet")
    return {"dask": lambda _: as_dask(parts), "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}[request.param](
        frame
    )


def computed(values):
    return values.compute() if dask.is_dask_collection(values) else values


@pytest.mark.parametrize(
    ("function", "response", "options"),
    [
        (fs.fair_ols, "y", {}),
        (fs.fair_ols, "y", {"weights": "w", "cluster": "firm", "blind": True, "ridge": 2}),
        (
            fs.fair_glm,
            "claims",
            {"family": "poisson", "exposure": "hours", "criterion": "equalized_odds", "cluster": "job"},
        ),
    ],
)
def test_regressions(source, frame, function, response, options):
    fit, expected = (
        function(response + FORMULA, data, sensitive="sex + age", eps=0.02, **options) for data in (source, frame)
    )
    assert fit.params.index.equals(expected.params.index)
    assert_allclose(np.c_[fit.params, fit.bse], np.c_[expected.params, expected.bse], rtol=1e-9, atol=1e-12)
    assert (fit.nobs, fit.dropped) == (2900, 100)
    assert dask.is_dask_collection(fit.predict(source)) == dask.is_dask_collection(source)
    pd.testing.assert_series_equal(computed(fit.predict(source)), expected.predict(frame), rtol=1e-9)
    assert_allclose(computed(fit.resid), expected.resid, atol=1e-9)


@pytest.mark.filterwarnings("ignore:Aliased")
@pytest.mark.parametrize(
    "options", [{"kernel": "rff"}, {"kernel": "nystroem"}, {"formula": "y ~ x1 + job + I(2 * x1)"}]
)
def test_kernels_and_aliased_columns(source, frame, options):
    fit, expected = (fs.fair_ols(data=data, eps=0.02, **MODEL | options) for data in (source, frame))
    assert_allclose(fit.predict(frame), expected.predict(frame), atol=1e-8)


@pytest.mark.filterwarnings("ignore:The values of .* are discrete")
@pytest.mark.parametrize(
    "options", [{"eps": 0.01, "scale": True, "blind": False}, {"eps": 0.01, "scale": True}, {"method": "minimax"}]
)
def test_reductions(source, frame, options):
    pca, expected = (
        fs.fair_pca(data, sensitive="sex", formula="y + x1 + x2 + job", d=2, **options) for data in (source, frame)
    )
    assert dask.is_dask_collection(pca.transform(source)) == dask.is_dask_collection(source)
    assert_allclose(computed(pca.scores), expected.scores, atol=1e-9 if "eps" in options else 1e-4)
    assert_allclose(pca.reconstruction_error, expected.reconstruction_error, rtol=1e-4)


def test_paths_and_audits(source, frame):
    path, expected = (fs.fair_path(data=data, eps=[0.01, 0.1], blind=False, **MODEL) for data in (source, frame))
    pd.testing.assert_frame_equal(path.audit(favourable="high"), expected.audit(favourable="high"), rtol=1e-9)
    audit, exact = (each.at(0.1).audit(favourable="high") for each in (path, expected))
    for name in ("groups", "attributes", "cutoffs", "comparison", "sensitivity"):
        pd.testing.assert_frame_equal(getattr(audit, name), getattr(exact, name), rtol=1e-8)


@pytest.mark.end_to_end
def test_reports_from_dask(parts, tmp_path):
    for result in (fs.fair_ols(data=as_dask(parts), **MODEL), fs.fair_pca(as_dask(parts), sensitive="sex", d=2)):
        assert "2,900 used, 100 dropped" in result.report(tmp_path / "report.html").read_text()


@pytest.mark.parametrize("favourable", ["high", "low"])
def test_approximate_figures_say_so(favourable):
    data = people(60_000).sort_values("x1")
    options = {"prediction": "x1", "sensitive": "sex + age", "outcome": "y", "favourable": favourable}
    audit = fs.fair_audit(dd.from_pandas(data, npartitions=5, sort=False), **options)
    text = " ".join(str(audit).split())
    assert "AUC, KS, the percentiles, the median and the cutoffs are approximate" in text
    assert "approximate quartiles" in text
    assert (data.x1 < audit.threshold).mean() == pytest.approx(0.5, abs=1e-3)
    exact = fs.fair_audit(data, threshold=audit.threshold, **options)
    assert "approximate" not in str(exact)
    figures = ["n", "mean", "rate", "impact_ratio_low", "rmse"]
    assert_allclose(audit.groups.loc["sex", figures], exact.groups.loc["sex", figures], rtol=1e-10)
    assert_allclose(audit.groups.loc["sex", "auc"], exact.groups.loc["sex", "auc"], atol=1e-4)
    line, rate = audit.cutoffs.loc[("sex", "f", 0.1), ["threshold", "rate"]]
    assert rate == pytest.approx((data.x1 > line if favourable == "high" else data.x1 < line)[data.sex == "f"].mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: fs.fair_ols("y ~ bs(x1, df=5)", data, sensitive="sex"), r"knots=\[...\]"),
        (lambda data: fs.fair_ols(data=data, confidence=0.9, **MODEL), "confidence=.*all rows at once"),
        (lambda data: fs.fair_cv(data=data, **MODEL), "Cross-validation needs all rows"),
        (lambda data: fs.fair_ols(data=data, weights=np.ones(3000), **MODEL), "name of a column"),
        (lambda data: fs.fair_ols("y ~ np.log(x1)", data, sensitive="sex"), "undefined"),
    ],
)
def test_what_cannot_stream_is_refused(parts, call, message):
    with pytest.raises(fs.InputError, match=message):
        call(as_dask(parts))


def test_bad_and_changed_parquet(frame, tmp_path):
    frame.to_csv(tmp_path / "rows.csv")
    for path, message in ((tmp_path / "rows.csv", "cannot be read as Parquet"), (tmp_path / "absent", "no file")):
        with pytest.raises(fs.InputError, match=message):
            fs.fair_ols(data=path, **MODEL)
    frame.to_parquet(tmp_path / "rows.parquet")
    fit, other = (fs.fair_ols(data=tmp_path / "rows.parquet", **MODEL) for _ in range(2))
    pickled = pickle.dumps(other)
    frame[:500].to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(fs.InputError, match="has changed"):
        _ = fit.bse
    assert pickle.loads(pickled).bse.equals(other.bse)  # a pickle holds its figures, and never reads the file again


def test_a_hive_folder_and_polars_categories(frame, tmp_path):
    expected = fs.fair_ols(data=frame, **MODEL).params
    frame.to_parquet(tmp_path, partition_cols=["sex"])
    polars = pl.from_pandas(frame[::-1]).with_columns(pl.col("job", "sex").cast(pl.Categorical))
    for data in (tmp_path, polars):
        pd.testing.assert_series_equal(fs.fair_ols(data=data, **MODEL).params, expected)
    with pytest.raises(fs.InputError, match="collect"):
        fs.fair_ols(data=polars.lazy(), **MODEL)


def read_or_die(position, folder):
    """The first worker to reach partition 7 in the pass that sums the moments stops dead."""
    visits = Path(folder, f"visits-{position}")
    with visits.open("a") as handle:
        handle.write("x")
    if position == 7 and visits.stat().st_size == 2:
        os._exit(1)
    return pd.read_pickle(Path(folder, f"part-{position}"))


@pytest.mark.end_to_end
def test_a_cluster_that_loses_a_worker(parts, frame, tmp_path):
    for position, part in enumerate(parts):
        part.to_pickle(tmp_path / f"part-{position}")
    data = dd.from_delayed(
        [dask.delayed(read_or_die)(position, str(tmp_path)) for position in range(len(parts))], meta=parts[-1][:0]
    )
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    )
    with cluster, Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        fit = fs.fair_ols(data=data, eps=0.02, cluster="firm", **MODEL)
        figures, predicted = np.c_[fit.params, fit.bse], fit.predict(data).compute()
        assert len(before) == 2
        assert len(before - set(client.run(os.getpid).values())) == 1
    expected = fs.fair_ols(data=frame, eps=0.02, cluster="firm", **MODEL)
    assert_allclose(figures, np.c_[expected.params, expected.bse], rtol=1e-9)
    assert_allclose(predicted, expected.predict(frame), rtol=1e-9)


def test_only_small_summaries_leave_a_partition():
    class Sizes(dask.callbacks.Callback):
        def _posttask(self, key, result, *rest):
            if "on_" in str(key):
                sizes.append(len(pickle.dumps(result)))

    sizes = []
    with Sizes():
        assert fs.fair_ols(data=dd.from_pandas(people(100_000), npartitions=2), **MODEL).bse.notna().all()
    assert 0 < max(sizes) < 3000


@pytest.mark.parametrize(
    "label",
    [
        lambda data: data.sample(frac=1, random_state=0),
        lambda data: data[100:],
        lambda data: data.set_index(["hours", "w"]),
        lambda data: data.set_axis(pd.Index([f"id{row}" for row in data.index], name="id")),
    ],
)
def test_predictions_keep_a_stored_index(label, tmp_path):
    data = label(people())
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=70)
    expected = fs.fair_ols(data=data, **MODEL).fittedvalues
    for stored in (tmp_path / "rows.parquet", pa.Table.from_pandas(data)):
        fit = fs.fair_ols(data=stored, **MODEL)
        pd.testing.assert_series_equal(fit.fittedvalues, expected)
        pd.testing.assert_series_equal(fit.predict(stored), expected, check_names=False)


@pytest.mark.parametrize("writer", ["pandas", "polars", "dask"])
@pytest.mark.parametrize(
    "values", [("01", "02", "10", "1"), (1, 10, 2), (True, False), ("Yes", "no", "a/b c"), (0.5, 2.0, 10.25)], ids=str
)
def test_a_partition_column_gives_the_frames_fit(tmp_path, writer, values):
    data = people().assign(zone=lambda data: [values[firm % len(values)] for firm in data.firm])
    if writer == "dask" and "a/b c" in values:
        data = data.replace("a/b c", "a")  # Dask does not escape a folder's name
    write = {
        "pandas": lambda path: data.to_parquet(path, partition_cols=["zone"]),
        "polars": lambda path: pl.from_pandas(data).write_parquet(path, partition_by=["zone"]),
        "dask": lambda path: dd.from_pandas(data, npartitions=2).to_parquet(path, partition_on=["zone"]),
    }
    write[writer](tmp_path / "rows")
    expected = fs.fair_ols("y ~ x1 + C(zone)", data, sensitive="sex")
    arguments = [
        "ols",
        "y ~ x1 + C(zone)",
        str(tmp_path / "rows"),
        "--sensitive",
        "sex",
        "--save",
        str(tmp_path / "fit"),
    ]
    assert main(arguments) == 0
    for fit in (fs.fair_ols("y ~ x1 + C(zone)", tmp_path / "rows", sensitive="sex"), fs.load(tmp_path / "fit")):
        pd.testing.assert_series_equal(fit.params, expected.params)
        assert_allclose(fit.predict(data), expected.fittedvalues)


def test_numbers_in_folders_names_are_a_category(tmp_path):
    data = people().assign(year=lambda data: 2020 + data.firm % 3)
    data.to_parquet(tmp_path, partition_cols=["year"])
    expected = fs.fair_ols("y ~ year", data.astype({"year": "category"}), sensitive="sex")
    pd.testing.assert_series_equal(fs.fair_ols("y ~ year", tmp_path, sensitive="sex").params, expected.params)


def test_an_order_that_folders_cannot_keep_is_pointed_out(tmp_path):
    data = people().assign(hired=lambda data: pd.Categorical(np.where(data.hired, "yes", "no"), ["yes", "no"]))
    data.to_parquet(tmp_path, partition_cols=["hired"])
    with pytest.warns(fs.FairstatsWarning, match="'hired' was a category.*levels are sorted"):
        fit = fs.fair_glm("C(hired, levels=['yes', 'no']) ~ x1", tmp_path, sensitive="sex")
    assert_allclose(fit.params, fs.fair_glm("hired ~ x1", data, sensitive="sex").params)


@pytest.mark.parametrize("route", ["path", "url", "arrow", "command"])
def test_a_category_of_numbers_comes_back_from_parquet(tmp_path, route):
    data = people().assign(
        race=lambda data: pd.Categorical(data.firm % 3 + 1), y=lambda data: data.y + 3 * (data.race == 2)
    )
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=150)
    if route == "command":
        flags = ["--sensitive", "race", "--eps", "1", "--no-blind", "--save", str(tmp_path / "m")]
        assert main(["ols", "y ~ x1", path.as_uri(), *flags]) == 0
        fit = fs.load(tmp_path / "m")
    else:
        source = {"path": path, "url": path.as_uri(), "arrow": pq.read_table(path)}[route]
        fit = fs.fair_ols("y ~ x1", source, sensitive="race", eps=1, blind=False)
    expected = fs.fair_ols("y ~ x1", data, sensitive="race", eps=1, blind=False)
    pd.testing.assert_series_equal(fit.params, expected.params)
    assert fit.cod == pytest.approx(expected.cod)
    assert fit.cod > 0.5


def test_a_polars_enum_keeps_its_order_by_every_route(tmp_path):
    data = people().assign(hired=lambda data: pd.Categorical(np.where(data.hired, "yes", "no"), ["yes", "no"]))
    polars = pl.from_pandas(data.astype({"hired": str})).cast({"hired": pl.Enum(["yes", "no"])})
    polars.write_parquet(tmp_path / "rows.parquet")
    polars.write_parquet(tmp_path / "folder", partition_by=["job"])
    expected = fs.fair_glm("hired ~ x1", data, sensitive="sex").params
    for source in (polars, polars.to_dict(), tmp_path / "rows.parquet", tmp_path / "folder"):
        pd.testing.assert_series_equal(fs.fair_glm("hired ~ x1", source, sensitive="sex").params, expected, atol=1e-9)


def test_an_audit_notices_that_a_dask_frames_files_changed(tmp_path):
    people().to_csv(tmp_path / "rows.csv", index=False)
    fit = fs.fair_ols(data=dd.read_csv(tmp_path / "rows.csv", blocksize=None), **MODEL)
    people(seed=1).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(fs.InputError, match="has changed"):
        fit.audit()


@pytest.mark.parametrize("blind", [None, False])
def test_inverse_transform_stays_lazy_and_reads_labels(blind):
    data = people()
    fit = fs.fair_pca(data, sensitive="sex", formula="x1 + x2 + x3", d=2, blind=blind)
    expected = fit.inverse_transform(fit.scores)
    assert_allclose(fit.inverse_transform(fit.transform(dd.from_pandas(data, npartitions=3))).compute(), expected)
    assert_allclose(fit.inverse_transform(fit.scores.iloc[0][::-1]), expected[:1])


def test_a_polars_type_that_arrow_lacks():
    if not hasattr(pl, "Int128"):
        pytest.skip("this Polars has no 128-bit integers")
    with pytest.raises(fs.InputError, match="'claims' holds 128-bit"):
        fs.fair_ols("y ~ claims", pl.from_pandas(people()).cast({"claims": pl.Int128}), sensitive="sex")


@pytest.mark.parametrize("writer", ["polars", "enum", "pandas"])
def test_row_order_does_not_decide_which_label_is_one(tmp_path, writer):
    data = people().assign(hired=lambda frame: np.where(frame.y > frame.y.median(), "yes", "no"))
    data = data.sort_values(["hired", "sex"], ascending=False)[["hired", "x1", "sex"]]
    path, backwards = tmp_path / "a.parquet", data.assign(hired=pd.Categorical(data.hired, ["yes", "no"]))
    if writer == "pandas":
        backwards.to_parquet(path)
        sources, kept = [path, pa.Table.from_pandas(backwards)], True
    else:
        kind = pl.Enum(["yes", "no"]) if writer == "enum" else pl.Categorical
        polars = pl.from_pandas(data).cast({"hired": kind, "sex": pl.Categorical})
        polars.write_parquet(path, row_group_size=150)
        sources = [path, polars, polars.to_arrow(), polars.rechunk().to_arrow().to_batches()[0]]
        kept = writer == "enum"
        if kept and not polars.to_arrow()["hired"].type.ordered:  # an older Polars tells Arrow nothing of an Enum
            sources = sources[:2]
    expected = fs.fair_glm("hired ~ x1", backwards if kept else data, sensitive="sex").params
    assert main(["glm", "hired ~ x1", str(path), "--sensitive", "sex", "--save", str(tmp_path / "fit")]) == 0
    for fit in [*(fs.fair_glm("hired ~ x1", source, sensitive="sex") for source in sources), fs.load(tmp_path / "fit")]:
        pd.testing.assert_series_equal(fit.params, expected, atol=1e-9)


def test_rows_in_the_folder_of_a_missing_value_are_dropped(tmp_path):
    data = people().astype({"job": object})
    data.loc[:4, "job"] = None
    data.to_parquet(tmp_path, partition_cols=["job"])
    fit = fs.fair_ols(data=tmp_path, **MODEL)
    pd.testing.assert_series_equal(fit.params, fs.fair_ols(data=data, **MODEL).params, atol=1e-9)
    assert fit.predict(tmp_path).isna().sum() == 5
