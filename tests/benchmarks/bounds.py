"""What a bound on the impact ratio costs a blind logistic model, in accuracy and in time."""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import fairstats as fs

SPLITS = 5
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


def run(name, clip):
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


if __name__ == "__main__":
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for name in sys.argv[1:] or CASES:
        run(name, clip=True)
        if name == "hmda":
            run(name, clip=False)
