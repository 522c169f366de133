"""WebVTT, SRT and SubStation."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pysubs2
import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from lowtide.errors import LowtideError
from lowtide.transcripts.layouts import Line, find_speakers

_TIMING = re.compile(r"^[\d:.,]+ *-->", re.MULTILINE)
_SRT = re.compile(r"(?:^\d+\n+[\d:.]+|^[\d:]+,\d+) *-->", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?(?:\s([^<>]*))?>")
_MARKUP = re.compile(
    r"</?(?:[biusvc]|em|strong|br|font|span|lang|ruby|rt)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE
)
# Webex puts the name above the times, and YouTube an empty row below them.
_WEBEX = re.compile(r'^\d+ "(.+)" \(\d+\)\n([\d:.]+ *-->.*\n)', re.MULTILINE)
_PADDING = re.compile(r"^([\d:.]+ *-->.*\n)\n(?!NOTE|.*-->|.*\n.*-->)", re.MULTILINE)
_HELD_S = 0.05
_NO_CUE = ("WEBVTT", "NOTE", "STYLE", "REGION")


def read_subtitles(text: str, name: Path) -> list[Line] | None:
    """None if the text is of no such kind."""
    text = "\n".join(row.strip() for row in text.strip().splitlines())
    if text.startswith("WEBVTT") or (_TIMING.search(text) and _VOICE.search(text)):
        cues = _webvtt(_WEBEX.sub(r"\2<v \1>", _PADDING.sub(r"\1", text)), name)
    elif _SRT.search(text):
        cues = _srt(text)
    elif text.startswith("[Script Info]"):
        cues = _substation(text, name)
    else:
        return None
    if len(cues) < len(_TIMING.findall(text)):  # both libraries skip such a cue in silence
        raise LowtideError(f"{name} has a cue whose times are not valid. Export it again.")
    lines = list(_lines(cues))
    if not any(line.speaker for line in lines):
        lines = find_speakers(lines)
    # A cue breaks its lines to fit the screen.
    cued = groupby(lines, lambda line: replace(line, text=""))
    return [replace(cue, text=" ".join(line.text for line in group)) for cue, group in cued]


def _webvtt(text: str, name: Path) -> list[Line]:
    for block in re.split(r"\n{2,}", text)[1:]:
        if not (_TIMING.search(block) or block.startswith(_NO_CUE)):
            number = text.count("\n", 0, text.rfind(f"\n\n{block}")) + 3
            raise LowtideError(f"{name}, line {number}: this text has no times above it. Export it again.")
    try:
        return [
            Line(cue.raw_text, None, _seconds(cue.start_time), _seconds(cue.end_time))
            for cue in webvtt.from_string(f"WEBVTT\n\n{text}").captions
        ]
    except (MalformedCaptionError, MalformedFileError, ValueError):
        return []


def _seconds(time: webvtt.models.Timestamp) -> float:
    return float(time.in_seconds() + time.milliseconds / 1000)


def _srt(text: str) -> list[Line]:
    # pysubs2 takes a number at the end of a cue for that of the next, so the last cue needs one too.
    cues = pysubs2.SSAFile.from_string(re.sub(r"\n{3,}", "\n\n", text) + "\n\n0", "srt", keep_html_tags=True)
    return [Line(cue.text.replace(r"\N", "\n"), None, cue.start / 1000, cue.end / 1000) for cue in cues]


def _substation(text: str, name: Path) -> list[Line]:
    try:
        cues = [cue for cue in pysubs2.SSAFile.from_string(text, "ass") if not cue.is_comment]
    except (ValueError, IndexError) as error:
        raise LowtideError(f"{name} has a cue that is not valid. Export it again.") from error
    return [Line(cue.plaintext, cue.name or None, cue.start / 1000, cue.end / 1000) for cue in cues]


def _without_repeats(cues: list[Line]) -> Iterator[Line]:
    """Captions that roll up show their last row again, above the next one or for an instant."""
    last = None
    for cue in cues:
        rows = cue.text.strip().splitlines()
        is_held = (cue.end_s or 0) - (cue.start_s or 0) < _HELD_S
        repeats = rows[:1] == last and (len(rows) > 1 or is_held)
        yield replace(cue, text="\n".join(rows[repeats:]))
        last = [_MARKUP.sub("", row) for row in rows[-1:]] or last


def _lines(cues: list[Line]) -> Iterator[Line]:
    speaker = None
    for cue in _without_repeats(cues):
        speaker = cue.speaker or speaker
        for at, part in enumerate(_VOICE.split(cue.text)):
            if at % 2:
                speaker = html.unescape(part or "").strip() or "Unknown"
            else:
                rows = map(str.strip, html.unescape(_MARKUP.sub("", part)).splitlines())
                yield from (replace(cue, text=row, speaker=speaker) for row in rows if row)
