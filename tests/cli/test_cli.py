import io
import os
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import WAGE
from numpy.testing import assert_allclose

import fairstats as fs
from fairstats.cli import main

pytestmark = pytest.mark.usefixtures("quick_probes")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, wages):
    monkeypatch.chdir(tmp_path)
    wages.to_csv("wages.csv", index=False)

    def run(*arguments):
        try:
            status = main(list(arguments))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def ols(file, *flags):
    """The plain fit would meet this bound, and would then show nothing of how the attributes were read."""
    blind = () if "--blind" in flags else ("--no-blind",)
    return "ols", WAGE, file, "--sensitive", "gender + age", "--eps", "0.05", *blind, *flags


def write(name, text, encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as handle:
        handle.write(text)


def titled(frame, name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="notes", index=False, header=False)
        pd.DataFrame([["Pay survey"]]).to_excel(book, sheet_name="pay", index=False, header=False)
        frame.to_excel(book, sheet_name="pay", index=False, startrow=2)


@pytest.mark.parametrize(
    ("name", "save", "flags"),
    [
        ("a.tsv", lambda frame, name: frame.to_csv(name, sep="\t", index=False), []),
        ("a.xlsx", lambda frame, name: frame.to_excel(name, index=False), []),
        ("a.parquet", lambda frame, name: frame.to_parquet(name), []),
        ("a.dta", lambda frame, name: frame.to_stata(name, write_index=False), []),
        ("A.CSV", lambda frame, name: frame.to_csv(name, index=False, encoding="utf-8-sig", lineterminator="\r\n"), []),
        ("a.csv", lambda frame, name: write(name, frame.to_csv(index=False).replace("\n", ",\n\n,,,,,,,,,,,\n")), []),
        ("a.csv", lambda frame, name: write(name, frame.to_csv(index=False).replace(",", ", ")), []),
        ("a.csv", lambda frame, name: frame.to_csv(name, sep=";", index=False), ["--sep", ";"]),
        (
            "a.csv",
            lambda frame, name: frame.to_csv(name, sep=";", decimal=",", index=False),
            ["--sep", ";", "--decimal", ","],
        ),
        ("a.tsv", lambda frame, name: frame.to_csv(name, sep="\t", decimal=",", index=False), ["--decimal", ","]),
        ("a.csv", lambda frame, name: write(name, "Pay survey\n" + frame.to_csv(index=False)), ["--skip-rows", "1"]),
        (
            "a.csv",
            lambda frame, name: write(name, "Pay survey,,,,,,,,,,\n" + frame.to_csv(index=False)),
            ["--skip-rows", "1"],
        ),
        (
            "a.csv",
            lambda frame, name: frame.assign(region="Süd").to_csv(name, index=False, encoding="cp1252"),
            ["--encoding", "cp1252"],
        ),
        ("a.csv", lambda frame, name: frame.to_csv(name, index=False, encoding="utf-16"), ["--encoding", "utf-16"]),
        ("a.xlsx", titled, ["--sheet", "pay", "--skip-rows", "2"]),
    ],
)
def test_files_as_people_save_them(run, wages, name, save, flags):
    save(wages, name)
    status, out, err = run(*ols(name, *flags))
    assert (status, out, err) == (
        0,
        f"{fs.fair_ols(WAGE, wages, sensitive='gender + age', eps=0.05, blind=False)}\n",
        "",
    )
    if flags:
        status, out, err = run(*ols(name))
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert flags[0] in err


def test_fit_save_and_predict(run, wages, tmp_path):
    assert (
        run(
            *ols(
                "wages.csv",
                "--blind",
                "--save",
                "m",
                "--report",
                "r.html",
                "--reference",
                "gender=male",
                "--bins",
                "age=40",
            )
        )[0]
        == 0
    )
    assert "40 and over" in (tmp_path / "r.html").read_text()
    new = wages[:3].drop(columns=["gender", "age"]).assign(id=["007", "NA", "=1+1"], sector=["other", "other", "space"])
    new.to_csv("new.csv", index=False)
    status, _, err = run("predict", "m", "new.csv", "--output", "out.csv")
    assert (status, "--unseen nan" in err, (tmp_path / "out.csv").exists()) == (1, True, False)
    status, out, err = run("predict", "m", "new.csv", "--unseen", "nan")
    table = pd.read_csv(io.StringIO(out), dtype={"id": str}, keep_default_na=False, na_values=[""])
    assert table["id"].tolist() == ["007", "NA", "'=1+1"]
    assert_allclose(table["prediction"], fs.load("m").predict(new, unseen="nan"))
    assert "1 of 3 rows" in err


def test_glm_pca_and_audit(run, mortgages, personality, tmp_path):
    mortgages.assign(code=(mortgages.deny == "no") + 1).to_csv("loans.csv", index=False)
    glm = run(
        "glm", "deny ~ pirat + lvrat", "loans.csv", "--sensitive", "afam", "--report", "g.html", "--favourable", "no"
    )
    assert glm[1] == f"{fs.fair_glm('deny ~ pirat + lvrat', mortgages, sensitive='afam')}\n"
    assert "when it is below" in (tmp_path / "g.html").read_text()
    for column, label in (("deny", "no"), ("code", "2")):
        assert (
            run(
                "audit",
                "loans.csv",
                "--prediction",
                column,
                "--favourable",
                label,
                "--sensitive",
                "afam",
                "--output",
                "a.csv",
            )[0]
            == 0
        )
        assert_allclose(pd.read_csv("a.csv")["rate"], (mortgages.deny == "no").groupby(mortgages.afam).mean())
    personality.to_csv("people.csv")
    status, _, err = run(
        "pca", "people.csv", "--sensitive", "gender", "--d", "2", "--scale", "--output", "s.csv", "--save", "p"
    )
    assert (status, "without a name" in err) == (0, True)
    expected = fs.fair_pca(personality, sensitive="gender", d=2, scale=True).scores
    assert_allclose(pd.read_csv("s.csv")[["PC1", "PC2"]], expected)
    assert run("predict", "p", "people.csv")[1] == (tmp_path / "s.csv").read_text()


def test_none_is_a_label_and_na_is_missing(run, wages):
    wages.assign(sector=wages.sector.replace({"other": "None"}), education=["NA", *wages.education[1:]]).to_csv(
        "a.csv", index=False
    )
    out = run(*ols("a.csv"))[1]
    assert "sector[T.None]" in out
    assert "533 used, 1 dropped" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (ols("absent.csv"), "no file absent.csv"),
        (("ols", WAGE, "wages.csv", "--sensitive", "age", "--eps", "2"), "eps must be"),
        (ols("wages.csv", "--eps", "x"), "invalid float"),
        (ols("wages.csv", "--save", "wages.csv"), "would overwrite"),
        (ols("wages.csv", "--report", "no/r.html"), "does not exist"),
        (ols("wages.csv", "--encoding", "klingon"), "--encoding"),
        (ols("wages.csv", "--sep", ";;"), "one character"),
        (ols("empty.csv"), "is empty"),
        (ols("empty.xlsx"), "Cannot read"),
        (ols("empty.sav"), "Save it as"),
        (("ols", "wage ~ educaton", "wages.csv", "--sensitive", "age"), "Did you mean 'education'"),
        (("ols", WAGE, "wages.csv"), "--sensitive"),
        (("audit", "wages.csv", "--prediction", "union", "--sensitive", "age"), "with --favourable"),
        (("predict", "wages.csv", "wages.csv"), "not a saved fairstats model"),
    ],
)
def test_errors_are_one_line(run, arguments, message):
    for name in ("empty.csv", "empty.xlsx", "empty.sav"):
        write(name, "")
    status, out, err = run(*arguments)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


