# %% [markdown]
# # Insurance: who pays more when sex may not set the price?
#
# An insurer in the European Union may not price by sex. There are several ways to obey that rule, and they move money
# between different people. This vignette prices one portfolio in four ways, and shows who gains and who loses.
#
# The data are 163,212 Belgian motor policies of 1997, with amounts in euros. Set `FAIRSTATS_QUICK=1` for a run on a
# fifth of them.

# %%
import os

import pandas as pd

import fairstats as fs

motor = fs.datasets.load("motor").sample(frac=0.2 if os.environ.get("FAIRSTATS_QUICK") else 1, random_state=0)
claims = motor[motor["nclaims"] > 0]
factors = "coverage + ns(ageph, df=4) + bm + log(power) + agec + fuel"

# %% [markdown]
# ## Frequency and severity
#
# A policy's expected cost for a year is its **frequency**, the number of claims a year, times its **severity**, the
# cost of a claim. Frequency is a Poisson model of the count, in which `expo` is the part of the year that the policy
# ran. Severity is a gamma model of a policy's average claim. `bm` is the driver's bonus-malus level, which rises with
# past claims, and `ageph` and `agec` are the ages of the driver and the car.
#
# `eps=1` sets no bound. `blind=False` adds sex to the model and `blind=True` keeps it out. `weigh="exposure"` makes a
# bound count each policy by the time that it ran.

# %%
def models(**options):
    counts = {"family": "poisson", "exposure": "expo", "weigh": "exposure"}
    frequency = fs.fair_glm(f"nclaims ~ {factors}", motor, sensitive="sex", **counts, **options)
    amounts = {"family": "gamma", "weights": "nclaims"}
    severity = fs.fair_glm(f"average ~ {factors}", claims, sensitive="sex", **amounts, **options)
    return frequency, severity


with_sex, without_sex, bounded = models(eps=1, blind=False), models(eps=1), models(eps=0, blind=True)
fs.model_table({"frequency": with_sex[0], "bounded": bounded[0], "severity": with_sex[1], "bounded too": bounded[1]})

# %% [markdown]
# The exponential of a coefficient is the factor by which it multiplies the frequency.

# %%
with_sex[0].rate_ratios().round(3)

# %% [markdown]
# ## Four prices
#
# - **With sex**: models that have sex as a factor, which the rule forbids.
# - **Without sex**: the plain models, with the column left out. Other columns can then stand in for it.
# - **Neutral**: the models with sex, averaged over the mix of women and men. Nothing stands in for sex.
# - **Bounded**: blind models whose scores have the same mean for women and for men, which is what `eps=0` asks.
#
# Each set of prices is scaled to collect the portfolio's total claims, so that they differ only in who pays.

# %%
def price(frequency, severity, neutral=False):
    cost = frequency.predict(motor, exposure=1, neutral=neutral) * severity.predict(motor, neutral=neutral)
    return cost * motor["amount"].sum() / (cost @ motor["expo"])


def mean_by(table, groups):
    totals = table.mul(motor["expo"], axis=0).assign(years=motor["expo"]).groupby(groups, observed=True).sum()
    return totals.div(totals.pop("years"), axis=0)


prices = pd.DataFrame({
    "with sex": price(*with_sex), "without sex": price(*without_sex), "neutral": price(*with_sex, neutral=True),
    "bounded": price(*bounded),
})
by_sex = mean_by(prices.assign(claims=motor["amount"] / motor["expo"]), motor["sex"])
by_sex.round(1)

# %% [markdown]
# The last column is what each sex really claimed in a year. Women's prices are the higher, by about 7%, and dropping
# the column does not change that. Sex itself hardly counts here: its effects on frequency and on severity are small,
# and cancel. The gap comes from the other factors, since these women are younger, and have higher bonus-malus levels.
# The neutral price removes only sex's own effect, so it leaves the gap too. The bound closes nearly all of it. A
# little is left because the bound is on the logarithms of frequency and severity, and not on the price.
#
# ## Who pays more, and who less
#
# The table has each group's mean price as a change in percent from its price with sex.

# %%
ages = pd.cut(motor["ageph"], [17, 30, 45, 60, 100], labels=["18 to 30", "31 to 45", "46 to 60", "over 60"])
by_group = mean_by(prices, [motor["sex"], ages])
change = 100 * (by_group.div(by_group["with sex"], axis=0) - 1).drop(columns="with sex")
change.round(1)

# %%
change.plot.barh(xlabel="Change in the mean price, in percent", ylabel="").invert_yaxis();

# %% [markdown]
# Means hide how far single policies move. These are the shares of policies whose price changes by over 5%.

# %%
moves = prices.div(prices["with sex"], axis=0).drop(columns="with sex")
pd.DataFrame({"pay over 5% more": (moves > 1.05).mean(), "pay over 5% less": (moves < 0.95).mean()}).round(3)

# %% [markdown]
# So the two prices that merely ignore sex change almost nothing on this portfolio. The bound is another matter. It
# cannot read sex, so it charges more for what men more often have, such as age and a powerful or diesel car. Young
# women pay less, and drivers over 60 of both sexes pay more. Most policies move by over 5%, and many are then priced
# away from their risk. Equal means are more than the rule asks for, and this is what they cost.
