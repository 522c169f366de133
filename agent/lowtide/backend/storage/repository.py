"""Writes messages so that their order, and how often they come, make no difference."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql

from lowtide.backend.parser import DeadLetter, Health, Received
from lowtide.backend.storage.database import Database, alerts, dead_letters, devices, sessions, updates
from lowtide.protocol.messages import DOCTOR, WITHDRAWN_SEQ, Alert, Questionnaire, Risk, now, rfc3339

_DEAD_LETTER_BYTES = 4096
_REORDERED = timedelta(seconds=30)

Key = tuple[str, str]


def record(database: Database, batch: Sequence[Received]) -> None:
    """In one transaction."""
    batch = [item for item in batch if not (isinstance(item, Risk) and item.consent.source == DOCTOR)]
    with database.transaction() as connection:
        repository = _Repository(database, connection)
        repository.dead_letters([item for item in batch if isinstance(item, DeadLetter)])
        repository.results([item for item in batch if isinstance(item, Risk | Questionnaire)])
        repository.alerts([item for item in batch if isinstance(item, Alert)])
        repository.devices([item for item in batch if isinstance(item, Health)])


def known_devices(database: Database) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(sql.select(devices.c.device)))


class _Repository:
    """Rows are written in the order of their keys, so that two collectors do not deadlock."""

    def __init__(self, database: Database, connection: sql.Connection) -> None:
        self._insert, self._connection, self._now = database.insert, connection, rfc3339(now())

    def results(self, messages: list[Risk | Questionnaire]) -> None:
        withdrawn = self._advance_sessions(messages)
        for message in messages:
            key = (message.device, message.session)
            if isinstance(message, Risk) and message.seq == WITHDRAWN_SEQ:
                self._erase(key)
            elif isinstance(message, Questionnaire) and key not in withdrawn:
                first = sessions.update().where(_is(sessions, key), sessions.c.phq8.is_(None))
                self._connection.execute(first.values(phq8=message.total))
        points = [
            message.model_dump(include=set(updates.c.keys()))
            for message in messages
            if isinstance(message, Risk) and (message.device, message.session) not in withdrawn
        ]
        self._add_new(updates, points)

    def alerts(self, messages: list[Alert]) -> None:
        new = {"received": self._now, "acknowledged": False}
        self._add_new(
            alerts,
            [
                new | {"device": a.device, "event_id": a.event_id, "body": a.model_dump_json()}
                for a in messages
            ],
        )

    def devices(self, statuses: list[Health]) -> None:
        if not statuses:
            return
        stored = sql.select(devices.c.device, devices.c.body).where(
            devices.c.device.in_({status.device for status in statuses})
        )
        latest = {row.device: row.body for row in self._connection.execute(stored)}
        changed = {}
        for status in statuses:
            if not _overtaken(status.body, latest.get(status.device)):
                latest[status.device] = changed[status.device] = status.body
        for device, body in sorted(changed.items()):
            if body is None:
                self._connection.execute(devices.delete().where(devices.c.device == device))
            else:
                row = {"device": device, "body": body, "received": self._now}
                newer = self._insert(devices).values(row)
                self._connection.execute(
                    newer.on_conflict_do_update(
                        index_elements=["device"], set_=row, where=devices.c.body != body
                    )
                )

    def dead_letters(self, packets: list[DeadLetter]) -> None:
        def printable(raw: bytes) -> str:
            return repr(raw[:_DEAD_LETTER_BYTES])[2:-1]

        rows = [
            {
                "digest": hashlib.sha256(packet.topic.encode() + packet.payload).hexdigest(),
                "topic": printable(packet.topic.encode()),
                "cause": printable(packet.cause.encode(errors="replace")),
                "payload": printable(packet.payload),
                "received": self._now,
                **dict(zip(("device", "session"), packet.result_of or (None, None), strict=True)),
            }
            for packet in packets
        ]
        self._add_new(dead_letters, rows)
        for key in self._withdrawn([key for packet in packets if (key := packet.result_of)]):
            self._erase(key)

    def _advance_sessions(self, messages: list[Risk | Questionnaire]) -> set[Key]:
        """Return the withdrawn. Their rows stay locked, so no other collector can slip a score in."""
        rows: dict[Key, dict[str, Any]] = {}
        for message in sorted(messages, key=lambda message: getattr(message, "seq", 0)):
            latest: dict[str, Any] = {"seq": 0, "body": None}
            if isinstance(message, Risk):
                latest = {"seq": message.seq, "body": _nothing_more_if_withdrawn(message).model_dump_json()}
            rows[message.device, message.session] = latest | {"received": self._now}
        if not rows:
            return set()
        insert = self._insert(sessions)
        advance = insert.on_conflict_do_update(
            index_elements=["device", "session"],
            set_={name: insert.excluded[name] for name in ("seq", "body")},
            where=insert.excluded.seq > sessions.c.seq,
        )
        self._connection.execute(advance, [{"device": d, "session": s} | rows[d, s] for d, s in sorted(rows)])
        return self._withdrawn(list(rows))

    def _withdrawn(self, among: list[Key]) -> set[Key]:
        if not among:
            return set()
        # By id alone: for a list of pairs, SQLite reads the whole table.
        withdrawn = sql.select(sessions.c.device, sessions.c.session).where(
            sessions.c.session.in_({session for _, session in among}), sessions.c.seq == WITHDRAWN_SEQ
        )
        return {(device, session) for device, session in self._connection.execute(withdrawn)} & set(among)

    def _erase(self, key: Key) -> None:
        self._connection.execute(updates.delete().where(_is(updates, key)))
        self._connection.execute(sessions.update().where(_is(sessions, key)).values(phq8=None))
        self._connection.execute(dead_letters.update().where(_is(dead_letters, key)).values(payload=None))

    def _add_new(self, table: sql.Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            rows.sort(key=lambda row: [row[column.name] for column in table.primary_key])
            self._connection.execute(self._insert(table).on_conflict_do_nothing(), rows)


def _overtaken(body: str | None, by: str | None) -> bool:
    """Event Grid keeps no order. Otherwise the last to arrive wins, since a clock can be set back."""
    try:
        status, other = json.loads(body or "{}"), json.loads(by or "{}")
        late = datetime.fromisoformat(other["time"]) - datetime.fromisoformat(status["time"])
    except (KeyError, TypeError, ValueError):
        return False
    # A last will bears the time at which its connection began.
    return status["state"] != "offline" and timedelta(0) < late < _REORDERED


def _is(table: sql.Table, key: Key) -> sql.ColumnElement[bool]:
    return sql.and_(table.c.device == key[0], table.c.session == key[1])


def _nothing_more_if_withdrawn(risk: Risk) -> Risk:
    blank = {"subject": None, "level": "unassessed", "score": None, "window_score": None, "details": None}
    return risk.model_copy(update=blank) if risk.seq == WITHDRAWN_SEQ else risk
