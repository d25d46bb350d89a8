"""Which of an attribute's groups are the men and the women, where its labels say so."""

from __future__ import annotations

from typing import NamedTuple

from fairstats.audit.reading.grouping import Attribute
from fairstats.data.columns import fold

# In English, German, French, Spanish, Italian, Dutch and the Scandinavian languages.
MEN = {"male", "males", "man", "men", "männlich", "mann", "männer", "homme", "hommes", "masculin", "hombre", "hombres"}
MEN |= {"masculino", "maschio", "uomo", "uomini", "maschile", "mannelijk", "mannen", "män", "mand", "mænd", "menn"}
WOMEN = {"female", "females", "woman", "women", "weiblich", "frau", "frauen", "femme", "femmes", "féminin", "mujer"}
WOMEN |= {"mujeres", "femenino", "femmina", "donna", "donne", "femminile", "vrouw", "vrouwen", "vrouwelijk", "kvinna"}
WOMEN |= {"kvinnor", "kvinde", "kvinder", "kvinne", "kvinner"}
# Initials for (men, women), and those that may stand beside them for people who are neither.
INITIALS = (("m", "f"), ("m", "w"), ("m", "v"), ("h", "f"), ("h", "m"))
OTHER_INITIALS = {"x", "d", "u", "o", "n"}


class Sexes(NamedTuple):
    """Positions among an attribute's labels."""

    men: int
    women: int


def sexes_of(attribute: Attribute) -> Sexes | None:
    """None unless the labels leave no doubt. A column of 0 and 1 says so by a name such as "female"."""
    labels = [fold(label) for label in attribute.labels]
    men = [position for position, label in enumerate(labels) if label in MEN]
    women = [position for position, label in enumerate(labels) if label in WOMEN]
    if len(men) == len(women) == 1:
        return Sexes(men[0], women[0])

    initials = {label for label in labels if isinstance(label, str) and len(label) == 1} - OTHER_INITIALS
    for man, woman in INITIALS:
        if initials == {man, woman}:
            return Sexes(labels.index(man), labels.index(woman))

    name = str(fold(attribute.name)).removeprefix("is_")
    if labels in ([0, 1], ["no", "yes"]) and name in MEN | WOMEN:
        return Sexes(1, 0) if name in MEN else Sexes(0, 1)
    return None
