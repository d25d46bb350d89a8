# %% [markdown]
# # Lending: is there a less discriminatory model?
#
# A lender's model never reads race, yet it can still favour one group far less often than another. The model-risk
# team must then find out whether a fairer model would do the job as well, and show an examiner how it looked.
#
# The data are 160,338 US mortgages. The model predicts whether a loan is high-priced, and the 70% of applicants with
# the lowest predictions get the favourable decision. The data have no defaults, so a model of this outcome inherits
# any bias in past pricing.
#
# A lender learns the outcome only of the loans that it makes. To be true to that, we hide the outcome of everyone whom
# the incumbent model turns down, and look at it only at the very end.
# Set `FAIRSTATS_QUICK=1` for a small run on a fifth of the rows.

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

truth = recent["high_priced"].copy()
recent["high_priced"] = truth.where(recent["score"].rank(pct=True) <= policy["select"])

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
# Each applicant is scored by a fit that did not see them. The models learn from those who have an outcome, but their
# cutoffs and ratios are of everyone who applied. The team decides beforehand what a fairer model may cost: two points
# of AUC, and 0.75 points more high-priced loans among those selected.

# %%
tolerance = {"auc": 0.02, "outcome_rate_selected": 0.0075}
call = {"incumbent": "score", "signs": signs, "tolerance": tolerance, **policy}
first = fs.fair_search(formula, recent, kinds="boosted", bounds=fs.ImpactRatio(0.7), **call)
print(*first.findings, sep="\n")

# %% [markdown]
# A fairer model approves people whom the incumbent turned down, and nobody knows how those would have done. So the
# search gives no outcome rate, and cannot adopt a model on these rows alone. It gives the rate among them at which the
# two models would break even.
#
# To go further the team must say what it expects of those people, and sign for that. It might run a small trial. Here
# it takes the incumbent's own mean prediction for the better third of those who were turned down, from whom most
# of the new approvals come.

# %%
rank = recent["score"].rank(pct=True)
assumed = recent["score"][rank.between(0.7, 0.8)].mean()
search = fs.fair_search(formula, recent, assumed_rate=assumed, **call)
print(*search.findings, sep="\n")

# %%
search.plot();

# %% [markdown]
# Every model selects the same 70%, so none can look fairer by approving more people. Fairness is not free here: each
# step to the right admits more high-priced loans.

# %%
columns = ["impact_ratio", "outcome_rate_selected", "outcome_break_even", "auc"]
print(search.performance[columns].round(3).join(search.candidates["verdict"]).to_string())

# %% [markdown]
# ## Who gains and who loses

# %%
model = search.models[search.nearest_name]
search.swaps.loc[search.nearest_name, ["n", "gained", "gained_unknown", "lost", "net"]]

# %% [markdown]
# ## Reasons for adverse decisions
#
# An applicant who is turned down must be told why, in the lender's own words. These are the variables that count most
# against each, compared with a typical applicant who is selected.

# %%
wording = {
    "debt_to_income_ratio": "Debts too high for income",
    "income": "Debts too high for income",
    "loan_to_value_ratio": "Loan too large for the property",
}
model.reasons(recent[:50], top=3, labels=wording).dropna(how="all").head()

# %% [markdown]
# ## The reports, and the model in use
#
# The first report records every model that was tried. The second audits the chosen one on other applicants, and says
# whether its bound is met there.

# %%
folder = Path("build")
folder.mkdir(exist_ok=True)
search.report(folder / "lending-search.html", title="Search for a less discriminatory pricing model")
deployed = fs.load(model.save(folder / "lending.fairstats"))
deployed.report(folder / "lending-model.html", past)
deployed.audit(past).bounds

# %% [markdown]
# ## Was the assumption right?
#
# A real lender would find out only by making the loans. Here we can look. This is the true share of high-priced loans
# among those who are swapped in, beside the one that was assumed.

# %%
swapped_in = deployed.decide(recent) & recent["high_priced"].isna()
print(f"assumed {assumed:.1%}, true {truth[swapped_in].mean():.1%}")
