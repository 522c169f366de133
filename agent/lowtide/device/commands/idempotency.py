"""The replies already given, so that a repeated command does nothing twice."""

import logging
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from lowtide.protocol.messages import Reply
from lowtide.state.store import Damaged, Statement, Store

log = logging.getLogger(__name__)

FORMAT = 1
_KEPT_S = 24 * 3600
_CENTURY_S = 100 * 365 * 24 * 3600  # a later time is damage, and would make all others look old
_MOST = 100_000
_MOST_UNSAVED = 1000
_SCHEMA = """
    CREATE TABLE receipts (id TEXT UNIQUE, digest TEXT NOT NULL, reply TEXT NOT NULL, at REAL NOT NULL);
    CREATE INDEX receipts_by_age ON receipts (at)
"""


@dataclass(frozen=True)
class StoredReply:
    digest: str
    reply: Reply


class IdempotencyStore:
    def __init__(self, folder: Path) -> None:
        path = folder / "receipts.sqlite3"
        try:
            self._store = Store(path, FORMAT, _SCHEMA)
        except Damaged:  # no reason to keep finals and alerts from the broker
            log.warning(
                "%s was damaged and is begun again. A repeated command may be carried out twice.", path
            )
            path.unlink()
            self._store = Store(path, FORMAT, _SCHEMA)
        self._unsaved: dict[str, StoredReply] = {}  # while the disk is full
        # Age is running time, carried over from the last run: the wall clock may jump by years at boot.
        ((latest,),) = self._store.read(
            "SELECT coalesce(max(at), 0) FROM receipts WHERE at BETWEEN 0 AND ?", _CENTURY_S
        )
        self._offset: float = latest - time.monotonic()

    def find(self, command_id: str) -> StoredReply | None:
        query = "SELECT digest, CAST(reply AS BLOB) FROM receipts WHERE id = ? AND at > ?"
        with suppress(sqlite3.DatabaseError):  # after a failed write, even reading needs the disk
            for digest, reply in self._store.read(query, command_id, self._now() - _KEPT_S):
                try:
                    return StoredReply(digest, Reply.model_validate_json(reply))
                except ValidationError:
                    log.warning(
                        "The stored reply to a repeated command is damaged, so it is carried out again."
                    )
        return self._unsaved.get(command_id)

    def keep(self, command_id: str, stored: StoredReply) -> None:
        self._unsaved[command_id] = stored
        if len(self._unsaved) > _MOST_UNSAVED:
            del self._unsaved[next(iter(self._unsaved))]
        self.settle()

    def settle(self) -> None:
        """Forget what is old, and save what is not yet saved."""
        statements: list[Statement] = [
            ("DELETE FROM receipts WHERE at <= ? OR at > ?", (self._now() - _KEPT_S, _CENTURY_S)),
            ("DELETE FROM receipts WHERE rowid <= (SELECT max(rowid) FROM receipts) - ?", (_MOST,)),
        ]
        for command_id, stored in self._unsaved.items():
            row = (command_id, stored.digest, stored.reply.model_dump_json(), self._now())
            statements.append(("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", row))
        if self._store.write(statements):
            self._unsaved.clear()

    def close(self) -> None:
        self._store.close()

    def _now(self) -> float:
        return time.monotonic() + self._offset
