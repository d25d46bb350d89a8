"""What families, bounds and predictors share: each kind has a name, by which it is chosen and saved."""

from abc import ABC
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

# What a saved file holds: text, numbers, None, arrays, and lists and dicts of those.
Data = Mapping[str, Any]


class Part(ABC):
    """A piece of a model that is saved by its `kind`. One with settings or fitted values overrides both methods."""

    kind: ClassVar[str]

    def to_data(self) -> Data:
        return {"kind": self.kind}

    @classmethod
    def from_data(cls, data: Data, **shared: Any) -> Self:
        """`shared` holds the fields that a file stores once for several parts, such as the design."""
        return cls(**shared)


P = TypeVar("P", bound=Part)


class Registry(dict[str, type[P]]):
    """The kinds of one part, by name."""

    def register(self, part: type[P]) -> type[P]:
        """A class decorator, which files the class under its kind."""
        self[part.kind] = part
        return part
