"""The failures that a user can mend."""

import re

from pydantic import ValidationError

# A terminal obeys these, or turns the text around for them.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class LowtideError(Exception):
    """Its message is one line that names the cause and the cure."""


class BadRows(LowtideError):
    """Every fault of a table, so that one round of corrections mends it."""

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(" ".join(fault.split()) for fault in faults))


def printable(text: str) -> str:
    """For a terminal, which the words and names in a user's file must not steer."""
    return _CONTROL.sub(" ", text)


def summarise(error: ValidationError) -> str:
    """Say which fields are wrong without quoting their values, which may be private."""
    problems = []
    for problem in error.errors()[:3]:
        field = ".".join(str(part)[:40] for part in problem["loc"])
        text = problem["msg"].removeprefix("Value error, ")[:200]
        problems.append(f"{field}: {text}" if field else text)
    return "; ".join(problems)
