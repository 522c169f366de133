"""The device: a source, the listener, control and delivery, and the threads that they run on.

One thread hears and obeys, so commands and audio never race. A second one delivers.
"""

import logging
import resource
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from lowtide import __version__
from lowtide.audio.microphone import Microphone
from lowtide.audio.playback import Playback
from lowtide.audio.pushed import NoInput
from lowtide.audio.source import Block, Source
from lowtide.config import Settings
from lowtide.device import systemd
from lowtide.device.commands.handler import CommandHandler, parse
from lowtide.device.commands.idempotency import IdempotencyStore
from lowtide.device.commands.queue import COMMANDS_PER_S, CommandQueue
from lowtide.device.feature_store import KeptFeatures
from lowtide.device.sessions.controller import Refused, SessionController
from lowtide.device.sessions.session import model_info
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.mqtt.broker import Broker
from lowtide.mqtt.outbox import Outbox
from lowtide.mqtt.publisher import Publisher
from lowtide.protocol.messages import Command, Consent, Reply, Start, Status
from lowtide.state.store import claim

log = logging.getLogger(__name__)

_IDLE_WAIT_S, _DOZE_S = 0.25, 0.1
_BEHIND_S = 2
_TOO_SLOW = "This device hears more slowly than the person talks. Set whisper to tiny.en."
# SIGTERM is answered within 5 s: so long for the sound that waits, and so long for the broker.
_FINISH_S, _FLUSH_S = 1, 1.5


def is_microphone(name: str) -> bool:
    return name == "mic" or name.startswith("mic:")


def open_source(name: str) -> Source:
    if is_microphone(name):
        return Microphone(name.removeprefix("mic").removeprefix(":") or None)
    return NoInput() if name == "none" else Playback(Path(name))


class Every:
    def __init__(self, period_s: float) -> None:
        self._period_s, self._last = period_s, time.monotonic()

    def due(self) -> bool:
        """True once in each period."""
        if due := time.monotonic() - self._last >= self._period_s:
            self._last = time.monotonic()
        return due


