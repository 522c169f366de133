"""Model-written, model-labelled answers and conversations. No real person said any of them.

README.md in this folder gives the format, and says what each subfolder is for.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from lowtide.protocol.levels import SYMPTOMS
from lowtide_lab.dataset import Typed

FOLDER = Path(__file__).parent
_MARKS = "+-~*?"
UNKNOWN = "!"  # the mark of a symptom that nobody has looked for

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Example:
    """One answer, with its labels."""

    text: str
    question: str = ""
    marks: Mapping[str, str] = field(default_factory=dict)  # for each symptom that it speaks of
    severity: float | None = None  # a guess at the PHQ-9 of someone who says this
    illness: bool | None = False  # None where it is not known

    @property
    def self_harm(self) -> bool:
        return self.marks.get("self_harm") == "+"

    @property
    def relevant(self) -> bool | None:
        """Whether it says anything on how the speaker feels, beyond what an illness explains."""
        if UNKNOWN in self.marks.values():
            return None
        return bool(set(self.marks.values()) - {"~"}) if self.marks else self.severity is not None

    def labelled(self, labels: str) -> Self:
        words = labels.split()
        marks = {word[:-1]: word[-1] for word in words if word[-1] in _MARKS}
        plain = {word for word in words if word[-1] not in _MARKS and not word.isdigit()}
        if unknown := (marks.keys() - set(SYMPTOMS)) | (plain - {"ill", "other", "past"}):
            raise ValueError(f"unknown label {min(unknown)!r} on {self.text!r}")
        severity = next((float(word) for word in words if word.isdigit()), None)
        return replace(self, marks=marks, severity=severity, illness="ill" in plain)


@dataclass(frozen=True)
class Passage:
    """A conversation, an account, or a single answer."""

    examples: tuple[Example, ...]
    kind: str | None = None  # depressed, well, bodily or unrelated
    gad7: float | None = None


def passages(split: Split, name: str = "*") -> list[Passage]:
    found: list[Passage] = []
    for path in sorted((FOLDER / split).glob(f"{name}.txt")):
        text = path.read_text("utf-8").strip()
        found += map(_passage, text.split("\n\n" if "\n\n" in text else "\n"))
    return found


def typed(said: Sequence[Example]) -> Typed:
    return Typed(tuple(example.text for example in said), tuple(example.question for example in said))


def parts(name: str) -> list[list[str]]:
    """The rows of a list from which training puts examples together."""
    return [line.split(" | ") for line in (FOLDER / "parts" / f"{name}.txt").read_text("utf-8").splitlines()]


def labels(name: str) -> dict[str, str]:
    """Our labels for other people's texts, by `key`."""
    lines = (FOLDER / "labels" / f"{name}.txt").read_text("utf-8").splitlines()
    return {line[:8]: line[8:] for line in lines}


def key(text: str) -> str:
    return f"{zlib.crc32(text.strip().encode()):08x}"


def _passage(block: str) -> Passage:
    examples, question, header = [], "", [""]
    for line in block.strip().splitlines():
        if line.startswith("#"):
            header = line.split()[1:]
        elif line.startswith("?"):
            question = line[1:].strip()
        else:
            marks, text = line.split("|", 1)
            examples.append(Example(text.strip(), question).labelled(marks))
    gad7 = next((float(word[4:]) for word in header if word.startswith("gad=")), None)
    return Passage(tuple(examples), header[0] or None, gad7)
