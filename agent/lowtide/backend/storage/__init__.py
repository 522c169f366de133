"""The collector's database, and what is written to it."""
