"""Who did what. An entry names a session by its id and never by its subject, which a withdrawal erases."""

from typing import Any

import sqlalchemy as sql

from lowtide.backend.storage.database import audit_log
from lowtide.protocol.messages import new_id, now, rfc3339

PAGE = 50


def audit(connection: sql.Connection, name: str, action: str, target: str = "") -> None:
    entry = {"time": rfc3339(now()), "id": new_id(), "name": name, "action": action, "target": target}
    connection.execute(audit_log.insert(), entry)


def entries(connection: sql.Connection, before: tuple[str, str] | None) -> list[dict[str, Any]]:
    query = audit_log.select().order_by(audit_log.c.time.desc(), audit_log.c.id.desc()).limit(PAGE)
    if before:
        query = query.where(sql.tuple_(audit_log.c.time, audit_log.c.id) < before)
    return [dict(row) for row in connection.execute(query).mappings()]
