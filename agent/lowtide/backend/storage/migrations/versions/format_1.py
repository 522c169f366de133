"""The tables of format 1, which was made without Alembic. Those that exist are left alone."""

import uuid
from typing import Any

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text

revision, down_revision = "1", None


def upgrade() -> None:
    metadata, connection = sql.MetaData(), op.get_bind()

    def table(name: str, key: dict[str, Any], texts: str, **others: Any) -> sql.Table:
        keys = (Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items())
        columns = dict.fromkeys(texts.split(), Text) | others
        return sql.Table(f"lowtide_{name}", metadata, *keys, *(Column(*item) for item in columns.items()))

    session = {"device": Text, "session": Text}
    about = table("about", {"format": Integer}, "id")
    sessions = table("sessions", session, "body received", seq=Integer, phq8=Integer)
    alerts = table(
        "alerts", {"device": Text, "event_id": Text}, "body received acknowledgement", acknowledged=Boolean
    )
    table("updates", session | {"seq": Integer}, "", speech_s=Double, score=Double)
    table("devices", {"device": Text}, "body received")
    table("set_aside", {"digest": Text}, "topic device session cause payload received")
    table("logins", {"digest": Text}, "name expires")
    table("collectors", {"client_id": Text}, "received", shared=Boolean)
    table("gaps", {"id": Text}, "cause since until acknowledgement")
    sql.Index("lowtide_sessions_by_id", sessions.c.session)
    sql.Index("lowtide_sessions_by_age", sessions.c.received)
    sql.Index("lowtide_open_alerts", alerts.c.acknowledged, alerts.c.received)
    metadata.create_all(connection)
    if not connection.execute(about.select()).first():
        connection.execute(about.insert().values(format=1, id=str(uuid.uuid4())))
