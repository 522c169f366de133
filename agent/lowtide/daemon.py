"""The device: a source, the listener, control and delivery, and the threads that they run on.

One thread hears and obeys, so commands and audio never race. A second one delivers.
"""

import contextlib
import queue
import threading
from collections.abc import Callable
from pathlib import Path

from lowtide import __version__, systemd
from lowtide.audio.microphone import Microphone
from lowtide.audio.playback import Playback
from lowtide.audio.source import Source
from lowtide.config import Settings
from lowtide.control import Control, parse
from lowtide.delivery.broker import Broker
from lowtide.delivery.courier import Courier
from lowtide.delivery.outbox import Outbox
from lowtide.delivery.receipts import Receipts
from lowtide.errors import LowtideError
from lowtide.listener import Listener, Refused
from lowtide.messages import Command, Consent, Reply, Status
from lowtide.pipeline import Event
from lowtide.runtime.models import Models
from lowtide.session import model_info

_IDLE_WAIT_S = 0.25
_FLUSH_S = 2


def is_microphone(name: str) -> bool:
    return name == "mic" or name.startswith("mic:")


def open_source(name: str) -> Source:
    if is_microphone(name):
        return Microphone(name.removeprefix("mic").removeprefix(":") or None)
    return Playback(Path(name))


class Daemon:
    def __init__(
        self, settings: Settings, broker: Broker, on_event: Callable[[Event], None] = lambda event: None
    ) -> None:
        self._settings = settings
        self._device = settings.required("device_id")
        self._source = open_source(settings.input)
        self._source.check()
        self._outbox = Outbox(settings.state_dir)
        self._receipts = Receipts(settings.state_dir)
        self._models = Models.load(settings)
        self._listener = Listener(self._device, self._models, self._source, self._outbox, on_event)
        self._control = Control(self._listener, self._receipts)
        self._inbox: queue.SimpleQueue[Command | Reply] = queue.SimpleQueue()
        self._courier = Courier(
            broker, self._outbox, self._status(), lambda body: self._inbox.put(parse(body))
        )
        self._announced: object = None
        self._failure: BaseException | None = None
        self._stopping = False

    def stop(self) -> None:
        """Safe in a signal handler and from any thread."""
        self._stopping = True

    def run(self, *, one_session: bool = False) -> None:
        """Serve until `stop`, or with `one_session` until that session's messages are acknowledged."""
        delivery = threading.Thread(target=self._deliver, name="courier", daemon=True)
        delivery.start()
        try:
            if self._settings.start:
                self._start_session()
            systemd.notify("READY=1")
            while not self._stopping:
                if one_session and not self._listener.session_id and not self._outbox.depth:
                    break
                self._step()
            systemd.notify("STOPPING=1")
            self._listener.end("shutdown")
        finally:
            self._source.close()
            self._courier.stop()
            delivery.join(_FLUSH_S)
        if one_session and self._listener.fault:
            raise LowtideError(self._listener.fault)

    def _start_session(self) -> None:
        try:
            self._listener.start(Consent(source="operator"))
        except Refused as refusal:
            raise LowtideError(str(refusal)) from refusal

    def _step(self) -> None:
        if self._failure:
            raise self._failure
        self._announce()
        self._listener.step()
        with contextlib.suppress(queue.Empty):
            request = self._inbox.get(self._listener.state != "listening", _IDLE_WAIT_S)
            self._outbox.put(
                [request if isinstance(request, Reply) else self._control.handle(request, "mqtt")]
            )

    def _announce(self) -> None:
        state = (self._listener.state, self._listener.session_id, self._listener.fault)
        if state != self._announced:
            self._announced = state
            self._courier.announce(self._status())
            systemd.notify(f"STATUS={self._listener.fault or self._listener.state}")

    def _status(self) -> Status:
        return Status(
            device=self._device,
            state=self._listener.state,
            session=self._listener.session_id,
            version=__version__,
            model=model_info(self._models.manifest),
            accelerator=self._models.accelerators,
            fault=self._listener.fault,
        )

    def _deliver(self) -> None:
        try:
            self._courier.run()
        except BaseException as error:  # raised again on the main thread
            self._failure = error
