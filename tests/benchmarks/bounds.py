"""What a bound on decisions costs a blind model, in accuracy, time and memory. Name parts to run only those."""

import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import fairstats as fs

sys.path.insert(0, str(Path(__file__).parents[1]))

from helpers import LENDING, loan_book

SPLITS = 10
# The formula, the share selected, the limit, the favourable outcome, and each attribute's group and reference.
CASES = {
    "adult": ("income ~ .", 0.3, 0.8, ">50K", {"sex": ("Female", "Male"), "race": ("Black", "White")}),
    "hmda": (
        "high_priced ~ . - sex - age",
        0.7,
        0.8,
        0,
        {"race": ("Black", "White"), "ethnicity": ("Hispanic", "Not Hispanic")},
    ),
    "compas": ("two_year_recid ~ . - sex", 0.5, 0.8, "No", {"race": ("African-American", "Caucasian")}),
    "lsac": ("bar ~ . - gender", 0.8, 0.5, "TRUE", {"race1": ("black", "white")}),
}


def clipped(data, response):
    numbers = data.select_dtypes("float").drop(columns=response, errors="ignore")
    return data.assign(**numbers.clip(numbers.mean() - 8 * numbers.std(), numbers.mean() + 8 * numbers.std(), axis=1))


def judged(fit, test, response, select, good, pairs):
    """The share of good outcomes among the selected, then the ratios, with the cutoff set again on the test rows."""
    scores = fit.predict(test, which="linear", unseen="nan").dropna()
    chosen = (scores if scores[test[response] == good].mean() > scores.mean() else -scores).rank(pct=True) > 1 - select
    rates = {name: chosen.groupby(test[name], observed=True).mean() for name in pairs}
    ratios = [rates[name][group] / rates[name][reference] for name, (group, reference) in pairs.items()]
    return [(test[response] == good)[chosen[chosen].index].mean(), *ratios]


def linear_case(name, clip):
    formula, select, limit, good, pairs = CASES[name]
    response, data, rows = formula.split()[0], fs.datasets.load(name), []
    data = clipped(data, response) if clip else data
    model = {"sensitive": list(pairs), "blind": True, "missing": "keep", "ridge": 1}  # one level of adult separates it
    bounded = {"bounds": fs.ImpactRatio(limit), "select": select, "favourable": good}
    bounded["reference"] = {attribute: reference for attribute, (_, reference) in pairs.items()}
    for seed in range(SPLITS):
        train, row = data.sample(frac=0.7, random_state=seed), []
        # The unbounded fit is timed on the same rows, by the quickest call that there is for it.
        filled = train.assign(**{each: train[each].ffill().bfill() for each in pairs})
        for rows_used, options in ((filled, {"eps": 1, "missing": "drop"}), (train, bounded)):
            start = time.perf_counter()
            fit = fs.fair_glm(formula, rows_used, **model | options)
            row += [time.perf_counter() - start, *judged(fit, data.drop(train.index), response, select, good, pairs)]
        rows.append([*row, fit.bounds["achieved"].min()])
    table, width = pd.DataFrame(rows), 2 + len(pairs)
    plain, fair = (", ".join(f"{value:.3f}" for value in table.mean()[at + 1 : at + width]) for at in (0, width))
    times = table[width] / table[0]
    print(
        f"{name}{', clipped' if clip else ''}: plain {plain}; bounded {fair}; least training ratio "
        f"{table.iloc[:, -1].min():.4f}; time ratio {np.median(times):.1f} ({times.min():.1f} to {times.max():.1f}), "
        f"{table[width].median():.2f} s",
        flush=True,
    )


def linear():
    for name in CASES:
        linear_case(name, clip=True)
    linear_case("hmda", clip=False)


def boost(name, train, **options):
    formula, select, limit, good, pairs = CASES[name]
    reference = {attribute: reference for attribute, (_, reference) in pairs.items()}
    bounded = {"bounds": fs.ImpactRatio(limit), "reference": reference} | options
    return fs.fair_boost(
        formula, train, sensitive=list(pairs), select=select, favourable=good, progress=False, **bounded
    )


