"""Do intervals cover, and does confidence= keep its promise? Name some to run only those."""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import fairstats as fs

sys.path.insert(0, str(Path(__file__).parents[1]))
from families import cases as by_family
from helpers import MODEL, columns, people, r_squared, residual
from number_audits import number_audits

RUNS = 1000
# The model that reads the attributes spends all of its bound, so the bound is active in every sample.
ACTIVE = {"sensitive": "sex + age", "method": "exact", "blind": False}


def coefficients():
    """95% intervals at n = 2,000 under an active bound. The truth is the fit to four million rows."""
    poisson = {"family": "poisson", "exposure": "hours"}
    cases = {
        "parity": ("y", {"eps": 0.05}),
        "eps = 0": ("y", {"eps": 0}),
        "weights": ("y", {"eps": 0.05, "weights": "w"}),
        "blind": ("y", {"eps": 0.02, "blind": True}),
        "equalized odds": ("y", {"eps": 0.03, "criterion": "equalized_odds"}),
        "logistic": ("hired", {"eps": 0.05, "family": "binomial"}),
        "logistic, blind, equalized odds": (
            "hired",
            {"eps": 0.01, "family": "binomial", "blind": True, "criterion": "equalized_odds"},
        ),
        "Poisson": ("claims", {"eps": 0.05, **poisson}),
    }
    population = people(4_000_000, seed=RUNS)
    for name, (response, options) in cases.items():

        def fit(data, response=response, options=options):
            function = fs.fair_glm if "family" in options else fs.fair_ols
            return function(f"{response} ~ x1 + x2 + x3 + job", data, **ACTIVE | options)

        truth = fit(population).params
        intervals = [fit(people(2000, seed)).conf_int() for seed in range(RUNS)]
        coverage = np.mean([(each[0] < truth) & (truth < each[1]) for each in intervals], axis=0)
        print(f"{name}: coverage {coverage.min():.1%} to {coverage.max():.1%}", flush=True)


def families():
    """The same for the other families, at n = 2,000. The truth is the fit to two million rows."""
    population = by_family.people(2_000_000, RUNS)
    for family in by_family.RESPONSES:
        fit = partial(by_family.fit, family, eps=0.05, method="exact")
        truth = fit(population).tidy()["estimate"].to_numpy()
        fits = [fit(by_family.people(2000, seed)) for seed in range(RUNS)]
        coverage = np.mean([((ends := each.conf_int())[0] < truth) & (truth < ends[1]) for each in fits], axis=0)
        joint = np.mean([each.wald_test((np.eye(len(truth)), truth)).pvalue > 0.05 for each in fits])
        print(f"{family}: coverage {coverage.min():.1%} to {coverage.max():.1%}, jointly {joint:.1%}", flush=True)


def bounded_coefficients(runs=500):
    """The same under several bounds. The truth is the fit to two million rows."""
    each = {"eps": {"sex": 0.02, "age": 0.01}}
    ratio = {"bounds": fs.ImpactRatio(0.8, on="sex"), "select": 0.4, "favourable": "high"}
    logistic = {"family": "binomial"}
    decided = {**logistic, "favourable": True}
    cases = {
        "eps by attribute": ("y", each),
        "eps by attribute, logistic, blind": ("hired", {**each, **logistic, "blind": True}),
        "legitimate, with a sign": ("y", {"eps": 0.02, "legitimate": "x2", "signs": {"x3": "+"}}),
        "mean gap": ("y", {"bounds": fs.MeanGap(0.3, on="sex")}),
        "mean gap, logistic": ("hired", {"bounds": fs.MeanGap(0.05, on="sex"), **logistic}),
        "impact ratio, least squares": ("y", ratio),
        "impact ratio, logistic, blind": ("hired", {**ratio, **decided, "blind": True}),
        "impact ratio and eps, logistic": ("hired", {**ratio, **decided, "eps": {"age": 0.01}}),
        "true positive gap at a threshold": (
            "hired",
            {"bounds": fs.RateGap(0.05, "true_positive", on="sex"), "threshold": 0.5, **decided},
        ),
        "individual": ("y", {"eps": 0.2, "criterion": "individual"}),
    }
    population = people(2_000_000, seed=RUNS)
    for name, (response, options) in cases.items():

        def fit(data, response=response, options=options):
            function = fs.fair_glm if "family" in options else fs.fair_ols
            return function(f"{response} ~ x1 + x2 + x3 + job", data, **ACTIVE | options)

        with warnings.catch_warnings(action="ignore", category=fs.FairstatsWarning):
            truth = fit(population).params
            intervals = [fit(people(2000, seed)).conf_int()[truth != 0] for seed in range(runs)]
        truth, given = truth[truth != 0], [each for each in intervals if each.notna().all(axis=None)]
        coverage = np.mean([(each[0] < truth) & (truth < each[1]) for each in given], axis=0)
        print(f"{name}: coverage {coverage.min():.1%} to {coverage.max():.1%}, of {len(given)} with errors", flush=True)


