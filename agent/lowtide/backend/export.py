"""The latest result of each session, as CSV or as FHIR R4 batches.

Without conditions it reads only columns of format 1, so it needs no migration and no right to write.
"""

import csv
import io
import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import sqlalchemy as sql

from lowtide.backend import fhir
from lowtide.backend.storage.database import Database, alerts, sessions
from lowtide.config import FHIR_MAX_ENTRIES, Settings
from lowtide.protocol.levels import SYMPTOMS
from lowtide.protocol.messages import Alert, Risk, check_in_code
from lowtide.textfiles.cells import inert

log = logging.getLogger(__name__)

_PAGE = 1000
# Excel would make 007 into 7, 1E5 and 100,000 into 100000, and 3-4 or MAR1 into a date.
_NUMBER_OR_DATE = re.compile(
    r"(?=.*\d)(?:[\d .,:/%$£€()-]|e|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+)++",
    re.I | re.A,
)
_COLUMNS = (
    *("device", "session", "subject", "time", "seq", "final", "ended_by", "level", "score", "reasons"),
    *("speech_s", "utterances", "alerts", "phq8", "model", "validated_on", "simulated"),
    *("code", "anxiety_level", "anxiety_score", *SYMPTOMS),
)

Conditions = Sequence[sql.ColumnElement[bool]]


def as_csv(database: Database, conditions: Conditions = ()) -> Iterator[str]:
    yield _line(_COLUMNS)
    for risk, phq8 in _results(database, conditions):
        yield _line(_cells(risk, phq8).values())


def as_excel_csv(database: Database, conditions: Conditions = ()) -> Iterator[str]:
    yield "\ufeff" + _line("time_utc" if name == "time" else name for name in _COLUMNS)
    for risk, phq8 in _results(database, conditions):
        cells = _cells(risk, phq8)
        cells["time"] = cells["time"][:19].replace("T", " ")
        for name in ("device", "session", "subject", "code"):
            if _NUMBER_OR_DATE.fullmatch(cells[name] or ""):
                cells[name] = f'="{cells[name]}"'
        yield _line(cells.values())


def as_fhir(
    database: Database, conditions: Conditions = (), max_entries: int = FHIR_MAX_ENTRIES
) -> Iterator[str]:
    """A batch on each line. So a small export is one JSON document, and a large one is NDJSON."""
    bundle, entries = {"resourceType": "Bundle", "type": "batch"}, _entries(database, conditions)
    batches = iter(lambda: list(islice(entries, max_entries)), [])
    first = next(batches, None)
    yield json.dumps(bundle | {"entry": first} if first else bundle) + "\n"  # FHIR forbids an empty list
    for batch in batches:
        yield json.dumps(bundle | {"entry": batch}) + "\n"


_CSV = {"csv": as_csv, "excel": as_excel_csv}


def as_download(database: Database, format: str, conditions: Conditions) -> tuple[Iterator[str], str, str]:
    """The text, its media type and its file's name."""
    if format in _CSV:
        return _CSV[format](database, conditions), "text/csv", "lowtide.csv"
    batches = as_fhir(database, conditions)
    begun = list(islice(batches, 2))
    kind = "json" if len(begun) == 1 else "ndjson"
    return chain(begun, batches), f"application/fhir+{kind}", f"lowtide.{kind}"


def print_export(settings: Settings, format: str, max_entries: int) -> None:
    database = Database(settings.database, create=False)
    lines = _CSV[format](database) if format in _CSV else as_fhir(database, max_entries=max_entries)
    for number, line in enumerate(lines, 1):
        sys.stdout.buffer.write(line.encode())
        if format == "fhir" and number == 2:
            log.warning(
                "There are over %d entries, so each line is a batch. POST them one by one.", max_entries
            )


def _results(database: Database, conditions: Conditions) -> Iterator[tuple[Risk, int | None]]:
    query = sql.select(sessions.c.body, sessions.c.phq8).where(sessions.c.seq > 0, *conditions)
    return ((Risk.model_validate_json(row.body), row.phq8) for row in _paged(database, sessions, query))


def _entries(database: Database, conditions: Conditions) -> Iterator[fhir.Entry]:
    for risk, phq8 in _results(database, conditions):
        if risk.ended_by != "withdrawn":
            yield fhir.risk_assessment(risk)
            if phq8 is not None:
                yield fhir.observation(risk, phq8)
    query = sql.select(alerts.c.body, alerts.c.acknowledged)
    if conditions:
        chosen = sql.select(sessions.c.device, sessions.c.session).where(*conditions)
        query = query.where(sql.tuple_(alerts.c.device, alerts.c.session).in_(chosen))
    for row in _paged(database, alerts, query):
        if not json.loads(row.body).get("malformed"):
            yield fhir.flag(Alert.model_validate_json(row.body), acknowledged=row.acknowledged)


def _paged(database: Database, table: sql.Table, query: "sql.Select[Any, Any]") -> Iterator[sql.Row[Any]]:
    """A page at a time, so that a slow reader never holds the collector up."""
    key, after = tuple(table.primary_key), ("", "")
    while True:
        page = query.add_columns(*key).where(sql.tuple_(*key) > after).order_by(*key).limit(_PAGE)
        with database.transaction() as connection:
            rows = connection.execute(page).all()
        if not rows:
            return
        yield from rows
        after = (rows[-1][-2], rows[-1][-1])


def _cells(risk: Risk, phq8: int | None) -> dict[str, Any]:
    fields = risk.model_dump(mode="json")
    fields |= {"phq8": phq8, "reasons": " ".join(risk.reasons), "code": check_in_code(risk.session)}
    fields |= {"model": risk.model.id, "validated_on": risk.model.validated_on}
    if details := fields["details"]:
        fields |= details["symptoms"] | {
            f"anxiety_{name}": value for name, value in details["anxiety"].items()
        }
    return {name: inert(fields.get(name)) for name in _COLUMNS}


def _line(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()
