"""Cells of the CSV that we write."""

import re

_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


def inert(cell: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, and some begin a cell after each semicolon."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
