"""Routes that find, show, export and erase sessions, and ready a kiosk for the next. Each is audited."""

import logging
import time
from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from lowtide.backend.export import as_download
from lowtide.backend.staff.login import Member
from lowtide.backend.staff.requests import Id, Me, body
from lowtide.backend.storage import repository, worklist
from lowtide.backend.storage.audit import audit
from lowtide.backend.storage.database import Database, DatabaseDown, commands
from lowtide.backend.storage.worklist import Row, Search
from lowtide.backend.subscription import Subscription
from lowtide.protocol.messages import DeviceId, Label, new_id, now, rfc3339

log = logging.getLogger(__name__)

_READY_FOR = timedelta(minutes=10)
_SAME_VIEW_S = 300

Device = Annotated[DeviceId, Query()]
Searched = Annotated[Search, body(Search)]


class _Ready(BaseModel):
    subject: Label


class _Views:
    """The page asks again every second for what it shows. That is one view, until it has stopped asking."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._asked: dict[tuple[object, ...], float] = {}

    def audit(self, me: Member, action: str, target: str, search: Search | None = None) -> None:
        view, asked = (me.name, action, target, repr(search)), time.monotonic()
        recent = {key: at for key, at in self._asked.copy().items() if asked - at < _SAME_VIEW_S}
        self._asked = recent | {view: asked}
        if view in recent:
            return
        try:
            with self._database.transaction() as connection:
                audit(connection, me.name, action, target)
        except DatabaseDown:  # staff must still see whom an alert is about
            log.warning("Not in the audit log, which cannot be written: %r %s %r", me.name, action, target)


def result_routes(database: Database, subscription: Subscription) -> APIRouter:
    routes, views = APIRouter(), _Views(database)

    @routes.post("/sessions")
    def search(me: Me, search: Searched) -> Row:
        views.audit(me, "view_list", _describe(search), search)
        with database.transaction() as connection:
            return worklist.page(connection, search)

    @routes.get("/session")
    def one_session(me: Me, device: Device, session: Id) -> Row:
        views.audit(me, "view_session", f"{device}/{session}")
        with database.transaction() as connection:
            return worklist.one_session(connection, device, session)

    @routes.get("/person")
    def person(me: Me, device: Device, session: Id) -> list[Row]:
        views.audit(me, "view_person", f"{device}/{session}")
        with database.transaction() as connection:
            return worklist.person(connection, device, session)

    @routes.get("/export")
    @routes.post("/export")
    def export(me: Me, format: Literal["csv", "excel", "fhir"], search: Searched) -> StreamingResponse:
        with database.transaction() as connection:
            audit(connection, me.name, "export", f"{format}: {_describe(search)}")
        text, media_type, name = as_download(database, format, search.conditions())
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingResponse(text, media_type=media_type, headers=headers)

    @routes.post("/withdraw", status_code=204)
    def withdraw(me: Me, device: Device, session: Id) -> None:
        with database.transaction() as connection:
            repository.withdraw(database, connection, device, session)
            audit(connection, me.name, "erase", f"{device}/{session}")

    @routes.post("/ready")
    def ready(me: Me, device: Device, given: Annotated[_Ready, body(_Ready)]) -> dict[str, str]:
        """Sent once and never queued: later, someone else may be at the kiosk."""
        if not subscription.connected:
            raise HTTPException(503, "The collector has lost the broker.")
        sent = {"id": new_id(), "expires": rfc3339(now() + _READY_FOR)}
        with database.transaction() as connection:
            connection.execute(commands.insert().values(id=sent["id"], device=device, created=rfc3339(now())))
            audit(connection, me.name, "ready", device)
        subscription.send(device, action="ready", subject=given.subject, **sent)
        return sent

    @routes.get("/command")
    def command(id: Id) -> Row | None:
        with database.transaction() as connection:
            return worklist.command(connection, id=id)

    return routes


def _describe(search: Search) -> str:
    """Without the text, which may be a subject."""
    filters = search.model_dump(mode="json", exclude={"text", "after"}, exclude_none=True)
    parts = [f"{name} {value}" for name, value in filters.items()]
    return (
        ", ".join(["a search"] * bool(search.text) + parts + ["an older page"] * bool(search.after)) or "all"
    )
