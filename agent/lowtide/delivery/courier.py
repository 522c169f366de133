"""Carries the outbox and the status to the broker, and commands back, for as long as it takes."""

import logging
import threading
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from lowtide.delivery.broker import Broker
from lowtide.delivery.link import Link, LinkError
from lowtide.delivery.outbox import Outbox
from lowtide.messages import Status, now, topic

log = logging.getLogger(__name__)

_RETRY_S = 2


class Courier:
    def __init__(
        self, broker: Broker, outbox: Outbox, status: Status, on_command: Callable[[bytes], None]
    ) -> None:
        self._broker, self._outbox, self._on_command = broker, outbox, on_command
        self._device = status.device
        self._status = status  # only the latest matters, so it is not queued
        self._stopping = threading.Event()
        self._complaint = ""

    def announce(self, status: Status) -> None:
        self._status = status
        self._outbox.changed.set()

    def stop(self) -> None:
        """Have `run` send what it can, say `offline` and return."""
        self._stopping.set()
        self._outbox.changed.set()

    def run(self) -> None:
        while True:
            link = Link(self._broker, f"lowtide-{self._device}", self._outbox.changed.set)
            try:
                link.connect(will=(topic(self._device, "status"), self._offline().model_dump_json()))
                log.info("Connected to the broker at %s.", self._broker)
                if not link.subscribe(topic(self._device, "command"), self._receive):
                    self._complain("The broker refuses the subscription to commands. Check its ACL.")
                self._deliver(link)
                return
            except LinkError as error:
                self._complain(f"{error} Messages wait in the outbox.")
            finally:
                link.close()
            if self._stopping.wait(_RETRY_S):
                return

    def _deliver(self, link: Link) -> None:
        announced = None
        while not link.lost:
            self._outbox.changed.clear()
            stopping, status = self._stopping.is_set(), self._status
            self._drain(link)
            if stopping:
                self._publish_status(link, self._offline())
                return
            if status is not announced:
                self._publish_status(link, announced := status)
            self._outbox.changed.wait(_RETRY_S if self._outbox.depth else None)
        raise LinkError(f"The broker at {self._broker} closed the connection.")

    def _drain(self, link: Link) -> None:
        position = 0
        while letter := self._outbox.next_after(position):
            position = letter.id
            reason = link.publish(topic(self._device, letter.leaf), letter.body)
            if reason.is_failure:
                self._complain(f"The broker refuses {letter.leaf} messages: {reason}. Check its ACL.")
            else:
                self._outbox.remove(letter)

    def _publish_status(self, link: Link, status: Status) -> None:
        status = status.model_copy(update={"time": now(), "outbox_depth": self._outbox.depth})
        link.publish(topic(self._device, "status"), status.model_dump_json(), retain=True)

    def _offline(self) -> Status:
        return self._status.model_copy(update={"state": "offline", "session": None})

    def _receive(self, message: MQTTMessage) -> None:
        if not message.retain:  # it would be replayed at every reconnect, long after anyone consented
            self._on_command(message.payload)

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            log.warning("%s", complaint)
        self._complaint = complaint
