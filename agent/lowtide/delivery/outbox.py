"""Messages on disk, in order, until the broker has them."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lowtide.delivery.store import open_store
from lowtide.messages import Message, Risk

FORMAT = 1
_SCHEMA = """
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, leaf TEXT NOT NULL, session TEXT, body TEXT NOT NULL
    );
    CREATE TABLE provisional (session TEXT PRIMARY KEY, body TEXT NOT NULL)
"""


@dataclass(frozen=True)
class Letter:
    id: int
    leaf: str
    body: str


class Outbox:
    """Shared by the thread that listens and the one that delivers."""

    def __init__(self, folder: Path) -> None:
        self._store = open_store(folder / "outbox.sqlite3", FORMAT, _SCHEMA)
        self._lock = threading.Lock()
        self.changed = threading.Event()
        with self._store:  # a provisional final that is still here belongs to a session that crashed
            self._store.execute("INSERT INTO messages SELECT NULL, 'risk', session, body FROM provisional")
            self._store.execute("DELETE FROM provisional")

    @property
    def depth(self) -> int:
        with self._lock:
            return int(self._store.execute("SELECT count(*) FROM messages").fetchone()[0])

    def put(self, messages: Iterable[Message], provisional: Risk | None = None) -> None:
        with self._lock, self._store:
            for message in messages:
                self._insert(message)
            if provisional:
                row = (provisional.session, provisional.model_dump_json())
                self._store.execute("INSERT OR REPLACE INTO provisional VALUES (?, ?)", row)
        self.changed.set()

    def withdraw(self, withdrawal: Risk) -> None:
        """Put `withdrawal` in place of its session's risk messages. Alerts stay."""
        with self._lock, self._store:
            self._store.execute(
                "DELETE FROM messages WHERE leaf = 'risk' AND session = ?", (withdrawal.session,)
            )
            self._insert(withdrawal)
        self.changed.set()

    def next_after(self, letter_id: int) -> Letter | None:
        with self._lock:
            query = "SELECT id, leaf, body FROM messages WHERE id > ? ORDER BY id LIMIT 1"
            row = self._store.execute(query, (letter_id,)).fetchone()
        return Letter(*row) if row else None

    def remove(self, letter: Letter) -> None:
        with self._lock, self._store:
            self._store.execute("DELETE FROM messages WHERE id = ?", (letter.id,))

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _insert(self, message: Message) -> None:
        row = (message.type, message.session, message.model_dump_json())
        self._store.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", row)
        if isinstance(message, Risk) and message.final:
            self._store.execute("DELETE FROM provisional WHERE session = ?", (message.session,))
