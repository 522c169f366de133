"""Model-written, model-labelled sentences and passages. No real person said any of them.

A line is `tag sentence`, and a blank line ends a passage; a file with none is a list of sentences. In
the graded files a number stands for the tag: the writing model's guess at the PHQ-9 of someone who says
this. `alert` is kept from the encoder, to fit the alert on. `test` was written apart from both, and
nothing is fitted or chosen on it.
"""

import random
import re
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
_JOINTS = (", and ", ", and ", " and ", ", and then ", ", but ", ", anyway, ", ", ", " ")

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


def lowered(sentence: str) -> str:
    """As it reads after other words."""
    return sentence if re.match(r"I\b", sentence) else sentence[:1].lower() + sentence[1:]


def run_on(sentences: list[str], rng: random.Random) -> str:
    """One sentence made of several."""
    joined = sentences[0]
    for sentence in sentences[1:]:
        joined = joined.rstrip(".!?") + rng.choice(_JOINTS) + lowered(sentence)
    return joined


def _parse(line: str) -> Example:
    tag, text = line.split(" ", 1)
    if tag.isdigit():
        return Example(text, ("low", "mild", "well"), float(tag))
    if tag not in TAGS:
        raise ValueError(f"unknown tag in {line!r}")
    return Example(text, (tag,))
