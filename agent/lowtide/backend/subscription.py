"""A durable session at the broker, which sends again whatever was not acknowledged."""

import logging
import queue
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from lowtide.delivery.broker import Broker
from lowtide.errors import LowtideError
from lowtide.messages import Command, topic

log = logging.getLogger(__name__)

_IN_FLIGHT = 1000
_FOR_EVER = 0xFFFFFFFF
_KEEPALIVE_S = 30


@dataclass(frozen=True)
class Packet:
    message: MQTTMessage
    connection: int  # a packet id means nothing on a later connection


class Subscription:
    def __init__(self, broker: Broker, client_id: str, group: str | None) -> None:
        self._broker, self._id, self._group = broker, client_id, group
        self._arrivals: queue.SimpleQueue[Packet | LowtideError] = queue.SimpleQueue()
        self._connection = 0
        self._accepted = self._closing = False
        self.connected = False
        self._client = client = broker.client(client_id, durable=True)
        client.manual_ack_set(True)
        client.reconnect_delay_set(1, 10)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_subscribe = self._subscribed
        client.on_message = lambda _c, _d, message: self._arrivals.put(Packet(message, self._connection))
        options: dict[str, Any] = {}
        if broker.mqtt5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _FOR_EVER, _IN_FLIGHT
            options = {"clean_start": False, "properties": properties}
        try:
            client.connect(broker.host, broker.port, _KEEPALIVE_S, **options)
        except OSError as error:
            log.warning("%s Trying again.", broker.explain_failure(error))
        client.loop_start()

    def take(self, wait_s: float) -> list[Packet]:
        """Whatever has arrived."""
        try:
            arrivals = [self._arrivals.get(timeout=wait_s)]
        except queue.Empty:
            return []
        arrivals += [self._arrivals.get() for _ in range(min(_IN_FLIGHT, self._arrivals.qsize()))]
        for arrival in arrivals:
            if isinstance(arrival, LowtideError):
                raise arrival
        return [arrival for arrival in arrivals if isinstance(arrival, Packet)]

    def acknowledge(self, packets: list[Packet]) -> None:
        for packet in packets:
            if packet.connection == self._connection:
                self._client.ack(packet.message.mid, packet.message.qos)

    def send(self, device: str, command: Command) -> None:
        self._client.publish(topic(device, "command"), command.model_dump_json(), qos=1)

    def close(self) -> None:
        self._closing = True
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(
        self, _client: object, _data: object, _flags: object, reason: ReasonCode, _: object
    ) -> None:
        if reason.is_failure:
            refusal = self._broker.explain_refusal(reason)
            log.warning("%s", refusal) if self._accepted else self._arrivals.put(LowtideError(refusal))
            return
        self._accepted = True
        filters = [topic("+", "risk"), topic("+", "questionnaire")]
        shared = [f"$share/{self._group}/{name}" for name in filters] if self._group else filters
        # Not shared: a retained status would not come, and an alert must not wait for a member that is down.
        self._client.subscribe([(name, 1) for name in (*shared, topic("+", "alert"), topic("+", "status"))])
        if self._group:
            self._client.unsubscribe(filters)

    def _subscribed(
        self, _client: object, _data: object, _mid: int, reasons: list[ReasonCode], _: object
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._arrivals.put(
                LowtideError("The broker refuses to let this user read lowtide/v1/#. Check its ACL.")
            )
        else:
            self.connected = True
            log.info("Collecting from %s as %s.", self._broker, self._id)

    def _disconnected(self, *_: object) -> None:
        self._connection += 1
        self.connected = False
        if not self._accepted and not self._closing:
            self._arrivals.put(LowtideError(self._broker.explain_hang_up()))
        elif not self._closing:
            log.warning("Lost the broker. If this recurs, give each collector its own --collector-id.")
