"""The public sets that the default model learns from. docs/training.md says where each comes from."""

import csv
import json
import re
import zlib
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.transcripts.sentences import split_sentences
from lowtide_lab.dataset import PHQ, ActedClip, Corpus, Typed, Visit

ANSWERS = "phq9-answers/answers.csv"

_UNSPOKEN = re.compile(r"<[^>]*>|\(\(|\)\)|[#*]|--|\b(?:uh|um)\b(?!-),?", re.IGNORECASE)
_STUTTER = re.compile(r"\b([\w']+)(?:,\s+\1\b)+", re.IGNORECASE)


def bucket(name: str, buckets: int) -> int:
    """A split that depends on the name alone, so it stays the same when others are added."""
    return zlib.crc32(name.encode()) % buckets


def files(data: Path, pattern: str) -> list[Path]:
    if found := sorted(data.glob(pattern)):
        return found
    raise LowtideError(f"{data / pattern} is missing. docs/training.md says what --data must hold.")


def respondents(data: Path) -> Corpus:
    """People's own words on low mood and worry, a sentence per turn."""

    def visit(row: dict[str, str]) -> Visit:
        lines = f"{row['Deptext']}\n{row['Wortext']}".splitlines()
        turns = tuple(sentence for line in lines for sentence in split_sentences(line))
        phq9, sex = float(row["PHQ9tot"]), {"0": "male", "1": "female"}.get(row["Gender"][:1])
        age = float(row["Age"]) if row["Age"] else None
        # The source has no ids, and a row number would name someone else in another extract.
        person = f"{row['person']}-{zlib.crc32(' '.join(turns).encode()):08x}"
        return Visit(person, Typed(turns), phq9 >= PHQ.cutoff, phq9, sex, age)

    with files(data, ANSWERS)[0].open(encoding="utf-8-sig", newline="") as file:
        return Corpus("phq9-answers", tuple(map(visit, csv.DictReader(file))))


def is_test_person(visit: Visit) -> bool:
    """A third of the respondents. No design choice was made on them."""
    return bucket(visit.person.rpartition("-")[0], 3) == 0


def is_open_data(data: Path) -> bool:
    return (data / ANSWERS).parent.is_dir()


def callers(data: Path, *, is_test: bool) -> dict[str, list[str]]:
    """Each side of half of the Switchboard calls, without the fillers that Whisper would not write."""
    sides: dict[str, str] = {}
    for path in files(data, "switchboard/*.txt"):
        if bucket(path.stem, 2) == is_test:
            for line in path.read_text("utf-8").splitlines():
                speaker, text, _act = line.split("|")
                sides[path.stem + speaker] = f"{sides.get(path.stem + speaker, '')} {text}"
    return {
        name: split_sentences(_STUTTER.sub(r"\1", _UNSPOKEN.sub("", text))) for name, text in sides.items()
    }


def everyday_emotions(data: Path) -> list[str]:
    """Sentences from EmpatheticDialogues."""
    lines = files(data, "empathetic-dialogues/dialogues.jsonl")[0].read_text("utf-8").splitlines()
    return [s for line in lines for turn in json.loads(line)["turns"] for s in split_sentences(turn)]


def acted_clips(data: Path) -> list[ActedClip]:
    """RAVDESS."""
    emotions = {"01": "neutral", "02": "calm", "03": "happy", "04": "sad"}
    named = ((path, path.stem.split("-")) for path in files(data, "ravdess/*.flac"))
    return [ActedClip(path, name[6], emotions[name[2]]) for path, name in named if name[2] in emotions]
