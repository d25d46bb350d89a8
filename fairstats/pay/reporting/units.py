"""How a report writes amounts of money."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fairstats.errors import InputError
from fairstats.render.blocks import money


@dataclass(frozen=True)
class PayUnits:
    """The `currency` of the pay column, and the `period` that it is paid for. Either may be unknown."""

    currency: str | None = None
    period: str | None = None

    def __post_init__(self) -> None:
        for name, example in (("currency", "€"), ("period", "year")):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise InputError(f"{name} must be text such as {example!r}, not {value!r}.")

    def amount(self, amount: float, beside: float = 0.0) -> str:
        """Such as "£1,200" or "CHF 1,200"."""
        if self.currency is None or math.isnan(amount):
            return money(amount, beside)
        space = " " if self.currency[-1].isalpha() else ""
        return f"{'-' if amount < 0 else ''}{self.currency}{space}{money(abs(amount), beside)}"

    @property
    def per_period(self) -> str:
        """What follows an amount that is paid, such as " per year"."""
        return "" if self.period is None else f" per {self.period}"

    @property
    def facts(self) -> list[tuple[str, str]]:
        given = {"Currency": self.currency, "Pay period": self.period}
        return [(label, value) for label, value in given.items() if value]


PLAIN_UNITS = PayUnits()
