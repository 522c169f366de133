"""What the staff page reads. Each query over sessions follows an index."""

import json
import re
from collections import Counter
from typing import Any, Literal

import sqlalchemy as sql
from pydantic import AwareDatetime, BaseModel, ConfigDict

from lowtide.backend.storage.database import (
    alerts,
    commands,
    dead_letters,
    devices,
    gaps,
    is_simulated,
    notifiers,
    search_key,
    sessions,
    updates,
)
from lowtide.protocol.levels import Level
from lowtide.protocol.messages import DeviceId, Label, as_uuid, check_in_code, now, rfc3339

PAGE = 50
_ALERTS, _ACKNOWLEDGED, _VISITS = 200, 50, 100
_PHQ8_CUT_OFF = 10

_POSITION = (sessions.c.started, sessions.c.device, sessions.c.session)
_NEWEST_FIRST = sessions.select().where(sessions.c.seq > 0).order_by(*(column.desc() for column in _POSITION))

Row = dict[str, Any]


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Label | None = None  # the start of a subject, a check-in code, or a session id
    device: DeviceId | None = None
    level: Level | Literal["attention"] | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    after: tuple[Label, Label, Label] | None = None  # the `next` of the page before

    def conditions(self) -> list[sql.ColumnElement[bool]]:
        column = sessions.c
        found: list[sql.ColumnElement[bool]] = []
        if key := search_key(self.text or ""):
            match = (column.subject_key >= key) & (column.subject_key < f"{key}\U0010ffff")
            if session := as_uuid(key):
                match |= column.session == session
            elif re.fullmatch("[0-9a-f]{8}", digits := re.sub(r"\W", "", key)):
                match |= column.code == check_in_code(digits)
            found.append(match)
        if self.device:
            found.append(column.device == self.device)
        if self.level == "attention":
            alerted = sql.exists().where(alerts.c.session == column.session, alerts.c.device == column.device)
            found.append((column.level == "elevated") | (column.phq8 >= _PHQ8_CUT_OFF) | alerted)
        elif self.level:
            found.append(column.level == self.level)
        if self.since:
            found.append(column.started >= rfc3339(self.since))
        if self.until:
            found.append(column.started < rfc3339(self.until))
        return found


def overview(connection: sql.Connection) -> Row:
    def count(query: sql.Select[Any]) -> int:
        return connection.execute(sql.select(sql.func.count()).select_from(query.subquery())).scalar_one()

    waiting = alerts.select().filter_by(acknowledged=False)
    real_and_newest_first = (is_simulated(alerts), alerts.c.received.desc(), alerts.c.event_id)
    seen = alerts.select().where(alerts.c.acknowledgement.is_not(None))
    return {
        "now": rfc3339(now()),
        "alerts": _rows(connection, waiting.order_by(*real_and_newest_first).limit(_ALERTS)),
        "open_alerts": count(waiting),
        "acknowledged": _rows(
            connection, seen.order_by(alerts.c.acknowledgement.desc()).limit(_ACKNOWLEDGED)
        ),
        "gaps": _rows(connection, gaps.select().filter_by(acknowledgement=None).order_by(gaps.c.until)),
        "devices": _rows(connection, devices.select().order_by(devices.c.device)),
        "erasing": Counter(
            connection.scalars(sql.select(commands.c.device).where(commands.c.due.is_not(None)))
        ),
        "notifiers": _rows(connection, notifiers.select().order_by(notifiers.c.name)),
        "set_aside": count(dead_letters.select()),
    }


def page(connection: sql.Connection, search: Search) -> Row:
    """Paged by position and not by offset, so that new sessions shift no page, and the last is as quick."""
    query = _NEWEST_FIRST.where(*search.conditions())
    if search.after:
        query = query.where(*_before(*search.after))
    found = _sessions(connection, query.limit(PAGE + 1))
    following = [found[PAGE - 1][column.name] for column in _POSITION] if len(found) > PAGE else None
    return {"sessions": found[:PAGE], "next": following}


def one_session(connection: sql.Connection, device: str, session: str) -> Row:
    key = {"device": device, "session": session}
    risk = next(iter(_sessions(connection, _NEWEST_FIRST.filter_by(**key))), None)
    points = sql.select(updates.c.speech_s, updates.c.score).filter_by(**key).order_by(updates.c.seq)
    earlier = risk and _visits(connection, risk, *_before(risk["started"], device, session))
    return {
        "risk": risk,
        "previous": earlier[0] if earlier else None,
        "points": _rows(connection, points),
        "alerts": _rows(connection, alerts.select().filter_by(**key).order_by(alerts.c.received)),
        "withdrawal": command(connection, **key),
    }


def person(connection: sql.Connection, device: str, session: str) -> list[Row]:
    """The latest visits of that session's subject, the newest first."""
    found = _rows(connection, _NEWEST_FIRST.filter_by(device=device, session=session))
    return _visits(connection, found[0]) if found else []


def command(connection: sql.Connection, **key: str) -> Row | None:
    row = connection.execute(commands.select().filter_by(**key)).first()
    return {"reply": json.loads(row.reply or "null")} if row else None


def _visits(connection: sql.Connection, risk: Row, *conditions: sql.ColumnElement[bool]) -> list[Row]:
    if not risk["subject"]:
        return []
    query = _NEWEST_FIRST.filter_by(subject_key=search_key(risk["subject"])).where(*conditions)
    query = query.where(is_simulated(sessions) if risk.get("simulated") else ~is_simulated(sessions))
    # Search ignores case, but two pseudonyms that differ only in case may be two people.
    return [row for row in _sessions(connection, query.limit(_VISITS)) if row["subject"] == risk["subject"]]


def _before(started: str, device: str, session: str) -> list[sql.ColumnElement[bool]]:
    return [sessions.c.started <= started, sql.tuple_(*_POSITION) < (started, device, session)]


def _sessions(connection: sql.Connection, query: sql.Select[Any]) -> list[Row]:
    """An alert can overtake its session's count of alerts, and outlives a withdrawal."""
    rows = _rows(connection, query)
    theirs = sql.select(alerts.c.device, alerts.c.session).where(
        alerts.c.session.in_([row["session"] for row in rows])
    )
    stored = Counter(map(tuple, connection.execute(theirs)))
    return [row | {"alerts": max(row["alerts"], stored[row["device"], row["session"]])} for row in rows]


def _rows(connection: sql.Connection, query: sql.Select[Any]) -> list[Row]:
    rows = [dict(row) for row in connection.execute(query).mappings()]
    return [json.loads(row.pop("body", "{}")) | row for row in rows]