def predictors(name, data):
    formula, *_, pairs = CASES[name]
    return data.drop(columns=[*formula.replace("~ .", "").replace("-", "").split(), *pairs])


def plain_lightgbm(name, train, rounds):
    """With trees of the same size."""
    formula, _, _, good, _ = CASES[name]
    rows = lightgbm.Dataset(predictors(name, train), train[formula.split()[0]] == good)
    return lightgbm.train({"objective": "binary", "num_leaves": 16, "verbosity": -1}, rows, rounds)


def boosted():
    for name, (formula, select, _, good, pairs) in CASES.items():
        data, rows = fs.datasets.load(name), []
        for seed in range(SPLITS):
            train = data.sample(frac=0.7, random_state=seed)
            judging = data.drop(train.index), formula.split()[0], select, good, pairs
            plain, start = boost(name, train, bounds=None, reference=None), time.perf_counter()
            fit, middle = boost(name, train), time.perf_counter()
            plain_lightgbm(name, train, fit.rounds)
            slower = (middle - start) / (time.perf_counter() - middle)
            rows.append([*judged(plain, *judging), *judged(fit, *judging), slower, middle - start, fit.rounds])
        table, width = pd.DataFrame(rows), 1 + len(pairs)
        plain, fair = (", ".join(f"{value:.3f}" for value in table.mean()[at : at + width]) for at in (0, width))
        slower, seconds, rounds = (table[at] for at in table.columns[-3:])
        print(
            f"{name}: plain {plain}; bounded {fair}; time ratio {slower.median():.1f} ({slower.min():.1f} to "
            f"{slower.max():.1f}), {seconds.median():.1f} s for {rounds.median():.0f} rounds",
            flush=True,
        )


