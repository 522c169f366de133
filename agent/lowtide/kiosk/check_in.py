"""One person's check-in. The page only shows what it is told, so closing it cannot leave anything running."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field, ValidationError

from lowtide.audio.source import Block
from lowtide.device.daemon import Daemon
from lowtide.device.sessions.controller import SessionEvent
from lowtide.features.turn import Turn
from lowtide.kiosk.script import Script
from lowtide.pipeline import Event
from lowtide.protocol.messages import Risk

_TRANSPORT = "kiosk"
_TICK_S = 0.1
_ECHO_S = 0.3
_LONGEST_QUESTION_S, _LONGEST_ANSWER_S = 60, 120
_UNANSWERED = 2  # questions in a row, and the person has walked away
_TOUCH_S = 90
_CLOSING_S, _CRISIS_S = 30, 180


class Touch(BaseModel):
    action: Literal["agree", "spoken", "next", "stop", "withdraw", "alive", "phq8", "skip", "done"]
    keep: bool = False
    answers: Annotated[list[Annotated[int, Field(ge=0, le=3)]], Field(min_length=8, max_length=8)] | None = (
        None
    )


class _Over(Exception):
    """Go to the last screen."""


class CheckIn:
    def __init__(self, page: WebSocket, daemon: Daemon, script: Script, *, offer_keeping: bool) -> None:
        self._page, self._daemon, self._script, self._offer_keeping = page, daemon, script, offer_keeping
        self._command = partial(daemon.own_command, _TRANSPORT)
        self._touches: asyncio.Queue[Touch | None] = asyncio.Queue(16)
        self._screen: dict[str, Any] = {}
        self._shown: dict[str, Any] = {}
        self._session: str | None = None
        self._withdrawal_failed = False
        # These are written on the daemon's thread.
        self._risk: Risk | None = None
        self._kept: list[Turn] | None = None
        self._crisis = False
        self._level = 0.0

    async def lead(self) -> None:
        reader = asyncio.create_task(self._read_touches())
        try:
            self._screen = {"screen": "welcome"}
            while not (agreed := await self._wait(_TOUCH_S, "agree")):
                pass
            with self._daemon.observing(self._observe):
                await self._attend(keep=agreed.keep and self._offer_keeping)
            await self._page.close()
        except WebSocketDisconnect:
            pass
        finally:
            reader.cancel()
            if self._session:
                self._daemon.end(self._session, "stop")

    async def _attend(self, *, keep: bool) -> None:
        reply = await self._command("start", consent=True, consent_version=self._script.consent.version)
        self._session, self._kept = reply.session, [] if keep else None
        try:
            if reply.ok:
                await self._converse()
                await self._questionnaire()
        except _Over:
            pass
        await self._stop()
        while True:
            final = self._risk if self._session and not self._withdrawal_failed else None
            ended_by = final.ended_by if final else "fault"
            self._screen = {"screen": ended_by if ended_by in ("withdrawn", "fault") else "closing"}
            try:
                await self._wait(_CRISIS_S if self._crisis else _CLOSING_S, "done")
                return
            except _Over:
                continue

    async def _converse(self) -> None:
        script, unanswered = self._script, 0
        for index in range(len(script.all_questions)):
            if self._ended or (
                index >= len(script.questions) and self._risk and self._risk.level != "unassessed"
            ):
                break
            await self._ask(index)
            unanswered = 0 if await self._hear_answer() else unanswered + 1
            if unanswered == _UNANSWERED:
                break
        if unanswered:  # whoever comes next must not find this person's questionnaire
            raise _Over
        await self._stop()

    async def _ask(self, index: int) -> None:
        """The microphone is closed while the kiosk speaks, so its own voice is never scored."""
        await self._command("pause", session=self._session)
        await self._command("ask", session=self._session, text=self._script.all_questions[index].text)
        self._screen = {"screen": "question", "index": index, "listening": False}
        if not await self._wait(_LONGEST_QUESTION_S, "spoken", until=lambda: self._ended) and not self._ended:
            raise _Over
        await self._wait(_ECHO_S)
        await self._daemon.lift_pause(self._session, _TRANSPORT)
        self._screen |= {"listening": True}

    async def _hear_answer(self) -> bool:
        """Return whether anyone is there."""
        before, spoke_at = self._utterances, time.monotonic()

        def finished() -> bool:
            nonlocal spoke_at
            if (live := self._daemon.session(self._session)) and not live.listening:
                raise _Over  # paused by staff, who must not be overruled
            if self._speaking:
                spoke_at = time.monotonic()
            enough_s = self._script.answer_ends_s if self._utterances > before else self._script.patience_s
            return self._ended or time.monotonic() - spoke_at >= enough_s

        skipped = await self._wait(_LONGEST_ANSWER_S, "next", until=finished)
        await self._command("pause", session=self._session)  # which also ends an utterance in progress
        return bool(skipped) or self._utterances > before

    async def _questionnaire(self) -> None:
        if not (self._script.phq8 and self._risk and self._risk.ended_by in ("stop", "end_of_input")):
            return
        self._screen = {"screen": "phq8"}
        while (touch := await self._wait(_TOUCH_S, "alive", "phq8", "skip")) and touch.action == "alive":
            pass
        if touch and touch.answers:
            await self._daemon.call(lambda: self._submit(sum(touch.answers or ())))

    def _submit(self, total: int) -> None:
        """On the daemon's thread, so that no withdrawal can come between the check and the writing."""
        if (risk := self._risk) and risk.ended_by != "withdrawn":
            # A second person agreed to nothing, and a session that could not be scored teaches nothing.
            unfit = {"several_speakers", "poor_audio", "unsupported_language"} & set(risk.reasons)
            self._daemon.record_questionnaire(risk, total, [] if unfit else self._kept or [])

    async def _stop(self) -> None:
        if self._session:
            await self._daemon.end(self._session, "stop")

    async def _wait(
        self, seconds: float, *actions: str, until: Callable[[], bool] = lambda: False
    ) -> Touch | None:
        """Keep the page up to date until one of `actions`. Stop and withdraw are heard at any time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not until():
            await self._show()
            try:
                touch = await asyncio.wait_for(self._touches.get(), _TICK_S)
            except TimeoutError:
                continue
            if touch is None:
                raise WebSocketDisconnect
            if touch.action in actions:
                return touch
            if touch.action in ("stop", "withdraw") and self._session:
                if touch.action == "withdraw":
                    reply = await self._command("withdraw", session=self._session)
                    self._withdrawal_failed = not reply.ok
                raise _Over
        return None

    async def _show(self) -> None:
        state = self._screen | {"crisis": self._crisis, "begun": self._session is not None}
        state["microphone"] = self._daemon.state == "listening"  # in any session
        if state.get("listening"):
            state |= {"level": round(min(1, 4 * self._level**0.5), 1), "speaking": self._speaking}
        if state != self._shown:
            self._shown = state
            await self._page.send_json(state)

    async def _read_touches(self) -> None:
        while (message := await self._page.receive())["type"] == "websocket.receive":
            try:
                await self._touches.put(Touch.model_validate_json(message.get("text") or ""))
            except ValidationError:
                break
        await self._touches.put(None)

    def _observe(self, session: str, event: SessionEvent) -> None:
        if self._risk is None:  # the first message comes before the reply to `start`
            if isinstance(event, Risk) and event.seq == 1 and event.consent.source == _TRANSPORT:
                self._risk = event
        elif session != self._risk.session:
            return
        elif isinstance(event, Risk):
            self._risk = event
        elif isinstance(event, Block) and len(event.samples):
            self._level = max(float(event.samples.std()), 0.8 * self._level)
        elif isinstance(event, Event):
            self._crisis |= event.self_harm
            if self._kept is not None and event.turn.counted and event.turn.sentences and not event.turn.flag:
                self._kept.append(event.turn)

    @property
    def _ended(self) -> bool:
        return self._risk is None or self._risk.final or not self._daemon.session(self._session)

    @property
    def _speaking(self) -> bool:
        """Someone is speaking, or may have: some audio is not yet processed."""
        return bool((live := self._daemon.session(self._session)) and (live.speaking or live.backlog_s > 0.5))

    @property
    def _utterances(self) -> int:
        return self._risk.utterances if self._risk else 0
