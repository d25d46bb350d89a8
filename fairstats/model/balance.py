"""Whether a model's predicted amounts add up to the actual ones, as a summary says it."""

from fairstats.render.blocks import fixed


def balance_facts(balance: float | None) -> list[tuple[str, str]]:
    """From the predicted total over the actual total on the training rows. Nothing if that is not known."""
    if balance is None:
        return []
    return [("Balance", f"{fixed(balance)}, the predicted total over the actual total")]
