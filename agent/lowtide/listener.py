"""The device's states. It alone opens the source, and only inside a consented, unpaused session."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from lowtide.audio.source import Block, Source, SourceError
from lowtide.delivery.outbox import Outbox
from lowtide.messages import Consent, EndedBy, ErrorCode, State
from lowtide.pipeline import Event, Pipeline
from lowtide.runtime.models import Models
from lowtide.session import Session, model_info

log = logging.getLogger(__name__)

SILENCE_S = 120
LIMIT_S = 3600
PAUSE_S = 600
_READ_S = 0.05


class Refused(Exception):
    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(detail)
        self.code = code


@dataclass
class _Open:
    session: Session
    pipeline: Pipeline
    silence_s: float
    paused_at: float | None = None


class Listener:
    def __init__(
        self,
        device: str,
        models: Models,
        source: Source,
        outbox: Outbox,
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self._device, self._models, self._source, self._outbox = device, models, source, outbox
        self._on_event = on_event
        self._open: _Open | None = None
        self.fault: str | None = None

    @property
    def session_id(self) -> str | None:
        return self._open.session.id if self._open else None

    @property
    def state(self) -> State:
        if self._open:
            return "listening" if self._open.paused_at is None else "paused"
        return "fault" if self.fault else "idle"

    def start(
        self,
        consent: Consent,
        subject: str | None = None,
        silence_s: float | None = None,
        *,
        replace: bool = False,
    ) -> str:
        if self._open and not replace:
            raise Refused("busy", 'A session is open. Stop it, or send "replace": true.')
        self.end("replaced")
        self._open_source(resume=False)
        session = Session(self._device, model_info(self._models.manifest), consent, subject)
        self._open = _Open(session, Pipeline(self._models), silence_s or SILENCE_S)
        self._outbox.put([session.begin()], session.provisional_final())
        log.info("Session %s began.", session.id)
        return session.id

    def stop(self, session_id: str) -> None:
        self._find(session_id)
        self.end("stop")

    def pause(self, session_id: str) -> None:
        current = self._find(session_id)
        if current.paused_at is None:
            self._close_source(current)
            current.paused_at = time.monotonic()

    def resume(self, session_id: str) -> None:
        current = self._find(session_id)
        if current.paused_at is not None:
            self._open_source(resume=True)
            current.paused_at = None

    def withdraw(self, session_id: str, source: str) -> None:
        if session_id == self.session_id:
            self._source.close()
            self._open = None
        model = model_info(self._models.manifest)
        self._outbox.withdraw(
            Session(self._device, model, Consent(source=source), id=session_id).withdrawal()
        )

    def end(self, ended_by: EndedBy) -> None:
        """End the open session, if there is one, with all that was heard."""
        if current := self._open:
            if current.paused_at is None:
                self._close_source(current)
            self._open = None
            self._outbox.put([current.session.end(ended_by, current.pipeline.assessment)])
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
            block = self._source.read(_READ_S)
        except SourceError as error:
            self._fail(error)
            return
        if block is not None:
            self._hear(current, block)
            if ended_by := "end_of_input" if block.last else _overdue(current):
                self.end(ended_by)
            elif not self._source.backlog_s:
                current.pipeline.anticipate()

    def _find(self, session_id: str) -> _Open:
        if self._open is None or self._open.session.id != session_id:
            raise Refused("unknown_session", "That session is not open on this device.")
        return self._open

    def _open_source(self, *, resume: bool) -> None:
        try:
            self._source.open(resume=resume)
        except SourceError as error:
            self._fail(error)
            raise Refused("fault", str(error)) from error
        self.fault = None

    def _close_source(self, current: _Open) -> None:
        self._source.close()
        while (block := self._source.read(0)) is not None:
            self._hear(current, block)
        self._report(current, current.pipeline.flush())

    def _hear(self, current: _Open, block: Block) -> None:
        if block.lost:
            self._report(current, current.pipeline.flush(block.lost))
        self._report(current, current.pipeline.hear(block.samples))

    def _report(self, current: _Open, events: list[Event]) -> None:
        if messages := current.session.report(events):
            self._outbox.put(messages, current.session.provisional_final())
        for event in events:
            self._on_event(event)

    def _fail(self, error: SourceError) -> None:
        self.fault = str(error)
        self.end("fault")


def _overdue(current: _Open) -> EndedBy | None:
    pipeline = current.pipeline
    if pipeline.audio_s >= LIMIT_S:
        return "limit"
    quiet_s = pipeline.audio_s - (current.session.assessment.audio_end_s or 0)
    return "silence" if quiet_s >= current.silence_s and not pipeline.speaking else None
