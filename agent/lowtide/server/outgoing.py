"""What waits to be sent on one WebSocket. A client that does not read costs only a bounded queue."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi.websockets import WebSocket, WebSocketDisconnect

from lowtide.protocol.messages import Alert, Reply, Risk

_BEHIND, _MOST = 500, 1000
_LAST_WORDS_S = 30
_TRY_AGAIN_LATER = 1013


class Outgoing:
    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._loop = socket, asyncio.get_running_loop()
        self._waiting: asyncio.Queue[Risk | Alert | Reply | None] = asyncio.Queue()
        self._overflowed = False

    @property
    def behind(self) -> bool:
        """Then take no more of this client's input, so that its own session cannot overflow the queue."""
        return self._waiting.qsize() >= _BEHIND

    def observe(self, _session: str, event: object) -> None:
        """For the daemon's thread."""
        if isinstance(event, Risk | Alert):
            self.send(event)

    def send(self, message: Risk | Alert | Reply) -> None:
        """For any thread."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._put, message)

    def _put(self, message: Risk | Alert | Reply) -> None:
        """After an overflow the socket is closed, so that no client misses a message without knowing."""
        if not self._overflowed:
            self._overflowed = self._waiting.qsize() >= _MOST
            self._waiting.put_nowait(None if self._overflowed else message)

    @asynccontextmanager
    async def forwarding(self) -> AsyncIterator[None]:
        """Send until the block has ended and nothing is left."""
        forwarder = asyncio.create_task(self._forward())
        try:
            yield
        finally:
            self._loop.call_soon(self._waiting.put_nowait, None)  # behind what `send` has been given
            with suppress(TimeoutError):
                await asyncio.wait_for(forwarder, _LAST_WORDS_S)

    async def _forward(self) -> None:
        while message := await self._waiting.get():
            with suppress(WebSocketDisconnect, RuntimeError):  # go on, or `behind` would stay true
                await self._socket.send_text(message.model_dump_json())
        if self._overflowed:
            with suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.close(_TRY_AGAIN_LATER, "Messages were lost. Read them as they come.")