class Daemon:
    def __init__(self, settings: Settings, broker: Broker) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold sound and words
        self.settings, self._device = settings, settings.required("device_id")
        source = open_source(settings.input)
        if settings.start or not is_microphone(settings.input):  # a microphone may be plugged in later
            source.check()
        with ExitStack() as stack:
            stack.enter_context(claim(settings.state_dir))
            self.outbox = stack.enter_context(closing(Outbox(settings.state_dir, settings.outbox_limit)))
            self.outbox.require_author(self._device)
            self.outbox.salvage(self._device)
            self._receipts = stack.enter_context(closing(IdempotencyStore(settings.state_dir)))
            self.models = Models.load(settings)
            self._resources = stack.pop_all()
        self.listener = SessionController(self._device, self.models, source, self.outbox)
        self.listener.check()
        self.listener.observers.append(self._count_overflow)
        self.kept = KeptFeatures(settings.state_dir)
        self.control = CommandHandler(self.listener, self._receipts, self.kept)
        self.inbox = CommandQueue()
        self._overflows = 0
        self._warnings: tuple[str, ...] = ()
        self._publisher = Publisher(broker, self.outbox, self.status(), self._receive)
        self._announced: object = None
        self._heartbeat, self._recheck, self._watchdog, self._obey = Every(60), Every(2), Every(1), Every(0.5)
        self._failure: BaseException | None = None
        self.stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def stop(self) -> None:
        """Safe in a signal handler and from any thread."""
        self.stopping = True

    def run(self, *, one_session: bool = False) -> None:
        """Serve until `stop`, or with `one_session` until that session's messages are acknowledged."""
        for cause in set(self.models.why_not_cuda.values()):
            log.info("Running on the CPU: %s.", cause)
        delivery = threading.Thread(target=self._deliver, name="publisher", daemon=True)
        delivery.start()
        try:
            if self.settings.start:
                self._start_session()
            session = self.listener.session
            systemd.notify("READY=1")
            while not self.stopping and not (
                one_session and not self.listener.session and not self.outbox.depth
            ):
                self._step()
            systemd.notify("STOPPING=1")
            self.listener.end("shutdown", _FINISH_S)
        finally:
            self._publisher.stop()
            delivery.join(_FLUSH_S)
            self.outbox.settle()
        if one_session and session and session.ended_by == "fault":
            raise LowtideError(self.listener.fault or "The session ended in a fault. See the log above.")

    def submit(
        self,
        command: Command,
        transport: str,
        answer: Callable[[Reply], object],
        source: Source | None = None,
    ) -> Reply | None:
        """Have the daemon's thread obey and call `answer`, or return a refusal if commands come too fast."""
        urgent = not isinstance(command, Start) and command.session == self.listener.session_id
        if self.inbox.offer(lambda: answer(self.control.handle(command, transport, source)), urgent=urgent):
            return None
        detail = f"Over {COMMANDS_PER_S} commands a second. Send it again later."
        return Reply(id=command.id, ok=False, error="busy", detail=detail)

    def status(self) -> Status:
        return Status(
            device=self._device,
            state=self.listener.state,
            session=self.listener.session_id,
            version=__version__,
            model=model_info(self.models.manifest),
            missing_safeguards=self.models.manifest.missing_safeguards,
            accelerator=self.models.accelerators,
            why_not_cuda=self.models.why_not_cuda,
            outbox_depth=self.outbox.depth,
            backlog_s=round(self.listener.backlog_s, 1),
            overflows=self._overflows,
            fault=self.listener.fault,
            warnings=self._warnings,
        )

    def _start_session(self) -> None:
        try:
            self.listener.start(Consent(source="operator"))
        except Refused as refusal:
            raise LowtideError(str(refusal)) from refusal

    def _step(self) -> None:
        if self._failure:
            raise self._failure
        self._announce()
        self.listener.step()
        if self._watchdog.due():  # only ever after a step, so a stuck pipeline starves it
            systemd.notify("WATCHDOG=1")
        if self.listener.state == "fault" and self._recheck.due():
            self.listener.check()
        if self.listener.backlog_s < _IDLE_WAIT_S or self._obey.due():  # sound that waits comes first
            refusals, job = self.inbox.take(self._spare_s())
            if refusals:
                self.outbox.put(refusals)
            if job:
                job()

    def _spare_s(self) -> float:
        """How long to wait for a command. In silence no update is due, and waking costs more than hearing."""
        if self.listener.state != "listening":
            return _IDLE_WAIT_S
        return 0 if self.listener.speaking or self.listener.backlog_s else _DOZE_S

    def _receive(self, payload: bytes) -> None:
        command = parse(payload)
        if isinstance(command, Reply):
            self.inbox.refuse(command)
        elif refusal := self.submit(command, "mqtt", lambda reply: self.outbox.put([reply])):
            self.inbox.refuse(refusal)

    def _announce(self) -> None:
        listener = self.listener
        behind = listener.backlog_s > (0 if _TOO_SLOW in self._warnings else _BEHIND_S)
        warnings = [_TOO_SLOW if behind else None, self._publisher.complaint, self.outbox.damage]
        self._warnings = tuple(filter(None, warnings))
        state = (listener.state, listener.session_id, listener.fault, self._warnings, self._overflows)
        if heartbeat := self._heartbeat.due():
            self._receipts.settle()
            if listener.state == "idle":
                listener.check()
        if heartbeat or state != self._announced:
            self._announced = state
            self._publisher.announce(self.status())
            systemd.notify(f"STATUS={listener.fault or listener.state}")

    def _count_overflow(self, event: object) -> None:
        self._overflows += isinstance(event, Block) and event.lost > 0

    def _deliver(self) -> None:
        try:
            self._publisher.run()
        except BaseException as error:  # raised again on the main thread
            self._failure = error
