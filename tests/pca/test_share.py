import re

import numpy as np
import pandas as pd
import pytest
import scipy.linalg

import fairstats as fs


@pytest.mark.parametrize("d", [0.5, 1])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(70, 3), (7, 20)])
def test_constant_columns_are_named_as_the_cause(d, scale, shape):
    data = pd.DataFrame(np.full(shape, 0.1)).add_prefix("x").assign(s=np.arange(shape[0]) % 2)
    with pytest.raises(fs.InputError, match="constant"):
        fs.fair_pca(data, sensitive="s", d=d, scale=scale)


def test_a_share_out_of_reach_gives_the_most_that_can_be_kept():
    values = np.random.default_rng(0).normal(size=(300, 11))
    values[:, 3:6] += values[:, :3]
    data = pd.DataFrame(values, columns=list("abcdefghijk"))
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    uncorrelated = scipy.linalg.null_space(standard[:, :3].T @ standard[:, 3:])
    expected = 100 * (standard[:, 3:] @ uncorrelated).var(axis=0).sum() / 8

    with pytest.raises(fs.InputError, match="out of reach") as caught:
        fs.fair_pca(data, sensitive="a + b + c", d=0.999, scale=True)
    stated = float(re.search(r"([\d.]+)%", str(caught.value))[1])
    assert expected - 0.1 < stated <= expected
    assert fs.fair_pca(data, sensitive="a + b + c", d=stated / 100, scale=True).scores.shape[1] == 5
