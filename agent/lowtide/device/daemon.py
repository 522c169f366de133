"""The device's one facade. It wires up sessions, commands and the publisher, and owns their threads.

One thread processes both audio and commands, so they never race. A second one publishes, and ASR has
its own.
"""

import asyncio
import logging
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from lowtide import __version__
from lowtide.audio.microphone import Microphone
from lowtide.audio.playback import Playback
from lowtide.audio.pushed import NoInput
from lowtide.audio.source import Block, Source
from lowtide.bundle.manifest import Manifest
from lowtide.config import Settings
from lowtide.device import systemd
from lowtide.device.commands.handler import CommandHandler, parse
from lowtide.device.commands.idempotency import IdempotencyStore
from lowtide.device.commands.queue import COMMAND_BURST, COMMANDS_PER_S, CommandQueue, Job, Result, promise
from lowtide.device.feature_store import KeptFeatures
from lowtide.device.sessions.controller import FULL, Observer, SessionController, SessionEvent
from lowtide.device.sessions.live import LiveSession, Waiting
from lowtide.device.sessions.session import ScoredSession, model_info
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.features.turn import Turn
from lowtide.mqtt.broker import Broker
from lowtide.mqtt.outbox import NoOutbox, Outbox
from lowtide.mqtt.publisher import Publisher
from lowtide.offline.channels import refuse_two_parties
from lowtide.protocol.messages import (
    Command,
    Consent,
    Cue,
    EndedBy,
    Ready,
    Reply,
    Risk,
    Start,
    State,
    Status,
    new_command,
)
from lowtide.state.store import lock_folder

log = logging.getLogger(__name__)

