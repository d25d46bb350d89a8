"""The data sets, where they come from, and how they are fetched."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fairstats.errors import FairstatsError, check_choice, require

BASE_URL = "https://raw.githubusercontent.com/cran/fairml/f1dac101d2f9f5a47f7a5ce3140a381b75325866/data/"


@dataclass(frozen=True)
class Description:
    """A data set's usual `formula` and `sensitive` attributes, its `source`, and its `terms` of use."""

    formula: str
    sensitive: str
    source: str
    terms: str
    file: str
    sha256: str | None = None


_AER = "GPL-2 or GPL-3, as the R package AER (Kleiber and Zeileis)"
_FAIRML = "As prepared in the R package fairml 0.8 (Marco Scutari, MIT); the original source's terms also apply"

CATALOGUE = {
    "wages": Description(
        "wage ~ education + occupation + sector + union", "gender + age",
        "US Current Population Survey, May 1985; Berndt (1991). AER's CPS1985", _AER, "wages.csv",
    ),
    "mortgages": Description(
        "deny ~ .", "afam",
        "Boston mortgage applications; Munnell, Tootell, "
        "Browne and McEneaney (1996). AER's HMDA", _AER, "mortgages.csv",
    ),
    "personality": Description(
        ". - education - age", "gender",
        "SAPA project, spring 2010; Revelle, Wilt and Rosenthal (2010). psych's bfi",
        "GPL-2 or later, as the R package psych (Revelle)", "personality.csv",
    ),
    "communities": Description(
        "ViolentCrimesPerPop ~ . - state - county - fold", "racepctblack + PctForeignBorn", "UCI Communities and Crime",
        _FAIRML, "communities.and.crime.rda", "e877e4ba53d51d386be39b1c50ddbb3e6b656820a2e8f51dff64afdd5a612437",
    ),
    "compas": Description(
        "two_year_recid ~ .", "sex + race", "ProPublica",
        _FAIRML, "compas.rda", "d79bf5bf760746177b43bc838bc50b361c585cb1e0a021297f90d31c11ebf374",
    ),
    "nlsy": Description(
        "income90 ~ . - income96 - income06", "gender + age", "US Bureau of Labor Statistics",
        _FAIRML, "national.longitudinal.survey.rda", "55f24894ec3a091de48ed67218bdef93199f2a0c7917b9ff8af31ef744a727e7",
    ),
    "lsac": Description(
        "ugpa ~ .", "race1 + age", "Law School Admission Council",
        _FAIRML, "law.school.admissions.rda", "d270972df4787b2da3650f01e9176be53cdbcef2fd3032c8045a2a8d029c4308",
    ),
    "adult": Description(
        "income ~ .", "sex + race", "UCI Adult",
        _FAIRML, "adult.rda", "2b111fe89665a1bb49630ba8f90ab92c07981e618135cdb80ded1b309ca85b32",
    ),
}  # fmt: skip


def names() -> list[str]:
    """The names that `load` takes."""
    return list(CATALOGUE)


def describe(name: str) -> Description:
    """A data set's usual model, source and terms."""
    check_choice("name", name, CATALOGUE)
    return CATALOGUE[name]


def load(name: str) -> pd.DataFrame:
    """Load a data set.

    Parameters
    ----------
    name : str
        Shipped: "wages", "mortgages" or "personality". Downloaded once and checked by hash: "communities",
        "compas", "nlsy", "lsac" or "adult". Downloads go to the folder that the environment variable
        ``FAIRSTATS_DATA`` names, or else to the user's cache.

    Examples
    --------
    >>> import fairstats as fs
    >>> fs.datasets.load("wages").shape
    (534, 11)
    """
    entry = describe(name)
    if entry.sha256 is None:
        return pd.read_csv(Path(__file__).with_name("data") / entry.file)
    pooch, rdata = (require(module, "datasets", f"The {name} data") for module in ("pooch", "rdata"))
    folder = Path(os.environ.get("FAIRSTATS_DATA") or pooch.os_cache("fairstats")).expanduser()
    try:
        path = pooch.retrieve(BASE_URL + entry.file, f"sha256:{entry.sha256}", entry.file, folder)
    except (OSError, ValueError) as error:
        reason = "it does not match its hash" if isinstance(error, ValueError) else type(error).__name__
        raise FairstatsError(
            f"Could not download {BASE_URL + entry.file} into {folder} ({reason}). Put the file there yourself, "
            "or set FAIRSTATS_DATA to a folder that has it."
        ) from error
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unknown encoding")  # the files are ASCII but do not say so
        (frame,) = rdata.read_rda(path).values()
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.rename_categories([str(level) for level in frame[column].cat.categories])
    return frame.rename(columns=str).reset_index(drop=True)