def bounded_confidence(runs=200, trees=False):
    """How often a bound fails in the population, at the cutoff that the sample set. A data set stands for that."""
    lsac, adult, simulated = (
        fs.datasets.load("lsac"),
        fs.datasets.load("adult"),
        people(30_000 if trees else 200_000, seed=RUNS),
    )
    adult = adult[adult.race.isin(["White", "Black"])]
    on_adult = {"formula": "income ~ . - education", "sensitive": "sex + race", "select": 0.3, "favourable": "high"}
    on_lsac = {"formula": "bar ~ .", "sensitive": "white", "select": 0.8, "favourable": "high"}
    on_people = {"formula": "hired ~ x1 + x2 + x3 + job", "sensitive": "sex", "select": 0.4, "favourable": "high"}
    cases = {
        "simulated, without": (simulated, 2000, ["sex"], 0.8, on_people | {"confidence": 0}),
        "simulated": (simulated, 2000, ["sex"], 0.8, on_people),
        "lsac": (lsac.assign(white=lsac.race1 == "white"), 4000, ["white"], 0.7, on_lsac),
        "adult, two attributes": (adult, 5000, ["sex", "race"], 0.6, on_adult),
    }
    for name, (population, rows, attributes, limit, options) in list(cases.items())[trees:]:
        population, worst = population.drop(columns="race1", errors="ignore"), []
        for seed in range(runs):
            sample = population.sample(rows, replace=True, random_state=seed)
            model = {"blind": True, "confidence": 0.95, **({"progress": False} if trees else {"ridge": 1}), **options}
            with warnings.catch_warnings(action="ignore", category=fs.FairstatsWarning):
                try:
                    fit = (fs.fair_boost if trees else fs.fair_glm)(data=sample, bounds=fs.ImpactRatio(limit), **model)
                except fs.InputError:  # a sample that cannot support the promise
                    continue
                chosen = fit.decide(population, unseen="nan")
            rates = [chosen.groupby(population[each], observed=True).mean() for each in attributes]
            worst.append(min(each.min() / each.max() for each in rates))
        print(
            f"{name}: under {limit} in {np.mean(np.array(worst) < limit):.1%} of the {len(worst)} with a fit; mean "
            f"{np.mean(worst):.3f}",
            flush=True,
        )


