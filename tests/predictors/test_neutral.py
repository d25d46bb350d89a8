import numpy as np
import pytest
from helpers import people

import fairstats as fs


def in_pairs(data):
    """With each combination of attributes held by two people or more, so that none is pooled."""
    return data.assign(**{name: data[name].to_numpy()[data.index // 2 * 2] for name in ("sex", "age")})


def literal(fit, new, training, attributes, weights=None):
    each = [fit.predict(new.assign(**row)) for row in training[attributes].to_dict("records")]
    return np.average(each, axis=0, weights=weights)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x1 + job", {}),
        ("y ~ x1 + x1:sex + x2:age", {}),
        ("y ~ x1 + x2", {"kernel": fs.Kernel("rff", n_components=20)}),
        ("hired ~ x1 + job", {"family": "binomial", "weights": "w"}),
        ("hired ~ x1 + x1:sex", {"family": "binomial"}),
        ("claims ~ x1 + x2", {"family": "poisson", "exposure": "hours"}),
    ],
)
def test_it_is_the_average_over_the_training_rows_attributes(formula, options, tmp_path):
    data = in_pairs(people(120).assign(age=lambda frame: frame.age.round()))
    function = fs.fair_glm if "family" in options else fs.fair_ols
    fit = function(formula, data, sensitive="sex + age", eps=1, blind=False, **options)
    new = people(5, seed=1).drop(columns=["sex", "age"]).set_axis(list("abcde"))
    expected = literal(fit, new, data, ["sex", "age"], data.w if "weights" in options else None)
    for model in (fit, fs.load(fit.save(tmp_path / "fit"))):
        found = model.predict(new, neutral=True)
        assert found.to_numpy() == pytest.approx(expected, rel=1e-10)
        assert list(found.index) == list("abcde")
    assert fit.predict(neutral=True).equals(fit.predict(data.assign(sex="unheard of", age=np.nan), neutral=True))


def test_a_continuous_attribute_with_a_band():
    data = people(300)
    fit = fs.fair_glm("hired ~ x1", data, sensitive="age + I(age >= 45) + sex", eps=1, blind=False)
    expected = literal(fit, data[:4], data, ["sex", "age"])
    assert fit.predict(data[:4], neutral=True).to_numpy() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("blind", [None, True])
def test_a_model_that_left_the_attributes_out_has_none(blind):
    data = people()
    fit = fs.fair_ols("y ~ x1", data, sensitive="sex", blind=blind, eps=1)
    with pytest.raises(fs.InputError, match="left the attributes out.*blind=False"):
        fit.predict(data, neutral=True)


def test_findings_say_how_far_two_otherwise_equal_people_differ(wages):
    fit = fs.fair_ols("wage ~ education", wages, sensitive="gender", eps=1, blind=False)
    (line,) = [line for line in fit.audit().findings if "differ only in" in line]
    assert f"{fit.params['gender[T.male]']:.3g}" in line