@pytest.mark.end_to_end
def test_as_a_module():
    assert (
        subprocess.check_output([sys.executable, "-m", "fairstats", "--version"], text=True)
        == f"fairstats {fs.__version__}\n"
    )


def test_sensitive_may_be_repeated(run):
    repeated = run(
        "ols", WAGE, "wages.csv", "--sensitive", "gender", "--sensitive", "age", "--eps", "0.05", "--no-blind"
    )
    assert repeated == run(*ols("wages.csv"))


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--thousands", "."], "must differ"), (["--threshold", "0"], "needs --report")]
)
def test_flags_that_cannot_act_are_refused(run, flags, cause):
    status, _, error = run(*ols("wages.csv", *flags))
    assert status == 1
    assert cause in error


def test_predict_keeps_labels_that_look_like_numbers_and_the_decimal_mark(run, wages):
    wages = wages.assign(zone=(wages.age % 3).map({0: "02", 1: "2", 2: "x"}))
    fit = fs.fair_ols("wage ~ education + C(zone)", wages, sensitive="gender")
    fit.save("model")
    new = wages[wages.zone == "02"]
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    status, output, _ = run("predict", "model", "new.csv", "--sep", ";", "--decimal", ",")
    written = pd.read_csv(io.StringIO(output), sep=";", decimal=",")
    assert status == 0
    assert_allclose(np.c_[written.wage, written.iloc[:, -1]], np.c_[new.wage, fit.predict(new)])


