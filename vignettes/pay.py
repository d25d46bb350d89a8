# %% [markdown]
# # Measuring, explaining and closing a pay gap
#
# An employer must report its pay gaps, say what lies behind them, and cost a remedy. Here 204,309 US government
# employees from the American Community Survey stand in for its staff, and their region for the category of worker.
# A survey is far noisier than a payroll, so the raises below are larger than an employer's would be.

# %%
from pathlib import Path

import fairstats as fs

staff = fs.datasets.load("census_pay")
staff[["sex", "race", "salary", "age", "hours_worked", "occupation"]].head()

# %% [markdown]
# ## Measure
#
# The formula has the *controls*: what may rightly explain a difference in pay. Occupation has 518 values and industry
# 259, so they go after the bar, where any number of values is quick.

# %%
formula = (
    "np.log(salary) ~ age + education_level + hours_worked + weeks_worked | occupation + industry + economic_region"
)
gap = fs.fair_gap(formula, staff, sensitive="sex", by="economic_region")
print(*gap.findings, sep="\n\n")

# %% [markdown]
# The *raw* gaps compare all women with all men. The *adjusted* gap compares those with the same controls. Each is a
# share of men's pay.

# %%
gap.gaps[["n", "mean_gap", "median_gap", "adjusted_gap", "adjusted_gap_low", "adjusted_gap_high"]].round(3)

# %% [markdown]
# The EU and UK rules also ask who is in each quarter of the staff, ranked by pay. The EU's asks for the gap in each
# category of worker too, where 5% calls for a closer look.

# %%
gap.plot("quartiles");

# %%
gap.categories.query("not reference")[["n", "mean_gap", "median_gap", "adjusted_gap", "flag"]].round(3)

# %% [markdown]
# ## Explain
#
# Hours and occupation explain most. Age and education work the other way: the women are a little older and better
# educated, so allowing for those widens the gap.

# %%
gap.plot();

# %%
gap.decomposition.round(4)

# %% [markdown]
# Explained does not mean justified. If women are kept out of the better-paid occupations, the model counts that as
# explained. It is worth seeing the gap without the controls that the employer itself decides:

# %%
personal = fs.fair_gap("np.log(salary) ~ age + education_level + hours_worked + weeks_worked", staff, sensitive="sex")
personal.gaps[["adjusted_gap", "adjusted_gap_low", "adjusted_gap_high"]].round(3)

# %% [markdown]
# With a second attribute, each pair of groups is compared with white men too.

# %%
fs.fair_gap(formula, staff, sensitive="sex + race", reference={"sex": "male", "race": "white"}).plot("gaps");

# %% [markdown]
# ## Close
#
# By default, raises go first to the women who are furthest below what the model expects for a man like them. The plan
# is checked by fitting the model again to the new pay.

# %%
plan = gap.raises(target=0.01)
plan

# %% [markdown]
# The cheapest plan costs about half as much, but it does so by raising the low-paid whatever their merit. One
# percentage for all women costs most.

# %%
plan.plot();

# %% [markdown]
# With a fixed budget, the question is turned round.

# %%
gap.raises(budget=0.01 * staff["salary"].sum(), cap=0.1)

# %% [markdown]
# ## Hand it over
#
# The page is for the HR director, and the workbook for whoever files the return. Neither names anyone.

# %%
Path("build").mkdir(exist_ok=True)
gap.report("build/pay.html", plan=plan)
gap.to_excel("build/pay.xlsx");
