"""A file that was changed is refused, or works. It never raises a raw exception."""

import copy
import io
import json
import warnings
import zipfile

import numpy as np
import pytest
from helpers import people
from released.pin import HERE, read_rows

import fairstats as fs
from fairstats.saving import archive

FOLDER = HERE / "e2cdb1a"
NAMES = sorted(path.stem for path in FOLDER.glob("*.fairstats") if path.stem != "trusted")
VALUES = [None, -1, 0, 2, 10**12, 0.5, True, "", "x", [], [1], {}, [[]]]

pytestmark = [pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning"), pytest.mark.usefixtures("quick_probes")]


def members_of(path):
    with zipfile.ZipFile(path) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def write(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return path


def as_bytes(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def edited(members, rng):
    """With one array or one value in the JSON changed."""
    if rng.random() < 0.25:
        name = rng.choice([name for name in members if name.endswith(".npy")])
        old = np.load(io.BytesIO(members[name]))
        choices = [old[:-1], old[:1], old[None], old.ravel()[:0], old.astype(str), np.full(old.shape, np.nan)]
        return members | {name: as_bytes(choices[rng.integers(len(choices))])}
    document = json.loads(members["model.json"])
    found = list(places(document))
    owner, key = found[rng.integers(len(found))]
    if rng.random() < 0.2:
        del owner[key]
    else:
        owner[key] = copy.deepcopy(VALUES[rng.integers(len(VALUES))])
    return members | {"model.json": json.dumps(document).encode()}


def use(path, rows):
    try:
        loaded = fs.load(path)
        str(loaded)
        loaded.transform(rows) if isinstance(loaded, fs.PCAResults) else loaded.predict(rows)
        str(loaded.audit(rows) if isinstance(loaded, fs.PCAResults) else loaded.audit(rows, favourable="high"))
    except fs.FairstatsError:
        return False
    return True


@pytest.mark.parametrize("name", NAMES)
def test_any_single_edit_is_refused(name, tmp_path):
    path = fs.load(FOLDER / f"{name}.fairstats").save(tmp_path / "fit", reveal="nystroem" in name)
    members, rng = members_of(path), np.random.default_rng(0)
    for _ in range(20):
        if (changed := edited(members, rng)) != members:
            with pytest.raises(fs.FileFormatError):
                fs.load(write(tmp_path / "edited", changed))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.simulation) for seed in (1, 2, 3))])
def test_an_edit_that_no_digest_shows_raises_nothing_raw(version, seed, tmp_path):
    """Format 1 has no digest, and whoever edits a file of format 2 can compute a new one."""
    rng, rows, worked = np.random.default_rng(seed), read_rows(FOLDER)[1][:60], []
    for name in NAMES:
        path = FOLDER / f"{name}.fairstats"
        members = members_of(path if version == 1 else fs.load(path).save(tmp_path / "fit", reveal="nystroem" in name))
        for _ in range(5):
            (tmp_path / "edited").write_bytes(archive.pack(edited(members, rng)))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # as for the square root of a variance of -1
                worked.append(use(tmp_path / "edited", rows))
    assert 0 < np.mean(worked) < 0.5


def test_a_file_cannot_claim_a_huge_array(tmp_path):
    members = members_of(FOLDER / "linear.fairstats")
    for shape in ((10**12,), (10**12, 0)):
        buffer = io.BytesIO()
        np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": shape})
        with pytest.raises(fs.FileFormatError, match="damaged"):
            fs.load(write(tmp_path / "fit", members | {"arrays/0.npy": buffer.getvalue()}))


def test_a_file_cannot_unpack_out_of_proportion(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "ALLOWANCE", 0)
    path = write(tmp_path / "fit", members_of(FOLDER / "linear.fairstats") | {"arrays/99.npy": bytes(10**7)})
    with pytest.raises(fs.FileFormatError, match="unpack to 10 MB"):
        fs.load(path)
    assert fs.load(path, trusted=True).nobs == fs.load(FOLDER / "linear.fairstats", trusted=True).nobs
    sparse = fs.fair_ols("y ~ C(firm)", people(3000).assign(firm=np.arange(3000) % 300), sensitive="sex")
    monkeypatch.setattr(archive, "MOST_RATIO", 2)
    assert fs.load(sparse.save(path)).params.equals(sparse.params)


def test_a_column_of_text_cannot_be_repeated(tmp_path):
    fit = fs.fair_ols("y ~ x1 + I(job + 'x')", people(), sensitive="sex")
    members = members_of(fit.save(tmp_path / "fit"))
    assert fs.load(tmp_path / "fit").params.equals(fit.params)
    members["model.json"] = members["model.json"].replace(b"+ 'x'", b"* 300000")
    (tmp_path / "fit").write_bytes(archive.pack(members))
    with pytest.raises(fs.FileFormatError, match="not known to be safe"):
        fs.load(tmp_path / "fit")


@pytest.mark.parametrize(
    "term",
    [
        "I((job == 'nurse') * x1)", "I(job.map({'nurse': 1, 'clerk': 2, 'smith': 4.5}) * x1)", "I(x1.round(1) ** 2)",
        "I(np.where(job == 'nurse', 1, -2) * x1)", "I(pd.cut(x1, [-np.inf, 0, 1, np.inf], labels=False) * x2)",
        "I(job.str.startswith('n').astype(int) * x1)", "np.power(hours, 2)", "I(firm % 2)", "I(10 ** -x3)",
        "I(np.pi * np.clip(x1, -1, 1))", "I(center(x1) * standardize(x2))", "I(x1 * 10**3)", "I(round(x1, -0))",
    ],
)  # fmt: skip
def test_ordinary_terms_need_no_trust(term, tmp_path):
    fit = fs.fair_ols(f"y ~ {term}", people(), sensitive="sex")
    assert fs.load(fit.save(tmp_path / "fit")).predict(people()).equals(fit.predict(people()))
