"""The local API: the commands of MQTT, sound over a WebSocket, and scoring a text or a recording."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer
from fastapi.websockets import WebSocket, WebSocketDisconnect

from lowtide.audio.convert import CHANNELS, RATES
from lowtide.audio.pushed import Pushed
from lowtide.device.commands.handler import MAX_ASK_BYTES, MAX_COMMAND_BYTES, parse
from lowtide.device.daemon import Daemon
from lowtide.device.sessions.controller import MOST_SENTENCES
from lowtide.protocol.messages import (
    Ask,
    Flush,
    Ready,
    Reply,
    Risk,
    Say,
    SessionCommand,
    Start,
    Status,
    canonical_id,
)
from lowtide.server.access import Gate, api_token
from lowtide.server.frames import parse_frame
from lowtide.server.outgoing import Outgoing
from lowtide.server.score import ScoreQueue
from lowtide.transcripts.sentences import split_sentences
from lowtide.web import new_app, read_body

_AHEAD_S = 5
_REMEMBERED = 100
_SHORT_TURN = 200  # characters
_CODES = {
    None: 200,
    "invalid": 400,
    "no_consent": 403,
    "unknown_session": 404,
    "busy": 409,
    "expired": 410,
    "fault": 503,
}


def _takes(content: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """These routes read their own bodies, to refuse a large one early; OpenAPI must be told."""
    return {
        "requestBody": {"required": True, "content": {kind: {"schema": s} for kind, s in content.items()}}
    }


def api_app(daemon: Daemon) -> FastAPI:
    app = new_app("Lowtide's local API")
    app.add_middleware(Gate, token=api_token(daemon.settings), host=daemon.settings.host)
    app.include_router(_LocalApi(daemon).routes())
    return app


class _LocalApi:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._latest: dict[str, Risk] = {}
        self._scores = ScoreQueue(daemon)
        self._readers = ThreadPoolExecutor(daemon.settings.max_sessions, "read")
        daemon.observe(self._remember)

    def routes(self) -> APIRouter:
        router = APIRouter(prefix="/v1")
        documented: dict[str, Any] = {"dependencies": [Depends(HTTPBearer(auto_error=False))]}
        command = {"oneOf": [kind.model_json_schema() for kind in (Start, Ready, SessionCommand, Ask)]}
        binary = {"type": "string", "format": "binary"}
        scorable = {"text/plain": {"type": "string"}, "audio/*": binary, "application/octet-stream": binary}
        router.get("/status", **documented)(self.status)
        router.get("/sessions/{session}", **documented)(self.session)
        router.post("/commands", openapi_extra=_takes({"application/json": command}), **documented)(
            self.command
        )
        router.post("/score", openapi_extra=_takes(scorable), **documented)(self._scores.score)
        router.websocket("/messages")(self.messages)
        router.websocket("/audio")(self.audio)
        return router

    async def status(self) -> Status:
        return self._daemon.status()

    async def session(self, session: str) -> Risk:
        """The latest risk message of a recent session."""
        if risk := self._latest.get(canonical_id(session)):
            return risk
        raise HTTPException(
            404, f"That is none of the last {_REMEMBERED} sessions since this device started."
        )

    async def command(self, request: Request, response: Response) -> Reply:
        """Any of the MQTT commands."""
        command = parse(body := await read_body(request, MAX_ASK_BYTES))
        reply = command if isinstance(command, Reply) else await self._daemon.command(command, "http")
        too_large = reply.id is None and len(body) > MAX_COMMAND_BYTES
        response.status_code = 413 if too_large else _CODES[reply.error]
        return reply

    async def messages(self, socket: WebSocket) -> None:
        """Every risk and alert message, as it is made."""
        outgoing = Outgoing(socket)
        with self._daemon.observing(outgoing.observe), suppress(WebSocketDisconnect):
            await socket.accept()
            async with outgoing.forwarding():
                while (await socket.receive())["type"] == "websocket.receive":
                    pass

    async def audio(
        self,
        socket: WebSocket,
        rate: Annotated[int, Query(ge=RATES.start, le=RATES[-1])] = 16_000,
        channels: Annotated[int, Query(ge=CHANNELS.start, le=CHANNELS[-1])] = 1,
        transcribe: bool = True,
    ) -> None:
        """A `start` command, then 16-bit PCM and text frames. The session's messages come back."""
        await socket.accept()
        command = parse(((await socket.receive()).get("text") or "").encode())
        source, outgoing = Pushed(rate, channels, transcribe=transcribe), Outgoing(socket)
        if not isinstance(command, Start | Reply):
            command = Reply(id=command.id, ok=False, error="invalid", detail="Begin with a start command.")
        with (
            self._daemon.observing(self._daemon.only(source, outgoing.observe)),
            suppress(WebSocketDisconnect),
        ):
            reply = (
                command if isinstance(command, Reply) else await self._daemon.command(command, "http", source)
            )
            with suppress(WebSocketDisconnect):  # the session must still be ended
                await socket.send_text(reply.model_dump_json())
            if reply.session and source.used:  # a repeated id gets its reply, and opens nothing
                async with outgoing.forwarding():
                    await self._feed(socket, source, reply.session, outgoing)
            with suppress(RuntimeError):  # it has closed already
                await socket.close()

    async def _feed(self, socket: WebSocket, source: Pushed, session: str, outgoing: Outgoing) -> None:
        try:
            while self._daemon.session(session):
                received = await socket.receive()
                if (pcm := received.get("bytes")) is not None:
                    await self._push(pcm, source, session)
                elif not await self._take_text(received.get("text") or "", source, session, outgoing):
                    break
                while outgoing.behind and self._daemon.session(session):
                    await asyncio.sleep(0.05)
            await self._catch_up(session)
        finally:
            await self._daemon.end(session, "end_of_input")

    async def _push(self, pcm: bytes, source: Pushed, session: str) -> None:
        """A second at a time, since one frame can hold minutes."""
        for at in range(0, len(pcm) or 1, source.bytes_per_s):  # an empty frame keeps the session alive
            source.push(pcm[at : at + source.bytes_per_s])
            self._daemon.pushed(source)
            while source.backlog_s > _AHEAD_S and self._daemon.session(session):
                await asyncio.sleep(0.05)

    async def _catch_up(self, session: str) -> None:
        """Closing a source processes the rest of its audio in one go, which would hold up the others."""
        if self._daemon.many:
            await asyncio.wrap_future(self._daemon.catch_up(session, flush=True))

    async def _read_ahead(self, session: str, text: str) -> None:
        """A long turn is encoded beside the daemon's thread, so that the other callers go on."""

        def read() -> None:
            live = self._daemon.session(session)
            if live and live.listening and len(split_sentences(text)) <= MOST_SENTENCES:
                live.pipeline.read_ahead(text)

        if self._daemon.many and len(text) > _SHORT_TURN:
            await asyncio.wrap_future(self._daemon.catch_up(session, flush=True))
            await asyncio.wrap_future(self._readers.submit(read))

    async def _take_text(self, text: str, source: Pushed, session: str, outgoing: Outgoing) -> bool:
        """Return whether the input goes on. No later frame is read until this one has taken effect."""
        if not (frame := parse_frame(text, session)):
            return False
        command = frame.command
        if isinstance(command, Flush | Say):
            source.drain()
        if isinstance(command, Say):
            await self._read_ahead(session, command.text)
        elif isinstance(command, SessionCommand) and command.action in ("pause", "stop"):
            await self._catch_up(session)
        reply = command if isinstance(command, Reply) else await self._daemon.command(command, "http")
        if frame.has_id or not reply.ok:
            outgoing.put(
                reply.model_copy(update={"id": reply.id if frame.has_id else None, "session": session})
            )
        return not isinstance(command, Reply)

    def _remember(self, session: str, event: object) -> None:
        if isinstance(event, Risk):
            self._latest.pop(session, None)  # so that the order is that of their last messages
            self._latest[session] = event
            if event.final:
                ended = [id for id in self._latest if id == session or not self._daemon.session(id)]
                for id in ended[:-_REMEMBERED]:
                    del self._latest[id]