def labelled_stata(frame, name):
    frame.to_stata(name, write_index=False, value_labels={"education": {-99: "Refused"}})


@pytest.mark.parametrize(
    ("name", "save", "code"),
    [
        ("a.csv", lambda frame, name: frame.to_csv(name, index=False), "-99"),
        ("a.xlsx", lambda frame, name: frame.to_excel(name, index=False), "-99"),
        ("a.parquet", lambda frame, name: frame.astype({"union": "category"}).to_parquet(name), "-99"),
        ("a.parquet", lambda frame, name: frame.convert_dtypes().set_axis([7] * len(frame)).to_parquet(name), "-99.0"),
        ("a.dta", lambda frame, name: frame.to_stata(name, write_index=False), "-99"),
        ("a.dta", lambda frame, name: frame.replace(-99, -9.9).astype({"education": "f4"}).to_stata(name), "-9.9"),
        ("a.dta", labelled_stata, "-99"),
        ("a.dta", labelled_stata, "Refused"),
    ],
)
def test_missing_codes_apply_in_every_format(run, wages, name, save, code):
    wages = wages.astype({"union": object})
    wages.loc[::25, "education"], wages.loc[1:3, "union"] = -99, "unknown"
    save(wages, name)
    codes = "--na", code, "--na", "unknown"
    assert run(*ols(name, *codes, "--save", "fit"))[0] == 0
    known = (wages.education != -99) & (wages.union != "unknown")
    expected, fit = fs.fair_ols(WAGE, wages[known], sensitive="gender + age", eps=0.05, blind=False), fs.load("fit")
    assert fit.nobs == 509
    assert_allclose(fit.params, expected.params, atol=1e-9)
    predicted = pd.read_csv(io.StringIO(run("predict", "fit", name, *codes)[1])).iloc[:, -1]
    assert_allclose(predicted, expected.fittedvalues.reindex(wages.index))


def test_several_sensitive_flags_take_names_as_they_stand(run, wages):
    wages.rename(columns={"gender": "Sex at birth"}).to_csv("a.csv", index=False)
    names = "--sensitive", "Sex at birth", "--sensitive", "age"
    assert run("ols", WAGE, "a.csv", *names, "--no-blind", "--save", "fit")[0] == 0
    assert_allclose(fs.load("fit").params, fs.fair_ols(WAGE, wages, sensitive="gender + age", blind=False).params)
    assert "Sex at birth:age" in run("audit", "a.csv", "--prediction", "wage", *names)[1]


@pytest.mark.parametrize(
    ("cell", "flags"),
    [
        ("9,999", ["--thousands", ",", "--na", "9999"]),
        ("9999", ["--thousands", ",", "--na", "9,999"]),
        ("-9,90", ["--decimal", ",", "--na=-9,9"]),
        ("-099", ["--na", "-99"]),
    ],
)
def test_a_missing_code_matches_by_value(run, wages, cell, flags):
    wages.assign(age=wages.age.astype(str).mask(wages.index < 10, cell)).to_csv(
        "a.tsv", sep="\t", index=False, decimal="," if "--decimal" in flags else "."
    )
    assert run(*ols("a.tsv", *flags, "--save", "fit"))[::2] == (0, "")
    assert_allclose(
        fs.load("fit").params, fs.fair_ols(WAGE, wages[10:], sensitive="gender + age", eps=0.05, blind=False).params
    )


def test_flags_that_do_nothing_are_named(run, wages):
    wages.assign(union=wages.union.astype(str).mask(wages.index < 9, "Unknown "), region="NA").to_csv("a.csv")
    _, out, err = run(*ols("a.csv", "--na=-99,-98", "--na", "unknown", "--sheet", "pay"))
    assert "525 used" in out
    expected = "'-99,-98' matches no cell", "'NA' is a label", "--sheet does not"
    assert [phrase for phrase in expected if phrase not in err] == []
    audit = "audit", "wages.csv", "--prediction", "wage", "--sensitive", "age"
    assert "more than once for 'age'" in run(*audit, "--bins", "age=40", "--bins", "age=60")[2]


