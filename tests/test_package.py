import ast
import doctest
import importlib
import inspect
import pickle
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from helpers import MODEL, WAGE, people

import fairstats as fs
from fairstats.errors import Argument
from fairstats.families.base import FAMILIES

SOURCE = Path(fs.__file__).parent
# From the bottom up.
LAYERS = [
    "version", "errors", "files", "core", "render", "data", "formula", "saving", "solvers", "inference", "groups",
    "families", "predictors", "bounds", "audit", "model", "regression", "boost", "pca", "pay", "adjust", "compare",
    "loading", "datasets", "sklearn", "cli",
]  # fmt: skip


@cache
def syntax_trees():
    return {path: ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}


def imports():
    for path, tree in syntax_trees().items():
        for node in ast.walk(tree):
            names = (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else [each.name for each in node.names]
                if isinstance(node, ast.Import)
                else []
            )
            yield from ((path.relative_to(SOURCE), name.split(".")) for name in names)


def test_imports_run_one_way():
    found = list(imports())
    for path, module in found:
        layer = path.parts[0].removesuffix(".py")
        if module[0] == "fairstats" and not layer.startswith("__"):
            assert LAYERS.index(module[1]) <= LAYERS.index(layer), f"{path} imports {module}"
    for library, owner in (("cvxpy", "solvers/"), ("patsy", "formula/"), ("dask", "data/"), ("narwhals", "data/")):
        assert {path.as_posix().startswith(owner) for path, module in found if module[0] == library} == {True}


def test_no_class_name_is_defined_twice():
    trees = syntax_trees().values()
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("eps", [0.01, None])
def test_a_plain_call_passes_through_few_files(eps, wages):
    """So that a newcomer can follow it. A file for an option is not entered unless the option is used."""
    fs.fair_ols(WAGE, wages, sensitive="gender", eps=eps)  # imports whatever is imported late
    files = set()
    sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
    try:
        fs.fair_ols(WAGE, wages, sensitive="gender", eps=eps)
    finally:
        sys.setprofile(None)
    assert 10 < len([name for name in files if name.startswith(str(SOURCE))]) <= 25


def test_heavy_libraries_load_only_when_needed():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, fairstats; print(*sys.modules)"], text=True
    ).split()
    assert not {
        "cvxpy",
        "matplotlib",
        "sklearn",
        "statsmodels",
        "dask",
        "jinja2",
        "narwhals",
        "scipy.stats",
        "lightgbm",
    } & set(loaded)


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib.pyplot", "plot", lambda: fs.fair_ols(data=people(), **MODEL).plot()),
        ("sklearn.kernel_approximation", "sklearn", lambda: fs.fair_ols(data=people(), kernel="rff", **MODEL)),
        ("pooch", "datasets", lambda: fs.datasets.load("compas")),
        ("pyarrow.dataset", "parquet", lambda: fs.fair_ols(data=Path(__file__).parent, **MODEL)),
        ("PIL.Image", "images", lambda: fs.datasets.load_celeba(".")),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fs.MissingExtraError, match=rf'pip install "fairstats\[{extra}\]"'):
        call()


@pytest.mark.end_to_end
def test_docstring_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [
        module.name for module in pkgutil.walk_packages([str(SOURCE)], "fairstats.") if "__main__" not in module.name
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 40


def test_no_code_outside_families_names_a_family():
    # An error about exposures suggests one, and the defaults and the migration must. A kernel has a gamma too.
    allowed = {"model/options.py", "regression/fair_glm.py", "boost/fair_boost.py", "compare/fair_search.py"}
    allowed |= {"saving/version1.py", "regression/model.py"}  # two likelihoods are named after their families
    for path in SOURCE.rglob("*.py"):
        name, nodes = path.relative_to(SOURCE).as_posix(), list(ast.walk(ast.parse(path.read_text("utf-8"))))
        named = any(isinstance(node, ast.Constant) and node.value in set(FAMILIES) - {"gamma"} for node in nodes)
        assert not named or name in allowed or name.startswith(("families/", "cli/")), name


def test_every_public_method_documents_its_parameters_and_has_an_example():
    results = (
        fs.RegressionResults,
        fs.GLMResults,
        fs.PathResults,
        fs.CVResults,
        fs.PCAResults,
        fs.AdjustmentResults,
        fs.BoostedResults,
        fs.SearchResults,
        fs.GapResults,
        fs.RaisePlan,
        fs.LocalLaw144,
        fs.CoxResults,
        fs.Prediction,
        fs.MarginalEffects,
    )
    for result in (*results, fs.Audit, fs.ReductionAudit, fs.Summary):
        for name, method in inspect.getmembers(result, inspect.isfunction):
            if not name.startswith("_"):
                listed = re.findall(
                    r"[\w]+", " ".join(re.findall(r"^([\w, *]+)(?: :.*)?$", inspect.getdoc(method), re.M))
                )
                assert set(inspect.signature(method).parameters) - {"self", *listed} == set(), method
                assert ">>> " in method.__doc__, method


def test_an_error_keeps_its_arguments_through_a_pickle():
    with pytest.raises(fs.InputError, match='pass unseen="nan"') as caught:
        fs.fair_ols(data=people(), **MODEL).predict(people().assign(job="pilot"))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.args[0].parts[-2]) == (str(caught.value), Argument("unseen", "nan"))
