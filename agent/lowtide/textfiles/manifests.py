"""What `score` and the lab both read of a manifest: whose each row is, and where its speech is."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.textfiles.tables import Columns, MissingColumns, Required, Row, read_table

log = logging.getLogger(__name__)

COLUMNS = {
    "person": ("id", "person id", "participant", "participant id", "subject", "subject id", "patient",
               "patient id", "client", "client id", "mrn"),
    "speaker": ("speaker id",),
    "audio": ("file", "file name", "file path", "path", "recording", "wav", "audio file", "audio path"),
    "text": ("transcript", "transcription", "text file"),
    "session": ("session id", "visit", "visit id"),
}  # fmt: skip
PERSON = ("person", "speaker")

_MAX_QUESTIONS = 200
_ANSWER = "answer "  # and its number: one of an interview's columns
_QUESTION = re.compile(r"[?\uff1f]|^\W*(?:please )?(?:tell|describe)\b", re.IGNORECASE)
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_YES_OR_NO = re.compile(r"yes|no|y|n|true|false")
# A questionnaire's items add up to the label, so they must not be read as the person's words.
_RATING = re.compile(
    r"[\d\W]*+(?:not at all|several days|(?:more than|over) half (?:of )?the days|nearly every ?day"
    r"|not difficult at all|(?:somewhat|very|extremely) difficult)?[\d\W]*"
)


def read_rows(
    path: Path, columns: Columns, required: Required, flags: Sequence[str], faults: list[str] | None = None
) -> list[Row]:
    """The rows with their audio, text or answers. `flags` are the values of `--column`."""
    chosen = _chosen(flags, columns)
    if not any(column.startswith(_ANSWER) for column in chosen):
        try:
            return read_table(path, columns, [("audio", "text"), *required], chosen, faults)
        except MissingColumns as lacking:
            questions = []
            with suppress(MissingColumns):
                rows = read_table(path, columns, [PERSON, *required], chosen, [])
                questions = _questions(rows)
            if not questions:
                raise MissingColumns(f"{lacking} Or choose each with --column NAME=HEADER.") from None
        if len(questions) > _MAX_QUESTIONS:
            raise LowtideError(
                f"{path} has more than {_MAX_QUESTIONS} questions. Choose some with --column text=HEADER."
            )
        chosen |= _numbered(questions)
    return read_table(path, {**columns, "text": ()}, required, chosen | {"text": ""}, faults)


def _chosen(flags: Sequence[str], columns: Columns) -> dict[str, str]:
    chosen, texts = {}, []
    for flag in flags:
        column, equals, title = (part.strip() for part in flag.partition("="))
        if not equals or column not in columns or column in chosen:
            raise LowtideError(
                f"Cannot use --column {flag!r}. Write NAME=HEADER, where NAME is one of "
                f"{', '.join(columns)}. Only text may be given twice."
            )
        if column == "text" and title:
            texts.append(title)
        else:
            chosen[column] = title
    if len(texts) == 1 and not _QUESTION.search(texts[0]):
        return chosen | {"text": texts[0]}
    return chosen | _numbered(texts)


def _numbered(questions: Sequence[str]) -> dict[str, str]:
    return {f"{_ANSWER}{number}": title for number, title in enumerate(questions, 1)}


def _questions(rows: Sequence[Row]) -> list[str]:
    columns: dict[str, set[str]] = {title: set() for title in rows[0].unused if _QUESTION.search(title)}
    for row in rows:
        for title in row.filled:
            if title in columns:
                columns[title].add(replace(row, cells=row.unused).word(title))
    return [title for title, cells in columns.items() if _is_question(title, cells - {""})]


def _is_question(title: str, cells: set[str]) -> bool:
    """One that the person answered in words, unlike "Consent given?" or "How old are you?"."""
    words = [cell for cell in cells if not _RATING.fullmatch(cell)]
    if 2 * len(words) < len(cells):  # ratings, with a "Prefer not to say" among them
        return False
    is_said = not all(map(_YES_OR_NO.fullmatch, words)) or (words and _YOU.search(title))
    return bool(is_said)


def answers(row: Row) -> list[tuple[str, str]]:
    """Each question that the row answers, with its answer."""
    asked = (column for column in row.cells if column.startswith(_ANSWER))
    return [(row.titles[column], row[column]) for column in asked if row.word(column)]


def announce_columns(row: Row) -> None:
    used = ", ".join(f'{"text" if c.startswith(_ANSWER) else c}="{title}"' for c, title in row.titles.items())
    unused = ", ".join(f'"{title}"' for title in row.unused)
    log.warning("Columns of %s: %s.%s", row.path.name, used, f" Not used: {unused}." if unused else "")


def listed_path(row: Row, name: str) -> Path:
    return row.path.parent / name.strip('"').replace("\\", "/")  # Windows' "Copy as path" adds quotes
