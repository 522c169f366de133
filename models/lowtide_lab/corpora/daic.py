"""DAIC-WOZ and E-DAIC, cut down to the participant.

The interviewer asks other questions of people who seem depressed, so a model that hears her scores well
without learning anything about them.
"""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import soundfile

from lowtide.errors import LowtideError
from lowtide.textfiles.tables import Row, read_table
from lowtide_lab.dataset import PHQ, Clip, Corpus, Recorded, Visit

Span = tuple[float, float]

WOZ_TRANSCRIPT = "[0-9][0-9][0-9]_TRANSCRIPT.csv"
EXTENDED_TRANSCRIPT = "[0-9][0-9][0-9]_Transcript.csv"

# Each file of labels, and whether its people are held out.
_WOZ_SPLITS = {
    "train_split_Depression_AVEC2017.csv": False,
    "dev_split_Depression_AVEC2017.csv": True,
    "full_test_split.csv": True,
}
_EXTENDED_SPLITS = {"train_split.csv": False, "dev_split.csv": True, "test_split.csv": True}
_LABELS = {"participant_id": (), "score": ("PHQ8_Score", "PHQ_Score"), "gender": ()}
_LINES = {"start_time": (), "stop_time": ("end_time",), "speaker": (), "value": ("text",)}

# DAIC-WOZ's faults, in seconds, as listed by github.com/adbailey1/daic_woz_process.
_LATE_BY = {318: 34.3199, 321: 3.8379, 341: 6.1892, 362: 16.8582}
_INTERRUPTIONS = {373: [(352.0, 428.0)], 444: [(286.0, 387.0)]}

_PAUSE_S = 1.0  # a shorter silence is part of the answer
_SLIVER_S = 0.2  # less holds no word
_SYNC = re.compile(r"[<\[]\s*sync")
_GREETING = re.compile(r"\bi'm ellie\b|\bthanks for coming in\b")
_PROMPT = re.compile(
    rf"{_GREETING.pattern}"
    r"|\b(do|did|have|are|were|would|can|could) you\b(?! know)"
    r"|\b(what|who|how|when|where|why)('s| is| are| was| were| did| do| would| made| got)"
    r"( [\w']+){0,6} (you|your|yourself)\b(?! know)"
    r"|\btell me (about|more)\b|\bnot a therapist\b|\bi'm here to learn\b|\bthanks for sharing\b"
    r"|\bsorry to hear\b|\basked everything i need\b"
    r"|^(that sounds|i see what you mean|that's (good|great)( to hear)?$)"
)


