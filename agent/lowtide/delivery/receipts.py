"""The replies already given, so that a repeated command does nothing twice."""

import time
from dataclasses import dataclass
from pathlib import Path

from lowtide.delivery.store import open_store
from lowtide.messages import Reply

FORMAT = 1
_KEPT_S = 24 * 3600
_SCHEMA = """
    CREATE TABLE receipts (id TEXT PRIMARY KEY, digest TEXT NOT NULL, reply TEXT NOT NULL, at REAL NOT NULL);
    CREATE INDEX receipts_by_age ON receipts (at)
"""


@dataclass(frozen=True)
class Receipt:
    digest: str
    reply: Reply


class Receipts:
    def __init__(self, folder: Path) -> None:
        self._store = open_store(folder / "receipts.sqlite3", FORMAT, _SCHEMA)
        # Age is running time, carried over from the last run: the wall clock may jump by years at boot.
        (latest,) = self._store.execute("SELECT coalesce(max(at), 0) FROM receipts").fetchone()
        self._offset: float = latest - time.monotonic()

    def find(self, command_id: str) -> Receipt | None:
        query = "SELECT digest, reply FROM receipts WHERE id = ? AND at > ?"
        row = self._store.execute(query, (command_id, self._now() - _KEPT_S)).fetchone()
        return Receipt(row[0], Reply.model_validate_json(row[1])) if row else None

    def keep(self, command_id: str, digest: str, reply: Reply) -> None:
        with self._store:
            self._store.execute("DELETE FROM receipts WHERE at <= ?", (self._now() - _KEPT_S,))
            row = (command_id, digest, reply.model_dump_json(), self._now())
            self._store.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._store.close()

    def _now(self) -> float:
        return time.monotonic() + self._offset
