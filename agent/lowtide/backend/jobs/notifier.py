"""Rings staff through Apprise: for alerts and gaps until they are acknowledged, and in an outage."""

import json
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql
from apprise import Apprise, NotifyType

from lowtide.backend.storage.database import Database, alerts, gaps, notifiers
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.protocol.messages import check_in_code, now, rfc3339
from lowtide.textfiles import read_text

log = logging.getLogger(__name__)
logging.getLogger("apprise").propagate = False  # it quotes URLs, which hold secrets

_RETRY_S, _OUTAGE_S, _TIMEOUT_S = 30, 60, 20
_LISTED = 10
_ALERT = ("Lowtide: possible self-harm", "Please check on the person, then acknowledge on the staff page.")
_GAP = (
    "Lowtide: alerts may be missing",
    "Please check who used a device, then press Noted on the staff page.",
)

Faults = dict[str, str | None]  # by service


class Notifier:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._services = _services(settings)
        self._retry_s = min(_RETRY_S, settings.notify_repeat_s)
        self._outage_s = min(_OUTAGE_S, settings.notify_repeat_s)
        self._outage_due = time.monotonic() + self._outage_s
        self._sending = threading.Lock()
        # One of several collectors may leave the notifying to the others.
        self._registered = settings.share and not self._services
        if not self._services and not settings.share:
            log.warning("Nobody is rung for an alert. Give --notify-file.")

    def send_alerts(self) -> None:
        """A gap rings too: an alert that was lost in it rings nobody else."""
        if not self._registered:
            self._register()
        if self._services:
            self._ring(alerts, sql.not_(alerts.c.acknowledged), self._describe, *_ALERT)
            self._ring(gaps, gaps.c.acknowledgement.is_(None), _describe_gap, *_GAP)

    def watch(self, *, connected: bool, storing: bool) -> None:
        """It must not touch the database, which may hang."""
        if connected and storing:
            self._outage_due = time.monotonic() + self._outage_s
        elif self._services and time.monotonic() >= self._outage_due:
            cause = "has lost the broker" if storing else "cannot write to its database"
            faults = self._send(
                "Lowtide: alerts cannot arrive", f"The collector {cause}. Tell whoever runs it."
            )
            wait_s = self._retry_s if all(faults.values()) else self._settings.notify_repeat_s
            self._outage_due = time.monotonic() + wait_s

    def send_test(self) -> Faults:
        if not self._services:
            raise LowtideError("This collector has no notifier. Start it with --notify-file.")
        faults = self._send("Lowtide: a test", "This is a test from the staff page. Nobody needs help.")
        self._record(faults)
        return faults

    def _register(self) -> None:
        """A fault outlasts a restart, since only a notification that arrives shows that it is mended."""
        with self._database.transaction() as connection:
            connection.execute(notifiers.delete().where(notifiers.c.name.not_in(self._services)))
            for name in self._services:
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
        if not (due := self._claim(table, is_open)):
            return
        lines = [describe(row) for row in due]
        more = [f"And {len(lines) - _LISTED} more."] if len(lines) > _LISTED else []
        faults = self._send(title, "\n".join([*lines[:_LISTED], *more, advice]))
        self._record(faults)
        if not all(faults.values()):
            with self._database.transaction() as connection:
                for row in due:
                    one = table.update().where(*(key == row._mapping[key] for key in table.primary_key))
                    connection.execute(one.values(due=_in(self._settings.notify_repeat_s)))

    def _claim(self, table: sql.Table, is_open: sql.ColumnElement[bool]) -> list[sql.Row[Any]]:
        """The newest first. Only one collector gets each. If it fails or dies, they are soon due again."""
        due = (is_open, table.c.due <= rfc3339(now()))
        with self._database.transaction() as connection:
            if not connection.scalar(sql.select(sql.exists().where(*due))):
                return []  # without taking SQLite's write lock
            claim = table.update().where(*due).values(due=_in(self._retry_s)).returning(table)
            rows = connection.execute(claim).all()
        return sorted(rows, key=lambda row: row.received if table is alerts else row.until, reverse=True)

    def _describe(self, row: sql.Row[Any]) -> str:
        alert = json.loads(row.body)
        kind = "Unreadable alert" if alert.get("malformed") else "Alert"
        parts = [
            f"{'Simulated alert' if alert.get('simulated') else kind} at {row.device}",
            f"received {_local(row.received)}",
            row.session and f"check-in {check_in_code(row.session)}",
            alert["subject"] if self._settings.notify_subject else None,
        ]
        return f"{', '.join(filter(None, parts))}."

    def _send(self, title: str, body: str) -> Faults:
        def send(service: Apprise) -> str | None:
            result = service.notify(body, title, NotifyType.FAILURE, "text", timeout=_TIMEOUT_S)
            causes = (entry.message[:200] for entry in result.logs())
            return None if result else next(causes, "It did not answer.")

        with self._sending, ThreadPoolExecutor(len(self._services)) as pool:
            faults = dict(zip(self._services, pool.map(send, self._services.values()), strict=True))
        for name in filter(faults.get, faults):
            log.warning("The notifier %s failed. The staff page shows the cause.", name)
        return faults

    def _record(self, faults: Faults) -> None:
        with self._database.transaction() as connection:
            for name, fault in faults.items():
                row = {"name": name, "tried": rfc3339(now()), "fault": fault}
                insert = self._database.insert(notifiers).values(row)
                connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=row))


def _services(settings: Settings) -> dict[str, Apprise]:
    text = settings.notify.get_secret_value() if settings.notify else ""
    if settings.notify_file:
        text = read_text(settings.notify_file)
    urls = [url for line in text.splitlines() if not line.lstrip().startswith("#") for url in line.split()]
    if settings.notify_file and not urls:
        raise LowtideError(f"{settings.notify_file} holds no URL, so nobody would be notified. Add one.")
    services = {}
    for number, url in enumerate(urls, 1):
        if (service := Apprise.instantiate(url)) is None:
            raise LowtideError(
                f"Apprise cannot use notifier URL number {number}. For a webhook, write jsons://HOST/PATH."
            )
        services[f"{number} ({service.service_name})"] = Apprise(service)
    return services


def _describe_gap(row: sql.Row[Any]) -> str:
    return f"What devices sent from about {_local(row.since)} to {_local(row.until)} may be lost."


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%d %b %H:%M %Z}"


def _in(seconds: int) -> str:
    return rfc3339(now() + timedelta(seconds=seconds))
