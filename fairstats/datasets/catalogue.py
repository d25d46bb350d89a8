"""The data sets, where they come from, and how they are fetched."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairstats.errors import FairstatsError, check_choice, require

BASE_URL = "https://raw.githubusercontent.com/"


@dataclass(frozen=True)
class Description:
    """A data set's usual `formula` and `sensitive` attributes, its `source`, and its `terms` of use.

    One that has a `sha256` downloads, as `file` from a `folder` on GitHub.
    """

    formula: str
    sensitive: str
    source: str
    terms: str
    file: str
    sha256: str | None = None
    folder: str = "cran/fairml/f1dac101d2f9f5a47f7a5ce3140a381b75325866/data/"


_AER = "GPL-2 or GPL-3, as the R package AER (Kleiber and Zeileis)"
_FAIRML = "As prepared in the R package fairml 0.8 (Marco Scutari, MIT); the original source's terms also apply"

CATALOGUE = {
    "wages": Description(
        formula="wage ~ education + occupation + sector + union",
        sensitive="gender + age",
        source="US Current Population Survey, May 1985; Berndt (1991). AER's CPS1985",
        terms=_AER,
        file="wages.csv",
    ),
    "mortgages": Description(
        formula="deny ~ .",
        sensitive="afam",
        source="Boston mortgage applications; Munnell, Tootell, Browne and McEneaney (1996). AER's HMDA",
        terms=_AER,
        file="mortgages.csv",
    ),
    "personality": Description(
        formula=". - education - age",
        sensitive="gender",
        source="SAPA project, spring 2010; Revelle, Wilt and Rosenthal (2010). psych's bfi",
        terms="GPL-2 or later, as the R package psych (Revelle)",
        file="personality.csv",
    ),
    "communities": Description(
        formula="ViolentCrimesPerPop ~ . - state - county - fold",
        sensitive="racepctblack + PctForeignBorn",
        source="UCI Communities and Crime",
        terms=_FAIRML,
        file="communities.and.crime.rda",
        sha256="e877e4ba53d51d386be39b1c50ddbb3e6b656820a2e8f51dff64afdd5a612437",
    ),
    "compas": Description(
        formula="two_year_recid ~ .",
        sensitive="sex + race",
        source="ProPublica",
        terms=_FAIRML,
        file="compas.rda",
        sha256="d79bf5bf760746177b43bc838bc50b361c585cb1e0a021297f90d31c11ebf374",
    ),
    "nlsy": Description(
        formula="income90 ~ . - income96 - income06",
        sensitive="gender + age",
        source="US Bureau of Labor Statistics",
        terms=_FAIRML,
        file="national.longitudinal.survey.rda",
        sha256="55f24894ec3a091de48ed67218bdef93199f2a0c7917b9ff8af31ef744a727e7",
    ),
    "lsac": Description(
        formula="ugpa ~ .",
        sensitive="race1 + age",
        source="Law School Admission Council",
        terms=_FAIRML,
        file="law.school.admissions.rda",
        sha256="d270972df4787b2da3650f01e9176be53cdbcef2fd3032c8045a2a8d029c4308",
    ),
    "adult": Description(
        formula="income ~ .",
        sensitive="sex + race",
        source="UCI Adult",
        terms=_FAIRML,
        file="adult.rda",
        sha256="2b111fe89665a1bb49630ba8f90ab92c07981e618135cdb80ded1b309ca85b32",
    ),
    "hmda": Description(
        formula="high_priced ~ . - sex - age",
        sensitive="race + ethnicity",
        source=(
            "US Home Mortgage Disclosure Act data, as prepared for a George Washington University course "
            "(jphall663/GWU_rml)"
        ),
        terms="CC BY 4.0. Each set of flags for an attribute is made one column",
        file="hmda_train_preprocessed.zip",
        sha256="74b1c145b692f7f97814ddab2989b4ade7a5f4c384c3f8c0f84ae482f226add8",
        folder="jphall663/GWU_rml/040d569878b36408ebb94b6d408661e330754f65/assignments/data/",
    ),
    "census_pay": Description(
        formula="np.log(salary) ~ age + education_level + hours_worked + weeks_worked + economic_region",
        sensitive="sex + race",
        source="American Community Survey, US government employees. fairadapt's gov_census",
        terms="GPL-3 or later, as the R package fairadapt",
        file="gov_census.rda",
        sha256="0f2d33f3c66e42f49c6046d0b186bf58ae348e276f9a4055d269b2e13bbb5eef",
        folder="cran/fairadapt/09623751b9d21f2111e91afbb48c5b900c2bf15f/data/",
    ),
    "motor": Description(
        formula="nclaims ~ coverage + ageph + bm + power + agec + fuel",
        sensitive="sex",
        source="A Belgian motor liability portfolio of 1997, whose exposure in years is expo. CASdatasets' beMTPL97",
        terms="GPL-2 or later, as the R package CASdatasets",
        file="beMTPL97.rda",
        sha256="955a821a7a693bf18076c425e4d5a5a99889f3c89e1fbd99eca6239c11e963a6",
        folder="dutangc/CASdatasets/dbac69aca3dc8dc872a744e20b94c60c06cbd440/data/",
    ),
}

# hmda has a flag for each group, and all of an attribute's flags are empty where it is unknown.
_HMDA_FLAGS = {
    "race": {
        "white": "White",
        "black": "Black",
        "asian": "Asian",
        "amind": "American Indian",
        "hipac": "Pacific Islander",
    },
    "ethnicity": {"non_hispanic": "Not Hispanic", "hispanic": "Hispanic"},
    "sex": {"male": "Male", "female": "Female"},
    "age": {"agelt62": "Under 62", "agegte62": "62 and over"},
}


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
        "compas", "nlsy", "lsac", "adult", "hmda", "census_pay" or "motor". Downloads go to the folder that the
        environment variable ``FAIRSTATS_DATA`` names, or else to the user's cache.

    Examples
    --------
    >>> import fairstats as fs
    >>> fs.datasets.load("wages").shape
    (534, 11)
    """
    description = describe(name)
    if description.sha256 is None:
        return pd.read_csv(Path(__file__).with_name("data") / description.file)
    path = _download(name, description)
    return _read_hmda(path) if name == "hmda" else _read_r(path, name)


