"""Real data sets to try fairstats on. Three are shipped, and eight download on first use."""

from fairstats.datasets.catalogue import Description, describe, load, names
from fairstats.datasets.celeba import load_celeba

__all__ = ["Description", "describe", "load", "load_celeba", "names"]
