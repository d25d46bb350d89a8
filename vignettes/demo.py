"""`make demo`: the plain wage model, the default fair one and the paper's, and a report."""

import sys
from pathlib import Path

import fairstats as fs

wages = fs.datasets.load("wages")
model = {"formula": "wage ~ education + occupation + sector + union", "data": wages, "sensitive": "gender"}

fair = fs.fair_ols(**model, eps=0.01)
print(fair.summary())

fits = {
    "plain fit": fs.fair_ols(**model, eps=1),
    "ours, eps = 0.01": fair,
    "ours, eps = 0.1": fs.fair_ols(**model, eps=0.1),
    "paper's, eps = 0.1": fs.fair_ols(**model, eps=0.1, blind=False),
}
print(fs.model_table(fits))

print("\nHow much more an hour each model predicts for men than for women, on average:")
for name, fit in fits.items():
    means = fit.fittedvalues.groupby(wages["gender"]).mean()
    print(f"  {name:<20} ${means['male'] - means['female']:.2f}")
print(
    "\nThe plain fit breaks a bound of 0.01, so ours is then the paper's model. It meets a bound of 0.1, so ours is"
    "\nthen the plain fit, while the paper's model uses gender until it reaches that bound."
)

report = Path(sys.argv[1])
report.parent.mkdir(parents=True, exist_ok=True)
print(f"\nThe report is in {fair.report(report)}")
