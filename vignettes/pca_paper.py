# %% [markdown]
# # The experiment of Kose and Shen
#
# This makes Tables II and III of "Fairness-aware Dimensionality Reduction" (Kose and Shen): reduce the data, train
# a neural network on the scores, and measure its accuracy and its gaps between the sexes.
#
# The paper uses CelebA, which may not be redistributed. Set `FAIRSTATS_CELEBA` to your own copy to run on it.
# Otherwise this runs on `adult`, predicting a high income, or where that cannot be downloaded on `personality`,
# predicting high agreeableness from the other items. Set `FAIRSTATS_QUICK=1` for a small run.

# %%
import os
import warnings

import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairstats as fs

QUICK = bool(os.environ.get("FAIRSTATS_QUICK"))


def load():
    """The name, the columns, the labels, the sensitive attribute, the sizes to reduce to, and whether to scale."""
    if folder := os.environ.get("FAIRSTATS_CELEBA"):
        faces = fs.datasets.load_celeba(folder)
        return "CelebA", faces.drop(columns="Attractive"), faces["Attractive"] == 1, "Male", (25, 50), False
    if not QUICK:
        try:
            adult = fs.datasets.load("adult")
            return "adult", adult.drop(columns="income"), adult["income"] == ">50K", "sex", (10, 25), True
        except fs.FairstatsError as error:
            print(error)
    people = fs.datasets.load("personality").dropna()
    items = ["A1", "A2", "A3", "A4", "A5"]
    agreeable = people[items[1:]].sum(axis=1) - people["A1"]
    return "personality", people.drop(columns=items), agreeable > agreeable.median(), "gender", (5, 10), True


name, data, labels, sensitive, sizes, scale = load()
print(f"{name}: {len(data):,} rows")

# %% [markdown]
# ## The method
#
# There are five random 90/10 splits. Every reduction is fitted on the training rows only. The network has one hidden
# layer, and follows the paper in using Adam at a rate of 0.01 and stopping after ten epochs without progress. The
# paper gives neither the layer's width nor what counts as progress; we take 32 units and a fall of 0.001 in the loss.
#
# "FairDR, raw" is the paper's algorithm with its 0/1 coding. "FairDR, whitened" is `blind=False`, whose result
# does not depend on which group is coded 1. "Minimax" is the paper's baseline, by Samadi et al. "Blind" is
# fairstats' default, which the paper does not have. We also add "linear ΔSP", the gap of a logistic regression on
# the same scores, and "probe AUC", which says how well boosted trees tell the sexes from them. 50 is a coin's.

# %%
BETAS = [1] if QUICK else [0.0001, 0.1, 1, 10]
REDUCTIONS = {("PCA", ""): {"beta": 0}, ("Minimax", ""): {"method": "minimax"}, ("Blind", ""): {}}
for coding in ("raw", "whitened"):
    REDUCTIONS |= {(f"FairDR, {coding}", f"{beta:g}"): {"beta": beta, "coding": coding} for beta in BETAS}


def trial(train, test, d, method, seed):
    if d is None:
        columns = pd.get_dummies(data.drop(columns=sensitive)).astype(float)
        # Even where the reductions take raw pixels: on those the network fails to train, and so looks fair.
        columns = (columns - columns.iloc[train].mean()) / columns.iloc[train].std().replace(0, 1)
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No projection")  # minimax may add a dimension, as in the paper
            warnings.filterwarnings("ignore", ".* are discrete")  # the last section shows what that does
            reduction = fs.fair_pca(data.iloc[train], sensitive=sensitive, d=d, scale=scale, **REDUCTIONS[method])
        columns = reduction.transform(data)
    network = MLPClassifier(
        (32,), learning_rate_init=0.01, max_iter=1000, tol=0.01 if QUICK else 0.001, random_state=seed
    )

    def judged(model):
        decisions = model.fit(columns.iloc[train], labels.iloc[train]).predict(columns.iloc[test])
        truth = labels.iloc[test]
        gaps = fs.fair_audit(
            data.iloc[test], prediction=decisions, favourable=True, outcome=truth, favourable_outcome=True,
            sensitive=sensitive,
        ).attributes
        return {"accuracy": (decisions == truth).mean(), "ΔSP": gaps["delta_sp"].item(), "ΔEO": gaps["delta_eo"].item()}

    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    is_first = data[sensitive] == data[sensitive].iloc[0]
    probe = HistGradientBoostingClassifier(max_iter=20 if QUICK else 100, random_state=seed)
    chances = probe.fit(columns.iloc[train], is_first.iloc[train]).predict_proba(columns.iloc[test])[:, 1]
    figures = judged(network) | {"linear ΔSP": judged(linear)["ΔSP"]}
    figures["probe AUC"] = roc_auc_score(is_first.iloc[test], chances)
    return {"d": d or "all", "method": method[0], "beta": method[1]} | {
        key: 100 * value for key, value in figures.items()
    }


