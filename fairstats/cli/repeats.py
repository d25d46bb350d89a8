"""What a flag does when it is given again. Left to itself, argparse keeps the last value and drops the others."""

from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any


class Store(Action):
    """Keeps a value, and refuses a different one. A flag that takes several values adds to them."""

    given = False

    def __call__(self, parser: ArgumentParser, flags: Namespace, value: Any, option_string: str | None = None) -> None:
        if self.given:
            value = self.combined(getattr(flags, self.dest), value)
        self.given = True
        setattr(flags, self.dest, value)

    def combined(self, earlier: Any, later: Any) -> Any:
        if self.nargs == "+":
            return list(dict.fromkeys([*earlier, *later]))
        if earlier != later:
            raise ArgumentError(self, f"takes one value, but is given both {earlier!r} and {later!r}")
        return later


class JoinTerms(Store):
    """Columns or terms, for which `--by a --by b` is `--by "a + b"`."""

    def combined(self, earlier: str, later: str) -> str:
        return later if earlier == later else f"{earlier} + {later}"


class Switch(BooleanOptionalAction):
    """A flag and its opposite, such as --blind and --no-blind, of which only one may be given."""

    chosen: str | None = None

    def __call__(self, parser: ArgumentParser, flags: Namespace, value: Any, option_string: str | None = None) -> None:
        if self.chosen not in (None, option_string):
            raise ArgumentError(self, "give one or the other, but not both")
        self.chosen = option_string
        super().__call__(parser, flags, value, option_string)
