"""One connection to the broker. When it breaks, it is thrown away with whatever paho had queued."""

import queue
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from lowtide.errors import LowtideError
from lowtide.mqtt.broker import Broker

_KEEPALIVE_S = 15
_ANSWER_S = 10
_LARGEST_PACKET = 2**21


class BrokerError(LowtideError):
    """The broker cannot be reached, or has stopped answering."""


class Disconnected(BrokerError):
    """The broker closed a connection that it had accepted."""


class Connection:
    """Sends one packet at a time and waits for its answer, which keeps the order."""

    def __init__(self, broker: Broker, client_id: str, on_lost: Callable[[], None] = lambda: None) -> None:
        self._broker, self._on_lost = broker, on_lost
        self._answers: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()
        self.lost = False
        self._client = broker.client(client_id)
        # paho's thread dies of an exception and holds a lock in these, so they only pass the answer on.
        self._client.on_connect = lambda _c, _d, _flags, reason, _p: self._answers.put(reason)
        self._client.on_subscribe = lambda _c, _d, _mid, reasons, _p: self._answers.put(reasons[0])
        self._client.on_publish = lambda _c, _d, _mid, reason, _p: self._answers.put(reason)
        self._client.on_disconnect = self._disconnected

    def connect(self, will: tuple[str, str] | None = None) -> None:
        """Start a clean session, so that no command sent while offline is ever delivered."""
        if will:
            self._client.will_set(*will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if self._broker.mqtt5:
            options = {"clean_start": True, "properties": Properties(PacketTypes.CONNECT)}
            options["properties"].MaximumPacketSize = _LARGEST_PACKET
        try:
            self._client.connect(self._broker.host, self._broker.port, _KEEPALIVE_S, **options)
        except OSError as error:
            raise BrokerError(self._broker.explain_failure(error)) from error
        self._client.loop_start()
        try:
            reason = self._answer()
        except Disconnected:
            raise BrokerError(self._broker.explain_hang_up()) from None
        except BrokerError as error:
            raise BrokerError(f"{error} If it lacks MQTT 5, set mqtt_version to 3.1.1.") from None
        if reason.is_failure:
            raise BrokerError(self._broker.explain_refusal(reason))

    def subscribe(self, topic: str, receive: Callable[[MQTTMessage], None]) -> bool:
        self._client.message_callback_add(topic, lambda _client, _data, message: receive(message))
        if self._broker.mqtt5:
            self._client.subscribe(topic, options=SubscribeOptions(qos=1, retainAsPublished=True))
        else:
            self._client.subscribe(topic, qos=1)
        return not self._answer().is_failure

    def publish(self, topic: str, body: str, *, retain: bool = False) -> ReasonCode:
        """Return the PUBACK's reason. paho's `is_published()` is also true of a refusal."""
        self._client.publish(topic, body, qos=1, retain=retain)
        return self._answer()

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _answer(self) -> ReasonCode:
        try:
            answer = self._answers.get(timeout=_ANSWER_S)
        except queue.Empty:
            raise BrokerError(
                f"The broker at {self._broker} has stopped answering. Check the network."
            ) from None
        if answer is None:
            raise Disconnected(f"The broker at {self._broker} closed the connection.")
        return answer

    def _disconnected(self, *_: object) -> None:
        self.lost = True
        self._answers.put(None)
        self._on_lost()
