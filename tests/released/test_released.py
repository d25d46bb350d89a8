"""The two promises: programs written against a release keep working, and so do the models that it saved.

Each folder here was written by pin.py from the commit that names it, and is never rewritten. The exceptions below
are the changelog's breaks, and each covers only what that break moved.
"""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import columns, r_squared
from numpy.testing import assert_allclose
from released.pin import HERE, MODELS, figures, read_rows, squash, table_columns  # noqa: F401

import fairstats as fs

RELEASES = sorted(path.parent for path in HERE.glob("*/rows.csv"))
SAVED = sorted(path for folder in RELEASES for path in folder.glob("*.fairstats"))
# Figures that a release gave wrongly, and the test that has the right ones.
CORRECTED = {"e2cdb1a/poisson": (("audit", "comparison"), "test_a_poisson_audit_compares_rates")}
RENAMED = {"plain fit without them": "plain fit", "plain fit with the attributes": "fit with the attributes added"}
COMPARED = ["this model", "plain fit", "fit with the attributes added"]

# A fit's audit allows for the fit's clusters. Without these columns, it is the audit that was pinned.
CLUSTERS = {"odds": ["firm"], "binomial-blind": ["firm"], "absorbed": ["claims", "visits"]}
# A group is flagged by its adjusted p-value, and not by its interval.
NEWLY_FLAGGED = ["boosted", "impact-ratio"]
# An audit splits a tie at the median, and here the median falls on a row that counts several people.
# Those counts also give the men 30 rows, so the women are now too few to be picked as the reference.
TIED = "r-terms"
# An audit takes the CoD on the fit's own sensitive terms, and not on straight lines.
CURVED = ["nystroem", "rff", "splines"]
# These bear only on a new fit, and not on a saved one.
# A blind model of a yes or no holds eps for its probabilities too, and no argument gives the old model.
TIGHTENED = ["binomial-blind", "rff-predictors"]
# Bounded trees split only where the gain is more than chance.
REGROWN = ["boosted"]
# Standard errors under the individual criterion come from the sandwich, and not from resampling.
SANDWICHED = "individual"
# The plain fit is the formula as typed, so it keeps an interaction with an attribute.
INTERACTING = ["aliased", "neutral-cells"]
# Neutral predictions pool the combinations of attributes that only one person has.
POOLED = "multinomial"
# scale() divides the sum of squares by n - 1, as R does. That moves only these figures of its own term.
RESCALED = ("params", "params_decorrelated", "bse")

pytestmark = pytest.mark.filterwarnings("ignore::fairstats.FairstatsWarning")


def name_of(path):
    return path.relative_to(HERE).with_suffix("").as_posix()


def saved(models):
    return pytest.mark.parametrize("path", [path for path in SAVED if path.stem in models], ids=name_of)


def frames(tables):
    return {name: pd.DataFrame(each["values"], each["index"], each["columns"]) for name, each in tables.items()}


def pinned(path):
    """A model's figures, with the fits that it is compared with under their present names and in their order."""
    tables = frames(json.loads(path.with_suffix(".json").read_text()))
    if "comparison" in tables:
        table = tables["comparison"].rename(index=RENAMED)
        tables["comparison"] = table.loc[sorted(table.index, key=COMPARED.index)]
    return tables


def moved(model, table, column, refitted):
    """Whether one of the breaks above changes this figure. Each has a test of its own below."""
    tested = column.endswith(("_low", "_high")) or column in ("p_value", "p_adjusted")
    if model in CLUSTERS:
        return table == "audit" and tested
    if model == SANDWICHED:
        return refitted and table == "bse"
    if model in CURVED:
        return (table, column) == ("comparison", "cod")
    if model in NEWLY_FLAGGED:
        return (table, column) == ("audit", "flag")
    if model == TIED and table == "audit":
        decided = ("rate", "rate_diff", "impact_ratio", "odds_ratio", "selected", "shortfall")
        compared = ("reference", "mean_diff", "smd", "auc")
        return column.removesuffix("_low").removesuffix("_high") in (*decided, *compared, "p_value", "p_adjusted")
    if model == TIED:
        return table == "comparison" and column in ("impact_ratio", "delta_sp")
    return refitted and (model, table) == (POOLED, "neutral")


def assert_agrees(result, path, tolerance, refitted=False):
    found = frames(figures(result, read_rows(path.parent)[1]))
    for name, then in pinned(path).items():
        if name in CORRECTED.get(name_of(path), [()])[0]:
            continue
        now = found[name]
        assert list(now.index) == list(then.index), name
        if refitted and path.stem in INTERACTING and name == "comparison":
            now, then = now.drop("plain fit"), then.drop("plain fit")
        if refitted and name in RESCALED and "scale(x3)" in then.index:
            then.loc["scale(x3)"] *= np.sqrt(result.nobs / (result.nobs - 1))
        for column in then:
            mine, theirs = now[column], then[column]
            if moved(path.stem, name, column, refitted):
                continue
            # These come from SciPy's quantile of t, which its releases agree on to about ten digits.
            within = max(tolerance, 1e-9) if column.endswith(("_low", "_high")) else tolerance
            assert_allclose(mine, theirs, within, within, err_msg=f"{name}: {column}")


@pytest.mark.parametrize(("release", "version", "count"), [("e2cdb1a", 1, 24), ("fb86163", 2, 47)])
def test_each_release_is_pinned_whole(release, version, count):
    paths = [path for path in SAVED if path.parent.name == release]
    assert {path.stem for path in paths} <= set(MODELS)
    assert len(paths) == count
    assert {json.loads(zipfile.Path(path, "model.json").read_bytes())["version"] for path in paths} == {version}


