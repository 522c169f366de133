"""Times in which the broker kept no queue for a collector, so that alerts and results may be missing."""

import logging

import sqlalchemy as sql

from lowtide.backend.storage.database import Database, alerts, collectors, devices, gaps, sessions
from lowtide.backend.subscription import Subscribed

log = logging.getLogger(__name__)


def record_subscription(database: Database, event: Subscribed) -> None:
    with database.transaction() as connection:
        if gap := _gap_before(connection, event):
            cause, since = gap
            # One row for a new database, however many collectors start on it together.
            id, due = (f"{event.time} {event.client_id}", event.time) if since else (cause, None)
            row = {"id": id, "cause": cause, "since": since, "until": event.time, "due": due}
            connection.execute(database.insert(gaps).on_conflict_do_nothing(), row)
        known = {"shared": event.shared} | ({} if event.session_present else {"received": event.time})
        insert = database.insert(collectors).values(
            {"client_id": event.client_id, "received": event.time} | known
        )
        connection.execute(insert.on_conflict_do_update(index_elements=["client_id"], set_=known))
    if gap and since:
        log.warning("There is a gap: what devices sent from %s to %s may be missing.", since, event.time)
    elif gap:
        log.info("The database is new. If it replaces another, what waited for that one does not come here.")


def record_progress(database: Database, client_id: str, received: str) -> None:
    """A later gap begins here. Only a message proves the link, since a dead one may look connected."""
    with database.transaction() as connection:
        connection.execute(collectors.update().filter_by(client_id=client_id).values(received=received))


def _gap_before(connection: sql.Connection, event: Subscribed) -> tuple[str, str] | None:
    """Its cause and its start, which is empty for a new database."""
    if event.session_present:
        return None
    known = {row.client_id: row for row in connection.execute(collectors.select())}
    if event.client_id in known:
        return "queue_dropped", known[event.client_id].received
    if event.shared and any(row.shared for row in known.values()):
        return None  # the group's other members took everything, and report their own gaps
    if known:
        return "new_client_id", max(row.received for row in known.values())
    # Lowtide 0.1 did not list its collectors.
    latest = (
        connection.scalar(sql.func.max(table.c.received).select()) for table in (alerts, devices, sessions)
    )
    since = max(filter(None, latest), default="")
    return "queue_dropped" if since else "new_database", since
