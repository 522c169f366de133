"""One caller on `/v1/audio`.

Frames are taken off the socket as they come, and wait their turn in the session. What is still in the
socket when its line drops would be lost.
"""

import asyncio
from collections import deque
from concurrent.futures import Future
from contextlib import suppress

from fastapi.websockets import WebSocket, WebSocketDisconnect
from starlette.types import Message

from lowtide.audio.pushed import AHEAD_S, Pushed
from lowtide.device.commands.handler import Caller, parse
from lowtide.device.daemon import Daemon
from lowtide.protocol.messages import Ask, PauseNotice, Reply, Start
from lowtide.server.frames import Frame, parse_frame
from lowtide.server.outgoing import Outgoing

_MOST_UNANSWERED = 100
_POLL_S = 0.05
_NORMAL, _GOING_AWAY, _NO_CODE = 1000, 1001, 1005


class AudioSocket:
    def __init__(self, daemon: Daemon, socket: WebSocket, source: Pushed) -> None:
        self._daemon, self._socket, self._source, self._caller = daemon, socket, source, Caller(source)
        self._outgoing = Outgoing(socket)
        self._unanswered: deque[Future[Reply]] = deque()

    async def serve(self) -> None:
        await self._socket.accept()
        command = parse(((await self._socket.receive()).get("text") or "").encode())
        if not isinstance(command, Start | Reply):
            command = Reply(id=command.id, ok=False, error="invalid", detail="Begin with a start command.")
        daemon = self._daemon
        with daemon.observing(daemon.only(self._source, self._observe)), suppress(WebSocketDisconnect):
            reply = (
                command if isinstance(command, Reply) else await daemon.command(command, "http", self._caller)
            )
            with suppress(WebSocketDisconnect):  # what came before it must still be heard
                await self._socket.send_text(reply.model_dump_json())
            if reply.session:
                async with self._outgoing.forwarding():
                    await self._feed(reply.session)
            with suppress(RuntimeError):  # it has closed already
                await self._socket.close()

    def _observe(self, session: str, event: object) -> None:
        if isinstance(event, PauseNotice):
            self._outgoing.send(event)
        self._outgoing.observe(session, event)

    async def _feed(self, session: str) -> None:
        dropped = True
        try:
            while await self._has_room(session):
                received = await self._socket.receive()
                if (pcm := received.get("bytes")) is not None:
                    await self._push(pcm, session)
                elif not await self._take(parse_frame(received.get("text") or "", session), session):
                    dropped = _was_dropped(received)
                    break
        finally:
            self._source.drain()
            await asyncio.wrap_future(self._daemon.hang_up(session, dropped=dropped))

    async def _has_room(self, session: str) -> bool:
        """Wait until the session can take more, or has ended."""
        while self._daemon.session(session):
            while self._unanswered and self._unanswered[0].done():
                self._unanswered.popleft()
            full = self._source.backlog_s > AHEAD_S or len(self._unanswered) >= _MOST_UNANSWERED
            if not (full or self._outgoing.behind):
                return True
            await asyncio.sleep(_POLL_S)
        return False

    async def _push(self, pcm: bytes, session: str) -> None:
        """A second at a time, since one frame can hold minutes."""
        second = self._source.bytes_per_s
        for at in range(0, len(pcm) or 1, second):  # an empty frame keeps the session alive
            if await self._has_room(session):
                self._source.push(pcm[at : at + second])
                self._daemon.pushed(self._source)

    async def _take(self, frame: Frame | None, session: str) -> bool:
        """Return whether the input goes on."""
        if not frame:
            return False

        def answer(reply: Reply) -> None:
            if frame.has_id or not reply.ok:
                fields = {"id": reply.id if frame.has_id else None, "session": reply.session or session}
                self._outgoing.send(reply.model_copy(update=fields))

        if isinstance(frame.command, Reply):
            refusal = frame.command
            self._daemon.catch_up(session).add_done_callback(lambda _done: answer(refusal))  # in its place
            return False
        if not isinstance(frame.command, Ask):
            self._source.drain()
        self._unanswered.append(reply := self._daemon.submit(frame.command, "http", self._caller))
        reply.add_done_callback(lambda done: answer(done.result()))
        if frame.command.action in ("stop", "withdraw"):  # no more may come, and the socket must then close
            await asyncio.wrap_future(reply)
        return True


def _was_dropped(last: Message) -> bool:
    """Only a close frame shows that all before it has arrived. Without one, uvicorn gives no `reason`."""
    closed = "reason" in last and last["code"] in (_NORMAL, _GOING_AWAY, _NO_CODE)
    return last["type"] == "websocket.disconnect" and not closed
