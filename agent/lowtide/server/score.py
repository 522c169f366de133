"""`POST /v1/score`: one job at a time, and none for a client that has gone."""

import asyncio
import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

from fastapi import HTTPException, Request
from pydantic import BaseModel

from lowtide.device.daemon import Daemon
from lowtide.device.sessions.live import LIMIT_S
from lowtide.errors import LowtideError
from lowtide.offline.recordings import Limits, Person, play
from lowtide.pipeline import LOOKAHEAD_S
from lowtide.protocol.messages import Alert, Risk
from lowtide.textfiles import TooLong
from lowtide.web import stream_body

MAX_TEXT_BYTES, MAX_RECORDING_BYTES = 2_000_000, 50_000_000
_LIMITS = Limits(seconds=LIMIT_S, characters=100_000)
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

    async def score(self, request: Request, speaker: str | None = None, channel: str | None = None) -> Scored:
        """Score a transcript or a recording, where `speaker` or `channel` picks the person.

        Nothing is published or stored.
        """
        kind = request.headers.get("content-type", "").lower()
        if kind.startswith(("application/json", "multipart/")):
            raise HTTPException(415, "Send the file's own bytes, for example as text/plain or audio/wav.")
        typed, body = kind.startswith("text/"), io.BytesIO()
        received = 0
        try:
            async for piece in stream_body(request, MAX_TEXT_BYTES if typed else MAX_RECORDING_BYTES):
                received += body.write(piece)
                self._bytes += len(piece)
                if self._bytes > _MAX_JOBS * MAX_RECORDING_BYTES:
                    raise HTTPException(429, _BUSY)
            return await self._run(request, body.getvalue(), kind, Person(speaker, channel))
        except LowtideError as error:
            detail = re.sub(r"--(speaker|channel)\b", r"?\1=", str(error))
            raise HTTPException(413 if isinstance(error, TooLong) else 400, detail) from error
        finally:
            self._bytes -= received

    async def _run(self, request: Request, body: bytes, kind: str, person: Person) -> Scored:
        if self._jobs >= _MAX_JOBS:
            raise HTTPException(429, _BUSY)
        cancelled = threading.Event()
        job = asyncio.wrap_future(self._worker.submit(self._score, body, kind, person, cancelled))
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

    def _score(self, body: bytes, kind: str, person: Person, cancelled: threading.Event) -> Scored:
        session = self._daemon.unpublished_session("http")
        file: io.BufferedReader = io.BufferedReader(io.BytesIO(body))
        claims_sound = kind.startswith(("audio/", "video/"))
        playback = play(session.pipeline, file, Path("The body"), person, _LIMITS, claims_sound=claims_sound)

        def goes_on(_event: object) -> bool:
            """Beside a live session, ASR gets one utterance of the file at a time."""
            session.pipeline.lookahead_s = 0 if self._daemon.state == "listening" else LOOKAHEAD_S
            self._daemon.give_way()
            return not cancelled.is_set()

        session.pipeline.lookahead_s = 0
        events = takewhile(goes_on, playback.events)
        alerts = [message for message in session.report(events) if isinstance(message, Alert)]
        return Scored(risk=session.finish("end_of_input"), alerts=alerts)
