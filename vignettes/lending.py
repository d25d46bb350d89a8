# %% [markdown]
# # Lending: is there a less discriminatory model?
#
# A lender's model never reads race, yet it can still favour one group far less often than another. The model-risk
# team must then find out whether a fairer model would do the job as well, and show an examiner how it looked.
#
# The data are 160,338 US mortgages. The model predicts whether a loan is high-priced, and the 70% of applicants with
# the lowest predictions get the favourable decision. The data have no defaults, so a model of this outcome inherits
# any bias in past pricing. Set `FAIRSTATS_QUICK=1` for a small run on a fifth of the rows.

# %%
import os
from pathlib import Path

import fairstats as fs

loans = fs.datasets.load("hmda").sample(frac=0.2 if os.environ.get("FAIRSTATS_QUICK") else 1, random_state=0)
loans = loans.rename(columns=lambda name: name.removesuffix("_std"))
past, recent = loans[: len(loans) // 4], loans[len(loans) // 4 :].copy()

formula = "high_priced ~ . - sex - age"
policy = {
    "sensitive": "race + ethnicity",
    "reference": {"race": "White", "ethnicity": "Not Hispanic"},
    "select": 0.7,
    "favourable": "low",
}
signs = {"loan_to_value_ratio": "+", "debt_to_income_ratio": "+", "income": "-"}

# %% [markdown]
# Every model must make business sense: more debt may never lower a prediction, and more income may never raise one.
# `signs` says so.
#
# ## The incumbent
#
# A real team would have a column of scores already. Here the incumbent is a boosted model of past loans. It is blind
# to race, like every model below.

# %%
incumbent = fs.fair_boost(formula, past, sensitive=policy["sensitive"], signs=signs)
recent["score"] = incumbent.predict(recent)

audit = fs.fair_audit(recent, prediction="score", intersections=False, **policy)
audit.groups[["n", "rate", "impact_ratio", "impact_ratio_low", "impact_ratio_high"]].round(3)

# %% [markdown]
# A group's impact ratio is its rate of favourable decisions over the reference group's. Black and Hispanic applicants
# are below 0.8, the usual rule of thumb.
#
# ## What makes the gap
#
# `share` is each predictor's part of the gap between Black and White applicants' mean scores. `proxy_auc` says how
# well that predictor alone tells the two groups apart, from 0.5 for not at all to 1 for perfectly.

# %%
drivers = incumbent.drivers(recent[:10_000], reference=policy["reference"])
drivers.loc["race"].loc["Black", ["share", "proxy_auc"]].head(5).round(2)

# %% [markdown]
# ## The search
#
# Half of the recent loans fit the candidates, a quarter choose among them, and the last quarter judge them. The team
# decides beforehand what a fairer model may cost: two points of AUC, and 0.75 points more high-priced loans among those
# selected. With no tolerance, only a model with no significant loss at all would be recommended.

# %%
tolerance = {"auc": 0.02, "outcome_rate_selected": 0.0075}
search = fs.fair_search(formula, recent, incumbent="score", signs=signs, tolerance=tolerance, **policy)
print(*search.findings, sep="\n")

# %%
search.plot();

# %% [markdown]
# Every model selects the same 70%, so none can look fairer by approving more people. Fairness is not free here: each
# step to the right admits more high-priced loans. The trees keep the higher AUC throughout, but at the tightest
# limit they select no better than the linear models. Of the proxies, only dropping the debt-to-income ratio helps, and
# about as much as a mild limit does.

# %%
columns = ["impact_ratio", "outcome_rate_selected", "auc", "auc_diff", "auc_diff_low", "auc_diff_high"]
search.performance[columns].round(3)

# %% [markdown]
# ## Who gains and who loses

# %%
search.swaps.loc[search.best_name, ["n", "gained", "lost", "net"]]

# %% [markdown]
# ## Reasons for adverse decisions
#
# An applicant who is turned down must be told why. These are the predictors that count most against each, compared
# with a typical applicant who is selected.

# %%
judged = recent[search.rows == "report"]
search.best.reasons(judged[:50], top=3).dropna(how="all").head()

# %% [markdown]
# ## The report, and the model in use
#
# The first report records every model that was tried. The second describes the recommended one.

# %%
folder = Path("build")
folder.mkdir(exist_ok=True)
search.report(folder / "lending-search.html", title="Search for a less discriminatory pricing model")
search.best.report(folder / "lending-model.html", judged)

deployed = fs.load(search.best.save(folder / "lending.fairstats"))
deployed.decide(judged.drop(columns=["race", "ethnicity", "high_priced"])).mean().round(2)