def _download(name: str, description: Description) -> str:
    """The path of the data set's file, which is fetched unless it is there already and has the right hash."""
    pooch = require("pooch", "datasets", f"The {name} data")
    url = BASE_URL + description.folder + description.file
    folder = Path(os.environ.get("FAIRSTATS_DATA") or pooch.os_cache("fairstats")).expanduser()
    try:
        return str(pooch.retrieve(url, f"sha256:{description.sha256}", description.file, folder))
    except (OSError, ValueError) as error:
        reason = "it does not match its hash" if isinstance(error, ValueError) else type(error).__name__
        raise FairstatsError(
            f"Could not download {url} into {folder} ({reason}). Put the file there yourself, "
            "or set FAIRSTATS_DATA to a folder that has it."
        ) from error


def _read_hmda(path: str) -> pd.DataFrame:
    """With one column for each attribute, in place of its flags."""
    frame = pd.read_csv(path).drop(columns="row_id")
    for attribute, labels in _HMDA_FLAGS.items():
        flags = frame[list(labels)].to_numpy() == 1
        codes = np.where(flags.any(axis=1), flags.argmax(axis=1), -1)
        frame[attribute] = pd.Categorical.from_codes(codes, list(labels.values()))
        frame = frame.drop(columns=list(labels))
    return frame


def _read_r(path: str, name: str) -> pd.DataFrame:
    rdata = require("rdata", "datasets", f"The {name} data")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unknown encoding")  # the files are ASCII but do not say so
        warnings.filterwarnings("ignore", "Missing constructor")  # a data.table is read as the data frame that it is
        (frame,) = rdata.read_rda(path).values()
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.rename_categories([str(level) for level in frame[column].cat.categories])
    return frame.rename(columns=str).reset_index(drop=True)
