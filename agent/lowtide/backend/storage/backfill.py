"""Completes what a collector of format 1 writes after the migration, as it does in a rolling upgrade."""

import json
from typing import Any

import sqlalchemy as sql

from lowtide.backend.parser import DeadLetter
from lowtide.backend.storage.database import UNSET_CLOCK, Database, alerts, dead_letters, search_key, sessions
from lowtide.backend.storage.repository import DIGEST_IN_ALERT, unreadable_alert
from lowtide.protocol.messages import WITHDRAWN_SEQ, check_in_code

_PAGE = 500

_column = sessions.c
# It replaces a body, and leaves the level and the subject that were taken from the one before.
_OUTDATED = sql.or_(
    _column.started.is_(None),
    (_column.seq > 0) & _column.level.is_(None),
    ~_column.body.contains('"level":"' + _column.level + '"'),
    (_column.seq == WITHDRAWN_SEQ) & _column.subject_key.is_not(None),
)
_MEANT_AS_ALERT = dead_letters.c.topic.endswith("/alert") & (dead_letters.c.payload != "")


class Backfill:
    """No index finds a row that was changed. So it checks the newest, and goes round the rest by pages."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._after: dict[sql.Table, tuple[str, ...]] = {}
        self._alerted: set[str] = set()  # digests of dead letters

    def step(self) -> None:
        link_alerts(self._database)
        for letter in self._next_page(dead_letters, _MEANT_AS_ALERT):
            if letter.digest not in self._alerted:
                self._raise_alert(letter)
                self._alerted.add(letter.digest)
        every = sql.select(*sessions.primary_key, _OUTDATED.label("wanted")).limit(_PAGE)
        for key in (
            *self._wanted(every.where(_column.started.is_(None))),
            *self._wanted(every.order_by(_column.received.desc())),
            *self._next_page(sessions, _OUTDATED),
        ):
            self._complete(key)

    def _wanted(self, query: sql.Select[Any]) -> list[sql.Row[Any]]:
        return [row for row in _read(self._database, query) if row.wanted]

    def _next_page(self, table: sql.Table, wanted: sql.ColumnElement[bool]) -> list[sql.Row[Any]]:
        """The keys of those that are wanted."""
        key = tuple(table.primary_key)
        page = sql.select(*key, wanted.label("wanted")).order_by(*key).limit(_PAGE)
        if after := self._after.pop(table, None):
            page = page.where(sql.tuple_(*key) > after)
        if len(rows := _read(self._database, page)) == _PAGE:
            self._after[table] = tuple(rows[-1][:-1])
        return [row for row in rows if row.wanted]

    def _complete(self, key: sql.Row[Any]) -> None:
        same = {"device": key.device, "session": key.session}
        with self._database.transaction() as connection:
            if row := connection.execute(sessions.select().filter_by(**same)).first():
                columns = search_columns(row, json.loads(row.body or "{}"))
                columns["started"] = row.started or columns["started"]
                connection.execute(sessions.update().filter_by(**same, seq=row.seq).values(columns))

    def _raise_alert(self, key: sql.Row[Any]) -> None:
        """It stores a malformed alert as a dead letter only."""
        with self._database.transaction() as connection:
            if not (row := connection.execute(dead_letters.select().filter_by(digest=key.digest)).first()):
                return
            topic, payload = (_unescape(text) for text in (row.topic, row.payload))
            alert = unreadable_alert(DeadLetter(topic.decode(), payload, row.cause), row.digest, row.received)
            raised = sql.exists().where(
                alerts.c.device == alert["device"], alerts.c.event_id.startswith(row.digest[:DIGEST_IN_ALERT])
            )
            if not connection.scalar(sql.select(raised)):
                connection.execute(self._database.insert(alerts).on_conflict_do_nothing(), alert)


def link_alerts(database: Database) -> None:
    """Give each alert the session that its body names."""
    unlinked = alerts.select().filter_by(session=None).where(alerts.c.body.contains('"session":"'))
    with database.transaction() as connection:
        for row in connection.execute(unlinked.order_by(*alerts.primary_key)).all():
            same = alerts.update().filter_by(device=row.device, event_id=row.event_id)
            connection.execute(same.values(session=json.loads(row.body)["session"]))


def search_columns(row: sql.Row[Any], risk: dict[str, Any]) -> dict[str, Any]:
    """What format 2 adds to a session's row."""
    time = risk.get("time", "")
    return {
        "started": time if UNSET_CLOCK < time < row.received else row.received,
        "code": check_in_code(row.session),
        "level": risk.get("level"),
        "subject_key": risk.get("subject") and search_key(risk["subject"]),
    }


def _read(database: Database, query: sql.Select[Any]) -> list[sql.Row[Any]]:
    with database.transaction() as connection:
        return list(connection.execute(query))


def _unescape(printable: str) -> bytes:
    return printable.encode().decode("unicode_escape").encode("latin-1")
