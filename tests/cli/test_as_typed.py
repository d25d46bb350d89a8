import csv
import json

import pandas as pd
import pytest

import fairstats as fs
from fairstats.cli import main
from fairstats.cli.parser import parse

FORMULA = "log(wage) ~ education"
GAP = ["gap", "w.csv", FORMULA, "--sensitive", "gender"]
OLS = ["ols", FORMULA, "w.csv", "--sensitive", "gender"]
AUDIT = ["audit", "w.csv", "--prediction", "wage", "--favourable", "high", "--sensitive", "gender"]


@pytest.fixture
def run(wages, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wages.to_csv("w.csv", index=False)

    def run(*arguments):
        try:
            status = main(list(arguments))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "flag"),
    [(GAP, "--by"), (GAP, "--cluster"), (AUDIT, "--by"), (AUDIT, "--controls"), (OLS, "--legitimate")],
)
def test_columns_given_one_by_one_are_all_used(run, command, flag):
    together = run(*command, flag, "occupation + sector")
    assert together[0] == 0
    assert run(*command, flag, "occupation", flag, "sector") == together
    assert run(*command, flag, "sector") != together


@pytest.mark.parametrize(
    "flags",
    [
        ["--weights", "age", "--weights", "education"],
        ["--seed", "0", "--seed", "1"],
        ["--eps", "0.01", "--eps", "0.5"],
        ["--mean-gap", "0.01", "--mean-gap", "0.5"],
        ["--blind", "--no-blind"],
    ],
)
def test_a_second_value_for_one_setting_is_refused(run, flags):
    status, out, err = run(*OLS, *flags)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert flags[0] in err


def test_lists_add_up_and_the_same_value_may_be_repeated():
    flags = parse(["predict", "m", "w.csv", "--times", "1", "2", "--times", "3", "--sep", ";", "--sep", ";"])
    assert (flags.times, flags.sep) == ([1, 2, 3], ";")


@pytest.mark.parametrize("command", [GAP, OLS])
def test_the_formula_may_follow_a_flag(run, command):
    name = command[0]
    assert run(name, "w.csv", "--sensitive", "gender", FORMULA) == run(*command)
    assert run(name, FORMULA, "--sensitive", "gender", "w.csv") == run(*command)
    assert json.loads(run(name, "--sensitive", "gender", "--json", FORMULA, "w.csv")[1])["nobs"] == 534
    assert run(*command, "stray")[0] == 2


def test_whole_lines_in_one_column_get_advice_that_works(run, wages):
    header, *lines = wages.to_csv(index=False).splitlines()
    pd.DataFrame({header: lines}).to_excel("a.xlsx", index=False)
    pd.DataFrame({header: lines}).to_csv("a.csv", index=False, quoting=csv.QUOTE_ALL)
    for name in ("a.xlsx", "a.csv"):
        status, _, err = run("gap", name, *GAP[2:])
        assert (status, "Text to Columns" in err, "--sep" in err) == (1, True, False)


def test_a_name_that_is_too_long_is_one_line(run, wages):
    name = "a" * 300
    commands = [
        ["gap", f"{name}.csv", *GAP[2:]],
        [*GAP, "--output", f"{name}.xlsx"],
        [*OLS, "--save", f"{name}/m"],
        ["predict", name, "w.csv"],
    ]
    for command in commands:
        status, _, err = run(*command)
        assert (status, err.count("\n"), name in err) == (1, 1, True)
    fit = fs.fair_ols(FORMULA, wages, sensitive="gender")
    for call in (fit.save, fit.report, fs.load):
        with pytest.raises(fs.InputError, match=name):
            call(name)


def test_a_name_may_start_with_a_tilde(run, wages, tmp_path):
    (tmp_path / "~draft.csv").write_text(wages.to_csv(index=False))
    assert run("gap", "~draft.csv", *GAP[2:]) == run(*GAP)