@pytest.mark.parametrize("path", SAVED, ids=name_of)
def test_a_released_file_opens_whole_and_can_be_saved_again(path, tmp_path):
    loaded = fs.load(path, trusted=path.stem == "trusted")
    again = fs.load(loaded.save(tmp_path / "again", reveal="nystroem" in path.stem), trusted=path.stem == "trusted")
    assert_agrees(loaded, path, 1e-12)
    assert_agrees(again, path, 1e-12)
    assert str(again) == str(loaded)
    assert "Formula" in str(loaded) or "Columns" in str(loaded)


@saved(set(MODELS) - {*TIGHTENED, *REGROWN})
def test_a_released_call_fits_the_same_model(path):
    # A new fit rounds as its own machine does. The minimax search stops at a gap of 1e-9, the square of its error.
    tolerance = 1e-4 if path.stem == "pca-minimax" else 1e-8
    assert_agrees(MODELS[path.stem](read_rows(path.parent)[0]), path, tolerance, refitted=True)


@saved(CURVED)
def test_an_audit_of_curved_terms_has_the_fits_cod(path):
    fit = fs.load(path)
    assert fit.audit(read_rows(path.parent)[0]).cod == pytest.approx(fit.cod, abs=1e-6)


@saved(CLUSTERS)
def test_without_its_clusters_an_audit_is_as_it_was(path):
    new, then = read_rows(path.parent)[1].drop(columns=CLUSTERS[path.stem]), pinned(path)["audit"]
    groups = fs.load(path).audit(new, intersections=False, favourable="high").groups
    assert_allclose(groups[then.columns].astype(float), then, 1e-9, 1e-9)


@saved(NEWLY_FLAGGED)
def test_a_flag_follows_the_pinned_test(path):
    groups, then = fs.load(path).audit(read_rows(path.parent)[1], intersections=False).groups, pinned(path)["audit"]
    assert groups["flag"].tolist() == ((then["impact_ratio"] < 0.8) & (then["p_adjusted"] < 0.05)).tolist()


@saved([TIED])
def test_with_a_strict_median_and_the_same_reference_an_audit_is_as_it_was(path):
    loaded, new, then = fs.load(path), read_rows(path.parent)[1], pinned(path)["audit"]
    split = loaded.audit(new, intersections=False, favourable="high")
    assert np.average(split.groups.loc["sex", "rate"], weights=split.groups.loc["sex", "n"]) == pytest.approx(0.5)
    options = {"threshold": split.threshold + 1e-9, "reference": {"sex": "f"}}
    strict = loaded.audit(new, intersections=False, favourable="high", **options)
    assert_allclose(strict.groups[then.columns].astype(float), then, 1e-9, 1e-9)


@saved([SANDWICHED])
def test_the_sandwich_is_near_the_released_resamples(path):
    assert_allclose(MODELS[path.stem](read_rows(path.parent)[0]).bse, fs.load(path).bse, rtol=0.15)


@saved(REGROWN)
def test_a_released_call_for_trees_still_meets_its_bound_and_predicts_as_well(path):
    rows, new = read_rows(path.parent)
    then, now = fs.load(path), MODELS[path.stem](rows)
    assert now.bounds["achieved"].min() >= 0.8
    before, after = (np.nanmean((each.predict(new) - new["hired"]) ** 2) for each in (then, now))
    assert after < 1.05 * before


@saved(TIGHTENED)
def test_a_released_call_is_tightened_just_enough_for_its_probabilities(path):
    rows = read_rows(path.parent)[0].dropna()
    then, now = fs.load(path), MODELS[path.stem](rows)
    rows = rows.assign(hours=rows.hours.mean())  # the bound holds any offset at its mean
    before, after = (r_squared(each.predict(rows), columns("sex + age", rows)) for each in (then, now))
    assert before > after == pytest.approx(then.eps, rel=1e-6)
    assert now.cod < then.cod


@saved(INTERACTING)
def test_a_released_calls_plain_fit_is_the_formula_as_typed(path):
    rows, new = (each.dropna() for each in read_rows(path.parent))
    if path.stem == "aliased":
        observed, peer = new.y, smf.ols("y ~ x1 + x3 + job:hired + x3:sex", rows).fit()
    else:
        observed, peer = new.hired, smf.logit("I(1 * hired) ~ x1 + x3 + x3:sex", rows).fit(disp=False)
    found = MODELS[path.stem](rows).audit(new).comparison.loc["plain fit", "rmse"]
    assert found == pytest.approx(np.sqrt(np.mean((observed - peer.predict(new)) ** 2)), rel=1e-8)


@saved([POOLED])
def test_pooling_moves_a_released_calls_neutral_predictions_only_slightly(path):
    rows, new = read_rows(path.parent)
    assert_allclose(MODELS[path.stem](rows).predict(new, neutral=True), pinned(path)["neutral"], rtol=0, atol=2e-6)


@pytest.mark.parametrize("name", ["linear", "blind", "odds", "poisson", "rff"])
@pytest.mark.parametrize("folder", RELEASES, ids=name_of)
def test_a_released_file_knows_its_training_rows(folder, name):
    loaded, (rows, new) = fs.load(folder / f"{name}.fairstats"), read_rows(folder)
    moved = rows.assign(x3=rows.x3 + 0.01)
    assert [loaded.audit(each).training for each in (rows[::-1], new, moved)] == [True, False, False]


@pytest.mark.parametrize("folder", RELEASES, ids=name_of)
def test_tables_keep_their_columns(folder, quick_probes):
    now = table_columns(*read_rows(folder))
    for table, columns_then in json.loads((folder / "columns.json").read_text()).items():
        assert set(columns_then) <= set(now[table]), table
