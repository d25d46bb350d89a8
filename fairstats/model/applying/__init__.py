"""A fitted model applied to rows: its predictions, decisions, residuals and explanations."""
