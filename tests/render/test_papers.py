"""Tables that go into a paper."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import people

import fairstats as fs


@pytest.fixture
def models():
    data = people().assign(x2=lambda rows: rows.x2 * 1000)
    formula = "y ~ x1 + x2 + job"
    return {"ours": fs.fair_ols(formula, data, sensitive="sex", eps=0.01), "theirs": smf.ols(formula, data).fit()}


def test_terms_can_be_renamed_omitted_and_given_intervals(models):
    summary = fs.model_table(
        models, rename={"job": "Job", "x1": "Skill"}, omit=["Intercept", "x2", "sex"], intervals=True
    )
    table = summary.tables[0]
    assert list(table.index[:6:2]) == ["Skill", "Job: nurse", "Job: smith"]
    assert table.index[6].startswith("Bound")
    for name, model in models.items():
        assert table[name].iloc[1] == "[{:.3f}, {:.3f}]".format(*model.conf_int().loc["x1"])
    assert "Not shown: Intercept, x2, sex" in str(summary)
    with pytest.raises(fs.InputError, match="Did you mean 'job'"):
        fs.model_table(models, omit="jobs")


@pytest.mark.parametrize(("digits", "decimals"), [(None, 6), (2, 2)])
def test_every_coefficient_has_the_same_decimals(models, digits, decimals):
    cells = fs.model_table(models, digits=digits).tables[0].iloc[:10].to_numpy().ravel()
    assert {len(re.search(r"\.(\d+)", cell)[1]) for cell in cells} == {decimals}


@pytest.mark.parametrize("levels", range(12, 40, 3))
def test_a_page_of_latex_never_starts_with_a_standard_error(levels):
    data = people(1500).assign(level=np.arange(1500) % levels)
    latex = fs.model_table([fs.fair_ols("y ~ C(level)", data, sensitive="sex")]).as_latex()
    pages = [page.partition("\\bottomrule")[0].strip().splitlines() for page in latex.split("\\midrule")[1:]]
    assert all(not rows[0].startswith("&") and len(rows) <= 35 for rows in pages)


def test_users_text_stays_text_in_markdown():
    label = "a|b *c* <b>$x$</b> [l](u) @k"
    data = people().assign(job=lambda rows: rows.job.replace("smith", label))
    lines = fs.fair_ols("y ~ job", data, sensitive="sex").summary().as_markdown().splitlines()
    row = next(line for line in lines if "a\\|b" in line or "nurse" in line)
    assert len(re.findall(r"(?<!\\)\|", row)) == 8
    assert not any(re.search(r"(?<!\\)[<$@\[]", line) for line in lines)