def test_a_stata_number_with_a_few_labels_is_a_number(run, wages):
    labels = {"education": {-99: "Refused"}, "age": {64: "64 or over"}}
    wages.to_stata("a.dta", write_index=False, value_labels=labels)
    status, _, err = run(*ols("a.dta", "--save", "fit"))
    assert status == 0
    assert "'age = 64 or over'" in err
    assert_allclose(
        fs.load("fit").params, fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0.05, blind=False).params
    )


def test_advice_names_flags_and_leaves_the_users_text_alone(run, wages):
    wages.assign(union=wages.union.map({"yes": "a eps=1", "no": "b"})).to_csv("a.csv", index=False)
    error = run("audit", "a.csv", "--prediction", "union", "--sensitive", "gender")[2]
    assert "'a eps=1', 'b'. Say which is favourable, with --favourable." in error
    wages.assign(sector=wages.sector.replace("other", "x unseen=y")).to_csv("b.csv", index=False)
    run(*ols("wages.csv", "--save", "fit"))
    error = run("predict", "fit", "b.csv")[2]
    assert "did not see: 'x unseen=y'" in error
    assert "pass --unseen nan" in error


@pytest.mark.parametrize("writer", ["pandas", "named", "dask", "stata"])
def test_a_stored_index_is_no_predictor(run, wages, writer):
    rows, file = wages[["wage", "education", "gender"]].sample(frac=1, random_state=0), "rows.parquet"
    if writer == "dask":
        dd.from_pandas(rows, npartitions=2).to_parquet(file)
    elif writer == "stata":
        rows.to_stata(file := "rows.dta")
    else:
        rows.rename_axis("person" if writer == "named" else None).to_parquet(file)
    assert run("ols", "wage ~ .", file, "--sensitive", "gender", "--no-blind", "--save", "model")[0] == 0
    assert list(fs.load("model").params.index) == ["Intercept", "education", "gender[T.male]"]


@pytest.mark.parametrize("file", ["new.csv", "new.parquet"])
def test_long_identifiers_pass_through_unchanged(run, wages, file):
    new = wages[:3].assign(id=pd.array([2**62 + 1, None, 2**62 + 3], dtype="Int64"))
    new.to_csv(file, index=False) if file.endswith("csv") else new.to_parquet(file)
    run(*ols("wages.csv", "--save", "model"))
    written = pd.read_csv(io.StringIO(run("predict", "model", file)[1]), dtype=str, keep_default_na=False)
    assert written["id"].tolist() == [str(2**62 + 1), "", str(2**62 + 3)]


def test_a_file_without_a_header(run, wages):
    wages.to_csv("bare.csv", index=False, header=False)
    assert run(*ols("bare.csv", "--names", ",".join(wages))) == run(*ols("wages.csv"))
    assert "--names must give 11" in run(*ols("bare.csv", "--names", "a,b"))[2]


def test_both_spellings_of_favourable_and_several_labels(run, wages):
    audit = "audit", "wages.csv", "--sensitive", "gender", "--prediction", "occupation"
    status, output, _ = run(*audit, "--favorable", "management", "--favourable", "technical")
    expected = fs.fair_audit(wages, prediction="occupation", sensitive="gender", favourable=["management", "technical"])
    assert (status, output) == (0, expected.summary().as_text() + "\n")


def test_stata_codes_that_share_a_label_are_one_level(run, wages):
    codes = np.where(wages.gender == "male", 1, 2 + wages.index % 2)
    labels = {"gender": {1: "male", 2: "female", 3: "female"}}
    wages.assign(gender=codes).to_stata("coded.dta", write_index=False, value_labels=labels)
    status, _, errors = run(*ols("coded.dta", "--save", "model"))
    assert (status, "count as one level" in errors) == (0, True)
    assert fs.load("model").mse == pytest.approx(
        fs.fair_ols(WAGE, wages, sensitive="gender + age", eps=0.05, blind=False).mse
    )