def peak(which):
    """In a process of its own: the memory that one fit to a million simulated rows adds to the peak."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({f"x{at}": rng.normal(size=1_000_000) for at in range(20)}, copy=False)
    data["group"] = data.x0 + rng.normal(size=len(data)) > 0
    data["y"] = data.x0 + data.x1 * data.x2 + data.x3 + rng.logistic(size=len(data)) > 0
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if which == "plain":
        lightgbm.train({"objective": "binary", "verbosity": -1}, lightgbm.Dataset(data.iloc[:, :20], data.y), 200)
    else:
        fs.fair_boost(
            "y ~ .", data, sensitive="group", bounds=fs.ImpactRatio(0.7), select=0.5, favourable=True, progress=False
        )
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)


def memory():
    plain, fair = (
        int(subprocess.check_output([sys.executable, __file__, "--peak", each])) for each in ("plain", "fair")
    )
    print(f"memory: {fair / 1024:.0f} MB, which is {fair / plain:.1f} times LightGBM's", flush=True)


def peers(splits=5):
    """Accuracy on adult as the gap between the sexes' rates is cut. Every method is blind, and has LightGBM's trees."""
    import oxonfair
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient
    from oxonfair import group_metrics

    data, rows = fs.datasets.load("adult"), []
    x, y, male = pd.get_dummies(predictors("adult", data)).to_numpy(float), data.income == ">50K", data.sex == "Male"
    trees = lightgbm.LGBMClassifier(num_leaves=16, n_estimators=150, verbosity=-1)
    for seed in range(splits):
        train = data.sample(frac=0.7, random_state=seed).index
        test, (inner, held) = data.index.difference(train), np.split(train.to_numpy(), [len(train) * 3 // 4])

        def note(method, part, chosen, start, test=test, seed=seed):
            chosen = np.asarray(chosen, dtype=float)
            gap = chosen[male[test]].mean() - chosen[~male[test]].mean()
            accuracy = np.mean(np.where(y[test], chosen, 1 - chosen))
            rows.append((method, part, seed, accuracy, gap, time.perf_counter() - start))
            return gap

        start = time.perf_counter()
        whole = note("plain", 1, clone(trees).fit(x[train], y[train]).predict(x[test]), start)
        for part in (0.5, 0.25, 0.1):
            start, limit = time.perf_counter(), part * whole
            fit = fs.fair_boost(
                "income ~ . - race", data.loc[train], sensitive="sex", bounds=fs.RateGap(limit), threshold=0.5,
                favourable="high", progress=False,
            )  # fmt: skip
            note("fairstats", part, fit.predict(data.loc[test], unseen="nan") > 0.5, start)

            start, (model, guess) = time.perf_counter(), (clone(trees).fit(x[inner], each[inner]) for each in (y, male))
            rule = oxonfair.FairPredictor(
                model,
                {"data": x[held], "target": y[held].to_numpy(int), "groups": male[held].to_numpy(int)},
                inferred_groups=guess,
            )
            rule.fit(group_metrics.accuracy, group_metrics.demographic_parity, limit)
            note("OxonFair", part, rule.predict({"data": x[test]}), start)

            # Its bound is on each group against everyone, and women are furthest from that.
            start, moment = time.perf_counter(), DemographicParity(difference_bound=limit * male[train].mean())
            mixture = ExponentiatedGradient(trees, moment).fit(
                x[train], y[train].astype(int), sensitive_features=male[train]
            )
            note("fairlearn", part, mixture.predict(x[test], random_state=seed), start)
    table = pd.DataFrame(rows, columns=["method", "part", "seed", "accuracy", "gap", "seconds"]).set_index(
        ["method", "part", "seed"]
    )
    ours = table.loc["fairstats"].reindex(table.index.droplevel(0))["accuracy"].to_numpy()
    table["ahead"] = ours - table["accuracy"]
    by_cell = table.groupby(["part", "method"])
    print(by_cell.mean().assign(ahead_se=by_cell["ahead"].sem()).round(4), flush=True)


def search():
    loans, start = fs.datasets.load("hmda"), time.perf_counter()
    formula, select, _, good, pairs = CASES["hmda"]
    found = fs.fair_search(
        formula, loans, sensitive=list(pairs), incumbent=-loans["property_value_std"], select=select, favourable=good,
        reference={attribute: reference for attribute, (_, reference) in pairs.items()}, progress=False,
    )  # fmt: skip
    print(f"search: {len(found.models)} models in {time.perf_counter() - start:.0f} s", flush=True)


def adoption(runs=60):
    """How often a search adopts a model, and how often that model's true loss is past the tolerance."""
    population = loan_book(200_000, 10_000)
    true_rate = population.risk[population.risk.rank(pct=True) <= 0.7].mean()
    true_auc = roc_auc_score(population.default, population.risk)
    for n, kinds in ((4000, ["linear", "boosted"]), (15_000, ["linear"])):
        adopted = wrong = 0
        for seed in range(runs):
            found = fs.fair_search(
                "default ~ x1 + x2 + x3", loan_book(n, seed), incumbent="risk", kinds=kinds, progress=False, **LENDING
            )
            if found.best is None:
                continue
            scores = found.best.predict(population)
            rise = population.risk[scores.rank(pct=True, method="first") <= 0.7].mean() - true_rate
            fall = true_auc - roc_auc_score(population.default, scores)
            adopted += 1
            wrong += rise > found.tolerance["outcome_rate_selected"] or fall > found.tolerance["auc"]
        print(f"adoption: of {runs} searches on {n:,} rows, {adopted} adopt, {wrong} past the tolerance", flush=True)


PARTS = {each.__name__: each for each in (linear, boosted, memory, peers, search, adoption)}

if __name__ == "__main__":
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    if sys.argv[1:2] == ["--peak"]:
        peak(sys.argv[2])
    else:
        for name in sys.argv[1:] or PARTS:
            PARTS[name]()
