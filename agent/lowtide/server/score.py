"""`POST /v1/score`: one job at a time, and none for a client that has gone."""

import asyncio
import inspect
import io
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from fastapi import HTTPException, Request
from pydantic import BaseModel

from lowtide.audio.files import decode_audio
from lowtide.device.daemon import Daemon
from lowtide.device.sessions.controller import LIMIT_S
from lowtide.errors import LowtideError
from lowtide.offline.recordings import play_samples, play_text
from lowtide.protocol.messages import Alert, Risk
from lowtide.web import stream_body

MAX_TEXT_BYTES, MAX_RECORDING_BYTES = 100_000, 50_000_000
_MAX_JOBS = 4
_POLL_S = 0.1
_BUSY = "Too many requests are being scored. Send it again later."


class Scored(BaseModel):
    risk: Risk
    alerts: list[Alert]


class ScoreQueue:
    """An upload counts only by the bytes that have arrived, so one that stalls keeps nobody out."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._worker = daemon, ThreadPoolExecutor(1, "score")
        self._jobs = self._bytes = 0

    async def score(self, request: Request) -> Scored:
        """Score text with one turn per line, or a recording. Nothing is published or stored."""
        kind = request.headers.get("content-type", "").lower()
        if kind.startswith(("application/json", "multipart/")):
            raise HTTPException(415, "Send the text as text/plain, or the recording's own bytes as audio/*.")
        typed, body = kind.startswith("text/"), io.BytesIO()
        received = 0
        try:
            async for piece in stream_body(request, MAX_TEXT_BYTES if typed else MAX_RECORDING_BYTES):
                received += body.write(piece)
                self._bytes += len(piece)
                if self._bytes > _MAX_JOBS * MAX_RECORDING_BYTES:
                    raise HTTPException(429, _BUSY)
            return await self._run(request, body.getvalue(), typed)
        except UnicodeDecodeError as error:
            raise HTTPException(400, "The text is not UTF-8. Send it as UTF-8.") from error
        except LowtideError as error:
            raise HTTPException(400, str(error)) from error
        finally:
            self._bytes -= received

    async def _run(self, request: Request, body: bytes, typed: bool) -> Scored:
        if self._jobs >= _MAX_JOBS:
            raise HTTPException(429, _BUSY)
        cancelled = threading.Event()
        job = asyncio.wrap_future(self._worker.submit(self._score, body, typed, cancelled))
        self._jobs += 1
        try:
            while not (self._daemon.stopping or await request.is_disconnected()):
                if (await asyncio.wait([job], timeout=_POLL_S))[0]:
                    return job.result()
            raise HTTPException(503, "The device is shutting down. Send it again later.")
        finally:
            self._jobs -= 1
            job.cancel()
            cancelled.set()

    def _score(self, body: bytes, typed: bool, cancelled: threading.Event) -> Scored:
        session, name = self._daemon.unpublished_session("http"), Path("The body")
        with _interrupted_by(cancelled):
            if typed:
                events = play_text(session.pipeline, body.decode("utf-8-sig"), name)
            else:
                blocks = decode_audio(io.BufferedReader(io.BytesIO(body)), name)
                events = play_samples(session.pipeline, blocks, LIMIT_S)
            alerts = [message for message in session.report(events) if isinstance(message, Alert)]
        return Scored(risk=session.finish("end_of_input"), alerts=alerts)


@contextmanager
def _interrupted_by(cancelled: threading.Event) -> Iterator[None]:
    """Once `cancelled` is set, this thread's next call of one of Lowtide's own functions raises.

    A check between turns would not do: a single typed turn can hold thousands of sentences.
    """

    def check(frame: FrameType, event: str, _: object) -> None:
        if (
            cancelled.is_set()
            and event == "call"
            and frame.f_globals.get("__name__", "").startswith("lowtide.")
            and not frame.f_code.co_flags & inspect.CO_GENERATOR  # one that is being closed cannot raise
        ):
            raise asyncio.CancelledError

    sys.setprofile(check)
    try:
        yield
    finally:
        sys.setprofile(None)
