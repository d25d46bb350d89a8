# %% [markdown]
# # A pay analysis
#
# An employer wants a benchmark wage for each worker, from education and job. Past pay differs by gender and age, and
# a regression will learn that. We use 534 workers from the US Current Population Survey of May 1985.

# %%
import tempfile
from pathlib import Path

import pandas as pd
from statsmodels.iolib.summary2 import summary_col

import fairstats as fs

wages = fs.datasets.load("wages")
wages.groupby("gender")["wage"].agg(["count", "mean"]).round(2)

# %% [markdown]
# ## What plain regression does
#
# With `eps=1` there is no bound, and `fair_ols` is least squares on the predictors and the sensitive attributes.
# The CoD is the share of the predictions' variance that gender and age explain.

# %%
formula = "wage ~ education + occupation + sector + union"
plain = fs.fair_ols(formula, wages, sensitive="gender + age", eps=1)
print(f"CoD {plain.cod:.3f}, R-squared {plain.rsquared:.3f}")
plain.plot(intersections=False);

# %% [markdown]
# ## A bound of one per cent

# %%
fair = fs.fair_ols(formula, wages, sensitive="gender + age", eps=0.01)
fair.summary()

# %%
print(summary_col([fair, plain], model_names=["fair", "plain"], info_dict={"CoD": lambda fit: f"{fit.cod:.4f}"}))

# %% [markdown]
# The coefficients of gender and age have shrunk. The others have grown a little: the cheapest way to lower the
# unfair share of the variance is partly to enlarge the fair share.
#
# ## What it does to whom
#
# The audit turns the CoD into gaps between groups. It also fits plain regression with and without the attributes,
# since just leaving them out is the usual alternative.

# %%
audit = fair.audit(reference={"gender": "male"}, bins={"age": [40]})
audit.comparison.round(3)

# %%
audit.plot("mean_diff");

# %% [markdown]
# This model reads gender and age when it predicts, so two workers who differ only in them can get different
# benchmarks:

# %%
audit.sensitivity.round(3)

# %% [markdown]
# Where that is not allowed, use `blind=True`. The fit still uses the attributes to meet the bound, but prediction
# does not need them.

# %%
blind = fs.fair_ols(formula, wages, sensitive="gender + age", eps=0.01, blind=True)
worker = pd.DataFrame({"education": [16], "occupation": ["technical"], "sector": ["other"], "union": ["no"]})
print(f"R-squared {blind.rsquared:.3f}; benchmark ${blind.predict(worker).item():.2f} an hour")

# %% [markdown]
# ## Choosing the bound
#
# A path shows the whole trade-off. Cross-validation shows how much of it survives on new rows: with only 107 rows
# in a test fold, chance alone gives a CoD of about 0.02.

# %%
fs.fair_path(formula, wages, sensitive="gender + age").plot();

# %%
fs.fair_cv(formula, wages, sensitive="gender + age", eps=[0, 0.01, 0.05, 0.1, 1], repeats=4)

# %% [markdown]
# ## Handing it over
#
# The report is one HTML page for a reviewer. The saved model holds no worker's row.

# %%
with tempfile.TemporaryDirectory() as folder:
    blind.report(Path(folder, "pay.html"), reference={"gender": "male"}, bins={"age": [40]})
    print(fs.load(blind.save(Path(folder, "pay.fairstats"))).predict(worker))
