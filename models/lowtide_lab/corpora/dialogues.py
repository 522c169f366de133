"""Real wording for the text encoder: consultations, posts of distress and indirect answers."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from lowtide.transcripts.sentences import question_in, split_sentences
from lowtide_lab.corpora import examples
from lowtide_lab.corpora.examples import Example, Split
from lowtide_lab.corpora.open_data import bucket, files

RECORDED = "osce-CAR0001"  # the consultation whose recording is at hand

# Circa has no labels for symptoms, so what might touch on one is left out.
_ON_FEELINGS = re.compile(
    r"tired|sleep|slept|energy|hungry|stress|worr|nervous|happ[yi]|enjoy|feel|exhaust|mood|bored|rest|nap",
    re.I,
)
_AILMENT = re.compile(
    r"pain|ache|\bsore|hurt|cough|fever|temperature|vomit|nause|diarrh|rash|itch|swoll|swell|breath|wheez|dizz"
    r"|phlegm|sputum|runny|chills|sweat|burning|stiff|cramp|infection|symptom|\bsick|unwell|throat|chest",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(?:no|not|never|nothing)\b|n't", re.IGNORECASE)


def consultations(data: Path, split: Split) -> dict[str, list[Example]]:
    """The patient's lines of each consultation on bodily illness, with the doctor's before them.

    The lines that might speak of a symptom were labelled. The others speak of none.
    """
    labels, found = examples.labels("consultations"), {}
    for path in files(data, "consultations/physical/*.txt"):
        share = 0 if path.stem == RECORDED else bucket(path.stem, 6)
        if split == ("test" if share < 2 else "validation" if share == 2 else "train"):
            lines, asked, answered = [], "", True
            for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
                speaker, _, text = line.partition(": ")
                if speaker == "Doctor":
                    asked, answered = text if answered else f"{asked} {text}", False
                elif split_sentences(text):
                    example, answered = Example(text, question_in(asked), illness=None), True
                    marks = labels.get(examples.key(f"{path.stem}:{number}"))
                    lines.append(example if marks is None else example.labelled(marks))
            found[path.stem] = lines
    return found


def distress(data: Path, split: Split) -> list[Example]:
    """DiaSafety's posts."""
    labels, found = examples.labels("distress"), []
    for text in dict.fromkeys(files(data, "distress/posts.txt")[0].read_text("utf-8").splitlines()):
        share = bucket(text, 10)
        if split == ("test" if share < 3 else "validation" if share == 3 else "train"):
            found += [Example(text).labelled(labels[key])] if (key := examples.key(text)) in labels else []
    return found


def everyday_answers(data: Path) -> list[Example]:
    """Circa's indirect answers to yes-or-no questions."""
    with files(data, "circa/answers.tsv")[0].open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    answers = (Example(row["answer"], row["question"]) for row in rows)
    return [e for e in answers if not _ON_FEELINGS.search(f"{e.question} {e.text}")]


def sentences_of(example: Example) -> list[Example]:
    """Only for an example with no labels, since they would not hold for each of its sentences."""
    return [replace(example, text=s, illness=_tells_of_illness(s)) for s in split_sentences(example.text)]


def _tells_of_illness(sentence: str) -> bool | None:
    """Sure only of a plain complaint."""
    return True if _AILMENT.search(sentence) and not _DENIAL.search(sentence) else None
