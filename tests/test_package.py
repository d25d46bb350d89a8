import ast
import doctest
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import MODEL, people

import fairstats as fs

SOURCE = Path(fs.__file__).parent
LAYERS = [
    "version",
    "errors",
    "files",
    "core",
    "design",
    "render",
    "audit",
    "results",
    "models",
    "datasets",
    "sklearn",
    "cli",
]


def imports():
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            names = (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else [each.name for each in node.names]
                if isinstance(node, ast.Import)
                else []
            )
            yield from ((path.relative_to(SOURCE), name.split(".")) for name in names)


def test_imports_run_one_way():
    for path, module in imports():
        layer = path.parts[0].removesuffix(".py")
        if module[0] == "fairstats" and layer in LAYERS:
            assert LAYERS.index(module[1]) <= LAYERS.index(layer), f"{path} imports {module}"
    for library, owner in (("cvxpy", "core/programs.py"), ("patsy", "design/"), ("dask", "design/")):
        assert {path.as_posix().startswith(owner) for path, module in imports() if module[0] == library} == {True}


def test_heavy_libraries_load_only_when_needed():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, fairstats; print(*sys.modules)"], text=True
    ).split()
    assert not {"cvxpy", "matplotlib", "sklearn", "statsmodels", "dask", "jinja2", "scipy.stats"} & set(loaded)


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib.pyplot", "plot", lambda: fs.fair_ols(data=people(), **MODEL).plot()),
        ("sklearn.kernel_approximation", "sklearn", lambda: fs.fair_ols(data=people(), kernel="rff", **MODEL)),
        ("pooch", "datasets", lambda: fs.datasets.load("compas")),
        ("pyarrow.dataset", "parquet", lambda: fs.fair_ols(data="rows.parquet", **MODEL)),
        ("PIL.Image", "images", lambda: fs.datasets.load_celeba(".")),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fs.MissingExtraError, match=rf'pip install "fairstats\[{extra}\]"'):
        call()


def test_docstring_examples():
    names = [
        module.name for module in pkgutil.walk_packages([str(SOURCE)], "fairstats.") if "__main__" not in module.name
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 40
