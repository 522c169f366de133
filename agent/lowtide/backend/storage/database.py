"""The collector's tables, in SQLite or PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sql
from sqlalchemy import Boolean, Column, Double, Integer, Text
from sqlalchemy.dialects import postgresql, sqlite

from lowtide.errors import LowtideError
from lowtide.protocol.messages import new_id

FORMAT = 1
_CREATING = 7_461_193  # any number, for PostgreSQL's advisory lock

_metadata = sql.MetaData()


def _table(name: str, key: dict[str, Any], /, **columns: Any) -> sql.Table:
    keys = (Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items())
    return sql.Table(f"lowtide_{name}", _metadata, *keys, *(Column(*item) for item in columns.items()))


# Times are RFC 3339 text in UTC, which sorts. `body` is a message as JSON.
about = _table("about", {"format": Integer}, id=Text)
devices = _table("devices", {"device": Text}, body=Text, received=Text)
# The highest `seq` so far. It is 0, with no body, while only the questionnaire has arrived.
# `received` is of its first message, so that rows on the staff page hold still.
sessions = _table(
    "sessions", {"device": Text, "session": Text}, seq=Integer, body=Text, phq8=Integer, received=Text
)
updates = _table("updates", {"device": Text, "session": Text, "seq": Integer}, speech_s=Double, score=Double)
alerts = _table(
    "alerts",
    {"device": Text, "event_id": Text},
    body=Text,
    received=Text,
    acknowledged=Boolean,
    acknowledgement=Text,
)
dead_letters = _table(
    "set_aside",
    {"digest": Text},
    topic=Text,
    device=Text,
    session=Text,
    cause=Text,
    payload=Text,
    received=Text,
)
collectors = _table("collectors", {"client_id": Text}, shared=Boolean, received=Text)
gaps = _table("gaps", {"id": Text}, cause=Text, since=Text, until=Text, acknowledgement=Text)
logins = _table("logins", {"digest": Text}, name=Text, expires=Text)
sql.Index("lowtide_sessions_by_id", sessions.c.session)
sql.Index("lowtide_sessions_by_age", sessions.c.received)
sql.Index("lowtide_open_alerts", alerts.c.acknowledged, alerts.c.received)


class DatabaseDown(LowtideError):
    """It may pass."""


class Database:
    def __init__(self, url: str | None, *, create: bool) -> None:
        self._engine = _engine(url, create)
        self.name = self._engine.url.render_as_string(hide_password=True).partition("?")[0]
        with self.transaction() as connection:
            if create and self._engine.name == "postgresql":  # two collectors may start together
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATING)))
            found = (
                sql.inspect(connection).has_table(about.name) and connection.execute(about.select()).first()
            )
            if found and found.format > FORMAT:
                raise LowtideError(
                    f"{self.name} has format {found.format}, newer than {FORMAT}. Upgrade Lowtide."
                )
            if not found and not create:
                raise LowtideError(
                    f"{self.name} is no collector's database. Give the one that `collect` writes."
                )
            if create:  # also the tables that an older collector lacked, and ignores
                _metadata.create_all(connection)
            if not found:
                connection.execute(
                    self.insert(about).on_conflict_do_nothing(), {"format": FORMAT, "id": new_id()}
                )
            self.id: str = connection.execute(sql.select(about.c.id)).scalar_one()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseDown(
                f"Cannot use {self.name}: {cause}. Check that it runs, and --database."
            ) from error

    def insert(self, table: sql.Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self._engine.name == "sqlite" else postgresql.insert(table)


def _engine(text: str | None, create: bool) -> sql.Engine:
    wrong = "The database's URL is wrong. Write sqlite:///FILE or postgresql://USER@HOST/NAME."
    try:
        default = platformdirs.user_data_path("lowtide") / "collector.sqlite3"
        url = sql.make_url(text) if text else sql.URL.create("sqlite", database=str(default))
    except (sql.exc.ArgumentError, ValueError) as error:
        raise LowtideError(wrong) from error
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg")
        return sql.create_engine(
            url, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 10}
        )
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise LowtideError(wrong)
    if not (path := Path(str(url.database))).exists():
        if not create:
            raise LowtideError(f"{path} does not exist. Give the --database that `lowtide collect` writes.")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        except OSError as error:
            raise LowtideError(f"Cannot create {path}: {error.strerror}. Give another --database.") from error
    engine = sql.create_engine(url, hide_parameters=True, connect_args={"timeout": 30})
    sql.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA secure_delete=ON"))
    return engine
