# %% [markdown]
# # A regression study: predicting pay without sex or age
#
# This vignette does one whole study. It asks how a model of pay treats the sexes and the ages, chooses a bound, checks
# the fit, gives intervals that hold in every group, and ends with a table for a paper.
#
# The data are government employees in the American Community Survey. Half of a sample fits the models, and the other
# half tests them. Set `FAIRSTATS_QUICK=1` for a smaller sample.

# %%
import os

import numpy as np
import pandas as pd

import fairstats as fs

size = 8_000 if os.environ.get("FAIRSTATS_QUICK") else 30_000
people = fs.datasets.load("census_pay").sample(2 * size, random_state=0)
train = people[:size]
test = people[size:]
formula = "np.log(salary) ~ ns(education_level, df=3) + poly(hours_worked, 3) + weeks_worked + economic_region"

# %% [markdown]
# ## How the plain model treats each group
#
# `eps=1` sets no bound. Nobody decides anything by these predictions, so the audit compares means, errors and whole
# distributions.

# %%
plain = fs.fair_ols(formula, train, sensitive="sex + age", eps=1)
plain_audit = plain.audit(test)
print(plain_audit)

# %% [markdown]
# Age explains little along a straight line, and much more along a curve: the youngest are predicted to earn far
# less. The lower panel shows whose pay the model overrates.

# %%
plain_audit.plot("curve", attribute="age")

# %% [markdown]
# ## Choosing a bound
#
# So the bound should cover a curve in age. Cross-validation shows what each bound costs against the plain fit, on the
# same folds. We take the most accurate one that keeps every gap within a quarter of a standard deviation.

# %%
cv = fs.fair_cv(formula, train, sensitive="sex + ns(age, df=4)", eps=[0, 0.002, 0.01, 0.05])
fair = cv.select(smd=0.25)
cv.table[["eps", "rmse", "rmse_se", "cost", "cost_se", "cod"]]

# %% [markdown]
# ## Checking the fit
#
# The effect of hours passes through all three of its polynomial's terms. Then come the rows that move the fit most.

# %%
fair.plot("effect", variable="hours_worked")

# %%
influence = fair.get_influence().summary_frame().nlargest(5, "cooks_d")
fair.augment().join(influence[["hat_diag", "cooks_d"]], how="right")

# %% [markdown]
# ## Intervals for one person's pay
#
# The bound raises the predictions of the young, so the textbook's 90% interval misses their pay too often. The default
# interval is made from each group's own errors. The table has the share of the test rows that each one covers.

# %%
def coverage_of(method):
    low, high = fair.get_prediction(test, method=method).conf_int(obs=True, alpha=0.1).to_numpy().T
    covered = np.log(test["salary"]).between(low, high)
    ages = pd.cut(test["age"], [0, 30, 45, 60, 120], labels=["to 30", "31 to 45", "46 to 60", "over 60"])
    return pd.concat([covered.groupby(groups, observed=True).mean() for groups in (test["sex"], ages)])


coverage = pd.DataFrame({"normal": coverage_of("normal"), "by group": coverage_of("groups")})
coverage.round(3)

# %% [markdown]
# ## Equal distributions
#
# A bound brings the means together, but not the spreads. `fair_adjust` makes the whole distributions equal. The table
# has the largest KS distance between groups on the test rows.

# %%
adjusted = fs.fair_adjust(train, prediction=plain, sensitive="sex + age", outcome=np.log(train["salary"]))
adjusted.plot()

# %%
def distances_of(model):
    audit = fs.fair_audit(test, prediction=model.predict(test), sensitive="sex + age", intersections=False)
    return audit.groups["ks"].groupby("attribute").max()


models = {"plain": plain, "bounded": fair, "adjusted": adjusted}
distances = pd.DataFrame({name: distances_of(model) for name, model in models.items()})
distances.round(3)

# %% [markdown]
# ## The table for the paper

# %%
fs.model_table(
    {"Plain": plain, "Bounded": fair},
    rename={"weeks_worked": "Weeks worked", "sex": "Sex"},
    omit=["economic_region", "ns(education_level, df=3)", "poly(hours_worked, 3)", "ns(age, df=4)"],
    intervals=True,
)
