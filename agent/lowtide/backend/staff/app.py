"""The staff page, and what it asks for."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import sqlalchemy as sql
from fastapi import APIRouter, Cookie, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, ValidationError

from lowtide import web
from lowtide.backend.export import FORMATS
from lowtide.backend.staff.login import SHIFT_S, Logins
from lowtide.backend.storage.database import (
    Database,
    DatabaseDown,
    alerts,
    dead_letters,
    devices,
    gaps,
    sessions,
    updates,
)
from lowtide.backend.subscription import Subscription
from lowtide.protocol.messages import DeviceId, Label, new_command, now, rfc3339

_COOKIE = "lowtide_staff"
_SESSIONS, _ALERTS, _ACKNOWLEDGED = 100, 200, 5

Token = Annotated[str | None, Cookie(alias=_COOKIE)]
Id = Annotated[Label, Query()]
# Another origin's page can post a form, but cannot add a header.
OwnPage = Annotated[str, Header(alias="X-Lowtide")]


class _Credentials(BaseModel):
    name: Label
    password: str


def staff_app(database: Database, password: str, subscription: Subscription) -> FastAPI:
    app, logins = web.new_app("Lowtide's staff page"), Logins(database, password)

    def signed_in(token: Token = None) -> str:
        return logins.name(token)

    @app.post("/login", status_code=204)
    async def login(request: Request, response: Response, _: OwnPage) -> None:
        try:
            given = _Credentials.model_validate_json(await web.read_body(request, 4096))
        except ValidationError as error:
            raise HTTPException(400, "Give your name and the password.") from error
        token = await run_in_threadpool(logins.open, given.name, given.password)
        secure = request.url.scheme == "https"
        response.set_cookie(_COOKIE, token, SHIFT_S, httponly=True, samesite="strict", secure=secure)

    @app.post("/logout", status_code=204)
    def logout(_: OwnPage, token: Token = None) -> None:
        logins.close(token)

    @app.exception_handler(DatabaseDown)
    def unavailable(_: Request, error: DatabaseDown) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503)

    private = APIRouter(prefix="/api", dependencies=[Depends(signed_in)])

    @private.get("/overview")
    def overview() -> dict[str, Any]:
        with database.transaction() as connection:
            return _overview(connection) | {"connected": subscription.connected}

    @private.get("/session")
    def one_session(device: Id, session: Id) -> dict[str, Any]:
        latest = sessions.select().filter_by(device=device, session=session).where(sessions.c.seq > 0)
        points = sql.select(updates.c.speech_s, updates.c.score).filter_by(device=device, session=session)
        with database.transaction() as connection:
            found = _rows(connection, latest)
            return {
                "risk": found[0] if found else None,
                "points": _rows(connection, points.order_by(updates.c.seq)),
            }

    @private.post("/acknowledge", status_code=204)
    def acknowledge(device: Id, event_id: Id, name: Annotated[str, Depends(signed_in)], _: OwnPage) -> None:
        still_open = alerts.update().filter_by(device=device, event_id=event_id, acknowledged=False)
        with database.transaction() as connection:
            connection.execute(
                still_open.values(acknowledged=True, acknowledgement=f"{rfc3339(now())} {name}")
            )

    @private.post("/acknowledge-gap", status_code=204)
    def acknowledge_gap(id: Id, name: Annotated[str, Depends(signed_in)], _: OwnPage) -> None:
        still_open = gaps.update().filter_by(id=id, acknowledgement=None)
        with database.transaction() as connection:
            connection.execute(still_open.values(acknowledgement=f"{rfc3339(now())} {name}"))

    @private.post("/withdraw", status_code=202)
    def withdraw(device: Annotated[DeviceId, Query()], session: Id, _: OwnPage) -> None:
        """The device erases what it kept, and its answer erases what is here."""
        subscription.send(device, new_command("withdraw", session=session))

    @private.get("/export")
    def export(format: Literal["csv", "fhir"]) -> StreamingResponse:
        write, media_type, name = FORMATS[format]
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingResponse(write(database), media_type=media_type, headers=headers)

    app.include_router(private)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    return app


def _overview(connection: sql.Connection) -> dict[str, Any]:
    def count(query: sql.Select[Any]) -> int:
        return connection.execute(sql.select(sql.func.count()).select_from(query.subquery())).scalar_one()

    waiting, seen = (alerts.select().filter_by(acknowledged=state) for state in (False, True))
    latest = (
        sessions.select().where(sessions.c.seq > 0).order_by(sessions.c.received.desc(), sessions.c.session)
    )
    return {
        "now": rfc3339(now()),
        "alerts": _rows(
            connection, waiting.order_by(alerts.c.received.desc(), alerts.c.event_id).limit(_ALERTS)
        ),
        "open_alerts": count(waiting),
        "acknowledged": _rows(
            connection, seen.order_by(alerts.c.acknowledgement.desc()).limit(_ACKNOWLEDGED)
        ),
        "gaps": _rows(connection, gaps.select().filter_by(acknowledgement=None).order_by(gaps.c.until)),
        "sessions": _rows(connection, latest.limit(_SESSIONS)),
        "devices": _rows(connection, devices.select().order_by(devices.c.device)),
        "set_aside": count(dead_letters.select()),
    }


def _rows(connection: sql.Connection, query: sql.Select[Any]) -> list[dict[str, Any]]:
    rows = [dict(row) for row in connection.execute(query).mappings()]
    return [json.loads(row.pop("body", "{}")) | row for row in rows]
