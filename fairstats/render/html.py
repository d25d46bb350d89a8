"""Blocks as HTML: a fragment for notebooks, or a whole self-contained page."""

import platform
from collections.abc import Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from fairstats.files import PathLike, write_whole
from fairstats.render.blocks import Block, Facts
from fairstats.render.terms import with_definitions
from fairstats.version import __version__

LIBRARIES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "cvxpy")

Sections = dict[str, Sequence[Block]]


@cache
def _template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("fairstats.render")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(name)


def as_html(title: str, blocks: Sequence[Block]) -> str:
    return str(_template("summary.html").render(title=title, blocks=blocks))


def write_report(path: PathLike, title: str, sections: Sections) -> Path:
    """Write the sections that have content, then the versions that made them."""
    shown = {heading: blocks for heading, blocks in sections.items() if blocks}
    shown["Versions"] = [_versions()]
    page = _template("report.html").render(title=title, sections=with_definitions(shown))
    return write_whole(path, page.encode(errors="replace"))


def _versions() -> Facts:
    from importlib.metadata import version

    return Facts(
        [
            ("Written", date.today().isoformat()),
            ("fairstats", __version__),
            ("Python", platform.python_version()),
            ("Libraries", ", ".join(f"{name} {version(name)}" for name in LIBRARIES)),
        ]
    )
