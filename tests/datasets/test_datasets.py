import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
import rdata
from helpers import make_celeba

import fairstats as fs
from fairstats.datasets import catalogue

SHAPES = {
    "wages": (534, 11),
    "mortgages": (2380, 14),
    "personality": (2800, 28),
    "compas": (5855, 16),
    "adult": (30162, 14),
    "hmda": (160338, 15),
    "census_pay": (204309, 17),
    "motor": (163212, 18),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(dataset, name):
    assert dataset(name).shape == SHAPES[name]


def test_hmdas_flags_become_one_column_for_each_attribute(dataset):
    hmda = dataset("hmda")
    assert hmda.race.value_counts()[["White", "Black", "Asian"]].tolist() == [115131, 10852, 10841]
    assert hmda[["race", "ethnicity", "sex", "age"]].isna().sum().tolist() == [22548, 22461, 73801, 78924]


def test_an_unknown_name_lists_the_others():
    with pytest.raises(fs.InputError, match="'wages', 'mortgages'"):
        fs.datasets.load("wage")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A loopback server that offers a small R file as compas."""
    (public := tmp_path / "public").mkdir()
    frame = pd.DataFrame({"x": [1.5, 2.5], "sex": pd.Categorical(["f", "m"])})
    rdata.write_rda(public / "compas.rda", {"compas": frame})
    digest = hashlib.sha256((public / "compas.rda").read_bytes()).hexdigest()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=public))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(catalogue, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(catalogue.CATALOGUE, "compas", replace(catalogue.CATALOGUE["compas"], sha256=digest, folder=""))
    monkeypatch.setenv("FAIRSTATS_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield public / "compas.rda"
    server.shutdown()
    server.server_close()


def test_a_download_happens_once(served, tmp_path):
    assert fs.datasets.load("compas").to_dict("list") == {"x": [1.5, 2.5], "sex": ["f", "m"]}
    assert (tmp_path / "cache" / "compas.rda").read_bytes() == served.read_bytes()
    served.unlink()
    assert len(fs.datasets.load("compas")) == 2


def test_a_bad_download_is_refused_and_not_kept(served, tmp_path):
    served.write_bytes(b"something else")
    with pytest.raises(fs.FairstatsError, match="does not match its hash"):
        fs.datasets.load("compas")
    served.unlink()
    with pytest.raises(fs.FairstatsError, match="Could not download.*FAIRSTATS_DATA"):
        fs.datasets.load("compas")
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("layout", ["official", "kaggle"])
def test_celeba(tmp_path, layout):
    pictures, values = make_celeba(tmp_path, layout)
    data = fs.datasets.load_celeba(tmp_path, n=2)
    assert data.shape == (2, 824)
    assert (data.iloc[:, 784:].to_numpy() == (values[:2] > 0)).all()
    face = data.loc["000002.jpg"].iloc[:784].to_numpy(dtype=int).reshape(28, 28)
    assert np.abs(face[:, :12] - 10).max() <= 2
    assert np.abs(face[:, 16:] - 200).max() <= 2
    (pictures / "000003.jpg").write_bytes(b"")
    with pytest.raises(fs.InputError, match="000003.jpg is missing or damaged"):
        fs.datasets.load_celeba(tmp_path)
    with pytest.raises(fs.InputError, match="no attribute list"):
        fs.datasets.load_celeba(pictures)