_IDLE_WAIT_S, _SILENT_WAIT_S = 0.25, 0.1
_BEHIND_S = 2
_CUES_AMONG_MANY = 50  # those that are due run in one turn, while the other sessions wait
_GIVE_WAY_S = 1
_TOO_SLOW = "This device hears more slowly than the person talks. Set whisper to tiny.en."
# SIGTERM is answered within 5 s: these are the limits for the waiting audio and for the broker.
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
    """Every public method but `run`, `ask` and `record_questionnaire` may be called from any thread.

    With `many`, it holds up to `max_sessions` at once, each with the source that its caller brings.
    Otherwise `source`, if given, stands in for the setting `input`.
    """

    def __init__(
        self, settings: Settings, broker: Broker | None, *, many: bool = False, source: Source | None = None
    ) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold sound and words
        if many or source:  # a file of settings may also describe a device with a microphone
            settings = settings.model_copy(update={"input": "none", "start": False})
        self.settings, self.many = settings, many
        self._device = settings.required("device_id") if broker else settings.device_id or "local"
        source, folder = source or open_source(settings.input), settings.state_dir
        if settings.start or not is_microphone(settings.input):  # a microphone may be plugged in later
            source.check()
        with ExitStack() as stack:
            stack.enter_context(lock_folder(folder))
            self._outbox: Outbox | NoOutbox = NoOutbox()
            if broker:
                outbox = Outbox(folder, self._device, settings.outbox_limit)
                self._outbox = stack.enter_context(closing(outbox))
            self._replies = stack.enter_context(closing(IdempotencyStore(folder)))
            self._models = Models.load(settings)
            if isinstance(source, Playback):
                refuse_two_parties(Path(settings.input), self._models.silero)
            self._resources = stack.pop_all()
        self._kept, self._queue = KeptFeatures(folder), CommandQueue()
        most = settings.max_sessions if many else None
        self._sessions = SessionController(self._device, self._models, source, self._outbox, most, self.wake)
        self._sessions.check()
        self._handler = CommandHandler(self._sessions, self._replies, self._kept)
        self._overflows = 0
        self._warnings: tuple[str, ...] = ()
        self._publisher = Publisher(broker, outbox, self.status(), self._receive) if broker else None
        self._idle = threading.Event()
        self._notify: Callable[[str], None] = systemd.notify
        self._announced: object = None
        self._heartbeat, self._recheck, self._watchdog, self._poll = Every(60), Every(2), Every(1), Every(0.5)
        self._failure: BaseException | None = None
        self.stopping = False
        self.observe(self._count_overflow)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, *, one_session: bool = False, notify: Callable[[str], None] = systemd.notify) -> None:
        """Serve until `stop`, or with `one_session` until that session's messages are acknowledged."""
        self._notify = notify
        for cause in set(self._models.why_not_cuda.values()):
            log.info("Running on the CPU: %s.", cause)
        publishing = threading.Thread(target=self._publish, name="publisher", daemon=True)
        publishing.start()
        try:
            session = self._sessions.start(Consent(source="operator")) if self.settings.start else None
            self._notify("READY=1")
            while not self.stopping and (not one_session or self._sessions.open or self._outbox.depth):
                self._step()
            self._notify("STOPPING=1")
            self._sessions.end_all("shutdown", _FINISH_S)
        finally:
            if self._publisher:
                self._publisher.stop()
            publishing.join(_FLUSH_S)
            self._outbox.settle()
        if one_session and session and session.ended_by == "fault":
            raise LowtideError(self._sessions.fault or "The session ended in a fault. See the log above.")

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping = True

    @property
    def models(self) -> Models:
        return self._models

    @property
    def manifest(self) -> Manifest:
        return self._models.manifest

    @property
    def state(self) -> State:
        return self._sessions.state

    @property
    def backlog_s(self) -> float:
        return max((session.backlog_s for session in list(self._sessions.open.values())), default=0)

    def session(self, session_id: str | None) -> LiveSession | None:
        """That session, while it is open."""
        return self._sessions.open.get(session_id or "")

    def status(self) -> Status:
        return Status(
            device=self._device,
            state=self.state,
            session=None if self.many else min(list(self._sessions.open), default=None),
            version=__version__,
            model=model_info(self._models.manifest),
            missing_safeguards=self._models.manifest.missing_safeguards,
            accelerator=self._models.accelerators,
            why_not_cuda=self._models.why_not_cuda,
            outbox_depth=self._outbox.depth,
            backlog_s=round(self.backlog_s, 1),
            overflows=self._overflows,
            fault=self._sessions.fault,
            warnings=self._warnings,
        )

    def on_ready(self, reserve: Callable[[Ready], None]) -> None:
        """Have `reserve` carry out the `ready` command, on the daemon's thread. It may raise `Refused`."""
        self._handler.reserve = reserve

    def observe(self, observer: Observer) -> None:
        self._sessions.observers.append(observer)

    @contextmanager
    def observing(self, observer: Observer) -> Iterator[None]:
        self.observe(observer)
        try:
            yield
        finally:
            self._sessions.observers.remove(observer)

    def only(self, source: Source, observer: Observer) -> Observer:
        """`observer`, for just the session that hears `source`, from its first message on."""
        own: str | None = None

        def observe(session_id: str, event: SessionEvent) -> None:
            nonlocal own
            if own is None and (session := self.session(session_id)) and session.source is source:
                own = session_id
            if session_id == own:
                observer(session_id, event)

        return observe

    async def command(self, command: Command, transport: str, source: Source | None = None) -> Reply:
        """A client's command, under the rate limit. A session that it starts hears `source`, if given."""
        return await asyncio.wrap_future(self.submit(command, transport, source))

    def submit(self, command: Command, transport: str, source: Source | None = None) -> Future[Reply]:
        """`command`, for a caller with no event loop."""
        reply: Future[Reply] = promise()
        if refusal := self._offer(command, transport, reply.set_result, source):
            reply.set_result(refusal)
        return reply

    def pushed(self, source: Source) -> None:
        """Say that audio has been pushed."""
        if source.backlog_s > self._sessions.least_block_s:
            self.wake()

    def wake(self) -> None:
        if self.many:  # else the daemon is waiting on that source itself
            self._queue.wake()

    def catch_up(self, session_id: str, *, flush: bool = False) -> Future[None]:
        """Done once the audio that the session has by now is processed, in its own turns."""
        done: Future[None] = promise()

        def job() -> None:
            if flush and self.session(session_id):
                self._sessions.flush(session_id)
            done.set_result(None)

        if session := self.session(session_id):
            self._cue(session, job, lambda: flush)
        else:
            done.set_result(None)
        return done

    def give_way(self) -> None:
        """For work on another thread: wait while live sessions have some, but not so long as to starve."""
        self._idle.wait(_GIVE_WAY_S)

    async def own_command(self, transport: str, action: str, **fields: object) -> Reply:
        """A command from a part of this process, which is never limited."""
        return await self.call(lambda: self._handler.handle(new_command(action, **fields), transport))

    async def lift_pause(self, session_id: str | None, transport: str) -> None:
        """Resume the session, unless another transport has also asked for the pause."""

        def resume() -> None:
            if (session := self.session(session_id)) and session.paused_by == {transport}:
                self._handler.handle(new_command("resume", session=session_id), transport)

        await self.call(resume)

    def end(self, session_id: str, ended_by: EndedBy) -> asyncio.Future[None]:
        """Needs no awaiting, so that it also works in a task that is being cancelled."""
        return self.call(lambda: self._sessions.end(session_id, ended_by))

    def call(self, job: Callable[[], Result]) -> asyncio.Future[Result]:
        """Run `job` on the daemon's thread."""
        return asyncio.wrap_future(self._queue.call(job))

    def ask(self, session_id: str, text: str) -> None:
        """For an observer: ask at the point in the audio that has been processed."""
        self._sessions.ask(session_id, text)

    def record_questionnaire(self, final: Risk, total: int, turns: Sequence[Turn]) -> None:
        """Publish the PHQ-8, and keep the features of `turns` with it. Only on the daemon's thread."""
        self._outbox.put([final.questionnaire(total)])
        if turns:
            encoder, consent = self._models.manifest.encoder_id, final.consent.version or ""
            try:
                self._kept.keep(final.session, turns, total, encoder, consent)
            except OSError as error:
                log.warning("Cannot keep a session's features: %s. Free some disk space.", error.strerror)

    def unpublished_session(self, transport: str) -> ScoredSession:
        """A session for the caller to feed. The device neither stores nor publishes it."""
        return ScoredSession(self._device, self._models, Consent(source=transport))

    def _step(self) -> None:
        if self._failure:
            raise self._failure
        self._announce()
        self._sessions.step()
        if self._watchdog.due():  # only ever after a step, so a stuck pipeline starves it
            self._notify("WATCHDOG=1")
        if self.state == "fault" and self._recheck.due():
            self._sessions.check()
        if self.many or self.backlog_s < _IDLE_WAIT_S or self._poll.due():  # audio that waits comes first
            if (wait_s := self._command_wait_s()) and not self._sessions.behind:
                self._idle.set()
            refusals, job = self._queue.take(wait_s)
            self._idle.clear()
            if refusals:
                self._outbox.put(refusals)
            if job:
                job()

    def _command_wait_s(self) -> float:
        """In silence no update is due, and waking up costs more than processing the audio."""
        if self.many:
            return 0 if self._sessions.waiting else _IDLE_WAIT_S
        if self.state != "listening":
            return _IDLE_WAIT_S
        busy = self.backlog_s or any(s.speaking or s.cues for s in self._sessions.open.values())
        return 0 if busy else _SILENT_WAIT_S

    def _offer(
        self,
        command: Command,
        transport: str,
        answer: Callable[[Reply], object],
        source: Source | None = None,
    ) -> Reply | None:
        """Queue `command`, whose reply goes to `answer`. Return a refusal if commands come too fast."""

        def job() -> None:
            answer(self._handler.handle(command, transport, source))

        session = None if isinstance(command, Start | Ready) else self.session(command.session)
        if session and isinstance(command, Cue):
            if admitted := len(session.cues) < (_CUES_AMONG_MANY if self.many else COMMAND_BURST):
                self._cue(session, job, lambda: not self._replies.find(command.id))
        elif self.many and source:  # a caller's `start`, which no other client's flood may keep out
            if self._sessions.full:
                return Reply(id=command.id, ok=False, error="busy", detail=FULL)
            admitted = self._queue.offer(job, urgent=True)
        else:
            admitted = self._queue.offer(job, urgent=session is not None)
        if admitted:
            return None
        detail = f"Over {COMMANDS_PER_S} commands a second. Send it again later."
        return Reply(id=command.id, ok=False, error="busy", detail=detail)

    def _cue(self, session: LiveSession, job: Job, ends_turn: Callable[[], bool]) -> None:
        """Have `job` done after the audio that has arrived by now, and before any that comes later."""
        session.cues.append(Waiting(time.monotonic(), job, ends_turn))
        if self.session(session.id):
            self._queue.wake()
        else:  # it ended meanwhile, and the sender still needs a reply
            self._queue.call(session.run_cues)

    def _receive(self, payload: bytes) -> None:
        command = parse(payload)
        if isinstance(command, Reply):
            self._queue.refuse(command)
        elif refusal := self._offer(command, "mqtt", lambda reply: self._outbox.put([reply])):
            self._queue.refuse(refusal)

    def _announce(self) -> None:
        sessions = self._sessions
        # Among many, a backlog may be only one caller who sends a recording at once.
        behind = not self.many and self.backlog_s > (0 if _TOO_SLOW in self._warnings else _BEHIND_S)
        of_broker = self._publisher.warning if self._publisher else None
        warnings = [_TOO_SLOW if behind else None, of_broker, self._outbox.warning]
        self._warnings = tuple(filter(None, warnings))
        state = (sessions.state, set(sessions.open), sessions.fault, self._warnings, self._overflows)
        if heartbeat := self._heartbeat.due():
            self._replies.settle()
            if sessions.state == "idle":
                sessions.check()
        if heartbeat or state != self._announced:
            self._announced = state
            if self._publisher:
                self._publisher.announce(self.status())
            self._notify(f"STATUS={sessions.fault or sessions.state}")

    def _count_overflow(self, _session: str, event: object) -> None:
        self._overflows += isinstance(event, Block) and event.lost > 0

    def _publish(self) -> None:
        try:
            if self._publisher:
                self._publisher.run()
        except BaseException as error:  # raised again on the main thread
            self._failure = error
