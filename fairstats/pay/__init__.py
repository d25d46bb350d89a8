"""Pay gaps: a payroll, its raw and adjusted gaps, what explains them, and raises that close them."""
