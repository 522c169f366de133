"""Publishes the outbox and the status, passes on commands, and reconnects for as long as it takes."""

import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from lowtide.mqtt.broker import Broker
from lowtide.mqtt.connection import BrokerError, Connection, Disconnected
from lowtide.mqtt.outbox import Outbox, OutboxEntry
from lowtide.protocol.messages import Status, now, topic

log = logging.getLogger(__name__)

_FIRST_RETRY_S, _RETRY_S, _LONGEST_RETRY_S = 0.2, 2, 15
_HELD_S, _RETRY_ALL_S = 5, 30
_SETTLED_S = 60  # a connection that lasted this long was not evicted by a device with the same id
_MAX_DISCONNECTS = 3
_STATUS_EVERY_S = 1  # AWS IoT allows one retained publish a second for a topic


class Publisher:
    def __init__(
        self, broker: Broker, outbox: Outbox, status: Status, on_command: Callable[[bytes], None]
    ) -> None:
        self._broker, self._outbox, self._on_command = broker, outbox, on_command
        self._device = status.device
        self._status = status  # only the latest matters, so it is not queued
        self._stopping = threading.Event()
        self._refused: dict[int, float] = {}  # entries, and when each may be tried again
        self._suspect: int | None = None  # the entry to blame, should the broker hang up now
        self._disconnects: Counter[int] = Counter()
        self._retry_all_at = self._next_status_at = 0.0
        self._evictions = 0
        self._logged: str | None = None
        self.warning: str | None = None  # what the broker objects to, while it is reachable

    def announce(self, status: Status) -> None:
        self._status = status
        self._outbox.changed.set()

    def stop(self) -> None:
        """Have `run` send what it can, say `offline` and return."""
        self._stopping.set()
        self._outbox.changed.set()

    def run(self) -> None:
        while (pause_s := self._serve_one_connection()) is not None and not self._stopping.is_set():
            self._stopping.wait(pause_s * random.uniform(0.7, 1))  # so that a fleet does not return as one

    def _serve_one_connection(self) -> float | None:
        """Return how long to wait before the next."""
        connection = Connection(self._broker, f"lowtide-{self._device}", self._outbox.changed.set)
        began = time.monotonic()
        try:
            connection.connect(will=(topic(self._device, "status"), self._offline().model_dump_json()))
            if self._evictions < _MAX_DISCONNECTS and not self._refused:
                log.info("Connected to the broker at %s.", self._broker)
                self.warning = self._logged = None
            if not connection.subscribe(topic(self._device, "command"), self._receive):
                self._warn("The broker refuses the subscription to commands. Check its ACL.")
            self._deliver(connection)
            return None
        except Disconnected as error:
            if self._blame_an_entry():
                return _FIRST_RETRY_S
            self._evictions = self._evictions + 1 if time.monotonic() - began < _SETTLED_S else 1
            if self._evictions < _MAX_DISCONNECTS:
                self._log(f"{error} Messages wait in the outbox.")
                return _FIRST_RETRY_S
            self._warn(
                f"The broker keeps dropping this device. Another may have the same id, {self._device}, "
                "as a cloned image would: give each its own --device-id."
            )
            return float(min(_LONGEST_RETRY_S, _RETRY_S * 2 ** min(self._evictions - _MAX_DISCONNECTS, 8)))
        except BrokerError as error:
            self._evictions, self._suspect = 0, None
            self._log(f"{error} Messages wait in the outbox.")
            return _RETRY_S
        finally:
            connection.close()

    def _deliver(self, connection: Connection) -> None:
        announced, depth, began = None, 0, time.monotonic()
        while not connection.lost:
            self._outbox.changed.clear()
            stopping, status = self._stopping.is_set(), self._status
            self._drain(connection)
            if stopping or status is not announced or (depth and not self._outbox.depth):
                if (early_s := self._next_status_at - time.monotonic()) > 0:
                    self._outbox.changed.wait(early_s)
                    continue
                if stopping:
                    self._publish_status(connection, self._offline())
                    return
                announced, depth = status, self._outbox.depth
                self._publish_status(connection, status)
            if self._evictions >= _MAX_DISCONNECTS and time.monotonic() - began > _SETTLED_S:
                self._evictions, self.warning = 0, None
            self._outbox.changed.wait(_RETRY_S if self._outbox.depth else None)
        raise Disconnected(f"The broker at {self._broker} closed the connection.")

    def _drain(self, connection: Connection) -> None:
        """Of the entries refused before, only each topic's oldest is retried, which keeps the order.

        A new one gets its own try, unless it would overtake an earlier update of its session. Now and
        then all do, in case the broker objects to one entry and not to its topic.
        """
        retry_all = time.monotonic() >= self._retry_all_at
        blocked: set[str] = set()
        stalled: set[str | None] = set()
        waiting = set()
        for entry in self._outbox.waiting():
            waiting.add(entry.id)
            due = self._refused.get(entry.id)
            is_risk = entry.leaf == "risk"
            behind = entry.leaf in blocked if due is not None else is_risk and entry.session in stalled
            held = time.monotonic() < (due or 0) or (behind and not retry_all)
            if held or not self._send(connection, entry):
                blocked.add(entry.leaf)
                if is_risk:
                    stalled.add(entry.session)
        if retry_all:  # only now: a broker that hangs up cuts a round short
            self._retry_all_at = time.monotonic() + _RETRY_ALL_S
        if self._refused and not blocked:
            self.warning = None
        self._refused = {id: due for id, due in self._refused.items() if blocked and id in waiting}
        self._outbox.settle()

    def _send(self, connection: Connection, entry: OutboxEntry) -> bool:
        if self._suspect not in self._refused:
            self._suspect = entry.id
        reason = connection.publish(topic(self._device, entry.leaf), entry.body)
        self._suspect = entry.id if reason.is_failure else None
        if reason.is_failure:
            self._refused[entry.id] = 0
            self._warn(f"The broker refuses {entry.leaf} messages: {reason}. Check its ACL.")
        else:
            self._disconnects.pop(entry.id, None)
            self._outbox.remove(entry)
        return not reason.is_failure

    def _blame_an_entry(self) -> bool:
        """Some brokers hang up after refusing an entry, or instead. It must not keep the others back."""
        entry_id, self._suspect = self._suspect, None
        if entry_id is None:
            return False
        self._disconnects[entry_id] += 1
        if blamed := entry_id in self._refused or self._disconnects[entry_id] >= _MAX_DISCONNECTS:
            self._refused[entry_id] = time.monotonic() + _HELD_S
            self._warn(
                self.warning or "The broker hangs up on one of the messages. Check its ACL and limits."
            )
        return blamed or self._disconnects[entry_id] > 1

    def _publish_status(self, connection: Connection, status: Status) -> None:
        status = status.model_copy(update={"time": now(), "outbox_depth": self._outbox.depth})
        try:
            reason = connection.publish(topic(self._device, "status"), status.model_dump_json(), retain=True)
        finally:
            self._next_status_at = time.monotonic() + _STATUS_EVERY_S
        if reason.is_failure:
            self._log(f"The broker refuses status messages: {reason}. Check its ACL.")

    def _offline(self) -> Status:
        return self._status.model_copy(update={"state": "offline", "session": None})

    def _receive(self, message: MQTTMessage) -> None:
        if not message.retain:  # it would be replayed at every reconnect, long after anyone consented
            self._on_command(bytes(message.payload))

    def _warn(self, warning: str) -> None:
        self.warning = warning
        self._log(warning)

    def _log(self, line: str) -> None:
        if line != self._logged:
            log.warning("%s", line)
        self._logged = line
