# %% [markdown]
# # The experiments of Komiyama et al.
#
# This makes Figure 2 of "Nonconvex Optimization for Regression with Fairness Constraints" (Komiyama, Takeda, Honda
# and Shimao, 2018): held-out RMSE against the bound, and against each attribute's correlation with the prediction.
#
# `blind=False` asks for the paper's model at every bound. As in the paper there are five folds: three to fit, one
# to tune and one to test. The differences are these.
#
# - The data are as the R package fairml prepares them, and a yes-or-no outcome is 0 or 1, not -1 or 1.
# - Columns are standardised, so the kernel's gamma is tuned around 1 over their number.
# - The first stage is not shrunk, so that the bound is a true CoD.
# - The attributes' own kernel is not tuned, and the full model keeps their linear terms too.
#
# Set `FAIRSTATS_QUICK=1` for a small run on the shipped wages data.

# %%
import os
import warnings

import matplotlib.pyplot as plt
import pandas as pd

import fairstats as fs

QUICK = bool(os.environ.get("FAIRSTATS_QUICK"))
EPS = [0, 0.05, 1] if QUICK else [0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
RIDGES = [1, 10] if QUICK else [0.1, 1, 10, 100]
WIDTHS = [1] if QUICK else [0.03, 0.1, 0.3, 1]
MODELS = {"linear": None, "half": fs.Kernel("rff", on="predictors"), "full": fs.Kernel("rff", on="both")}

# For each attribute, the column whose correlation is shown.
SHOWN = {
    "communities": {"racepctblack": "racepctblack", "PctForeignBorn": "PctForeignBorn"},
    "compas": {"sex": "sex[T.Male]", "race": "race[T.Caucasian]"},
    "nlsy": {"gender": "gender[T.Female]", "age": "age"},
    "lsac": {"race1": "race1[T.black]", "age": "age"},
}
if QUICK:
    SHOWN = {"wages": {"gender": "gender[T.male]", "age": "age"}}

# A few rows have a level that no other fold has. fair_cv skips them, and we count them below.
warnings.filterwarnings("ignore", ".*test rows had a level", fs.FairstatsWarning)


def gaps(data, predictions, attributes):
    """For each attribute, the widest mean difference and AUC of the held-out predictions."""
    shares = [name for name in attributes if data[name].dtype.kind == "f" and data[name].between(0, 1).all()]
    groups = fs.fair_audit(
        data, prediction=predictions.reindex(data.index), favourable="high", sensitive=attributes, intersections=False,
        bins={name: data[name].quantile([0.25, 0.5, 0.75]).tolist() for name in shares}, min_share=0.05,
    ).groups
    large = groups[groups["share"] >= 0.05]
    found = {}
    for position, attribute in enumerate(attributes, 1):
        found[f"md{position}"] = large.loc[attribute, "mean_diff"].abs().max()
        found[f"auc{position}"] = 0.5 + (large.loc[attribute, "auc"] - 0.5).abs().max()
    return found


def experiment(name, model):
    data, entry, kernel = fs.datasets.load(name), fs.datasets.describe(name), MODELS[model]
    call = {"formula": entry.formula, "data": data, "sensitive": entry.sensitive}
    columns = len(fs.fair_ols(**call, eps=1).params) - 1
    gamma = [width / columns for width in WIDTHS] if kernel else None
    tuning = {"ridge": RIDGES, "gamma": gamma, "refit": False}
    cv = fs.fair_cv(**call, eps=EPS, blind=False, kernel=kernel, **tuning, n_jobs=1 if QUICK else -1)
    table = cv.table
    for position, column in enumerate(SHOWN[name].values(), 1):
        table[f"corr{position}"] = table[f"corr[{column}]"].abs()
    table = table.join(pd.DataFrame([gaps(data, cv.predictions[eps], list(SHOWN[name])) for eps in EPS]))
    return table.assign(data=name, model=model), cv.folds.assign(data=name, model=model)


runs = [experiment(name, model) for name in SHOWN for model in MODELS]
results, folds = (pd.concat(tables, ignore_index=True) for tables in zip(*runs, strict=True))
folds.query("model == 'linear' and eps == 1").groupby("data")["skipped"].sum().to_frame("test rows skipped")

# %% [markdown]
# ## Figure 2


# %%
def figure(labels):
    """RMSE against each of the columns in `labels`, a row of panels for each data set."""
    size = (3.3 * len(labels), 2.7 * len(SHOWN))
    _, axes = plt.subplots(len(SHOWN), len(labels), figsize=size, sharey="row", squeeze=False, layout="constrained")
    for row, (name, attributes) in zip(axes, SHOWN.items(), strict=True):
        for ax, (column, label) in zip(row, labels.items(), strict=True):
            for model, colour, style in zip(
                MODELS, ["#0072B2", "#D55E00", "#009E73"], ["o-", "s--", "^:"], strict=True
            ):
                part = results[(results["data"] == name) & (results["model"] == model)]
                ax.plot(part[column], part["rmse"], style, color=colour, markersize=4, label=model)
            ax.set_xlabel(label.format(*attributes, *attributes.values()))
            ax.locator_params(axis="x", nbins=5)
        row[0].set_ylabel(f"RMSE on {name}")
    axes[0, 0].legend()


figure({"eps": "eps", "corr1": "|correlation| with {2}", "corr2": "|correlation| with {3}"})

# %% [markdown]
# ## Mean difference and AUC
#
# These compare groups, so a numeric attribute is cut at its quartiles. Each point is the widest gap from the group
# that is most often above the median, among groups with at least 5% of the rows.

# %%
figure({"md1": "mean difference, {0}", "md2": "mean difference, {1}", "auc1": "AUC, {0}", "auc2": "AUC, {1}"})

# %% [markdown]
# ## The numbers
#
# Held-out RMSE at every bound, then the details at eps = 0.05 and at eps = 1.

# %%
results.pivot(index=["data", "model"], columns="eps", values="rmse").round(3)

# %%
results[results["eps"] == 0.05].set_index(["data", "model"])[["rmse", "rmse_se", "cod", "corr1", "corr2"]].round(3)

# %%
results[results["eps"] == 1].set_index(["data", "model"])[["rmse", "train_cod", "corr1", "corr2"]].round(3)

# %% [markdown]
# The models share their folds, so they are best compared fold by fold. This is the fall in RMSE, in per cent, as mean
# ± standard error. The folds' training rows overlap, which makes that standard error somewhat too small.

# %%
errors = folds[folds["eps"].isin([0.05, 1])].pivot(index=["data", "eps", "fold"], columns="model", values="rmse")
falls = {"linear to half": errors["half"] / errors["linear"], "half to full": errors["full"] / errors["half"]}
falls = (100 * (1 - pd.DataFrame(falls))).groupby(["data", "eps"])
falls.mean().map("{:.1f}".format) + " ± " + falls.sem().map("{:.1f}".format)

# %% [markdown]
# ## The paper's five observations
#
# The paper's are in bold. Ours, from the full run, follow each.
#
# 1. **Error and fairness trade off on every data set.** We agree. From eps = 1 to 0 the linear model's RMSE rises by
#    53% on communities, 6% on nlsy, 4% on lsac and 2% on compas.
# 2. **Kernels help on compas and lsac, but not on communities or nlsy.** We mostly agree. At eps = 0.05 they cut the
#    RMSE by 5% on compas, by 1% on lsac, and by nothing clear on the others. Without a bound they also gain about 2.5%
#    on communities.
# 3. **The correlations level off once the attributes are fully used.** We agree. That happens at the unconstrained
#    CoD, which runs from about 0.1 on compas to 0.7 on communities.
# 4. **The full kernel clearly beats the half one on lsac, and only there.** We find the same direction, but a small
#    gain: 0.2% at eps = 0.05 and 0.8% without a bound. It comes with wider gaps between age groups, which the
#    correlation with age does not show.
# 5. **Attributes differ in their correlation: on nlsy, gender's exceeds age's.** We agree: 0.20 against 0.09 at
#    eps = 0.05.
#
# The held-out CoD at eps = 0.05 is above 0.05 in every row, most of all for the full kernel on communities. The bound
# holds on training rows, and a CoD measured on a small test fold is itself biased upward, more so the more sensitive
# columns it covers.
