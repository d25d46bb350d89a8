import io
import json
import os
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import MODEL, people
from numpy.testing import assert_allclose
from released.pin import MODELS, read_rows

import fairstats as fs
from fairstats.predictors.neutral import NODES
from fairstats.saving import version1
from fairstats.saving.archive import VERSION, pack

pytestmark = pytest.mark.usefixtures("quick_probes")

FIXTURES = Path(__file__).parents[1] / "released" / "format-1"
RICH = (
    "np.log(hours) ~ bs(x1, df=4) + cr(x2, df=3, constraints='center'):hired + standardize(x3) + C(job, Sum)"
    " + I(claims > cutoff) + pd.cut(w, [0, 1, np.inf]) + I(job.isin(['nurse']) * x3)"
)


def make(kind):
    data, cutoff = people(), 1  # noqa: F841
    if kind == "ols":
        return fs.fair_ols(RICH, data, sensitive="sex + age", eps=0.002, cluster="firm", weights="w")
    if kind == "glm":
        return fs.fair_glm(
            "claims ~ x1 + x3 + job", data, sensitive="sex", family="poisson", exposure="hours", blind=True, eps=0.05
        )
    if kind == "kernel":
        return fs.fair_ols(
            data=data,
            kernel=fs.Kernel(n_components=12),
            criterion="equalized_odds",
            eps=0.05,
            confidence=0.8,
            blind=False,
            **MODEL,
        )
    options = {
        "pca": {"beta": np.inf, "scale": True},
        "minimax": {"method": "minimax", "kernel": fs.Kernel(n_components=12)},
    }
    return fs.fair_pca(data, sensitive="sex", formula="x1 + x2 + x3 + job", d=2, **options[kind])


KINDS = ["ols", "glm", "kernel", "pca", "minimax"]


def outputs(result, data):
    return result.transform(data) if isinstance(result, fs.PCAResults) else result.predict(data)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(parts["model.json"])
    change(document, parts)
    path.write_bytes(pack(parts | {"model.json": json.dumps(document).encode()}))


@pytest.mark.filterwarnings("ignore:The values of .* are discrete")
@pytest.mark.parametrize("kind", KINDS)
def test_saved_and_pickled_results_are_whole(kind, tmp_path):
    result, new = make(kind), people(60, seed=1)
    pickled = pickle.loads(pickle.dumps(result))
    loaded = fs.load(fs.load(result.save(tmp_path / "first")).save(tmp_path / "second"))
    for copy in (pickled, loaded, pickle.loads(pickle.dumps(loaded))):
        assert type(copy) is type(result)
        assert outputs(copy, new).equals(outputs(result, new))
        assert copy.summary().as_latex() == result.summary().as_latex()
    options = {} if isinstance(result, fs.PCAResults) else {"favourable": "high"}
    assert str(loaded.audit(new, **options)) == str(result.audit(new, **options))
    with pytest.raises(fs.InputError, match="holds no training rows"):
        loaded.audit()


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_still_open(kind, tmp_path):
    """The fixtures are never rewritten. A new format version adds its own beside them."""
    loaded, rows = fs.load(FIXTURES / f"v1-{kind}.fairstats"), pd.read_csv(FIXTURES / "v1-rows.csv")
    assert_allclose(
        np.asarray(outputs(loaded, rows)).reshape(len(rows), -1)[:, 0], rows[f"expected_{kind}"], rtol=1e-10
    )
    assert "400 used" in str(loaded.summary())
    assert "Findings" in loaded.report(tmp_path / "report.html", rows).read_text()


def test_a_file_holds_only_json_and_arrays_and_no_rows(tmp_path):
    sizes = []
    for n in (10_000, 40_000):  # with few rows, fewer quantiles of the residuals are kept
        data = people(n).assign(person=lambda frame: "secret" + frame.index.astype(str))
        with zipfile.ZipFile(fs.fair_ols(data=data, cluster="person", **MODEL).save(tmp_path / "fit")) as archive:
            assert b"secret" not in archive.read("model.json")
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            size = {name: np.load(io.BytesIO(archive.read(name))).size for name in names}
            mix = json.loads(archive.read("model.json"))["model"]["mix"]
        # Neutral predictions keep as many nodes as they can without one that stands for a single person.
        assert size.pop(mix["values"]["file"]) == size.pop(mix["shares"]["file"]) <= NODES
        sizes.append(sum(size.values()))
    assert sizes[0] == sizes[1]


