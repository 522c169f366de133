"""Cells of the CSV that we write."""

import re

from lowtide.errors import printable

# So much padding counts as a formula too, since looking past it from every tab would take long.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]{0,100}+[\s"=+\-@])""")


def inert(cell: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, and some begin a cell after each semicolon."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if not isinstance(cell, str):
        return cell
    return _FORMULA.sub(r"\1'", "\r".join(map(printable, cell.split("\r"))))  # CSV also goes to terminals
