"""The daemon, as the web server's thread may use it."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from lowtide.audio.source import Source
from lowtide.device.commands.queue import promise
from lowtide.device.daemon import Daemon
from lowtide.device.sessions.controller import Observer
from lowtide.protocol.messages import COMMAND, Command, EndedBy, Reply, new_id

Result = TypeVar("Result")

_PAGE = "kiosk"


class Remote:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon

    @property
    def session_id(self) -> str | None:
        return self.daemon.listener.session_id

    @property
    def hearing(self) -> bool:
        """Someone is speaking, or may have: the sound has not all been looked at yet."""
        return self.daemon.listener.speaking or self.daemon.listener.backlog_s > 0.5

    async def ask(self, job: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self.daemon.inbox.ask(job))

    async def send(self, command: Command, transport: str, source: Source | None = None) -> Reply:
        answer: Future[Reply] = promise()
        refusal = self.daemon.submit(command, transport, answer.set_result, source)
        return refusal or await asyncio.wrap_future(answer)

    async def command(self, action: str, **fields: object) -> Reply:
        """The kiosk page's own commands."""
        return await self.ask(lambda: self._obey(action, **fields))

    async def resume(self, session_id: str | None) -> None:
        """Lift the page's own pause, but never one that staff have also asked for."""
        listener = self.daemon.listener
        await self.ask(lambda: listener.paused_by == {_PAGE} and self._obey("resume", session=session_id))

    def end(self, session_id: str, ended_by: EndedBy) -> Future[None]:
        """Needs no awaiting, so that it also works in a task that is being cancelled."""
        return self.daemon.inbox.ask(
            lambda: self.daemon.listener.end(ended_by) if self.session_id == session_id else None
        )

    @contextmanager
    def watching(self, observer: Observer) -> Iterator[None]:
        self.daemon.listener.observers.append(observer)
        try:
            yield
        finally:
            self.daemon.listener.observers.remove(observer)

    def _obey(self, action: str, **fields: object) -> Reply:
        command = COMMAND.validate_python({"id": new_id(), "action": action} | fields)
        return self.daemon.control.handle(command, _PAGE)
