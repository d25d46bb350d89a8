"""Tables in; text, HTML, LaTeX and figures out. Knows no model."""
