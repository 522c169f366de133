"""A whole recording or transcript through the pipeline, as fast as the machine goes."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BufferedReader
from pathlib import Path

import filetype

from lowtide.errors import LowtideError
from lowtide.offline.channels import play_recording
from lowtide.pipeline import Event, Pipeline
from lowtide.textfiles import MAX_CHARACTERS, TooLong, is_utf16, load_text, open_file
from lowtide.transcripts.layouts import Line, read_layout, without_invisibles
from lowtide.transcripts.parties import exchanges, pick_speaker
from lowtide.transcripts.subtitles import read_subtitles
from lowtide.transcripts.word import read_docx

TEXT_SUFFIXES = (".txt", ".md", ".vtt", ".srt", ".sbv", ".ass", ".docx")
SOUND_SUFFIXES = (
    *(".wav", ".w64", ".aif", ".aiff", ".caf", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aac", ".m4a"),
    *(".mp4", ".mov", ".3gp", ".webm", ".mka", ".mkv", ".wma", ".wmv"),
)
KINDS = (
    "Give a recording (such as WAV, FLAC, Ogg, MP3, M4A or WebM) "
    "or a transcript (plain text, Markdown, WebVTT, SRT or DOCX)."
)
_HEAD_BYTES = 8192
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")
_MARKUP = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*<(?:!doctype|html|\?xml)', re.IGNORECASE)


@dataclass(frozen=True)
class Person:
    """Which party to score: by name in a transcript, by channel in a recording."""

    speaker: str | None = None
    channel: str | None = None


@dataclass(frozen=True)
class Limits:
    seconds: float = math.inf
    characters: int = MAX_CHARACTERS  # of words, without names and times


@dataclass(frozen=True)
class Playback:
    person: Person  # the one who is scored, as far as the file tells parties apart
    events: Iterator[Event]


def play_file(pipeline: Pipeline, path: Path, person: Person | None = None) -> Iterator[Event]:
    return play_path(pipeline, path, person or Person()).events


def play_path(pipeline: Pipeline, path: Path, person: Person) -> Playback:
    with ExitStack() as stack:
        playback = play(pipeline, stack.enter_context(open_file(path)), path, person, Limits())
        still_open = stack.pop_all()

    def events() -> Iterator[Event]:
        with still_open:
            yield from playback.events

    return replace(playback, events=events())


def play(
    pipeline: Pipeline,
    file: BufferedReader,
    name: Path,
    person: Person,
    limits: Limits,
    *,
    claims_sound: bool = False,
) -> Playback:
    """The content tells the kind. A name or a content type only decides what is refused."""
    claims_sound |= name.suffix.lower() in SOUND_SUFFIXES
    text = _text(file, name, claims_sound)
    if text is None:
        if person.speaker is not None and person.channel is None:
            raise LowtideError(f"{name} is a recording, so it has no names. Pick the person with --channel.")
        events = play_recording(pipeline, file, name, person.channel, limits.seconds)
        return Playback(Person(channel=person.channel), events)
    lines = read_transcript(text, name)
    # Such as an error page that was saved in place of a download.
    if claims_sound and len({(line.speaker, line.start_s) for line in lines}) < 2:
        raise LowtideError(f"{name} is text, not audio. Copy the recording again, or give it as text.")
    if sum(len(line.text) for line in lines) > limits.characters:
        raise TooLong(f"{name} has more than {limits.characters:,} characters of speech. Split it.")
    return play_transcript(pipeline, lines, name, person)


def read_transcript(text: str, name: Path) -> list[Line]:
    if _MARKUP.match(text):
        raise LowtideError(f"{name} holds JSON, HTML or XML, which is not read. {KINDS}")
    text = without_invisibles(text)
    lines = read_subtitles(text, name)
    if not (lines := read_layout(text) if lines is None else lines):
        raise LowtideError(f"{name} is empty. Write one turn per line.")
    return lines


def play_transcript(pipeline: Pipeline, lines: list[Line], name: Path, person: Person) -> Playback:
    if person.channel is not None and person.speaker is None:
        raise LowtideError(f"{name} is text, so it has no channels. Pick the person with --speaker.")
    speaker = pick_speaker(lines, person.speaker, name)

    def events() -> Iterator[Event]:
        for question, line in exchanges(lines, speaker):
            if question is not None:
                pipeline.ask(question)
            event = pipeline.read(line.text)
            yield replace(event, turn=replace(event.turn, start_s=line.start_s, end_s=line.end_s))

    return Playback(Person(speaker), events())


def _text(file: BufferedReader, name: Path, claims_sound: bool) -> str | None:
    """None for what can only be sound."""
    head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    if head.startswith(b"PK\3\4") and (text := read_docx(file, name)) is not None:
        if len(text) > MAX_CHARACTERS:
            raise TooLong(f"{name} is longer than {MAX_CHARACTERS:,} characters. Split it.")
        return text
    is_text = is_utf16(head) or not _CONTROL.search(head)
    kind = filetype.guess(head) if head else None
    if kind and kind.extension in ("pdf", "rtf", "ps"):
        is_text = False
    if is_text and (head or not claims_sound):
        return load_text(file, name)
    if kind and not kind.mime.startswith(("audio/", "video/")):
        raise LowtideError(f"{name} is a .{kind.extension} file, which is not read. {KINDS}")
    if not (kind or claims_sound) and name.suffix.lower() in (*TEXT_SUFFIXES, ".doc", ".xls"):
        raise LowtideError(f"{name} is damaged, locked or of a kind that is not read. {KINDS}")
    return None
