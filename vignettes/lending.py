# %% [markdown]
# # Lending: a search for a fairer model that never reads race
#
# A lender may not use race in a decision, yet a model without it can still approve one group far less often. We look
# for the most accurate model that is blind to race and meets a target for that gap.
#
# The data are 2,380 Boston mortgage applications from 1990. The outcome is the bank's own decision, not default, so
# a model of it inherits whatever bias the bank had.

# %%
import tempfile
from pathlib import Path

from sklearn.model_selection import train_test_split

import fairstats as fs

loans = fs.datasets.load("mortgages")
train, rest = train_test_split(loans, train_size=0.5, stratify=loans[["deny", "afam"]], random_state=0)
choose, confirm = train_test_split(rest, train_size=0.5, stratify=rest[["deny", "afam"]], random_state=0)

formula = "deny ~ pirat + hirat + lvrat + chist + mhist + phist + unemp + selfemp + insurance + condomin"
model = {"sensitive": "afam", "family": "binomial", "blind": True, "ridge": 1}
policy = {"favourable": "no", "threshold": 0.15, "reference": {"afam": "no"}}

# %% [markdown]
# One part of the rows fits the models, a second chooses among them, and a third checks the choice. The policy
# approves when the predicted chance of denial is below 0.15. The small ridge keeps the coefficient of `insurance`
# finite, since almost everyone who was refused insurance was denied.
#
# ## The usual logit, and its audit

# %%
usual = fs.fair_glm(formula, train, eps=1, **model)
usual.summary()

# %%
print(*usual.audit(choose, **policy).findings, sep="\n")

# %% [markdown]
# ## Blind alternatives, on held-out rows

# %%
path = fs.fair_path(formula, train, test=choose, **model)
path.audit(**policy)[["eps", "cod", "mean_deviance", "smd", "impact_ratio"]].iloc[::2].round(3)

# %%
path.plot("impact_ratio", **policy);

# %%
path.plot("coefficients");

# %% [markdown]
# A blind model can lower its CoD only by leaning less on the columns that go with race, or by turning their signs.
# Read the coefficients before you accept one: a lender must be able to explain each. The hump in `insurance` is
# the bound being met cheaply, by making near-certain denials more certain still. It lowers the CoD and leaves the
# impact ratio where it was. The path warned of that, and it is a reason to choose by the ratio.
#
# ## The choice

# %%
chosen = path.select(impact_ratio=0.8, **policy)
chosen.summary()

# %% [markdown]
# The rows that made the choice flatter it, so the last part has the final word. It holds only 85 African-American
# applicants, and the interval is wide.

# %%
columns = ["n", "rate", "impact_ratio", "impact_ratio_low", "impact_ratio_high", "tpr"]
final = chosen.audit(confirm, **policy)
final.groups[columns].round(3)

# %%
final.comparison.round(3)

# %% [markdown]
# ## The report, and the model in use

# %%
with tempfile.TemporaryDirectory() as folder:
    chosen.report(Path(folder, "lending.html"), confirm, title="A blind lending model", **policy)
    deployed = fs.load(chosen.save(Path(folder, "lending.fairstats")))
deployed.predict(confirm.drop(columns=["afam", "deny"])).head()
