"""What families, constraints and predictors share: each kind has a name, by which it is chosen and saved."""

from abc import ABC
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

# What a saved file holds: text, numbers, None, arrays, and lists and dicts of those.
Data = Mapping[str, Any]


class Part(ABC):
    """A part with settings or fitted values of its own overrides both methods."""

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
        self[part.kind] = part
        return part
