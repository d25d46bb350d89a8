"""Columns, formulas, the storable design, and re-iterable sources of rows."""
