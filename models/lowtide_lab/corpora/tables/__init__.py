"""Corpora that come as one CSV file or workbook."""
