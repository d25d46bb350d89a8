"""A lazy result declares the types that it turns out to have."""

import dask.dataframe as dd
import pandas as pd
from helpers import people

import fairstats as fs


def test_reasons_on_dask_are_text_even_where_a_partition_has_none(tmp_path):
    data = people(600)
    fit = fs.fair_glm("hired ~ x1 + x2 + job", data, sensitive="sex", select=0.5, favourable=True)
    data = data.iloc[fit.predict(data).argsort()].reset_index(drop=True)
    expected = fit.reasons(data).astype("string")
    lazy = fit.reasons(dd.from_pandas(data, npartitions=4))
    assert lazy.dtypes.equals(expected.dtypes)
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    lazy.to_parquet(tmp_path / "reasons")
    assert pd.read_parquet(tmp_path / "reasons").notna().sum().equals(expected.notna().sum())
    assert lazy["reason_1"].str.startswith("x").sum().compute() == expected["reason_1"].isin(["x1", "x2"]).sum()