def test_landmarks_are_saved_only_on_request(tmp_path):
    fit = fs.fair_ols(data=people(), kernel="nystroem", **MODEL)
    with pytest.raises(fs.InputError, match="landmarks are training rows.*reveal=True"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
    assert fs.load(fit.save(tmp_path / "fit", reveal=True)).predict(people()).equals(fit.predict(people()))


def test_the_callers_own_function_needs_trust(tmp_path):
    def squash(x):
        return x / (1 + abs(x))

    fit = fs.fair_ols("y ~ squash(x1) + x3", people(), sensitive="sex")
    with pytest.warns(fs.FairstatsWarning, match="trusted=True"):
        path = fit.save(tmp_path / "fit")
    with pytest.raises(fs.FileFormatError, match="trusted=True"):
        fs.load(path)
    assert_allclose(fs.load(path, trusted=True).predict(people()), fit.fittedvalues)
    del squash
    with pytest.raises(fs.FileFormatError, match="needs squash"):
        fs.load(path, trusted=True)


@pytest.mark.parametrize(
    ("code", "imported"),
    [
        ("__import__('math').pi * _v0", None),
        ("_v0.__class__", None),
        ("_v0.to_csv()", None),
        ("np.load(_v0)", None),
        ("np.lib.stride_tricks", None),
        ("np.log(_v0, out=_v0)", None),
        ("(lambda: _v0)()", None),
        ("[x for x in _v0]", None),
        ("f'{_v0}'", None),
        ("_v0 * 9**9**9", None),
        ("_v0.isin(['a'] * 10**10)", None),
        ("_v0.astype(str) * 300000", None),
        ("np.where(_v0 > 0, 'a', 'b').astype(object) * 300000", None),
        ("('a' + 'b') * 10**9 == _v0", None),
        ("_v0.map({1: 'a'}) * 300000", None),
        ("_v0.map({1: 10000000000000000000000}) ** 10**9", None),
        ("('%3000' + '00000d') % _v0", None),
        ("_v0.astype('U300000000')", None),
        ("_v0.round(10**9)", None),
        (f"_v0.astype(str) + '{'a' * 1001}'", None),
        ("np(_v0, 10**9)", {"module": "pandas", "attribute": "cut"}),
        ("np(_v0)", {"module": "builtins", "attribute": "print"}),
        ("_v0", {"module": "this", "attribute": ""}),
    ],
    ids=lambda value: str(value)[:40],
)
@pytest.mark.parametrize("version", [1, 2])
def test_only_known_safe_expressions_load(tmp_path, code, imported, version):
    path = fs.fair_ols("y ~ np.exp(x1)", people(), sensitive="sex").save(tmp_path / "fit")
    if version == 1:
        path.write_bytes((FIXTURES.parent / "e2cdb1a" / "constants.fairstats").read_bytes())
    fs.load(path)

    def tamper(document, parts):
        if version == 1:
            module, term = (
                next(entry["fields"] for entry in document["objects"] if entry["class"] == name)
                for name in ("imported", "expression")
            )
        else:
            term = next(factor for factor in document["model"]["design"]["factors"] if factor["kind"] == "expression")
            module = dict(term["names"])["np"]
        term["code"] = code
        module.update(imported or {})

    rewrite(path, tamper)
    with pytest.raises(fs.FileFormatError, match="not known to be safe"):
        fs.load(path)


def keys_in(value):
    if isinstance(value, dict):
        yield from value
        yield from [value["kind"]] if "kind" in value else []
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from keys_in(item)


@pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")
def test_the_manual_names_every_key_and_kind_in_a_file(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "pages" / "format.md").read_text("utf-8")
    rows, found = read_rows(FIXTURES.parent / "fb86163")[0], set()
    for fit in MODELS.values():
        with zipfile.ZipFile(fit(rows).save(tmp_path / "fit", reveal=True)) as archive:
            found.update(keys_in(json.loads(archive.read("model.json"))))
    assert len(found) > 100
    assert found - set(re.findall(r"`(\w+)`", page)) == set()


def test_the_migration_imports_nothing_of_the_package():
    assert "fairstats" not in Path(version1.__file__).read_text("utf-8")


def test_damaged_and_newer_files(tmp_path):
    path = make("glm").save(tmp_path / "fit")
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2], whole[:200] + bytes(20) + whole[220:], pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(fs.FileFormatError, match="damaged"):
            fs.load(path)
    changes = {
        "newer.*Upgrade": lambda document, parts: document.update(version=VERSION + 1),
        "damaged": lambda document, parts: parts.pop("arrays/0.npy"),
        "is damaged": lambda document, parts: document.update(model=[1, 2]),
        "kind 'cauchy', which is unknown": lambda document, parts: document["model"]["family"].update(kind="cauchy"),
    }
    for message, change in changes.items():
        path.write_bytes(whole)
        rewrite(path, change)
        with pytest.raises(fs.FileFormatError, match=message):
            fs.load(path)
    with pytest.raises(fs.InputError, match="Cannot read"):
        fs.load(tmp_path / "absent")


@pytest.mark.filterwarnings("ignore:The values of .* are discrete")
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "fit"
    path.write_text("old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fs.InputError, match="No space left"):
        make("pca").save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
