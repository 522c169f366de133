"""What the local API's server and the staff page's have in common."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, WebSocket
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect, HTTPConnection

from lowtide import __version__
from lowtide.config import Settings, is_loopback
from lowtide.errors import LowtideError

MAX_WEBSOCKET_BYTES = 2**20
_STALL_S, _MIN_BYTES_PER_S = 10, 1000

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def new_app(title: str) -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from another site.
    app = FastAPI(
        title=title, version=__version__, docs_url=None, redoc_url=None, dependencies=[Depends(_check_query)]
    )
    app.exception_handler(RequestValidationError)(_refuse)
    app.exception_handler(WebSocketRequestValidationError)(_refuse)
    return app


async def _check_query(request: HTTPConnection) -> None:
    """A parameter that is ignored, such as `sample_rate`, would give a wrong result in silence."""
    known = _query_names(request.scope["route"].dependant)
    for name in request.query_params:
        if name not in known:
            problem = f"No such query parameter. This route takes {', '.join(known) or 'none'}"
        elif len(request.query_params.getlist(name)) > 1:
            problem = "Give it only once"
        else:
            continue
        raise RequestValidationError([{"loc": ("query", name[:40]), "msg": problem}])


def _query_names(route: Dependant) -> list[str]:
    own = [field.alias for field in route.query_params]
    return own + [name for dependency in route.dependencies for name in _query_names(dependency)]


async def _refuse(request: HTTPConnection, error: RequestValidationError) -> JSONResponse | None:
    """Say what is wrong without quoting a value, which may be private."""
    response = JSONResponse({"detail": "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())}, 422)
    if not isinstance(request, WebSocket):
        return response
    await request.send_denial_response(response)
    return None


async def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body in pieces. An upload that is too large, stalls or only trickles is refused."""
    size, too_large = 0, HTTPException(413, f"The body is over {limit:,} bytes. Send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    pieces, deadline = request.stream(), time.monotonic() + _STALL_S
    try:
        while piece := await asyncio.wait_for(anext(pieces), deadline - time.monotonic()):
            if (size := size + len(piece)) > limit:
                raise too_large
            deadline = min(deadline + len(piece) / _MIN_BYTES_PER_S, time.monotonic() + _STALL_S)
            yield piece
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload stalled. Send it again.", {"Connection": "close"}) from None


async def read_body(request: Request, limit: int) -> bytes:
    """In memory, never on disk."""
    return b"".join([piece async for piece in stream_body(request, limit)])


def listen(settings: Settings, port: int) -> socket.socket:
    if not (is_loopback(settings.host) or settings.allow_plaintext):
        raise LowtideError(
            f"Serving on {settings.host} would send health data unencrypted. "
            "Put a TLS proxy in front of loopback (for a kiosk, of /v1/ only), or set allow_plaintext."
        )
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        server = socket.create_server((settings.host, port), family=family)
    except OSError as error:
        raise LowtideError(
            f"Cannot serve on {settings.host}:{port}: {error.strerror}. Give another --port."
        ) from error
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


def address(server: socket.socket) -> str:
    host, port = server.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def serving(app: FastAPI, server: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        headers=list(_HEADERS.items()),
        ws="websockets-sansio",  # which hands over the frames that came before a disconnection
        ws_max_size=MAX_WEBSOCKET_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a pong can wait behind minutes of sound that was sent ahead
        timeout_graceful_shutdown=1,
    )
    web = uvicorn.Server(config)
    thread = threading.Thread(target=web.run, args=([server],), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        web.should_exit = True
        thread.join(1)
