from unittest.mock import patch

import numpy as np
import pytest
from helpers import fit_to, people
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.core import threads
from fairstats.data.parquet import Parquet


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


def passes(data, folder, **options):
    """How often a fit reads the response from a file of 20 row groups. The fit must be the frame's."""
    data.to_parquet(folder / "rows.parquet", row_group_size=len(data) // 20)
    with patch.object(Parquet, "reduce", autospec=True, side_effect=Parquet.reduce) as reduce:
        fit = fit_to(folder / "rows.parquet", **options)
    expected = fit_to(data, **options)
    assert list(fit.params.index) == list(expected.params.index)
    assert_allclose(np.c_[fit.params, fit.bse], np.c_[expected.params, expected.bse], 1e-9, 1e-12)
    assert (fit.nobs, fit.rsquared) == pytest.approx((expected.nobs, expected.rsquared))
    return sum("y" in call.args[0].names for call in reduce.call_args_list)


def test_a_plain_formula_reads_the_file_once(tmp_path):
    data = people(1000)
    data.loc[::9, "x1"] = np.nan
    assert passes(data, tmp_path) == 1
    assert passes(data.assign(w=data["w"] * 1.01**data.index), tmp_path, weights="w", ridge=5) == 1
    assert passes(data, tmp_path, formula="y ~ np.exp(x3) * job") == 2


@pytest.mark.parametrize("case", ["sorted", "late level", "empty start", "transform"])
def test_a_first_chunk_that_misleads_costs_only_a_pass(case, tmp_path):
    data = people(1000)
    changed = {
        "sorted": data.sort_values("sex"),
        "late level": data.assign(job=data["job"].mask(data.index > 960, "actor")),
        "empty start": data.assign(x1=data["x1"].mask(data.index < 120)),
        "transform": data,
    }[case]
    formula = "y ~ center(x1) + job" if case == "transform" else "y ~ x1 + job"
    assert passes(changed, tmp_path, formula=formula) >= 2


def test_a_spelling_is_chosen_from_all_rows_and_warned_of_once(tmp_path):
    data = people(1000)
    data.loc[:49, "job"] = data["job"].replace("nurse", "NURSE")
    with pytest.warns(fs.FairstatsWarning, match="NURSE") as caught:
        assert passes(data, tmp_path) == 2
    assert len(caught) == 2  # one for the file and one for the frame


def test_a_late_third_value_of_a_binary_response_is_refused(tmp_path):
    data = people(1000)
    data.assign(y=np.where(data.index < 990, 1 + data["hired"], 3)).to_parquet(
        tmp_path / "a.parquet", row_group_size=50
    )
    with pytest.raises(fs.InputError, match="binomial"):
        fs.fair_glm("y ~ x1", tmp_path / "a.parquet", sensitive="sex")
