"""`make demo`: a fair wage model beside the unconstrained one, and a report."""

import sys
from pathlib import Path

from statsmodels.iolib.summary2 import summary_col

import fairstats as fs

wages = fs.datasets.load("wages")
formula = "wage ~ education + occupation + sector + union"
fair, plain = (fs.fair_ols(formula, wages, sensitive="gender + age", eps=eps) for eps in (0.01, 1))

print(fair.summary())
print(
    summary_col(
        [fair, plain],
        model_names=["fair, eps = 0.01", "unconstrained"],
        info_dict={"CoD": lambda fit: f"{fit.cod:.4f}"},
    )
)

report = Path(sys.argv[1])
report.parent.mkdir(parents=True, exist_ok=True)
print(f"\nThe report is in {fair.report(report)}")
