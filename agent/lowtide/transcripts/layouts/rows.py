"""The rows of a text, without its markup, its columns and the notices of the tool that wrote it."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile

from lowtide.transcripts.layouts.names import is_name, with_a_name
from lowtide.transcripts.layouts.times import BARE_TIME

_MARKDOWN = re.compile(
    r"^#{1,6} |^>(?!>) ?|^[*+\u2022]\s|\*\*|\\(?=[-_.*#\[\]])| \{#.{0,20}\}$"
    r"|(?<!\w)[*_`]{1,3}(?=[^\s*_`])|(?<=[^\s*_`])[*_`]{1,3}(?![^\W_])|(?<=\])\((?:https?:|#)[^\s()]{0,999}\)"
)
_NOTICE = re.compile(
    r"(?P<who>.{1,100}) (?:(?:started|stopped) transcription|(?:joined|left) the meeting)"
    r"|Transcribed by https://otter\.ai|AI-generated content may be incorrect"
    r"|(?:Transcription|Meeting) ended after [\d:]+\W*|\W?This editable transcript was computer generated.*"
    r"|[-|: =_*]+"
)
_SPEAKER = re.compile(r"speaker(?:[ _](?:name|id))?|name|who|role", re.IGNORECASE)
_WORDS = re.compile(r"text|words|speech|transcript(?:ion)?|dialogue|content|utterance|value|message", re.I)
_COLUMN = re.compile(
    rf"(?:{_WORDS.pattern}|speaker|name|who|time|timestamp|timecode|start|stop|end|line|no|[\W_])+", re.I
)
_SPELLED_TIME = r"(?=\d)(?:(\d+) hours? ?)?(?:(\d+) minutes? ?)?(?:(\d+) seconds?)?"
# Text copied from Teams' window has initials, a name and a time, then the name and the time again.
_PANE_BADGE = re.compile(rf"^(?:[A-Z]{{1,2}}\n+)?.+\n{_SPELLED_TIME}(?<=[a-z])\d+(?::\d\d)+$", re.MULTILINE)
_PANE_HEADER = re.compile(rf"^(.{{1,100}}?) {_SPELLED_TIME}$", re.MULTILINE)
_ZOOM_CHAT = re.compile(r"(?<=\d:\d\d:\d\d)\s+From  ?([^:]{1,100}?)(?:  ?[Tt]o [^:]{1,100})? ?:")


def plain_rows(text: str) -> Iterator[str]:
    if _PANE_BADGE.search(text):
        text = _PANE_HEADER.sub(lambda m: "{}  {}:{}:{}".format(*m.groups("0")), _PANE_BADGE.sub("", text))
    time = before = ""
    for joined in _without_columns(text.split("\n")):
        for row in joined.splitlines():
            row = re.sub(r"\s{5,}", "    ", row)  # a name is tried against each of these spaces
            row = with_a_name(_ZOOM_CHAT.sub(r" \1:", _MARKDOWN.sub("", row.strip())).strip())
            if time and before == "-" and row.startswith("(") and row.endswith(")"):
                yield time  # Google Meet has changed speakers within a cue
            time, before = row if BARE_TIME.fullmatch(row) else time, row or before
            notice = _NOTICE.fullmatch(row)
            if row and not (notice and (not notice["who"] or is_name(notice["who"]))):
                yield row


def _without_columns(rows: list[str]) -> list[str]:
    """A table's header tells who spoke and what they said, from a coder's notes in another column."""
    for at, row in enumerate(rows[:50]):
        for mark in "\t|,;":
            heads = [cell.strip(' "*') for cell in row.split(mark)]
            who, said = ([n for n, h in enumerate(heads) if kind.fullmatch(h)] for kind in (_SPEAKER, _WORDS))
            if who and said:
                body = rows[at + 1 :]
                with suppress(csv.Error):
                    table = csv.reader((f"{row}\n" for row in body), delimiter=mark, strict=True)
                    split = list(table) if mark in ",;" else [row.split(mark) for row in body]
                    return [*rows[:at], *(_by_header(c, mark, len(heads), who[0], said[0]) for c in split)]
    return list(map(_from_cells, rows))


def _by_header(cells: list[str], mark: str, width: int, who: int, said: int) -> str:
    if len(cells) <= max(who, said):
        return _from_cells(mark.join(cells))
    extra = max(0, len(cells) - width)  # the mark may stand among the words too
    cells[said : said + extra + 1] = [mark.join(cells[said : said + extra + 1])]
    words, name = cells[said].strip(), " ".join(cells[who].split()).rstrip(":")
    name = f"Speaker {name}" if name.isdecimal() and len(name) < 3 else name
    times = [
        cell.strip() for at, cell in enumerate(cells) if at != said and BARE_TIME.fullmatch(cell.strip())
    ]
    return " ".join([*times[:1], *[f"{name}:"] * bool(name), words])


def _from_cells(row: str) -> str:
    """A table's row, as "time name: words"."""
    row = row.strip()
    cells = [cell.strip() for cell in row.split("|" if row.startswith("|") else "\t") if cell.strip()]
    if len(cells) < 2:
        return row.strip("|")
    if len(set(cells)) > 1 and all(map(_COLUMN.fullmatch, cells)):
        return ""
    times = [cell for cell in cells if BARE_TIME.fullmatch(cell)]
    rest = [cell for cell in cells if not BARE_TIME.fullmatch(cell)]
    rest = list(dropwhile(re.compile(r"[\d.]+").fullmatch, rest))  # a row's number, or its time in seconds
    if len(rest) < 2 or len(rest[0]) > 100 or re.search(r"[?!]|:\s+[^\d\s]", rest[0]):
        return "  ".join(cells)
    return " ".join([*times[:1], f"{' '.join(rest[0].split()).rstrip(':')}:", *rest[1:]])