def default_bounds(runs=100):
    """An impact ratio on the rows that a fit has not seen, by default and with no allowance for its optimism."""
    on_mortgages = {"formula": "deny ~ pirat + hirat + lvrat + chist + mhist + phist", "select": 0.8}
    on_adult = {"formula": "income ~ age + education_num + hours_per_week + occupation + marital_status", "ridge": 1}
    on_adult |= {"select": 0.25, "favourable": "high"}
    on_lsac = {"formula": "bar ~ lsat + ugpa + fam_inc + decile1 + decile3 + cluster", "select": 0.7}
    # The data, the rows fitted, the limit, the attribute, the group that is behind, its reference, and the model.
    cases = [
        ("mortgages", 1190, 0.8, "afam", "yes", "no", on_mortgages | {"favourable": "no"}),
        ("adult", 2000, 0.8, "sex", "Female", "Male", on_adult),
        ("adult", 10_000, 0.8, "sex", "Female", "Male", on_adult),
        ("lsac", 4000, 0.6, "race1", "black", "white", on_lsac | {"favourable": "high"}),
    ]
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for name, rows, limit, attribute, group, reference, model in cases:
        data, found = fs.datasets.load(name), []
        model = model | {"sensitive": attribute, "bounds": fs.ImpactRatio(limit), "reference": {attribute: reference}}
        for seed in range(runs):
            train = data.sample(rows, random_state=seed)
            test = data.drop(train.index)
            for label, options in {"default": {}, "confidence=0": {"confidence": 0}}.items():
                start = time.perf_counter()
                fit = fs.fair_glm(data=train, **model, **options)
                seconds = time.perf_counter() - start
                rates = fit.decide(test, unseen="nan").astype(float).groupby(test[attribute], observed=True).mean()
                ratio = rates[group] / rates[reference]
                forecast = fit.bounds.xs(group, level="group").iloc[0]
                covered = forecast["expected_low"] <= ratio <= forecast["expected_high"]
                found.append({"fit": label, "ratio": ratio, "covered": covered, "seconds": seconds, "auc": fit.auc})
        by_fit = pd.DataFrame(found).groupby("fit")
        print(f"{name}, {rows:,} rows, limit {limit}", flush=True)
        print(by_fit.mean().assign(ratio_se=by_fit["ratio"].sem()).round(3), flush=True)


def boosted_confidence():
    """The same for trees."""
    bounded_confidence(trees=True)


def comparisons():
    """How often the 95% interval of a difference between two models holds the truth, on 2,000 rows."""

    def compared(data, **options):
        chances = {"old": 0.7 * data.x1 - 0.5 * data.x3, "new": 0.3 * data.x1 + 0.5 * data.x2 - 0.6 * data.x3 - 0.9}
        models = {name: 1 / (1 + np.exp(-each)) for name, each in chances.items()}
        both = fs.fair_compare(models, data, sensitive="sex", select=0.4, favourable="high", **options)
        return both.performance.loc["new"]

    population = people(2_000_000, seed=RUNS)
    cases = {
        "two outcomes": {"outcome": "hired"},
        "weighted": {"outcome": "hired", "weights": "w"},
        "numeric": {"outcome": "y"},
    }
    for name, options in cases.items():
        truth, rows = compared(population, **options), [compared(people(2000, seed), **options) for seed in range(RUNS)]
        covered = {
            key: np.mean([row[f"{key}_low"] < truth[key] < row[f"{key}_high"] for row in rows])
            for key in truth.index[truth.index.str.endswith("_diff")]
        }
        print(f"{name}: " + ", ".join(f"{key} {share:.1%}" for key, share in covered.items()), flush=True)


def small_groups():
    """How often a 5% test finds an effect of a small group among 200 rows, when it has none."""
    rng, firm = np.random.default_rng(0), np.arange(200) // 5
    for clustered, size in [*((False, size) for size in (1, 2, 3, 5, 10, 20)), *((True, size) for size in (2, 3, 5))]:
        pvalues = []
        for _ in range(RUNS):
            data = {name: rng.normal(size=200) for name in ("y", "x", "s")}
            data |= {"rare": (firm if clustered else np.arange(200)) < size, "firm": firm}
            data["y"] += clustered * rng.normal(size=40)[firm]
            fit = fs.fair_ols("y ~ x + rare", data, sensitive="s", eps=1, cluster="firm" if clustered else None)
            pvalues.append(fit.pvalues["rare[T.True]"])
        found = f"rejected {np.mean(np.array(pvalues) < 0.05):.1%}, no test {np.isnan(pvalues).mean():.0%}"
        print(f"{size} {'clusters' if clustered else 'rows'}: {found}", flush=True)


