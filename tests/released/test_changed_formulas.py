"""A saved model predicts as it did, even if its formula would now be read another way."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import columns, r_squared
from numpy.testing import assert_allclose

import fairstats as fs

FOLDER = Path(__file__).parent / "changed-formulas"
ROWS = pd.read_csv(FOLDER / "predictions.csv")

pytestmark = pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")


@pytest.mark.parametrize("name", ["position", "precedence", "scale", "response", "attribute"])
def test_a_saved_model_keeps_its_meaning(name, tmp_path):
    loaded = fs.load(FOLDER / f"{name}.fairstats")
    again = fs.load(loaded.save(tmp_path / "again"))
    assert_allclose(loaded.predict(ROWS), ROWS[name], rtol=1e-12)
    assert_allclose(again.predict(ROWS), ROWS[name], rtol=1e-12)
    attribute = "g" if name == "attribute" else "s"
    assert loaded.audit(ROWS).cod == pytest.approx(r_squared(ROWS[name], columns(attribute, ROWS)))


def test_the_saved_models_have_the_old_meanings():
    """Or the test above would show nothing."""
    position = fs.load(FOLDER / "position.fairstats").params
    assert "relevel(g, ref=2)[T.b]" in position  # today "b" is the reference
    response = fs.load(FOLDER / "response.fairstats").predict(ROWS)
    assert response.mean() == pytest.approx((ROWS.left == "yes").mean(), abs=1e-3)  # today it is the chance of "no"
