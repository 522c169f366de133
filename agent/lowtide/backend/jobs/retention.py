"""Erases what is older than the site keeps, by the collector's clock: a device's may be years out."""

from datetime import timedelta

import sqlalchemy as sql

from lowtide.backend.storage.audit import audit
from lowtide.backend.storage.database import Database, alerts, commands, dead_letters, sessions, updates
from lowtide.protocol.messages import WITHDRAWN_SEQ, now, rfc3339

_AT_ONCE = 1000  # so that arriving messages never wait long


def expire(database: Database, days: int | None) -> None:
    readied = commands.delete().filter_by(session=None).where(commands.c.created < _days_ago(1))
    with database.transaction() as connection:
        connection.execute(readied)
    if days is None:
        return
    cut_off = _days_ago(days)
    # A withdrawal stays: it holds no result, and keeps late ones out.
    old = sql.select(sessions.c.device, sessions.c.session).where(
        sessions.c.received < cut_off, sessions.c.seq != WITHDRAWN_SEQ
    )
    while True:
        with database.transaction() as connection:
            if not (keys := [dict(row) for row in connection.execute(old.limit(_AT_ONCE)).mappings()]):
                break
            for table in (sessions, updates):
                one = table.delete().filter_by(
                    device=sql.bindparam("device"), session=sql.bindparam("session")
                )
                connection.execute(one, keys)
            audit(connection, "Collector", "expire", f"{len(keys)} from before {cut_off}")
    with database.transaction() as connection:
        connection.execute(alerts.delete().where(alerts.c.acknowledged, alerts.c.received < cut_off))
        connection.execute(dead_letters.delete().where(dead_letters.c.received < cut_off))
        connection.execute(commands.delete().where(commands.c.due.is_(None), commands.c.created < cut_off))


def _days_ago(days: int) -> str:
    return rfc3339(now() - timedelta(days=days))
