"""Calling the library from a command.

A formula can see its caller's variables. So that a misspelt column is not taken for one of a command's, the caller is
this module, which has next to none.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd  # noqa: F401 (a formula may use it)


def call(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    return function(*arguments, **options)
