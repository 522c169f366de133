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
_MOST_IN_MEMORY = 1000
_SCHEMA = """
    CREATE TABLE receipts (id TEXT UNIQUE, digest TEXT NOT NULL, reply TEXT NOT NULL, at REAL NOT NULL);
    CREATE INDEX receipts_by_age ON receipts (at)
"""


@dataclass(frozen=True)
class StoredReply:
    digest: str
    reply: Reply
    text: int | None = None  # a hash of the command's text, which the digest leaves out and no disk gets


class Receipts:
    """In memory, for the commands of one caller: two callers may well choose the same id."""

    def __init__(self) -> None:
        self._latest: dict[str, StoredReply] = {}

    def find(self, command_id: str) -> StoredReply | None:
        return self._latest.get(command_id)

    def keep(self, command_id: str, stored: StoredReply) -> None:
        self._latest.pop(command_id, None)  # so that it counts as the latest
        self._latest[command_id] = stored
        if len(self._latest) > _MOST_IN_MEMORY:
            del self._latest[next(iter(self._latest))]


class IdempotencyStore(Receipts):
    """Also on disk, for the commands that come over MQTT and HTTP."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        path = folder / "receipts.sqlite3"
        try:
            self._store = Store(path, FORMAT, _SCHEMA)
        except Damaged:  # no reason to keep finals and alerts from the broker
            log.warning(
                "%s was damaged and is begun again. A repeated command may be carried out twice.", path
            )
            path.unlink()
            self._store = Store(path, FORMAT, _SCHEMA)
        self._unsaved: set[str] = set()  # while the disk is full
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
                    return super().find(command_id) or StoredReply(digest, Reply.model_validate_json(reply))
                except ValidationError:
                    log.warning(
                        "The stored reply to a repeated command is damaged, so it is carried out again."
                    )
        return super().find(command_id) if command_id in self._unsaved else None

    def keep(self, command_id: str, stored: StoredReply) -> None:
        super().keep(command_id, stored)
        self._unsaved = {id for id in (*self._unsaved, command_id) if id in self._latest}
        self.settle()

    def settle(self) -> None:
        """Forget what is old, and save what is not yet saved."""
        statements: list[Statement] = [
            ("DELETE FROM receipts WHERE at <= ? OR at > ?", (self._now() - _KEPT_S, _CENTURY_S)),
            ("DELETE FROM receipts WHERE rowid <= (SELECT max(rowid) FROM receipts) - ?", (_MOST,)),
        ]
        for command_id in self._unsaved:
            stored = self._latest[command_id]
            row = (command_id, stored.digest, stored.reply.model_dump_json(), self._now())
            statements.append(("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", row))
        if self._store.write(statements):
            self._unsaved.clear()

    def close(self) -> None:
        self._store.close()

    def _now(self) -> float:
        return time.monotonic() + self._offset
