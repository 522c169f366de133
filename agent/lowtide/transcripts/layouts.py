"""Names and times in the lines of a transcript, told from the words that were said."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, groupby

_CLOCK = r"\d{1,3}:\d{1,2}(?::\d{1,2})?(?:[.,]\d{1,3}(?![\d:]))?"
_DATE = r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4},?[ T]"
_TIME = rf"[\[(]?(?P<time>(?:{_DATE})?{_CLOCK}(?: ?[AaPp][Mm]\b)?(?: ?(?:-->|[-\u2013,]) ?{_CLOCK})?)[\])]?"
_NAME = r"(?P<name>[^\W\d_][^:?!\"\[\]]{0,59}?|\+?\d[\d*]{6,15})"  # a caller goes by their number
_BARE_TIME = re.compile(_TIME)
_TIME_FIRST = re.compile(rf"{_TIME}(?:\s+[-\u2013]\s+|\s+|(?<=[\])]))")
# Teams, Otter and Zoom put the name and the time on a line of their own, above the words.
_HEADER = re.compile(rf"\[?{_NAME}(?P<gap>\]\s*|\s+[-\u2013|]\s+|:?\s+){_TIME}:?(?P<words>\s*[^\d\s:].*)?")
_LABEL = re.compile(
    rf"(?:>> ?|- ?|\d{{1,4}}[.)]? )?\[?{_NAME}\]?(?:\s+{_TIME})?\s?[:\uff1a](?!//|(?<=\d:)\d)\s*(?P<words>.*)"
)
_TAG = re.compile(rf"[\[(]{_NAME}[\])]\s*(?P<words>.*)|(?P<alone>[^\W\d_][\w .'-]{{0,40}}\w)")
_MARKDOWN = re.compile(
    r"^#{1,6} |^>(?!>) ?|^[*+\u2022]\s|\*\*|(?<!\w)__|__(?!\w)|\\(?=[-_.*#\[\]])| \{#.{0,20}\}$"
)
_INVISIBLE = re.compile(r"[\ufeff\u200b\u200e\u200f\u202a-\u202e]|\x1b\[[\d;]*m")
_NOTICE = re.compile(
    r".{1,60} (?:started|stopped) transcription|Transcribed by https://otter\.ai"
    r"|(?:Transcription|Meeting) ended after [\d:]+\W*|\W?This editable transcript was computer generated.*"
    r"|[-|: =_*]+"
)
_COLUMN = re.compile(
    r"(?:speaker|name|who|time|timestamp|timecode|start|stop|end|text|words|speech|transcript|dialogue|content"
    r"|utterance|value|line|no|[\W_])+",
    re.IGNORECASE,
)
_ROLE = re.compile(
    r"(?:patient|client|participant|user|doctor|dr|gp|nurse|clinician|physician|provider|therapist|counsell?or"
    r"|psychiatrist|psychologist|interviewer|interviewee|respondent|host|guest|caller|agent|assistant"
    r"|(?:unknown )?speaker)(?:[ _]?\d+| [a-z])?",
    re.IGNORECASE,
)
# What one person writes before a colon or a time.
_HEADING = re.compile(
    r"(?:(?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun|tomorrow"
    r"|tonight|morning|afternoon|evening|night|day|week|weekend|month|later|january|february|march|july|august"
    r"|september|october|november|december|(?:jan|feb|mar|apr|april|may|june?|jul|aug|sept?|oct|nov|dec) \d+"
    r"|notes?|nb|n\.b|ps|p\.s|pps|edit|update|reminder|todo|summary|title|subject(?! ?\d)|topic|date|time"
    r"|duration|location|attendees|participants|speakers|keywords|transcript|entry|diary|journal|mood|sleep"
    r"|slept|energy|appetite|anxiety|stress|pain|weight|health|symptoms?|feelings?|thoughts?|worries|interest"
    r"|concentration|meds|medications?|exercise|gym|food|breakfast|lunch|dinner|bed|bedtime|woke|awake|work"
    r"|school|home|family|friends|money|weather|goals?|plans?|gratitude|grateful|highlights?|reasons?|results?"
    r"|problems?|situation|triggers?|example|verdict|conclusion|overall|important|warning|truth|fact|honestly"
    r"|seriously|basically|also|anyway|again|still|plus|first|second|third|finally|good|bad|best|worst|pros"
    r"|cons|yes|no|ok|okay|well|look|listen|remember|last|next|one|quality|levels?)(?![\w'-])",
    re.IGNORECASE,
)
_PROSE = re.compile(
    r"\b(?:I(?=['\u2019]| [a-z])|(?i:my|is|are|was|were|it|this|that|what|here|there|said|says|and|but)\b"
    r"|(?:i|at|to|by|in|on|of|for|the|until|till|about|around|since|from|before|after|me|up|like)\b)"
)
_SENTENCE = re.compile(r"[.?!]$|\bI\b")


@dataclass(frozen=True)
class Line:
    text: str
    speaker: str | None = None
    start_s: float | None = None
    end_s: float | None = None


@dataclass(frozen=True)
class _Label:
    """What may be a name at the start of a line."""

    name: str
    words: str = ""
    time: str | None = None

    @property
    def key(self) -> str:
        return name_key(self.name)


def name_key(name: str) -> str:
    return " ".join(name.replace("\u2019", "'").casefold().split())


def is_role(name: str) -> bool:
    return bool(_ROLE.fullmatch(name))


def without_invisibles(text: str) -> str:
    """They would hide a name, and its line would pass to the speaker before."""
    return _INVISIBLE.sub("", text).replace("\xa0", " ").replace("\u202f", " ")


def read_layout(text: str) -> list[Line]:
    """Plain text, with or without names and times."""
    rows = (_from_cells(_MARKDOWN.sub("", row.strip())) for row in text.splitlines())
    texts = _with_headers_joined([row.strip() for row in rows if row.strip() and not _NOTICE.fullmatch(row)])
    lines, pending = [], None
    for row in texts:
        if time := _BARE_TIME.fullmatch(row):
            pending = time["time"]
            continue
        time = _TIME_FIRST.match(row)
        words = row[time.end() :] if time else row
        if time and row[0].isdigit() and words[:1].islower() and not _LABEL.fullmatch(words):
            time, words = None, row  # "3:30 is when I wake"
        lines.append(Line(words, None, *_seconds(time["time"] if time else pending)))
        pending = None
    return find_speakers(lines)


def find_speakers(lines: Sequence[Line]) -> list[Line]:
    """Move names out of the words. A line with no name goes on from the one before."""
    labels = [_header(line) for line in lines]
    by_header = _are_headers(labels, lines)
    if not by_header:
        labels = [_label(line.text) for line in lines]
        headings = sum(bool(label and _is_heading(label.name)) for label in labels)
        labels = _names_only(labels)
        if not _are_speakers(labels, headings):
            return list(lines)

    first = _first_spoken(labels, lines)
    alone = len({label.key for label in labels if label}) == 1
    found = [line for line in lines[:first] if alone and (not by_header or _SENTENCE.search(line.text))]
    speaker, start_s = None, None
    for line, label in zip(lines[first:], labels[first:], strict=True):
        if label:
            times = _seconds(label.time) if label.time else (line.start_s, line.end_s)
            speaker, start_s, line = label.name, times[0], Line(label.words, None, *times)
        if line.text:
            found.append(replace(line, speaker=speaker, start_s=line.start_s or start_s))
    return found


def _header(line: Line) -> _Label | None:
    if not (header := _HEADER.fullmatch(line.text)) or _is_heading(name := header["name"].strip()):
        return None
    set_apart = re.fullmatch(r"\]\s*|\s{2,}", header["gap"])
    if set_apart or (_is_name(name) and not header["words"]):
        return _Label(name, (header["words"] or "").strip(), header["time"])
    return None


def _are_headers(headers: Sequence[_Label | None], lines: Sequence[Line]) -> bool:
    """Under headers, whatever stands before a colon was said."""
    count = sum(map(bool, headers))
    labels = _names_only([None if h else _label(line.text) for h, line in zip(headers, lines, strict=True)])
    return (count > 1 or any(headers[:1])) and count >= sum(map(bool, labels))


def _label(text: str) -> _Label | None:
    if label := _LABEL.fullmatch(text):
        words = label["words"]
        time = _TIME_FIRST.match(words) if words.startswith(("[", "(")) else None
        return _Label(label["name"].strip(), words[time.end() if time else 0 :], (time or label)["time"])
    # With no colon, only a role or a full name will do: "[Laughs]" and "Awful" are not people.
    if tag := _TAG.fullmatch(text):
        name = tag["name"] or tag["alone"]
        if is_role(name) or (tag["name"] and " " in name and name.istitle()):
            return _Label(name, tag["words"] or "")
    return None


def _is_name(name: str) -> bool:
    words = re.sub(r"\(.*\)|\b(?:van|von|de[nrl]?|d[ai]|la|al|bin|iP\w+)\b", "", name).split()
    capitals = len(words) <= 6 and not any(word[0].islower() for word in words)
    return is_role(name) or (capitals and not _PROSE.search(name))


def _is_heading(name: str) -> bool:
    """As "Sleep" and "Sun 3 May" are, and "Sleep Clinic" and "Sun Li" are not."""
    capitals = (word for word in name.split()[1:] if word[0].isupper())
    return bool(_HEADING.match(name) and (re.search(r"\d", name) or all(map(_HEADING.match, capitals))))


def _names_only(labels: Sequence[_Label | None]) -> list[_Label | None]:
    """What does not look like a name counts if it comes again, or if every line starts with one."""
    labels = [None if label is None or _is_heading(label.name) else label for label in labels]
    counts, all_lines = Counter(label.key for label in labels if label), all(labels)
    in_a_talk = any(label and counts[label.key] > 1 and _is_name(label.name) for label in labels)

    def is_speaker(label: _Label) -> bool:
        again, plain = counts[label.key] > 1, len(label.name.split()) <= 4 and not _PROSE.search(label.name)
        typed_so = all_lines and len(counts) > 1 and label.name.islower()
        return _is_name(label.name) or (again and in_a_talk) or (plain and (again or typed_so))

    return [label if label and is_speaker(label) else None for label in labels]


def _are_speakers(labels: Sequence[_Label | None], headings: int) -> bool:
    """Whether these are people who take turns, or the odd "Mum: rang twice" of a diary."""
    named = [label for label in labels if label]
    names = {label.key for label in named}
    mostly = len(named) > headings and (2 * len(named) >= len(labels) or labels[0] is not None)
    if len(named) < 2:  # to drop a word that is no name could lose an alert
        return mostly and (len(labels) == 1 or is_role(named[0].name))
    if len(names) < 2:
        return mostly or is_role(named[0].name)
    turns = len(list(groupby(label.key for label in named)))
    asked = any(label.words.endswith("?") for label in named[:-1])
    return mostly or sum(map(is_role, names)) > 1 or (len(named) > headings and (asked or turns > len(names)))


def _first_spoken(labels: Sequence[_Label | None], lines: Sequence[Line]) -> int:
    """Where the talk starts, under a title and fields such as "Participant: P07"."""
    counts = Counter(label.key for label in labels if label)
    regulars = {name for name, count in counts.items() if count > 1}
    return next(
        at
        for at, (label, line) in enumerate(zip(labels, lines, strict=True))
        if label and (len(regulars) < 2 or label.key in regulars or not _is_field(label, line))
    )


def _is_field(label: _Label, line: Line) -> bool:
    return line.start_s is None and bool(label.words) and _is_name(label.words) and label.words[-1].isalnum()


def _from_cells(row: str) -> str:
    """A table's row, as "time name: words"."""
    cells = [cell.strip() for cell in row.split("|" if row.startswith("|") else "\t") if cell.strip()]
    if len(cells) < 2:
        return row.strip("|")
    if all(map(_COLUMN.fullmatch, cells)):
        return ""
    times = [cell for cell in cells if _BARE_TIME.fullmatch(cell)]
    rest = [cell for cell in cells if not _BARE_TIME.fullmatch(cell)]
    rest = list(dropwhile(re.compile(r"[\d.]+").fullmatch, rest))  # a row's number, or its time in seconds
    if len(rest) < 2 or not _LABEL.fullmatch(label := f"{rest[0].rstrip(':')}:"):
        return "  ".join(cells)
    return " ".join([*times[:1], label, *rest[1:]])


def _with_headers_joined(rows: list[str]) -> list[str]:
    """Older Teams files give the time one line and the name another."""
    times = [at for at, row in enumerate(rows) if _BARE_TIME.fullmatch(row)]
    for step in (1, -1):
        names = {at: rows[at + step] for at in times if 0 <= at + step < len(rows) - 1}
        said = len(rows) - 2 * len(names)
        if len(names) == len(times) > 1 and said >= len(names) and _are_bare_names(names.values()):
            joined = {at: f"{name}  {rows[at]}" for at, name in names.items()}
            return [joined.get(at, row) for at, row in enumerate(rows) if at - step not in names]
    return rows


def _are_bare_names(rows: Iterable[str]) -> bool:
    return all(re.fullmatch(_NAME, row) and _is_name(row) and not _is_heading(row) for row in rows)


def _seconds(time: str | None) -> tuple[float | None, float | None]:
    if time is None or re.search(rf"{_DATE}|[Mm]", time):  # the time of day is no place in the talk
        return None, None
    start, *end = (
        sum(float(part) * 60**at for at, part in enumerate(reversed(clock.replace(",", ".").split(":"))))
        for clock in re.findall(_CLOCK, time)
    )
    return start, end[0] if end else None
