"""The two promises: programs written against a release keep working, and so do the models that it saved.

Each folder here was written by pin.py from the commit that names it, and is never rewritten.
"""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released.pin import HERE, MODELS, figures, read_rows, signatures, squash, table_columns  # noqa: F401

import fairstats as fs

RELEASES = sorted(path.parent for path in HERE.glob("*/interface.json"))
SAVED = sorted(path for folder in RELEASES for path in folder.glob("*.fairstats"))
# Figures that a release gave wrongly, and the test that has the right ones.
CORRECTED = {"e2cdb1a/poisson": (("audit", "comparison"), "test_a_poisson_audit_compares_rates")}

pytestmark = pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")


def name_of(path):
    return path.relative_to(HERE).with_suffix("").as_posix()


def assert_agrees(result, path, tolerance):
    found = figures(result, read_rows(path.parent)[1])
    for name, then in json.loads(path.with_suffix(".json").read_text()).items():
        if name in CORRECTED.get(name_of(path), [()])[0]:
            continue
        now = found[name]
        assert now["index"] == then["index"], name
        kept = [now["columns"].index(column) for column in then["columns"]]
        for column, mine, theirs in zip(
            then["columns"], np.array(now["values"]).T[kept], np.array(then["values"]).T, strict=True
        ):
            # These come from SciPy's quantile of t, which its releases agree on to about ten digits.
            within = max(tolerance, 1e-9) if column.endswith(("_low", "_high")) else tolerance
            assert_allclose(mine, theirs, within, within, err_msg=f"{name}: {column}")


def test_the_first_release_is_pinned_whole():
    assert {path.stem for path in SAVED if path.parent.name == "e2cdb1a"} <= set(MODELS)
    assert sum(path.parent.name == "e2cdb1a" for path in SAVED) == 24


@pytest.mark.parametrize("path", SAVED, ids=name_of)
def test_a_released_file_opens_whole_and_can_be_saved_again(path, tmp_path):
    loaded = fs.load(path, trusted=path.stem == "trusted")
    again = fs.load(loaded.save(tmp_path / "again"), trusted=path.stem == "trusted")
    assert_agrees(loaded, path, 1e-12)
    assert_agrees(again, path, 1e-12)
    assert str(again) == str(loaded)
    assert "Formula" in str(loaded) or "Columns" in str(loaded)


@pytest.mark.parametrize("path", SAVED, ids=name_of)
def test_a_released_call_fits_the_same_model(path):
    # A new fit rounds as its own machine does. The minimax search stops at a gap of 1e-9, the square of its error.
    tolerance = 1e-4 if path.stem == "pca-minimax" else 1e-8
    assert_agrees(MODELS[path.stem](read_rows(path.parent)[0]), path, tolerance)


@pytest.mark.parametrize("name", ["linear", "blind", "odds", "poisson", "rff"])
@pytest.mark.parametrize("folder", RELEASES, ids=name_of)
def test_a_released_file_knows_its_training_rows(folder, name):
    loaded, (rows, new) = fs.load(folder / f"{name}.fairstats"), read_rows(folder)
    moved = rows.assign(x3=rows.x3 + 0.01)
    assert [loaded.audit(each).training for each in (rows[::-1], new, moved)] == [True, False, False]


@pytest.mark.parametrize("folder", RELEASES, ids=name_of)
def test_the_interface_has_only_grown(folder):
    then = json.loads((folder / "interface.json").read_text())
    now = signatures() | {"columns": table_columns(*read_rows(folder))}
    for part in ("members", "bases", "flags", "columns"):
        for name, items in then[part].items():
            assert set(items) <= set(now[part][name]), name
    for name, before in then["functions"].items():
        after = now["functions"][name]
        positional = [each for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert after[: len(positional)] == positional, name
        assert [each for each in before if each not in after] == [], name
        added = [each for each in after if each not in before]
        assert all(default is not None or kind.startswith("VAR") for _, kind, default in added), name
