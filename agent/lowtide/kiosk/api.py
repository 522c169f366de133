"""The local API: the commands of MQTT, sound over a WebSocket, and scoring a text or a recording."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import (
    APIRouter,
    Depends,
    HTTPException,
    Query,
    Request,
    Response,
    WebSocket,
    WebSocketDisconnect,
)
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from lowtide.audio.convert import CHANNELS, RATES
from lowtide.audio.files import decode_audio
from lowtide.audio.pushed import Pushed
from lowtide.control import MAX_COMMAND_BYTES, parse
from lowtide.errors import LowtideError
from lowtide.kiosk.remote import Remote
from lowtide.listener import LIMIT_S
from lowtide.messages import Alert, Consent, Reply, Risk, SessionCommand, Start, Status
from lowtide.pipeline import Event, Pipeline
from lowtide.recordings import play_samples, play_text
from lowtide.session import Session, model_info
from lowtide.web import read_body

MAX_TEXT_BYTES, MAX_RECORDING_BYTES = 100_000, 50_000_000
_MOST_SCORING = 4
_AHEAD_S = 5
_REMEMBERED = 100
_CODES = {
    None: 200,
    "invalid": 400,
    "no_consent": 403,
    "unknown_session": 404,
    "busy": 409,
    "expired": 410,
    "fault": 503,
}


_Waiting = asyncio.Queue[Risk | Alert | None]


class Scored(BaseModel):
    risk: Risk
    alerts: list[Alert]


def _takes(content: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """These routes read their own bodies, to refuse a large one early; OpenAPI must be told."""
    return {
        "requestBody": {"required": True, "content": {kind: {"schema": s} for kind, s in content.items()}}
    }


class LocalApi:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._latest: dict[str, Risk] = {}
        self._scoring, self._one_at_a_time = 0, asyncio.Lock()
        remote.daemon.listener.observers.append(self._remember)

    def routes(self) -> APIRouter:
        router = APIRouter(prefix="/v1")
        documented: dict[str, Any] = {"dependencies": [Depends(HTTPBearer(auto_error=False))]}
        command = {"oneOf": [Start.model_json_schema(), SessionCommand.model_json_schema()]}
        scorable = {"text/plain": {"type": "string"}, "audio/*": {"type": "string", "format": "binary"}}
        router.get("/status", **documented)(self.status)
        router.get("/sessions/{session}", **documented)(self.session)
        router.post("/commands", openapi_extra=_takes({"application/json": command}), **documented)(
            self.command
        )
        router.post("/score", openapi_extra=_takes(scorable), **documented)(self.score)
        router.websocket("/messages")(self.messages)
        router.websocket("/audio")(self.audio)
        return router

    async def status(self) -> Status:
        return self._remote.daemon.status()

    async def session(self, session: str) -> Risk:
        """The latest risk message of a recent session."""
        if risk := self._latest.get(session):
            return risk
        raise HTTPException(
            404, f"That is none of the last {_REMEMBERED} sessions since this device started."
        )

    async def command(self, request: Request, response: Response) -> Reply:
        """Any of the MQTT commands."""
        command = parse(await read_body(request, MAX_COMMAND_BYTES))
        reply = command if isinstance(command, Reply) else await self._remote.send(command, "http")
        response.status_code = _CODES[reply.error]
        return reply

    async def score(self, request: Request) -> Scored:
        """Score text with one turn per line, or a recording. Nothing is published or stored."""
        kind = request.headers.get("content-type", "").lower()
        if kind.startswith(("application/json", "multipart/")):
            raise HTTPException(415, "Send the text as text/plain, or the recording's own bytes as audio/*.")
        if self._scoring >= _MOST_SCORING:
            raise HTTPException(429, f"{_MOST_SCORING} requests are being scored. Send it again later.")
        self._scoring += 1
        try:
            typed = kind.startswith("text/")
            body = await read_body(request, MAX_TEXT_BYTES if typed else MAX_RECORDING_BYTES)
            async with self._one_at_a_time:
                return await asyncio.to_thread(self._score, body, typed)
        except UnicodeDecodeError as error:
            raise HTTPException(400, "The text is not UTF-8. Send it as UTF-8.") from error
        except LowtideError as error:
            raise HTTPException(400, str(error)) from error
        finally:
            self._scoring -= 1

    async def messages(self, socket: WebSocket) -> None:
        """Every risk and alert message, as it is made."""
        with self._collecting() as waiting, suppress(WebSocketDisconnect):
            await socket.accept()
            async with _forwarding(waiting, socket, None):
                while (await socket.receive())["type"] == "websocket.receive":
                    pass

    async def audio(
        self,
        socket: WebSocket,
        rate: Annotated[int, Query(ge=RATES.start, le=RATES[-1])] = 16_000,
        channels: Annotated[int, Query(ge=CHANNELS.start, le=CHANNELS[-1])] = 1,
    ) -> None:
        """A `start` command, then 16-bit PCM, then any text to end it. The session's messages come back."""
        await socket.accept()
        command, source = parse(((await socket.receive()).get("text") or "").encode()), Pushed(rate, channels)
        if isinstance(command, SessionCommand):
            command = Reply(id=command.id, ok=False, error="invalid", detail="Begin with a start command.")
        with self._collecting() as waiting, suppress(WebSocketDisconnect):
            reply = (
                command if isinstance(command, Reply) else await self._remote.send(command, "http", source)
            )
            with suppress(WebSocketDisconnect):  # the session must still be ended
                await socket.send_text(reply.model_dump_json())
            if reply.session and source.used:  # a repeated id gets its reply, and opens nothing
                async with _forwarding(waiting, socket, reply.session):
                    await self._feed(socket, source, reply.session)
            with suppress(RuntimeError):  # it has closed already
                await socket.close()

    async def _feed(self, socket: WebSocket, source: Pushed, session: str) -> None:
        try:
            while (
                self._remote.session_id == session
                and (pcm := (await socket.receive()).get("bytes")) is not None
            ):
                source.push(pcm)
                while source.backlog_s > _AHEAD_S and self._remote.session_id == session:
                    await asyncio.sleep(0.05)
        finally:
            await asyncio.wrap_future(self._remote.end(session, "end_of_input"))

    @contextmanager
    def _collecting(self) -> Iterator[_Waiting]:
        loop, waiting = asyncio.get_running_loop(), _Waiting()

        def observe(news: object) -> None:
            if isinstance(news, Risk | Alert) and not loop.is_closed():
                loop.call_soon_threadsafe(waiting.put_nowait, news)

        with self._remote.watching(observe):
            yield waiting

    def _remember(self, news: object) -> None:
        if isinstance(news, Risk):
            self._latest[news.session] = news
            if len(self._latest) > _REMEMBERED:
                del self._latest[next(iter(self._latest))]

    def _score(self, body: bytes, typed: bool) -> Scored:
        daemon, name = self._remote.daemon, Path("The body")
        pipeline = Pipeline(daemon.models)
        session = Session(daemon.status().device, model_info(daemon.models.manifest), Consent(source="http"))
        events: Iterator[Event]
        if typed:
            events = play_text(pipeline, body.decode("utf-8-sig"), name)
        else:
            events = play_samples(pipeline, decode_audio(io.BufferedReader(io.BytesIO(body)), name), LIMIT_S)
        alerts = [message for message in session.report(events) if isinstance(message, Alert)]
        return Scored(risk=session.end("end_of_input", pipeline.assessment), alerts=alerts)


@asynccontextmanager
async def _forwarding(waiting: _Waiting, socket: WebSocket, session: str | None) -> AsyncIterator[None]:
    """Send on the messages of `session`, or of all, until the block has ended and none is left."""

    async def forward() -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while message := await waiting.get():
                if session in (None, message.session):
                    await socket.send_text(message.model_dump_json())

    forwarder = asyncio.create_task(forward())
    try:
        yield
    finally:
        waiting.put_nowait(None)
        await forwarder
