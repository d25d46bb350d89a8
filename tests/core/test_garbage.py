import gc

import pytest

import fairstats as fs


@pytest.mark.parametrize("enabled", [True, False])
def test_a_fit_leaves_the_collector_as_it_was_even_if_it_fails(enabled, wages):
    if not enabled:
        gc.disable()
    try:
        fs.fair_pca(wages, sensitive="gender", d=2)
        assert gc.isenabled() == enabled
        with pytest.raises(fs.InputError, match="missing in"):
            fs.fair_ols(
                "wage ~ age", wages.assign(age=wages.age.mask(wages.age > 60)), sensitive="gender", missing="raise"
            )
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
