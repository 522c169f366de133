"""The latest result of each session, as CSV or as a FHIR R4 bundle."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator

import sqlalchemy as sql

from lowtide.backend.fhir import entry
from lowtide.backend.storage.database import Database, sessions
from lowtide.config import Settings
from lowtide.protocol.messages import Risk
from lowtide.textfiles.cells import inert

_PAGE = 1000
_COLUMNS = (
    *("device", "session", "subject", "time", "seq", "final", "ended_by", "level", "score", "reasons"),
    *("speech_s", "utterances", "alerts", "phq8", "model", "validated_on", "simulated"),
)


def results(database: Database) -> Iterator[tuple[Risk, int | None]]:
    """A page at a time, so that a slow reader never holds the collector up."""
    key, after = (sessions.c.device, sessions.c.session), ("", "")
    while True:
        page = (
            sessions.select().where(sql.tuple_(*key) > after, sessions.c.seq > 0).order_by(*key).limit(_PAGE)
        )
        with database.transaction() as connection:
            rows = connection.execute(page).all()
        if not rows:
            return
        yield from ((Risk.model_validate_json(row.body), row.phq8) for row in rows)
        after = (rows[-1].device, rows[-1].session)


def as_csv(database: Database) -> Iterator[str]:
    yield _line(_COLUMNS)
    for risk, phq8 in results(database):
        fields = risk.model_dump(mode="json") | {"phq8": phq8, "reasons": " ".join(risk.reasons)}
        fields |= {"model": risk.model.id, "validated_on": risk.model.validated_on}
        yield _line(inert(fields[name]) for name in _COLUMNS)


def as_fhir(database: Database) -> Iterator[str]:
    yield '{"resourceType": "Bundle", "type": "collection"'
    opening = ', "entry": [\n'  # FHIR forbids an empty list
    for risk, _ in results(database):
        if risk.ended_by != "withdrawn":
            yield opening + json.dumps(entry(risk))
            opening = ",\n"
    yield "\n]}\n" if opening == ",\n" else "}\n"


FORMATS: dict[str, tuple[Callable[[Database], Iterator[str]], str, str]] = {
    "csv": (as_csv, "text/csv", "lowtide.csv"),
    "fhir": (as_fhir, "application/fhir+json", "lowtide.json"),
}


def print_export(settings: Settings, format: str) -> None:
    write, _, _ = FORMATS[format]
    sys.stdout.buffer.writelines(piece.encode() for piece in write(Database(settings.database, create=False)))


def _line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()
