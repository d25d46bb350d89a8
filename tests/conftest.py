import gc
import os
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import ROOT, blocks

import fairstats as fs
from fairstats.bounds.base import BOUNDS
from fairstats.bounds.cod import CRITERIA
from fairstats.datasets import catalogue
from fairstats.families.base import FAMILIES
from fairstats.pca.auditing import probes
from fairstats.predictors.base import PREDICTORS

os.environ["MPLBACKEND"] = "agg"

# Tests never download. They read the larger data sets from here, and skip if they are absent.
DATA = Path(os.environ.get("FAIRSTATS_DATA") or Path(__file__).parents[2] / "shared" / "data")


def pytest_collection_finish():
    """Every full collection of garbage would otherwise walk all the objects of the libraries and the tests."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session", autouse=True)
def _read_each_r_file_once():
    """R's files take seconds to parse."""
    read = cache(catalogue._read_r)
    with patch.object(catalogue, "_read_r", lambda *arguments: read(*arguments).copy()):
        yield


@pytest.fixture
def dataset(monkeypatch):
    def load(name):
        entry = fs.datasets.describe(name)
        if entry.sha256 and not (DATA / entry.file).exists():
            pytest.skip(f"{entry.file} is not in {DATA}; set FAIRSTATS_DATA to a folder that has it")
        monkeypatch.setenv("FAIRSTATS_DATA", str(DATA))
        return fs.datasets.load(name)

    return load


@pytest.fixture
def quick_probes(monkeypatch):
    """A few small trees, for tests that audit a reduction but are not about what its probes find."""
    monkeypatch.setattr(probes, "LARGE_TREES", {"max_iter": 8, "learning_rate": 0.4, "max_leaf_nodes": 8})
    monkeypatch.setattr(probes, "FEW_ROWS", 0)


@pytest.fixture(params=["quick", pytest.param("full", marks=pytest.mark.simulation)])
def either_probes(request):
    """For tests that are about what the probes find. The real ones grow thousands of trees."""
    if request.param == "quick":
        request.getfixturevalue("quick_probes")


@pytest.fixture
def registries():
    """Forget any part that a test registers."""
    with patch.dict(FAMILIES), patch.dict(CRITERIA), patch.dict(BOUNDS), patch.dict(PREDICTORS):
        yield


@pytest.fixture
def new_parts(registries):
    """The family and the criterion that the development page adds."""
    for block in blocks(ROOT / "docs" / "pages" / "development.md", "python")[:2]:
        exec(block, {})


@pytest.fixture
def wages():
    return fs.datasets.load("wages")


@pytest.fixture
def mortgages():
    return fs.datasets.load("mortgages")


@pytest.fixture
def personality():
    return fs.datasets.load("personality").dropna()
