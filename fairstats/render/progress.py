"""A line on the terminal that shows that long work goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(show: bool, title: str, unit: str) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each `unit` of work. Nothing shows in the first second."""
    from tqdm import tqdm

    # To pass disable=False would override a user's TQDM_DISABLE.
    hidden: dict[str, Any] = {} if show else {"disable": True}
    with tqdm(desc=title, unit=f" {unit}", leave=False, delay=1, **hidden) as bar:
        yield bar.update
