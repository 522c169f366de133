"""Rings staff: for alerts and gaps until they are acknowledged, and in an outage."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql

from lowtide.backend.jobs.services import Delivery, configured_services
from lowtide.backend.storage.database import Database, alerts, gaps, is_simulated, notifiers
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.protocol.messages import check_in_code, now, rfc3339

log = logging.getLogger(__name__)

_RETRY_S, _OUTAGE_S, _STALLED_S = 30, 60, 5
_LISTED = 10
_ALERT = ("Lowtide: possible self-harm", "Please check on the person, then acknowledge on the staff page.")
_SIMULATED = ("Lowtide: a simulation", "Nobody needs help. Acknowledge on the staff page.")
_GAP = (
    "Lowtide: alerts may be missing",
    "Please check who used a device, then press Noted on the staff page.",
)

Faults = dict[str, str | None]  # by service


@dataclass
class _Ring:
    """A notification on its way."""

    table: sql.Table
    rows: list[sql.Row[Any]]  # emptied once someone is reached
    claimed_until: str
    deliveries: dict[str, Delivery]  # by service; each is removed once it has settled


class Notifier:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._services = configured_services(settings)
        self._retry_s = min(_RETRY_S, settings.notify_repeat_s)
        self._outage_s = min(_OUTAGE_S, settings.notify_repeat_s)
        self._outage_due = time.monotonic() + self._outage_s
        self._checked = time.monotonic()
        self._rings: list[_Ring] = []
        # One of several collectors may leave the notifying to the others.
        self._registered = settings.share and not self._services
        if not self._services and not settings.share:
            log.warning("Nobody is rung for an alert. Give --notify-file.")

    @property
    def ringing(self) -> bool:
        """False while the search for due alerts fails or hangs."""
        return not self._services or time.monotonic() - self._checked < _STALLED_S

    def send_alerts(self) -> None:
        """It waits for no service: a later call records what came of a notification."""
        if self._services:
            is_open, simulated = sql.not_(alerts.c.acknowledged), is_simulated(alerts)
            self._ring(alerts, is_open & ~simulated, self._describe, *_ALERT)
            # A gap rings too: an alert that was lost in it rings nobody else.
            unnoted = gaps.c.acknowledgement.is_(None) & (gaps.c.cause != "new_database")
            self._ring(gaps, unnoted, _describe_gap, *_GAP)
            if self._settings.notify_simulated:
                self._ring(alerts, is_open & simulated, self._describe, *_SIMULATED)
        self._checked = time.monotonic()
        for ring in self._rings:
            self._follow(ring)
        self._rings = [ring for ring in self._rings if ring.deliveries]
        if not self._registered:
            self._register()

    def watch(self, *, connected: bool, storing: bool) -> None:
        """It must not touch the database, which may hang."""
        troubles = {
            "The collector cannot write to its database.": not storing,
            "The collector has lost the broker.": not connected,
            "The collector cannot ring for alerts, because its database fails.": not self.ringing,
        }
        if not (trouble := next(filter(troubles.get, troubles), None)):
            self._outage_due = time.monotonic() + self._outage_s
        elif self._services and time.monotonic() >= self._outage_due:
            deliveries = self._send("Lowtide: alerts cannot arrive", f"{trouble} Tell whoever runs it.")
            _await_faults(deliveries)
            reached = any(delivery.reached for delivery in deliveries.values())
            self._outage_due = time.monotonic() + (
                self._settings.notify_repeat_s if reached else self._retry_s
            )

    def send_test(self) -> Faults:
        if not self._services:
            raise LowtideError("This collector has no notifier. Start it with --notify-file.")
        deliveries = self._send("Lowtide: a test", "This is a test from the staff page. Nobody needs help.")
        self._record(faults := _await_faults(deliveries))
        return faults

    def _register(self) -> None:
        """A fault outlasts a restart, since only a notification that arrives shows that it is mended."""
        names = [service.name for service in self._services]
        with self._database.transaction() as connection:
            connection.execute(notifiers.delete().where(notifiers.c.name.not_in(names)))
            for name in names:
                connection.execute(self._database.insert(notifiers).on_conflict_do_nothing(), {"name": name})
        self._registered = True

    def _ring(
        self,
        table: sql.Table,
        is_open: sql.ColumnElement[bool],
        describe: Callable[[sql.Row[Any]], str],
        title: str,
        advice: str,
    ) -> None:
        """One notification for all the rows that are due, so that a burst rings once."""
        claimed_until = _in(self._retry_s)
        if not (due := self._claim(table, is_open, claimed_until)):
            return
        lines = [describe(row) for row in due[:_LISTED]]
        more = [f"And {len(due) - _LISTED} more."] if len(due) > _LISTED else []
        deliveries = self._send(title, "\n".join([*lines, *more, advice]))
        self._rings.append(_Ring(table, due, claimed_until, deliveries))

    def _claim(self, table: sql.Table, is_open: sql.ColumnElement[bool], until: str) -> list[sql.Row[Any]]:
        """The newest first. Only one collector gets each. If it fails or dies, they are soon due again."""
        is_due = table.c.due.is_(None) | (table.c.due <= rfc3339(now()))  # older collectors set no time
        due = table.select().where(is_open, is_due).order_by(*table.primary_key)
        with self._database.transaction() as connection:
            found = connection.execute(due).all()
            rows = [row for row in found if _postpone(connection, table, row, row.due, until)]
        return sorted(rows, key=lambda row: row.received if table is alerts else row.until, reverse=True)

    def _follow(self, ring: _Ring) -> None:
        settled = {name: delivery for name, delivery in ring.deliveries.items() if delivery.settled}
        if ring.rows and any(delivery.reached for delivery in ring.deliveries.values()):
            repeat = _in(self._settings.notify_repeat_s)
            with self._database.transaction() as connection:
                for row in ring.rows:
                    _postpone(connection, ring.table, row, ring.claimed_until, repeat)
            ring.rows = []
        if settled:
            ring.deliveries = {
                name: ring.deliveries[name] for name in ring.deliveries.keys() - settled.keys()
            }
            self._record(_await_faults(settled))

    def _describe(self, row: sql.Row[Any]) -> str:
        alert = json.loads(row.body)
        session = alert.get("session", row.session)
        kind = "Unreadable alert" if alert.get("malformed") else "Alert"
        parts = [
            f"{'Simulated alert' if alert.get('simulated') else kind} at {row.device}",
            f"received {_local(row.received)}",
            session and f"check-in {check_in_code(session)}",
            alert["subject"] if self._settings.notify_subject else None,
        ]
        return f"{', '.join(filter(None, parts))}."

    def _send(self, title: str, body: str) -> dict[str, Delivery]:
        return {service.name: service.send(title, body) for service in self._services}

    def _record(self, faults: Faults) -> None:
        with self._database.transaction() as connection:
            for name, fault in sorted(faults.items()):
                row = {"name": name, "tried": rfc3339(now()), "fault": fault}
                insert = self._database.insert(notifiers).values(row)
                connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row))


def _postpone(
    connection: sql.Connection, table: sql.Table, row: sql.Row[Any], was: str | None, due: str
) -> bool:
    """False if another collector, or the staff page, has changed its time meanwhile."""
    same = (key == row._mapping[key] for key in table.primary_key)
    return connection.execute(table.update().where(*same, table.c.due == was).values(due=due)).rowcount > 0


def _await_faults(deliveries: dict[str, Delivery]) -> Faults:
    for name, delivery in deliveries.items():
        delivery.wait()
        if delivery.fault:
            log.warning("The notifier %s failed. The staff page shows the cause.", name)
    return {name: delivery.fault for name, delivery in deliveries.items()}


def _describe_gap(row: sql.Row[Any]) -> str:
    return f"What devices sent from about {_local(row.since)} to {_local(row.until)} may be lost."


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%d %b %H:%M %Z}"


def _in(seconds: int) -> str:
    return rfc3339(now() + timedelta(seconds=seconds))