def confidence():
    """Samples of 2,000 from lsac, which stands for the population."""
    population, entry = fs.datasets.load("lsac"), fs.datasets.describe("lsac")
    s = columns(entry.sensitive, population)
    logistic = {"formula": "I(ugpa > 3.2) ~ .", "family": "binomial"}
    cases = {
        "without": {},
        "least squares": {"confidence": 0.95},
        "equalized odds": {"confidence": 0.95, "criterion": "equalized_odds"},
    }
    cases |= {"blind": {"confidence": 0.95, "blind": True}, "logistic": {"confidence": 0.95, **logistic}}
    for name, options in cases.items():
        cods, bounds, glm = [], [], "family" in options
        for seed in range(400 if name in ("without", "least squares") else 200):
            sample = population.sample(2000, replace=True, random_state=seed)
            model = {"formula": entry.formula, "sensitive": entry.sensitive, "method": "exact", "blind": False}
            model |= options
            fit = (fs.fair_glm if glm else fs.fair_ols)(data=sample, eps=0.05, **model)
            predicted = fit.predict(population, which="linear") if glm else fit.predict(population)
            cods.append(r_squared(predicted, s, given=population.ugpa if "criterion" in options else None))
            bounds.append(fit.bound)
        share = np.mean(np.array(cods) > 0.05)
        print(
            f"{name}: over 0.05 in {share:.1%} of {len(cods)}; mean CoD {np.mean(cods):.4f}; "
            f"mean bound {np.mean(bounds):.4f}",
            flush=True,
        )


def batched_confidence(runs=400):
    """Samples of 100,000 rows, which are resampled in batches. Two million rows stand for the population."""
    population = people(2_000_000, RUNS)
    s = columns("sex + age", population)
    z = np.c_[columns("x1 + x2 + x3 + job", population), s]
    total, explained, cods = np.cov(z.T), np.cov((z - residual(z, s)).T), []
    for seed in range(runs):
        sample = population.sample(100_000, replace=True, random_state=seed)
        fit = fs.fair_ols(data=sample, eps=0.05, confidence=0.95, seed=seed, **MODEL | ACTIVE)
        b = fit.params[["job[T.nurse]", "job[T.smith]", "x1", "x2", "x3", "sex[T.m]", "age"]].to_numpy()
        cods.append((b @ explained @ b / (b @ total @ b), fit.bound))
    (cod, bound), share = np.mean(cods, axis=0), np.mean(np.array(cods)[:, 0] > 0.05)
    print(f"over 0.05 in {share:.1%} of {runs}; mean CoD {cod:.4f}; mean bound {bound:.4f}")


def audits():
    """How often all of an attribute's intervals hold the truth, with the reference and median from the data."""
    rng = np.random.default_rng(0)
    cases = {
        "two identical groups": ([0, 0], False),
        "five identical groups": ([0] * 5, False),
        "five identical groups, weighted": ([0] * 5, True),
        "three unequal groups": ([-0.5, 0, 0.5], False),
    }
    for name, (shifts, weighted) in cases.items():
        shifts, covered, flagged = np.array(shifts), [], []
        rates = stats.norm.sf(-shifts)  # the shifts are symmetric, so the true median is 0
        for _ in range(RUNS):
            groups = rng.integers(len(shifts), size=1000)
            weights = rng.lognormal(0, 0.5, 1000) if weighted else None
            scores = rng.normal(shifts[groups])
            audit = fs.fair_audit(prediction=scores, sensitive=groups, weights=weights, favourable="high")
            table, overall = audit.groups, audit.attributes.iloc[0]
            reference = table["reference"].to_numpy()
            gaps = shifts - shifts[reference]
            truths = {
                "impact_ratio": rates / rates[reference],
                "rate_diff": rates - rates[reference],
                "mean_diff": gaps,
            }
            truths |= {"smd": gaps / np.sqrt(1 + shifts.var()), "auc": stats.norm.cdf(gaps / np.sqrt(2))}
            holds = {
                key: not ((true < table[f"{key}_low"]) | (true > table[f"{key}_high"])).any()
                for key, true in truths.items()
            }
            covered.append([*holds.values(), overall["delta_sp_low"] <= np.ptp(rates) <= overall["delta_sp_high"]])
            flagged.append(table["flag"].any())
        shown = ", ".join(
            f"{key} {share:.1%}" for key, share in zip([*truths, "delta_sp"], np.mean(covered, axis=0), strict=True)
        )
        print(f"{name}: {shown}; flagged {np.mean(flagged):.1%}", flush=True)


