# %% [markdown]
# # Auditing a score made elsewhere
#
# `fair_audit` needs only the scores. Here a boosted-tree model, which never sees race, scores the risk that a
# Boston mortgage application is denied. Each score is made out of fold, so none comes from a model that saw its row.

# %%
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

import fairstats as fs

loans = fs.datasets.load("mortgages")
features = pd.get_dummies(loans.drop(columns=["deny", "afam", "single"]), drop_first=True)
model = HistGradientBoostingClassifier(max_depth=3, learning_rate=0.05, random_state=0)
loans["risk"] = cross_val_predict(model, features, loans["deny"], method="predict_proba")[:, 1]

# %% [markdown]
# ## Say what is favourable
#
# A low risk is good for the applicant, and so is the outcome "no", not denied. Suppose that the lender approves
# below a risk of 0.15.

# %%
settings = {"prediction": "risk", "sensitive": "afam + single", "outcome": "deny"}
settings |= {"favourable": "low", "favourable_outcome": "no"}
audit = fs.fair_audit(loans, threshold=0.15, **settings)
audit.summary()

# %% [markdown]
# Leaving race out of the model has not removed the gap, because other columns carry it. A flag needs a ratio below
# 0.8, and a test that says the gap is not chance.

# %%
audit.plot();

# %%
audit.plot("groups");

# %% [markdown]
# ## The cutoff matters
#
# One ratio does not describe a score. The fewer applicants are favoured, the wider the gap tends to be.

# %%
audit.cutoffs.loc[("afam", "yes")].round(3)

# %% [markdown]
# ## Equal opportunity
#
# The favourable outcome is the positive one. So the true positive rate is the share approved by the score, among
# those whom the bank did approve. Those past decisions may themselves be biased; the audit cannot tell.

# %%
audit.plot("tpr_diff");

# %% [markdown]
# ## The report
#
# The same audit from the command line:
#
# ```sh
# fairstats audit loans.csv --prediction risk --sensitive "afam + single" --outcome deny \
#     --favourable low --favourable-outcome no --threshold 0.15 --report audit.html
# ```

# %%
with tempfile.TemporaryDirectory() as folder:
    audit.report(Path(folder, "audit.html"), title="Audit of the mortgage risk score")
    audit.to_csv(Path(folder, "groups.csv"))
print(*audit.findings, sep="\n")
