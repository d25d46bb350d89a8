"""What `fair_adjust` reaches on census_pay, and how long it takes, beside EquiPy if that is installed."""

import time
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import fairstats as fs

PREDICTORS = ["age", "education_level", "hours_worked", "weeks_worked", "occupation", "industry", "economic_region"]


def widest_ks(scores, groups):
    samples = [scores[groups == group] for group in np.unique(groups)]
    return max(ks_2samp(a, b, method="asymp").statistic for i, a in enumerate(samples) for b in samples[:i])


def equipy(scores, groups, new_scores, new_groups):
    from equipy.fairness import FairWasserstein

    peer = FairWasserstein()
    peer.fit(scores, pd.DataFrame({"group": groups}))
    return peer.transform(new_scores, pd.DataFrame({"group": new_groups}))


def census(seed=0):
    """100,000 rows fit LightGBM, 40,000 the adjustment, and the rest test both."""
    people = fs.datasets.load("census_pay").sample(frac=1, random_state=seed).eval("log_salary = log(salary)")
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(people[PREDICTORS][:100_000], people.log_salary[:100_000])
    people["score"] = model.predict(people[PREDICTORS])
    rows, test = people[100_000:140_000], people[140_000:]
    tenths = pd.qcut(test.age, 10, labels=False).to_numpy()

    def show(name, scores):
        scores = np.asarray(scores)
        r_squared = 1 - np.mean((test.log_salary - scores) ** 2) / test.log_salary.var(ddof=0)
        by_sex = widest_ks(scores, test.sex.to_numpy())
        print(f"{name}: R2 {r_squared:.4f}, KS {by_sex:.3f} by sex and {widest_ks(scores, tenths):.3f} by age")

    show("as it is", test.score)
    for sensitive, strength in [("sex", 0.5), ("sex", 1), ("age", 1), ("sex + age", 1)]:
        adjusted = fs.fair_adjust(rows, prediction="score", sensitive=sensitive, strength=strength)
        show(f"{sensitive} at {strength}", adjusted.predict(test))
    if find_spec("equipy"):
        show("EquiPy by sex", equipy(*(part[name].to_numpy() for part in (rows, test) for name in ("score", "sex"))))


def processor_seconds(*calls, repeat=7):
    """Each call's median. They take turns, so that a busy spell on the machine hits them all."""
    times = np.zeros((repeat, len(calls)))
    for turn in range(repeat):
        for position, call in enumerate(calls):
            start = time.process_time()
            call()
            times[turn, position] = time.process_time() - start
    return np.median(times, axis=0)


def speed(n=1_000_000):
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=n)
    age = rng.normal(40, 10, n)
    scores = rng.normal(size=n) * (1 + codes) + codes + age / 20
    sex = pd.Categorical.from_codes(codes, ["female", "male"])
    data = pd.DataFrame({"score": scores, "sex": sex, "text": sex.astype(str), "age": age})
    for sensitive in ("sex", "text", "age", "sex + age"):

        def learn(sensitive=sensitive):
            return fs.fair_adjust(data, prediction="score", sensitive=sensitive)

        floor, learning, both = processor_seconds(lambda: np.argsort(scores), learn, lambda: learn().predict())
        print(
            f"{sensitive}: argsort {floor:.3f} s; learning {learning:.3f} s, ratio {learning / floor:.1f}; "
            f"with adjusting the rows {both:.3f} s, ratio {both / floor:.1f}"
        )
    if find_spec("equipy"):
        (peer,) = processor_seconds(lambda: equipy(scores, codes, scores, codes), repeat=1)
        print(f"EquiPy by sex, learning and adjusting: {peer:.3g} s")


if __name__ == "__main__":
    census()
    speed()