@pytest.mark.end_to_end
def test_csv_on_standard_output_is_utf8_in_any_locale(run, wages):
    run(*ols("wages.csv", "--save", "model"))
    wages[:2].assign(name="Łukasz 李").to_csv("new.csv", index=False)
    command = [sys.executable, "-m", "fairstats", "predict", "model", "new.csv"]
    assert "Łukasz 李".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_an_output_inside_the_input_folder_is_refused(run, wages):
    wages.to_parquet("folder", partition_cols=["region"])
    status, _, errors = run(
        "audit", "folder", "--sensitive", "gender", "--prediction", "wage", "--output", "folder/a.csv"
    )
    assert (status, "inside the input folder" in errors) == (1, True)


def test_bounds_and_decisions(run, mortgages):
    mortgages.to_csv("loans.csv", index=False)
    formula = "deny ~ pirat + hirat + lvrat + chist + mhist + phist"
    flags = "--blind --impact-ratio 0.8 --select 0.8 --favourable no --reference afam=no --sign pirat=+ --save fit"
    status, out, _ = run("glm", formula, "loans.csv", "--sensitive", "afam", *flags.split(), "--report", "fit.html")
    fit = fs.fair_glm(
        formula, mortgages, sensitive="afam", blind=True, bounds=fs.ImpactRatio(0.8), select=0.8, favourable="no",
        reference={"afam": "no"}, signs={"pirat": "+"},
    )  # fmt: skip
    assert (status, out) == (0, f"{fit.summary()}\n")
    assert run("predict", "fit", "loans.csv", "--output", "out.csv")[0] == 0
    assert pd.read_csv("out.csv")["decision"].tolist() == fit.decide(mortgages).tolist()
    assert "Pass --select to" in run("glm", formula, "loans.csv", "--sensitive", "afam", "--impact-ratio", "0.8")[2]


def test_an_eps_for_each_attribute_and_neutral_predictions(run, wages):
    flags = "--sensitive gender --sensitive age --eps gender=0.01 --eps age=0.05 --legitimate sector --save fit"
    assert run("ols", WAGE, "wages.csv", *flags.split())[0] == 0
    assert run("predict", "fit", "wages.csv", "--neutral", "--output", "out.csv")[0] == 0
    fit = fs.fair_ols(WAGE, wages, sensitive="gender + age", eps={"gender": 0.01, "age": 0.05}, legitimate="sector")
    assert pd.read_csv("out.csv")["prediction"].tolist() == pytest.approx(fit.predict(neutral=True).tolist())


@pytest.mark.end_to_end
def test_boost_compare_and_search(run, mortgages):
    mortgages[::2].to_csv("old.csv", index=False)
    mortgages[1::2].to_csv("new.csv", index=False)
    decision = ["--sensitive", "afam", "--select", "0.8", "--favourable", "no"]
    flags = [
        "--impact-ratio",
        "0.8",
        "--params",
        "num_leaves=4",
        "--sign",
        "pirat=+",
        "--save",
        "trees",
        "--report",
        "trees.html",
    ]
    status, out, _ = run("boost", "deny ~ .", "old.csv", *decision, *flags)
    fit = fs.fair_boost(
        "deny ~ .", mortgages[::2], sensitive="afam", select=0.8, favourable="no", bounds=fs.ImpactRatio(0.8),
        params={"num_leaves": 4}, signs={"pirat": "+"},
    )  # fmt: skip
    assert (status, out) == (0, f"{fit.summary()}\n")
    assert run("predict", "trees", "new.csv", "--reasons", "2", "--output", "out.csv")[0] == 0
    decided = pd.read_csv("out.csv")
    assert decided["reason_1"].isna().tolist() == decided["decision"].tolist()
    models = ["--score", "lvrat", "--model", "trees", "--outcome", "deny", "--output", "both.csv"]
    assert run("compare", "new.csv", *decision, *models)[0] == 0
    both = fs.fair_compare({"lvrat": "lvrat", "trees": fit}, mortgages[1::2])
    assert_allclose(pd.read_csv("both.csv")["auc_diff"], both.performance["auc_diff"])
    flags = ["--incumbent", "lvrat", "--kinds", "linear", "--limits", "0.7", "0.8", "--report", "search.html"]
    status, out, _ = run("search", "deny ~ .", "old.csv", *decision, *flags)
    assert (status, "linear, limit 0.8" in out) == (0, True)
