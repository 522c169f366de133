"""One call's link to `lowtide serve`. The voice agent never waits for it, and goes on if it fails."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal, Unpack

from lowtide.audio.convert import Converter
from lowtide.client import Options, Session, connect
from lowtide.errors import LowtideError
from lowtide.protocol.messages import Alert, Risk
from lowtide.protocol.refusal import Refused

log = logging.getLogger(__name__)

_MOST_WAITING = 3000  # beyond it only audio is dropped: the words carry the score and the alerts
_LONGEST_QUESTION = 4000
_SILENCE_S, _END_S = 3600, 30  # a caller may be on hold for long, and hanging up ends the session anyway

_Item = bytes | tuple[Literal["ask", "say", "withdraw", "end"], str]


class Call:
    """Sends nothing before `start`. The words come from the agent's own speech-to-text."""

    def __init__(
        self,
        on_message: Callable[[Risk | Alert], Awaitable[None]],
        on_error: Callable[[LowtideError], Awaitable[None]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        options.setdefault("silence_s", _SILENCE_S)
        self._on_message, self._on_error, self._options = on_message, on_error, options
        self._waiting: asyncio.Queue[_Item] = asyncio.Queue()
        self._converters: dict[tuple[int, int], Converter] = {}
        self._task: asyncio.Task[None] | None = None
        self.risk: Risk | None = None  # the latest

    @property
    def open(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        """Begin a session. Call this only once the person has agreed."""
        if not self.open:
            self._waiting, self.risk = asyncio.Queue(), None
            self._task = asyncio.create_task(self._run())

    def hear(self, pcm: bytes, rate: int, channels: int) -> None:
        if self.open and self._waiting.qsize() < _MOST_WAITING:
            if (rate, channels) not in self._converters:
                self._converters[rate, channels] = Converter(rate, channels)
            samples = self._converters[rate, channels].take(pcm)
            self._put((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())

    def ask(self, text: str) -> None:
        self._put(("ask", text[-_LONGEST_QUESTION:]))

    def say(self, text: str) -> None:
        if text.strip():
            self._put(("say", text))

    def hang_up(self) -> None:
        """End the session after what has been sent, without waiting."""
        self._put(("end", ""))

    async def end(self) -> None:
        """End the session, and wait for its final."""
        self.hang_up()
        if self._task and not (await asyncio.wait([self._task], timeout=_END_S))[0]:
            self._task.cancel()
            await self._report(LowtideError("Lowtide sent no final. See the server's log."))

    async def withdraw(self) -> None:
        """End the session, and have its results erased. This raises unless the server confirms it."""
        while not self._waiting.empty():
            self._waiting.get_nowait()
        self._put(("withdraw", ""))
        await self.end()
        if self._task and not (self.risk and self.risk.ended_by == "withdrawn"):
            raise LowtideError(
                "The session was not withdrawn. Send `withdraw` with its id, over MQTT or HTTP."
            )

    def _put(self, item: _Item) -> None:
        if self.open:
            self._waiting.put_nowait(item)

    async def _run(self) -> None:
        try:
            async with connect(consent=True, transcribe=False, **self._options) as session:
                sending = asyncio.create_task(self._send(session))
                try:
                    async for message in session:
                        await self._deliver(message)
                finally:
                    sending.cancel()
        except LowtideError as error:
            await self._report(error)

    async def _deliver(self, message: Risk | Alert) -> None:
        self.risk = message if isinstance(message, Risk) else self.risk
        try:
            await self._on_message(message)
        except Exception:  # no reason to miss the next alert
            log.exception("The handler of Lowtide's messages failed.")

    async def _send(self, session: Session) -> None:
        with suppress(LowtideError):  # a lost connection is reported by the loop that reads it
            while (item := await self._waiting.get()) != ("end", ""):
                try:
                    match item:
                        case bytes():
                            await session.hear(item)
                        case "ask", text:
                            await session.ask(text)
                        case "say", text:
                            await session.say(text)
                        case "withdraw", _:
                            await session.withdraw()
                except Refused as refusal:
                    if refusal.code != "unknown_session":  # of which the final tells
                        await self._report(refusal)
            await session.end()

    async def _report(self, error: LowtideError) -> None:
        log.error("%s", error)
        if self._on_error:
            await self._on_error(error)
