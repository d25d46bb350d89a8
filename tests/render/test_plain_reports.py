import html
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import WAGE

import fairstats as fs
from fairstats.model import bounds_text
from fairstats.render import fonts

pytestmark = pytest.mark.usefixtures("quick_probes")


def words(path):
    page = re.sub(r"<style>.*?</style>|src=\"[^\"]*\"", "", path.read_text("utf-8"), flags=re.DOTALL)
    return html.unescape(page)


def results(wages, mortgages, personality):
    scores = {"outcome": "deny", "sensitive": "afam", "favourable": "no"}
    yield fs.fair_ols(WAGE, wages, sensitive="gender", eps=0)
    yield fs.fair_ols(WAGE, wages, sensitive="gender + age", eps={"gender": 0, "age": 0}, blind=True)
    yield fs.fair_ols(WAGE, wages, sensitive="gender", bounds=fs.MeanGap(0), blind=False)
    yield fs.fair_ols(WAGE, wages, sensitive="gender", eps=1)
    yield fs.fair_ols(WAGE, wages, sensitive="gender", eps=1, blind=False)
    yield fs.fair_glm("deny ~ pirat + lvrat", mortgages, sensitive="afam", eps=0)
    yield fs.fair_boost("deny ~ pirat + lvrat", mortgages, sensitive="afam")
    yield fs.fair_audit(
        mortgages,
        prediction="lvrat",
        sensitive="afam",
        outcome="deny",
        favourable="low",
        favourable_outcome="no",
        by="single",
    )
    yield fs.fair_compare(
        ["noisy", "lvrat"], mortgages.assign(noisy=mortgages.pirat + mortgages.index / 1e6), select=0.8, **scores
    )
    yield fs.fair_gap("np.log(wage) ~ education", wages, sensitive="gender")
    with pytest.warns(fs.FairstatsWarning, match="are discrete"):
        pca = fs.fair_pca(personality[:400], sensitive="gender", d=3, beta=np.inf)
    yield pca
    yield pca.audit()
    yield fs.fair_pca(personality[:400], sensitive="gender", d=3)
    yield fs.fair_glm("deny ~ pirat + lvrat", mortgages, sensitive="afam", select=0.8, favourable="no")


@pytest.mark.end_to_end
def test_each_opens_with_its_answer_and_a_picture_defines_its_terms_and_shows_no_rounding(
    wages, mortgages, personality, tmp_path
):
    for result in results(wages, mortgages, personality):
        page = words(result.report(tmp_path / "r.html"))
        first = page.split("</section>")[0]
        assert 1 <= first.split("<figure>")[0].count("<li>") <= 7
        assert first.count("<figure>") == 1
        assert not re.findall(r".{30}\de-(?:09|[1-9]\d)", page + str(result))
        for term, name in (("CoD", "CoD"), ("delta SP", "Delta SP"), ("RMSE", "RMSE"), ("mpact ratio", "Impact ratio")):
            if term in page:  # the definition follows the block that first uses it
                between = page[page.index(term) : page.index(f"<dfn>{name}:")]
                assert len(re.findall("</table>|</ul>|</figure>", between)) == 1


def test_a_model_in_logs_is_reported_in_money_and_percent(wages):
    fit = fs.fair_ols("np.log(wage) ~ education", wages, sensitive="gender", eps=1, blind=False)
    typical, findings = np.exp(np.log(wages.wage).groupby(wages.gender).mean()), " ".join(fit.audit().findings)
    assert f"is {typical['female']:.2f} for 'female', against {typical['male']:.2f}" in findings
    assert f"a gap of {typical['female'] / typical['male'] - 1:.1%}" in findings
    assert f"raises it by {np.expm1(fit.params.iloc[-1]):.1%}" in findings


def test_long_labels_stay_apart(wages):
    wages["unit"] = wages.region.map(
        "Department of Administrative Services, {} wing of the head office building".format
    )
    labels = [
        each.get_text() for each in fs.fair_audit(wages, prediction="wage", sensitive="unit").plot().get_yticklabels()
    ]
    assert ["south" in each for each in labels] == [False, True]


def test_a_script_that_no_font_has_names_one_to_install(wages, monkeypatch, tmp_path):
    monkeypatch.setattr(fonts, "_family_with", lambda code: None)
    audit = fs.fair_audit(
        wages.assign(sex=wages.gender.map({"female": "女性", "male": "पुरुष"})), prediction="wage", sensitive="sex"
    )
    with pytest.warns(fs.FairstatsWarning) as caught:
        audit.report(tmp_path / "r.html")
    assert {re.search("the font (.*?),", str(each.message))[1] for each in caught} == {
        "Noto Sans CJK",
        "Noto Sans Devanagari",
    }


def test_an_installed_font_stands_in(wages):
    label = "\U0001d49c"  # a script capital that STIX, which comes with matplotlib, has
    ax = fs.fair_audit(
        wages.assign(g=wages.gender.map({"female": label, "male": "b"})), prediction="wage", sensitive="g"
    ).plot()
    (tick,) = (each for each in ax.get_yticklabels() if label in each.get_text())
    assert ord(label) in fonts._characters(tick.get_fontfamily()[1])


def test_latex_takes_a_caption_and_a_label(wages):
    summary = fs.fair_ols(WAGE, wages, sensitive="gender").summary()
    assert r"\caption{Pay \& 5\%}\label{tab:pay_1}" in summary.as_latex("Pay & 5%", "tab:pay_1")
    alone = summary.as_latex(label="t", table=0)
    assert (alone.count(r"\begin{tabular}"), r"\caption{Coefficients}" in alone) == (1, True)
    with pytest.raises(fs.InputError, match="label"):
        summary.as_latex(label=r"a}\input{b")


def test_a_gap_of_zero_shows_as_zero_whichever_group_rounding_puts_behind(wages):
    fit = fs.fair_ols(WAGE, wages, sensitive="gender", bounds=fs.MeanGap(0), blind=False)._fit
    rounded = replace(fit, bounds=tuple(replace(each, value=5e-17) for each in fit.bounds))
    assert bounds_text.block(rounded).frame["achieved"].tolist() == [0, 0]
