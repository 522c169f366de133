"""Search, accounts, the audit log, notifications and queued commands."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sql
from alembic import op
from sqlalchemy import Boolean, Column, Text

from lowtide.backend.storage.backfill import search_columns

revision, down_revision = "2", "1"

_INDEXES = {
    "sessions_by_start": ["started"],
    "sessions_by_device": ["device", "started"],
    "sessions_by_level": ["level", "started"],
    "sessions_by_subject": ["subject_key"],
    "sessions_by_code": ["code"],
    "alerts_by_session": ["session"],
    "alerts_by_acknowledgement": ["acknowledgement"],
    "commands_due": ["due"],
}


def upgrade() -> None:
    _create("commands", "id", "device session created due reply")
    _create("notifiers", "name", "tried fault")
    _create("accounts", "account", "name password_hash", Column("admin", Boolean))
    _create("audit_log", "time id", "name action target")
    for table, names in (
        ("sessions", "started code level"),
        ("alerts", "session due"),
        ("gaps", "due"),
        ("logins", "account"),
    ):
        for name in names.split():
            op.add_column(f"lowtide_{table}", Column(name, Text))
    bytewise = Text().with_variant(Text(collation="C"), "postgresql")
    op.add_column("lowtide_sessions", Column("subject_key", bytewise))
    _fill("sessions", search_columns)
    _fill("alerts", lambda row, alert: {"session": alert["session"], "due": row.received})
    for name, columns in _INDEXES.items():
        op.create_index(f"lowtide_{name}", f"lowtide_{name.partition('_')[0]}", columns)
    op.execute("UPDATE lowtide_about SET format = 2")


def _create(name: str, keys: str, texts: str, *others: Column[Any]) -> None:
    columns = (
        Column(column, Text, primary_key=column in keys.split()) for column in f"{keys} {texts}".split()
    )
    op.create_table(f"lowtide_{name}", *columns, *others)


def _fill(name: str, values: Callable[[sql.Row[Any], dict[str, Any]], dict[str, Any]]) -> None:
    """Set the new columns of each row from the message in it."""
    connection = op.get_bind()
    table = sql.Table(f"lowtide_{name}", sql.MetaData(), autoload_with=connection)
    first, second = table.primary_key
    update = table.update().where(first == sql.bindparam("first"), second == sql.bindparam("second"))
    page, after = table.select().order_by(first, second).limit(5000), ("", "")
    while rows := connection.execute(page.where(sql.tuple_(first, second) > after)).all():
        changes = []
        for row in rows:
            after = (row._mapping[first], row._mapping[second])
            changes.append(
                {"first": after[0], "second": after[1]} | values(row, json.loads(row.body or "{}"))
            )
        connection.execute(update, changes)
