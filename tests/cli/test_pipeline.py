import inspect
import json

import pandas as pd
import pytest

import fairstats as fs
from fairstats.cli import main
from fairstats.cli.parser import make_parser

pytestmark = pytest.mark.usefixtures("quick_probes")

AUDIT = ["audit", "loans.csv", "--prediction", "deny", "--favourable", "no", "--sensitive", "afam + single"]
# Where a flag's name is not the argument's.
FLAGS = {"data": "file", "bounds": "rate_gap", "intersections": "intersection"}


@pytest.fixture
def loans(mortgages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mortgages["p_black"] = 0.1 + 0.8 * (mortgages.afam == "yes")
    mortgages.to_csv("loans.csv", index=False)
    return mortgages


def printed(capsys):
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


@pytest.mark.parametrize("command", ["ols", "glm", "boost", "search", "compare", "pca", "audit", "gap"])
def test_every_argument_has_a_flag(command):
    (commands,) = (each.choices for each in make_parser()._actions if each.dest == "command")
    flags = {each.dest for each in commands[command]._actions}
    renamed = FLAGS | {"bounds": "recovery"} if command == "pca" else FLAGS
    assert {renamed.get(name, name) for name in inspect.signature(getattr(fs, f"fair_{command}")).parameters} <= flags
    assert {"title", "json"} <= flags


def test_json_has_the_function_s_figures_under_the_same_options(loans, capsys):
    flags = [
        "--min-share",
        "0.1",
        "--ratio-limit",
        "0.9",
        "--level",
        "0.8",
        "--by",
        "chist",
        "--controls",
        "pirat",
        "--intersection",
        "single:afam",
    ]
    assert main([*AUDIT, *flags, "--json"]) == 0
    options = {
        "min_share": 0.1,
        "ratio_limit": 0.9,
        "level": 0.8,
        "by": "chist",
        "controls": "pirat",
        "intersections": [("single", "afam")],
    }
    audit, found = (
        fs.fair_audit(loans, prediction="deny", favourable="no", sensitive="afam + single", **options),
        printed(capsys),
    )
    pd.testing.assert_frame_equal(pd.DataFrame(found["groups"]), audit.groups.reset_index(), check_dtype=False)
    assert (found["flagged"], found["findings"], len(found["strata"])) == (True, audit.findings, len(audit.strata))


@pytest.mark.parametrize(
    "command",
    [
        AUDIT,
        ["audit", "loans.csv", "--prediction", "deny", "--favourable", "no", "--probabilities", "race:Black=p_black"],
        ["glm", "deny ~ pirat + lvrat", "loans.csv", "--sensitive", "afam", "--eps", "1", "--favourable", "no"],
        [
            "compare",
            "loans.csv",
            "--score",
            "pirat",
            "--score",
            "lvrat",
            "--outcome",
            "deny",
            "--sensitive",
            "afam",
            "--select",
            "0.5",
            "--favourable",
            "no",
        ],
    ],
    ids=lambda command: command[0],
)
def test_a_flag_fails_the_check_and_the_files_are_still_written(loans, command, capsys):
    assert main([*command, "--fail-on-flag", "--json", "o.json", "--report", "r.html", "--title", "Q3 <check>"]) == 3
    assert "flagged" in capsys.readouterr().err
    with open("o.json") as file, open("r.html", encoding="utf-8") as page:
        assert json.load(file)["flags"]
        assert "<h1>Q3 &lt;check&gt;</h1>" in page.read()
    assert main([*command, "--fail-on-flag", "--ratio-limit", "0.001"]) == 0


def test_a_pay_gap_past_its_tolerance_fails_the_check(wages, tmp_path, capsys):
    wages.to_csv(path := str(tmp_path / "w.csv"), index=False)
    command = ["gap", path, "log(wage) ~ education", "--sensitive", "gender", "--fail-on-flag", "--json"]
    assert main(command) == 3
    assert printed(capsys)["flags"] == ["gender: female"]
    assert main([*command, "--tolerance", "0.3"]) == 0


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_local_law_144(loans, name, capsys):
    assert main([*AUDIT, "--local-law-144", "--output", name]) == 0
    assert "Local Law 144: by afam:single" in capsys.readouterr().out
    assert (pd.read_csv if name.endswith("csv") else pd.read_excel)(name)["applicants"].sum() == 3 * len(loans)


def test_kernel_settings_and_a_share_of_variance(loans, capsys):
    shared = ["loans.csv", "--sensitive", "afam", "--json"]
    assert (
        main(
            [
                "ols",
                "lvrat ~ pirat",
                *shared,
                "--kernel",
                "rff",
                "--gamma",
                "2",
                "--n-components",
                "7",
                "--kernel-on",
                "predictors",
                "--seed",
                "3",
            ]
        )
        == 0
    )
    assert (
        printed(capsys)["mse"]
        == fs.fair_ols("lvrat ~ pirat", loans, sensitive="afam", kernel=fs.Kernel("rff", "predictors", 2.0, 7, 3)).mse
    )
    assert main(["pca", *shared, "--formula", "pirat + hirat + lvrat", "--scale", "--d", "0.8", "--no-blind"]) == 0
    assert len(printed(capsys)["components"]) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--title", "x"], "needs --report"), (["--sex", "afam"], "--local-law-144"), (["--json", "o.csv"], ".json")],
)
def test_idle_flags_are_refused(loans, flags, message, capsys):
    assert main([*AUDIT, *flags]) == 1
    assert message in capsys.readouterr().err
