"""The page and the local API, served beside the daemon."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, WebSocket
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from lowtide import web
from lowtide.config import Settings
from lowtide.device.daemon import Daemon
from lowtide.errors import LowtideError
from lowtide.kiosk.check_in import CheckIn
from lowtide.kiosk.script import DEFAULT_SCRIPT, Script
from lowtide.server.access import token_file
from lowtide.server.api import api_app

log = logging.getLogger(__name__)

DEFAULT_PORT = 8750


def prepare_kiosk(settings: Settings) -> Callable[[Daemon], AbstractContextManager[None]]:
    """Read the script and take the port now, so that a mistake shows before the models load."""
    script = Script.read(settings.script or DEFAULT_SCRIPT)
    if settings.keep_features and not script.phq8:
        raise LowtideError("Features are kept only with a PHQ-8. Set phq8 = true in the script.")
    server = web.listen(settings, settings.port or DEFAULT_PORT)

    @contextmanager
    def serve(daemon: Daemon) -> Iterator[None]:
        with web.serving(_app(daemon, script), server):
            token = "the setting api_token" if settings.api_token else token_file(daemon.settings)
            log.info("The kiosk is at %s. The API's token is in %s.", web.address(server), token)
            yield

    return serve


def _app(daemon: Daemon, script: Script) -> FastAPI:
    app, settings = api_app(daemon), daemon.settings

    @app.get("/script", include_in_schema=False)
    async def words() -> dict[str, Any]:
        questions = [{"text": q.text, "spoken": q.audio is not None} for q in script.all_questions]
        shown = script.model_dump(include={"language", "closing", "consent", "crisis"})
        return shown | {
            "questions": questions,
            "planned": len(script.questions),
            "keeping": settings.keep_features,
        }

    @app.get("/questions/{index}", include_in_schema=False)
    async def sound(index: int) -> FileResponse:
        if 0 <= index < len(script.all_questions) and (audio := script.all_questions[index].audio):
            return FileResponse(audio)
        raise HTTPException(404)

    @app.websocket("/check-in")
    async def check_in(page: WebSocket) -> None:
        await page.accept()
        await CheckIn(page, daemon, script, offer_keeping=settings.keep_features).lead()

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return app