def adjusted_audits():
    """Odds ratios, strata, controls, clusters and probabilities. The truth is the audit of two million rows."""

    def applicants(n, seed, spread=0.0, per=1, within=False):
        """Clusters have `per` rows, and an effect of this `spread`. They are of one group unless `within`."""
        rng, cluster = np.random.default_rng(seed), np.arange(n) // per
        chance = rng.beta(0.4, 0.8, n)[np.arange(n) if within else cluster]
        group = rng.random(n)[np.arange(n) if within else cluster] < chance
        job, skill = rng.binomial(5, 0.4 + 0.15 * group), rng.normal(size=n) - 0.3 * group
        score = skill - 0.3 * job - 0.4 * group + spread * rng.normal(size=n)[cluster] + rng.logistic(size=n)
        columns = {"group": group, "p": chance, "job": job, "skill": skill, "score": score, "cluster": cluster}
        return pd.DataFrame(columns).assign(w=rng.uniform(0.2, 3, n), good=skill + rng.normal(size=n) > 0)

    plain, adjusted = (
        ["impact_ratio", "rate_diff", "odds_ratio", "mean_diff"],
        ["adjusted_odds_ratio", "adjusted_impact_ratio", "marginal_effect", "adjusted_mean_diff"],
    )
    people, branches = {"spread": 2.0, "per": 4}, {"spread": 1.5, "per": 25, "within": True}
    outcome = {"outcome": "good", "favourable_outcome": True}
    probable = {
        "sensitive": fs.Probabilities("group", {True: "p"}),
        "reference": {"group": "(others)"},
        **outcome,
    }
    cases = {
        "plain": ({}, {}, plain),
        "repeated people": (people, {"cluster": "cluster"}, [*plain, "auc"]),
        "40 branches": (branches, {"cluster": "cluster"}, [*plain, "auc"]),
        "strata": ({}, {"by": "job"}, adjusted),
        "strata, weights": ({}, {"by": "job", "weights": "w"}, adjusted),
        "strata, repeated people": (people, {"by": "job", "cluster": "cluster"}, adjusted),
        "controls": ({}, {"controls": "skill + job"}, adjusted),
        "controls, 40 branches": (branches, {"controls": "skill + job", "cluster": "cluster"}, adjusted),
        "probabilities": ({}, probable, [*plain, "tpr_diff", "impact_ratio_weighted"]),
        "probabilities, repeated people": (people, probable | {"cluster": "cluster"}, plain),
    }
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for name, (shape, options, figures) in cases.items():

        def row(data, options=options):
            options = {"sensitive": "group", "reference": {"group": False}, **options}
            groups = fs.fair_audit(data, prediction="score", threshold=-1.0, favourable="high", **options).groups
            return groups[~groups["reference"]].iloc[0]

        truth = row(population := applicants(2_000_000, RUNS, **shape))
        if name.startswith("probabilities"):  # the slopes must hold the real groups' figures
            real = row(population, outcome)
            truth.update(real)
        found = pd.DataFrame([row(applicants(1000, seed, **shape)) for seed in range(RUNS)])
        shown = (
            f"{at} {((found[f'{at}_low'] < truth[at]) & (truth[at] < found[f'{at}_high'])).mean():.1%}"
            for at in figures
        )
        print(f"{name}: {', '.join(shown)}", flush=True)


