"""Does a fresh probe stay within Recovery's limit on fresh rows, and how much variance is kept?"""

import sys
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import fairstats as fs


def cases():
    """Each has its columns with the attribute `s`, and the number of components."""
    adult = fs.datasets.load("adult")
    yield "adult", adult.drop(columns=["income", "sex"]).assign(s=adult["sex"] == "Male"), 5
    lsac = fs.datasets.load("lsac").query("race1 in ['black', 'white']")
    yield "lsac", lsac.drop(columns="race1").assign(s=lsac["race1"] == "black"), 3
    towns = fs.datasets.load("communities").drop(
        columns=["state", "county", "fold", "ViolentCrimesPerPop"], errors="ignore"
    )
    is_high = towns["racepctblack"] > towns["racepctblack"].median()
    yield "communities", towns.drop(columns="racepctblack").assign(s=is_high), 5


def judged(pca, train, test):
    """The AUC of LightGBM at its defaults, and the R² of the test rows' scaled columns on their scores."""
    scores = pca.transform(test, unseen="nan").dropna()
    test = test.loc[scores.index]
    trees = lightgbm.LGBMClassifier(verbose=-1).fit(pca.scores, train["s"][pca.scores.index])
    columns = pd.get_dummies(pd.concat([train, test]).drop(columns="s")).astype(float)
    columns = (columns / columns.loc[train.index].std().replace(0, np.inf)).loc[test.index]
    columns -= columns.mean()
    fitted = np.linalg.lstsq(scores - scores.mean(), columns)[0]
    kept = 1 - ((columns - (scores - scores.mean()).to_numpy() @ fitted) ** 2).sum().sum() / (columns**2).sum().sum()
    return roc_auc_score(test["s"], trees.predict_proba(scores)[:, 1]), kept


def main(splits):
    for name, data, d in cases():
        for blind in (True, False):
            figures = []
            for seed in range(splits):
                train = data.dropna().sample(frac=0.7, random_state=seed)
                start = time.perf_counter()
                try:
                    pca = fs.fair_pca(
                        train, sensitive="s", d=d, scale=True, blind=blind, bounds=fs.Recovery(0.6), progress=False
                    )
                except fs.InfeasibleError as error:
                    print(f"{name}, blind={blind}: {error} ({time.perf_counter() - start:.0f} s)", flush=True)
                    continue
                seconds = time.perf_counter() - start
                share = pca.explained_variance_ratio.sum()
                figures.append(
                    [pca.bounds["achieved"].max(), *judged(pca, train, data.dropna().drop(train.index)), share, seconds]
                )
            if figures:
                achieved, fresh, kept, share, seconds = np.mean(figures, axis=0)
                print(
                    f"{name}, blind={blind}, {len(figures)} of {splits}: achieved {achieved:.3f}, "
                    f"fresh probe {fresh:.3f}, variance {share:.1%}, on the test rows {kept:.1%}, {seconds:.0f} s",
                    flush=True,
                )


if __name__ == "__main__":
    warnings.simplefilter("ignore", fs.FairstatsWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
