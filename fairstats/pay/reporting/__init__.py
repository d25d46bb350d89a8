"""A pay analysis as text, pictures and a workbook."""