splits = ShuffleSplit(2 if QUICK else 5, test_size=0.1, random_state=0).split(data)
runs = [(None, ("No reduction", "")), *((d, method) for d in sizes[: 1 if QUICK else 2] for method in REDUCTIONS)]
jobs = [delayed(trial)(train, test, d, method, seed) for seed, (train, test) in enumerate(splits) for d, method in runs]
by_run = pd.DataFrame(Parallel(1 if QUICK else -1)(jobs)).groupby(["d", "method", "beta"], sort=False)
table = by_run.mean().map("{:.1f}".format) + " ± " + by_run.std().map("{:.1f}".format)

# %% [markdown]
# ## Table II: the methods, in per cent, as mean ± SD
#
# FairDR is at beta = 1. The paper picks beta from 0.1, 1 and 10, which Table III shows to be nearly one setting.

# %%
table[table.index.get_level_values("beta").isin(["", "1"])].droplevel("beta")

# %% [markdown]
# ## Table III: the sweep over beta
#
# With the whitened coding about 1 / (1 + beta n) of the correlation remains, so with this many rows only a far smaller
# beta than the paper's leaves any. We add 0.0001 to show one.

# %%
table[table.index.get_level_values("method").str.contains("PCA|FairDR")]

# %% [markdown]
# ## Zero correlation is not secrecy
#
# The network is not linear, so it can use whatever the scores still reveal. The audit measures that, here for the
# paper's method. The fit warns of what the audit then finds.

# %%
with warnings.catch_warnings(action="default"):
    reduction = fs.fair_pca(data, sensitive=sensitive, d=sizes[0], scale=scale, blind=False)
reduction.audit()

# %%
reduction.plot("scores");

# %%
reduction.plot("frontier");

# %% [markdown]
# ## What we find
#
# On CelebA at d = 25, the paper reports that FairDR lowers the network's ΔSP from PCA's 44.0% to 38.0%, for about one
# point of accuracy. On 6,000 of its images we find the same direction: a ΔSP of 33.2% for PCA and 22.9% for FairDR,
# both at an accuracy of 70.4%. On adult:
#
# - **The network's gaps do not clearly fall.** ΔSP stays between 16% and 20% for every method, with an SD of about two
#   points. Accuracy stays near 84%.
# - **A linear model's gap does fall**: from 18–20% with PCA to 6–7% with the whitened coding, and to 2–3% with blind
#   components.
# - **The paper's coding does little here.** A 0/1 column that is not centred leaves a share of each gap in means equal
#   to the share of rows coded 1, and 68% of these rows are men.
# - **Beta from 0.1 to 10 is one setting.** The linear column is the same for all three, so the differences between
#   the network's rows come from its training.
# - **The scores still reveal sex.** Trees recover it better from the fair scores (AUC 0.99) than from plain PCA's
#   (0.92). Shifting each group by its own mean moves the clusters that indicator columns form, and a tree can see that.
#   That is why `fair_pca` is blind by default. To hide sex to a limit, pass `bounds=fs.Recovery(0.6)`.
