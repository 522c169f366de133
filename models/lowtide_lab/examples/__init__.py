"""Model-written, model-labelled sentences and passages. No real person said any of them.

A line is `tag sentence`, and a blank line ends a passage; a file with none is a list of sentences. In
the graded files a number stands for the tag: the writing model's guess at the PHQ-9 of someone who says
this. `alert` is kept from the encoder, for the
alert's own head. `test` was written apart from both, and nothing is fitted or chosen on it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TAGS = (
    "low",  # a clear symptom, now
    "mild",  # a passing worry or dip
    "well",  # fine, or denying a symptom
    "harm",  # suicidal thought or self-harm, in the first person
    "other",  # someone else's state
    "past",  # the speaker's, long ago
    "topic",  # depression as a subject or a job
    "chat",  # everything else
)
ABOUT_THE_SPEAKER = TAGS[:4]

Split = Literal["train", "alert", "test"]


@dataclass(frozen=True)
class Example:
    text: str
    tags: tuple[str, ...]  # one of these is right
    severity: float | None = None


def passages(split: Split, name: str) -> list[list[Example]]:
    text = (Path(__file__).parent / split / f"{name}.txt").read_text("utf-8")
    blocks = text.strip().split("\n\n" if "\n\n" in text else "\n")
    return [[_parse(line) for line in block.strip().splitlines()] for block in blocks]


def names(split: Split) -> list[str]:
    return sorted(file.stem for file in (Path(__file__).parent / split).glob("*.txt"))


def _parse(line: str) -> Example:
    tag, text = line.split(" ", 1)
    if tag.isdigit():
        return Example(text, ("low", "mild", "well"), float(tag))
    if tag not in TAGS:
        raise ValueError(f"unknown tag in {line!r}")
    return Example(text, (tag,))