class _Line(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


def find(root: Path, pattern: str) -> Iterator[Path]:
    """Look as deep as `data/300_P/300_P/`, which is how some archives unpack."""
    for depth in range(4):
        yield from sorted(root.glob("*/" * depth + pattern))


def read_daic_woz(root: Path) -> Corpus:
    return _read("DAIC-WOZ", root, WOZ_TRANSCRIPT, _WOZ_SPLITS, _woz_spans)


def read_e_daic(root: Path) -> Corpus:
    caveat = "E-DAIC does not say who speaks. The interviewer is told by her wording, so some of her remains."
    return _read("E-DAIC", root, EXTENDED_TRANSCRIPT, _EXTENDED_SPLITS, _extended_spans, caveat)


def _read(
    name: str,
    root: Path,
    pattern: str,
    splits: dict[str, bool],
    cut: Callable[[int, Path, float], list[Span]],
    *caveats: str,
) -> Corpus:
    transcripts = {int(path.name[:3]): path for path in find(root, pattern)}
    labels = _labels(root, splits)
    visits, notes = [], list(caveats)
    wanting = {"label": transcripts.keys() - labels, "transcript": labels.keys() - transcripts}
    for reason, numbers in wanting.items():
        if numbers:
            notes.append(f"Left out for want of a {reason}: {', '.join(map(str, sorted(numbers)))}.")

    for number in sorted(transcripts.keys() & labels):
        score, sex, is_test = labels[number]
        audio = transcripts[number].with_name(f"{number}_AUDIO.wav")
        try:
            spans = cut(number, transcripts[number], soundfile.info(audio).duration)
            if not spans:
                raise LowtideError(f"{transcripts[number]} has no speech by the participant.")
        except soundfile.SoundFileError:
            notes.append(f"Left out {number}: {audio} is absent or damaged.")
        except LowtideError as error:
            notes.append(f"Left out {number}: {error}")
        else:
            said = Recorded((Clip(audio, tuple(spans)),))
            visits.append(Visit(f"daic-{number}", said, score >= PHQ.cutoff, score, sex, is_test=is_test))
    if not visits:
        raise LowtideError(f"Nobody in {root} is usable. Unpack {name} again. {notes[-1]}")
    return Corpus(name, tuple(visits), notes=tuple(notes))


def _labels(root: Path, splits: dict[str, bool]) -> dict[int, tuple[float, str | None, bool]]:
    """Scores only: the binary column is wrong for 409. Sources disagree on which gender is 0, so it stays."""
    files = {path: is_test for name, is_test in splits.items() if (path := next(find(root, name), None))}
    if not files:
        raise LowtideError(f"{root} has interviews but no labels. Put {', '.join(splits)} in it.")
    labels: dict[int, tuple[float, str | None, bool]] = {}
    for path, is_test in files.items():
        for row in read_table(path, _LABELS, ["participant_id"]):
            number = int(_filled(row, "participant_id"))
            if number in labels:
                raise row.error(f"{number} is listed a second time. Keep each person in one split.")
            if (score := row.number("score", 0, 24)) is not None:
                labels[number] = (score, row.word("gender") or None, is_test)
    return labels


def _woz_spans(number: int, transcript: Path, duration: float) -> list[Span]:
    lines = _lines(transcript, list(_LINES), _LATE_BY.get(number, 0.0))
    others = [line for line in lines if line.speaker != "participant"]
    unwanted = [line for line in lines if "scrubbed_entry" in line.text or _SYNC.search(line.text)]
    ellie = [line.start for line in others if line.speaker == "ellie" and line not in unwanted]
    # Without her lines, the sound that syncs the recorders is the only sign of where the interview opens.
    synced = [line.end for line in lines[:5] if _SYNC.search(line.text)]
    opening = min(ellie) if ellie else max(synced, default=0.0)
    barred = [(0.0, opening), *_INTERRUPTIONS.get(number, []), *(line[:2] for line in others + unwanted)]
    spoken = [line[:2] for line in lines if line.speaker == "participant" and line.text]
    # She may speak in any pause of a transcript that lacks her lines.
    return _clear_of(barred, spoken, duration, _PAUSE_S if ellie else 0.0)


def _extended_spans(number: int, transcript: Path, duration: float) -> list[Span]:
    lines = _lines(transcript, ["start_time", "stop_time", "value"])
    # A row with a wrong time can cover most of the interview, questions and all.
    lines = [
        line
        for before, line in zip([lines[0], *lines], lines, strict=False)
        if max(before.start, 0) <= line.start < line.end <= duration + 1
        and line.end - line.start <= 10 + 2 * len(line.text.split())
    ]
    opening = next((line.start for line in lines[:10] if _GREETING.search(line.text)), 0.0)
    barred = [(0.0, opening), *(line[:2] for line in lines if _PROMPT.search(line.text))]
    return _clear_of(barred, [line[:2] for line in lines if line.text], duration, 0.0)


def _lines(transcript: Path, required: list[str], late_by: float = 0.0) -> list[_Line]:
    return [
        _Line(
            _filled(row, "start_time") + late_by,
            _filled(row, "stop_time") + late_by,
            row.word("speaker"),
            row.word("value"),
        )
        for row in read_table(transcript, _LINES, required)
    ]


def _filled(row: Row, column: str) -> float:
    if (number := row.number(column, -1e9, 1e9)) is None:
        raise row.error(f"{column} is empty. Fill it in, or remove the row.")
    return number


def _clear_of(barred: list[Span], spoken: list[Span], duration: float, pause: float) -> list[Span]:
    """What is left of `spoken` outside `barred`, joined across each short pause with nothing barred in it."""
    barred = [(min(span), max(span)) for span in barred]
    pieces = [(max(start, 0.0), min(end, duration)) for start, end in spoken]
    for low, high in barred:
        halves = (half for start, end in pieces for half in ((start, min(end, low)), (max(start, high), end)))
        pieces = [(start, end) for start, end in halves if start < end]

    spans: list[Span] = []
    for start, end in sorted(pieces):
        last = spans[-1][1] if spans else -math.inf
        if start - last <= pause and not any(low < start and last < high for low, high in barred):
            spans[-1] = (spans[-1][0], max(last, end))
        else:
            spans.append((start, end))
    return [(round(start, 4), round(end, 4)) for start, end in spans if end - start >= _SLIVER_S]
