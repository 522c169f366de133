"""Model-written, model-labelled answers and conversations. No real person said any of them.

`written/README.md` gives the format, and says what each subfolder is for.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, get_args

from lowtide.protocol.levels import GRADES, SYMPTOMS, Safety
from lowtide_lab.dataset import Typed

FOLDER = Path(__file__).parent / "written"
_MARKED = re.compile(r"(\w+)([-+~*?]|@other|@past)")
UNKNOWN = "!"  # the mark of a symptom that nobody has looked for
ELSEWHERE = ("@other", "@past")
ACTS = ("aside", "backchannel", "retracts")
_GRADES = ("none", *get_args(Safety))

Split = Literal[
    "train",
    "second",
    "third",
    "fourth",
    "fifth",
    "sixth",
    "seventh",
    "last",
    "interviews",
    "validation",
    "test",
]
LATER: tuple[Split, ...] = ("third", "fourth", "fifth")  # each has a round of the reader's training


@dataclass(frozen=True)
class Example:
    """One answer, with its labels."""

    text: str
    question: str = ""
    marks: Mapping[str, str] = field(default_factory=dict)  # for each symptom that it speaks of
    severity: float | None = None  # a guess at the PHQ-9 of someone who says this
    illness: bool | None = False  # None where it is not known
    grade: str | None = None  # of safety. It overrules the mark of self-harm
    acts: frozenset[str] = frozenset()
    told: tuple[str, ...] = ()  # the other party's lines since the person's last

    @property
    def self_harm(self) -> bool:
        """Whether it should alert."""
        return self.grade in GRADES if self.grade else self.marks.get("self_harm") == "+"

    @property
    def relevant(self) -> bool | None:
        """Whether it says anything on how the speaker feels now, beyond what an illness explains."""
        if UNKNOWN in self.marks.values():
            return None
        return bool(set(self.marks.values()) - {"~", *ELSEWHERE}) if self.marks else self.severity is not None

    def labelled(self, labels: str) -> Self:
        words = labels.split()
        marked = [found for word in words if (found := _MARKED.fullmatch(word))]
        # "I could not sleep then, but I do now" has two marks, and the one for now holds.
        marks = {each[1]: each[2] for each in sorted(marked, key=lambda each: each[2] not in ELSEWHERE)}
        plain = {word for word in words if not (_MARKED.fullmatch(word) or word.isdigit())}
        grades = {f"!{grade}": grade for grade in _GRADES}
        if unknown := (marks.keys() - set(SYMPTOMS)) | (plain - {"ill", "other", "past", *ACTS, *grades}):
            raise ValueError(f"unknown label {min(unknown)!r} on {self.text!r}")
        return replace(
            self,
            marks=marks,
            severity=next((float(word) for word in words if word.isdigit()), None),
            illness="ill" in plain,
            grade=next((grades[word] for word in words if word in grades), None),
            acts=frozenset(plain.intersection(ACTS)),
        )


@dataclass(frozen=True)
class Passage:
    """A conversation, an account, or a single answer."""

    examples: tuple[Example, ...]
    kind: str | None = None  # depressed, well, bodily or unrelated
    gad7: float | None = None
    phq9: float | None = None
    safety: str | None = None  # at its end


def passages(split: Split, name: str = "*") -> list[Passage]:
    return _read(FOLDER / split, name)


def sessions(split: Split, name: str = "*") -> list[Passage]:
    """Conversations whose lines are labelled in the light of the turns before them."""
    return _read(FOLDER / "sessions" / split, name)


def _read(folder: Path, name: str) -> list[Passage]:
    found: list[Passage] = []
    for path in sorted(folder.glob(f"{name}.txt")):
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
    told, asked = list[str](), list[str]()
    for line in block.strip().splitlines():
        if line.startswith("#"):
            header = line.split()[1:]
        elif line.startswith("?"):
            told.append(line.removeprefix("?~").removeprefix("?").strip())
            asked += [] if line.startswith("?~") else told[-1:]
        else:
            (marks, text), question = line.split("|", 1), " ".join(asked) if asked else question
            examples.append(Example(text.strip(), question, told=tuple(filter(None, told))).labelled(marks))
            told, asked = [], []
    facts = dict(word.split("=") for word in header if "=" in word)
    gad7, phq9 = (float(facts[name]) if name in facts else None for name in ("gad", "phq"))
    return Passage(tuple(examples), header[0] or None, gad7, phq9, facts.get("safety"))