def pay_gaps():
    """95% intervals of the coefficient and of each term's contribution. The truth is the fit to two million people."""

    def staff(n, share, seed):
        rng = np.random.default_rng(seed)
        female, site = rng.random(n) < share, rng.integers(8, size=n)
        tenure, grade = rng.gamma(3, 3 - 0.5 * female), rng.binomial(4, 0.5 - 0.1 * female)
        noise = rng.standard_t(6, n) * (0.05 + 0.02 * grade + 0.03 * female)
        pay = np.exp(10 + 0.01 * tenure + 0.1 * grade + 0.02 * site - 0.05 * female + noise)
        return pd.DataFrame({"pay": pay, "female": female, "tenure": tenure, "grade": grade, "site": site})

    warnings.simplefilter("ignore", fs.FairstatsWarning)
    for n, share, controls in (
        (50, 0.4, "+ grade"),
        (50, 0.2, "+ grade"),
        (100, 0.3, "| grade + site"),
        (1000, 0.3, "| grade + site"),
    ):

        def parts(data, controls=controls):
            gap = fs.fair_gap(f"np.log(pay) ~ tenure {controls}", data, sensitive="female", reference={"female": False})
            return gap.decompose()

        truth = parts(staff(2_000_000, share, RUNS))["contribution"]
        found = [each for each in (parts(staff(n, share, seed)) for seed in range(RUNS)) if len(each)]
        covered = np.mean(
            [truth.between(each["contribution_low"], each["contribution_high"]) for each in found], axis=0
        )
        shown = ", ".join(f"{key[2]} {value:.1%}" for key, value in zip(truth.index, covered, strict=True))
        print(f"{n} people, {share:.0%} in the group, {controls}: {shown}, of {len(found)}", flush=True)


def prediction_intervals():
    """90% intervals for new responses on lsac: their width, and each group's coverage, over 20 splits in half."""
    students = fs.datasets.load("lsac")
    cases = {
        "eps = 0 by race, normal": ("race1", {"eps": 0}, "normal"),
        "eps = 0 by race": ("race1", {"eps": 0}, "groups"),
        "eps = 0 by race, gender and age": ("race1 + gender + age", {"eps": 0}, "groups"),
        "blind, eps = 0.001, normal": ("race1", {"eps": 0.001, "blind": True}, "normal"),
        "blind, eps = 0.001": ("race1", {"eps": 0.001, "blind": True}, "groups"),
    }
    for name, (sensitive, options, method) in cases.items():
        held_out = []
        for seed in range(20):
            train = students.sample(frac=0.5, random_state=seed)
            test = students.drop(train.index)
            fit = fs.fair_ols("ugpa ~ .", train, sensitive=sensitive, **options)
            low, high = fit.get_prediction(test, method=method).conf_int(obs=True, alpha=0.1).to_numpy().T
            held_out.append(test.assign(covered=test["ugpa"].between(low, high), width=high - low))
        rows = pd.concat(held_out).assign(age=lambda rows: pd.qcut(rows["age"], 5))
        by_group = pd.concat(rows.groupby(column, observed=True)["covered"].mean() for column in sensitive.split(" + "))
        coverage = f"Black {by_group['black']:.1%}, all groups {by_group.min():.1%} to {by_group.max():.1%}"
        print(f"{name}: width {rows['width'].mean():.2f}, {coverage}", flush=True)


SIMULATIONS = {
    each.__name__: each
    for each in (
        coefficients,
        families,
        bounded_coefficients,
        small_groups,
        confidence,
        batched_confidence,
        default_bounds,
        bounded_confidence,
        boosted_confidence,
        comparisons,
        audits,
        number_audits,
        prediction_intervals,
        adjusted_audits,
        pay_gaps,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SIMULATIONS:
        SIMULATIONS[name]()
