"""An audit compares what it claims to, and says what it could not."""

import numpy as np
import pandas as pd
import pytest
from helpers import columns, people, r_squared, text
from numpy.testing import assert_allclose

import fairstats as fs


@pytest.mark.parametrize(("favoured", "flagged"), [(600, False), (599, True)])
def test_exactly_four_fifths_is_not_below_it(favoured, flagged):
    data = pd.DataFrame({"sex": list("ffmm"), "hired": [1, 0, 1, 0], "n": [favoured, 1000 - favoured, 750, 250]})
    audit = fs.fair_audit(data, prediction="hired", sensitive="sex", counts="n", favourable=1)
    assert audit.groups["flag"].any() == flagged
    assert not any("within what chance" in line for line in audit.findings)


def test_an_intersection_takes_its_attributes_references():
    audit = fs.fair_audit(
        people(), prediction="y", sensitive="sex + job", reference={"sex": "f", "job": "clerk"}, favourable="high"
    )
    groups = audit.groups.loc["sex:job"]
    assert list(groups.index[groups["reference"]]) == ["f & clerk"]
    assert_allclose(groups["impact_ratio"], groups["rate"] / groups.loc["f & clerk", "rate"])


def test_untested_intersections_and_unscored_rows_are_counted_by_group():
    data = people(1000)
    data = data.drop(data.query("sex == 'f' and job == 'smith'").index[5:])
    data.loc[data.query("sex == 'f' and job == 'nurse'").index[:40], "y"] = np.nan
    audit = fs.fair_audit(data, prediction="y", sensitive="sex + job", favourable="high")
    assert audit.unscored["n"].to_dict() == {("job", "nurse"): 40, ("sex", "f"): 40}
    assert audit.unscored.loc[("sex", "f"), "share"] == pytest.approx(40 / (data.sex == "f").sum())
    assert "'sex:job: f & smith' (rows: 5)" in text(audit)
    assert "sex: f (40," in text(audit)


def test_the_findings_of_a_score_lead_with_the_mean_gap(wages):
    means = wages.groupby("gender").wage.mean()
    first = fs.fair_audit(wages, prediction="wage", sensitive="gender", favourable="high").findings[0]
    assert f"a gap of {means['female'] - means['male']:.2f} (95% interval" in first
    assert "chance" not in first


def test_a_poisson_audit_compares_rates():
    data = people(1000).assign(hours=lambda data: data.hours * np.where(data.sex == "f", 2, 1))
    fit = fs.fair_glm("claims ~ x1 + x2", data, sensitive="sex", family="poisson", exposure="hours", eps=1, blind=False)
    rates = (fit.fittedvalues / data.hours).groupby(data.sex).mean()
    assert_allclose(fit.audit().groups["mean"], rates)
    assert "rates for one unit of exposure" in text(fit.audit())
    counts = fs.fair_glm("I(claims // 5) ~ x1", data, sensitive="sex", family="poisson")
    assert counts.fittedvalues.max() < 1
    assert "(expected counts)" in text(counts.audit())


def test_outcomes_of_the_approved_alone_give_no_error_rates():
    data = people(2000).assign(approved=lambda data: data.x1 > 0)
    data["repaid"] = data.hired.astype(float).where(data.approved)
    audit = fs.fair_audit(
        data, prediction="approved", outcome="repaid", sensitive="sex", favourable=True, favourable_outcome=1
    )
    assert audit.attributes["delta_eo"].isna().all()
    assert audit.groups["tpr"].isna().all()
    assert "cannot be estimated" in text(audit)


def test_the_disparity_that_an_offset_carries_is_shown():
    data = people(1000).assign(prior=lambda data: 2.0 * (data.sex == "m") + data.x3 / 10)
    with pytest.warns(fs.FairstatsWarning, match="offset carries a disparity"):
        fit = fs.fair_glm("hired ~ x1 + x2", data, sensitive="sex", offset="prior", eps=0)
    whole = r_squared(fit.predict(which="linear"), columns("sex", data))
    assert fit.cod_with_offset == pytest.approx(whole)
    assert f"With the offset: {whole:.4f}" in text(fit)


def test_findings_tell_of_the_flagged_group_among_like_people_and_of_no_reversal_by_chance():
    """Group c differs from a by chance, one way within jobs and the other way overall. Group d is the clearest."""
    cells = [
        ("a", 600, 400, 0.7, 0.5),
        ("b", 500, 500, 0.5, 0.3),
        ("c", 400, 600, 0.71, 0.52),
        ("d", 9000, 6000, 0.82, 0.65),
    ]
    data = pd.DataFrame(
        [
            (group, job, hired, round(n * (rate if hired else 1 - rate)))
            for group, *sizes, first, second in cells
            for job, n, rate in zip("xy", sizes, (first, second), strict=True)
            for hired in (0, 1)
        ],
        columns=["group", "job", "hired", "n"],
    )
    audit = fs.fair_audit(
        data, prediction="hired", sensitive="group", by="job", counts="n", reference={"group": "a"}, favourable=1
    )
    assert audit.groups.loc[("group", "c"), "odds_ratio"] < 1 < audit.groups.loc[("group", "c"), "adjusted_odds_ratio"]
    adjusted = [line for line in audit.findings if line.startswith("Allowing for")]
    assert "'b' is 20.0 points below" in adjusted[0]
    assert "reverses" not in text(audit)


def test_findings_tell_of_a_gap_in_error_rates():
    data = pd.DataFrame({"sex": list("ffffmmmm"), "good": [1, 1, 0, 0] * 2, "hired": [1, 0] * 4})
    counts = [240, 160, 120, 280, 320, 80, 124, 276]
    audit = fs.fair_audit(
        data, prediction="hired", outcome="good", sensitive="sex", counts=counts, favourable=1, favourable_outcome=1
    )
    (line,) = [line for line in audit.findings if line.startswith("Among people whose outcome")]
    assert "was favourable, by sex, 60% of 'f' get a favourable prediction, against 80% of 'm': a gap of -20.0" in line
