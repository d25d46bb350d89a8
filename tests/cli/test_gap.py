import pandas as pd
import pytest

import fairstats as fs
from fairstats.cli import main

FORMULA = "log(pay) ~ education | occupation"


@pytest.fixture
def staff(wages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return wages.assign(pay=(wages.wage * 2000).round(), id=[f"{at:04d}" for at in wages.index])


@pytest.mark.parametrize("start", [["pay.xlsx", FORMULA], [FORMULA, "pay.xlsx"], ["pay.xlsx", "--formula", FORMULA]])
@pytest.mark.end_to_end
def test_the_whole_job(staff, start, capsys):
    staff.to_excel("pay.xlsx", index=False)
    outputs = ["--report", "r.html", "--output", "all.xlsx", "--people", "o.xlsx", "--identify", "id"]
    assert (
        main(["gap", *start, "--sensitive", "gender", "--by", "sector", "--target", "0.05", "--cap", "none", *outputs])
        == 0
    )
    plan = fs.fair_gap(FORMULA, staff, sensitive="gender").raises(0.05, cap=None)
    assert f"{plan.cost:,.0f}" in capsys.readouterr().out
    assert list(pd.read_excel("o.xlsx", "Raises", dtype=str)["person"]) == list(staff.id[plan.raises > 0])


@pytest.mark.parametrize("name", ["pay.csv", "pay.xlsx"])
def test_a_currency_sign_gets_its_flag_and_then_the_clean_result(staff, name, capsys):
    typed = staff.assign(pay=staff.pay.map("${:,.0f}".format))
    if name.endswith("csv"):
        typed.to_csv(name, index=False)
    else:
        typed.assign(pay=typed.pay.astype(object).mask(staff.index % 2 == 0, staff.pay)).to_excel(name, index=False)
    command = ["gap", name, FORMULA, "--sensitive", "gender"]
    assert main(command) == 1
    assert "--currency" in capsys.readouterr().err
    assert main([*command, "--currency", "$"]) == 1
    assert "--thousands" in capsys.readouterr().err
    assert main([*command, "--currency", "$", "--thousands", ","]) == 0
    assert capsys.readouterr().out.strip() == str(fs.fair_gap(FORMULA, staff, sensitive="gender")).strip()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--cap", "0.1"], "needs --target"), (["--identify", "id"], "needs --people"), (["--output", "o.csv"], ".xlsx")],
)
def test_idle_flags_are_refused(staff, flags, message, capsys):
    staff.to_csv("pay.csv", index=False)
    assert main(["gap", "pay.csv", FORMULA, "--sensitive", "gender", *flags]) == 1
    assert message in capsys.readouterr().err
