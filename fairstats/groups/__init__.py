"""The rules that audits, bounds, comparisons and pay gaps share, so that their verdicts agree."""
