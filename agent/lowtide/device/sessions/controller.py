"""The device's states. It alone opens a source, and only inside a consented, unpaused session."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from lowtide.audio.source import Block, Source, SourceError
from lowtide.device.sessions.session import Session, model_info
from lowtide.features.models import Models
from lowtide.inference.heap import release_spare_memory
from lowtide.mqtt.outbox import Outbox
from lowtide.pipeline import Event, Pipeline
from lowtide.protocol.messages import Alert, Consent, EndedBy, ErrorCode, Risk, State

log = logging.getLogger(__name__)

SILENCE_S = 120
LIMIT_S = 3600
PAUSE_S = 600
_READ_S = 0.05
_CANNOT_STORE = "Cannot write the outbox: the disk is full or failing. Free some space."

# Told of each block, turn and message of a session, on the listener's thread.
Observer = Callable[[Block | Event | Risk | Alert], None]


class Refused(Exception):
    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(detail)
        self.code = code


@dataclass
class _Open:
    session: Session
    source: Source
    pipeline: Pipeline
    silence_s: float
    paused_at: float | None = None
    paused_by: frozenset[str] = frozenset()


class SessionController:
    def __init__(self, device: str, models: Models, source: Source, outbox: Outbox) -> None:
        self._device, self._models, self._source, self._outbox = device, models, source, outbox
        self._open: _Open | None = None
        self.observers: list[Observer] = []
        self.fault: str | None = None

    @property
    def session_id(self) -> str | None:
        return current.session.id if (current := self._open) else None

    @property
    def session(self) -> Session | None:
        return current.session if (current := self._open) else None

    @property
    def state(self) -> State:
        if current := self._open:
            return "listening" if current.paused_at is None else "paused"
        return "fault" if self.fault else "idle"

    @property
    def paused_by(self) -> frozenset[str]:
        """Every transport that has asked for the present pause."""
        return current.paused_by if (current := self._open) else frozenset()

    @property
    def backlog_s(self) -> float:
        return current.source.backlog_s if (current := self._open) else 0

    @property
    def speaking(self) -> bool:
        return bool((current := self._open) and current.pipeline.speaking)

    @property
    def quiet_s(self) -> float:
        """How much sound has been heard since the last counted utterance."""
        if not (current := self._open):
            return 0
        return current.pipeline.audio_s - (current.session.assessment.audio_end_s or 0)

    def check(self) -> None:
        """Between sessions, find out whether the source and the disk are fit for the next."""
        try:
            self._source.check()
        except SourceError as error:
            self._set_fault(str(error))
        else:
            self._set_fault(self._outbox.refusal())

    def start(
        self,
        consent: Consent,
        subject: str | None = None,
        silence_s: float | None = None,
        *,
        replace: bool = False,
        source: Source | None = None,
    ) -> str:
        """`source` stands in for the device's own, in this session."""
        if self._open and not replace:
            raise Refused("busy", 'A session is open. Stop it, or send "replace": true.')
        if refusal := self._outbox.refusal():
            raise self._refuse_start(refusal)
        source = source or self._source
        self._take_over(source)
        self.end("replaced")
        session = Session(self._device, model_info(self._models.manifest), consent, subject)
        self._open = _Open(session, source, Pipeline(self._models), silence_s or SILENCE_S)
        if not self._send(self._open, [session.begin()]):
            raise Refused("fault", _CANNOT_STORE)
        log.info("Session %s began.", session.id)
        return session.id

    def stop(self, session_id: str) -> None:
        self._find(session_id)
        self.end("stop")

    def pause(self, session_id: str, transport: str) -> None:
        current = self._find(session_id)
        current.paused_by |= {transport}
        self._suspend(current)

    def resume(self, session_id: str) -> None:
        current = self._find(session_id)
        if current.paused_at is not None:
            try:
                current.source.open(resume=True)
            except SourceError as error:
                raise self._fail(str(error)) from error
            current.paused_at, current.paused_by = None, frozenset()

    def withdraw(self, session_id: str, source: str) -> None:
        if self._open and self._open.session.id == session_id:
            self._abandon(self._open, "withdrawn")
        model = model_info(self._models.manifest)
        withdrawal = Session(self._device, model, Consent(source=source), id=session_id).withdrawal()
        saved = self._outbox.withdraw(withdrawal)
        self._tell(withdrawal)
        if not saved:
            raise Refused("fault", _CANNOT_STORE)

    def end(self, ended_by: EndedBy, within_s: float = math.inf) -> None:
        """End the open session, if there is one, with all that can be heard of it in that time."""
        if (current := self._open) and current.paused_at is None:
            self._close_source(current, within_s)
        if current := self._open:
            self._send(current, [current.session.end(ended_by, current.pipeline.assessment)])
            self._open = None
            log.info("Session %s ended: %s.", current.session.id, ended_by)

    def step(self) -> None:
        """Hear the next block, or end a session whose time is up."""
        if not (current := self._open):
            return
        if current.paused_at is not None:
            if time.monotonic() - current.paused_at >= PAUSE_S:
                self.end("silence")
            return
        try:
            block = current.source.read(_READ_S)
        except SourceError as error:
            self._fail(str(error))
            return
        if block is not None:
            self._hear(current, block)
            if ended_by := "end_of_input" if block.last else self._overdue(current):
                self.end(ended_by)
            elif not current.source.backlog_s:
                current.pipeline.speculate()

    def _overdue(self, current: _Open) -> EndedBy | None:
        if current.pipeline.audio_s >= LIMIT_S:
            return "limit"
        return "silence" if self.quiet_s >= current.silence_s and not self.speaking else None

    def _find(self, session_id: str) -> _Open:
        if self._open is None or self._open.session.id != session_id:
            raise Refused("unknown_session", "That session is not open on this device.")
        return self._open

    def _take_over(self, source: Source) -> None:
        """Open `source` for a new session. If that fails, the open session goes on."""
        shared = self.state == "listening" and self._open and self._open.source is source
        if shared and self._open:
            self._suspend(self._open)
        try:
            source.open(resume=False)
        except SourceError as error:
            if shared and self._open:
                self.resume(self._open.session.id)
            raise self._refuse_start(str(error)) from error
        if source is self._source:
            self._set_fault(None)

    def _refuse_start(self, cause: str) -> Refused:
        return Refused("fault", cause) if self._open else self._fail(cause)

    def _suspend(self, current: _Open) -> None:
        if current.paused_at is None:
            self._close_source(current)
            current.paused_at = time.monotonic()

    def _close_source(self, current: _Open, within_s: float = math.inf) -> None:
        deadline, unheard = time.monotonic() + within_s, 0
        current.source.close()
        while (block := current.source.read(0)) is not None:
            if time.monotonic() < deadline:
                self._hear(current, block)
            else:
                unheard += len(block.samples)
        self._report(current, current.pipeline.flush(unheard))

    def _hear(self, current: _Open, block: Block) -> None:
        self._tell(block)
        if block.lost:
            self._report(current, current.pipeline.flush(block.lost))
        self._report(current, current.pipeline.hear(block.samples))

    def _report(self, current: _Open, events: list[Event]) -> None:
        self._tell(*events)
        if messages := current.session.report(events):
            self._send(current, messages)
        if events:
            release_spare_memory()

    def _send(self, current: _Open, messages: list[Risk | Alert]) -> bool:
        if current is not self._open:  # the disk failed earlier in this step
            messages = [message for message in messages if isinstance(message, Alert)]
        saved = self._outbox.put(messages, current.session.provisional_final() if self._open else None)
        if self._open and not saved:
            self._abandon(current, "fault")
            self._set_fault(_CANNOT_STORE)
        self._tell(*(message for message in messages if saved or isinstance(message, Alert)))
        return saved

    def _abandon(self, current: _Open, ended_by: EndedBy) -> None:
        """End a session without another word of it, and forget the sound that was still waiting."""
        if current.paused_at is None:  # else it is closed, or already the next session's
            current.source.close()
            while current.source.read(0) is not None:
                pass
        current.session.ended_by, self._open = ended_by, None

    def _fail(self, cause: str) -> Refused:
        self._set_fault(cause)
        self.end("fault")
        return Refused("fault", cause)

    def _set_fault(self, cause: str | None) -> None:
        if cause != self.fault:
            log.log(logging.WARNING if cause else logging.INFO, "%s", cause or "The fault has cleared.")
        self.fault = cause

    def _tell(self, *event: Block | Event | Risk | Alert) -> None:
        for item in event:
            for observer in list(self.observers):
                observer(item)
