"""Messages on disk, in order, until the broker has them."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from lowtide.errors import LowtideError
from lowtide.protocol.messages import Alert, Message, Reply, Risk, as_uuid
from lowtide.state.store import Reserve, Statement, Store

log = logging.getLogger(__name__)

FORMAT = 1
_SCHEMA = """
    CREATE TABLE letters (
        id INTEGER PRIMARY KEY, leaf TEXT NOT NULL, session TEXT, body TEXT NOT NULL, vital INTEGER NOT NULL
    );
    CREATE TABLE provisional (session TEXT PRIMARY KEY, body TEXT NOT NULL)
"""
_ENTRIES_WHEN_LARGE, _TIDY_EVERY_S = 1000, 60
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="type")])


@dataclass(frozen=True)
class OutboxEntry:
    id: int
    leaf: str
    session: str | None
    body: str
    vital: bool  # never dropped: everything but updates and replies


def _entry(id: int, message: Message, body: str) -> OutboxEntry:
    vital = message.final if isinstance(message, Risk) else not isinstance(message, Reply)
    return OutboxEntry(id, message.type, message.session, body, vital)


class Outbox:
    """Shared by the thread that listens and the one that delivers.

    The entries are also held in memory, so that delivery goes on while the disk refuses writes.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._store, self._reserve = Store(folder / "outbox.sqlite3", FORMAT, _SCHEMA), Reserve(folder)
        self._lock = threading.Lock()
        self.changed = threading.Event()
        # As bytes, since SQLite's driver raises on text that is not UTF-8.
        columns = "CAST(session AS BLOB), CAST(body AS BLOB)"
        rows = self._store.read(f"SELECT id, CAST(leaf AS BLOB), {columns} FROM letters ORDER BY id")
        self._damaged: list[tuple[int | None, str, str]] = []  # each row's id, leaf and session
        self.damage: str | None = None
        self._entries = {
            id: _entry(id, message, body.decode())
            for id, leaf, session, body in rows
            if (message := self._parse(id, leaf, session, body))
        }
        self._saved = set(self._entries)
        self._last_id: int = rows[-1][0] if rows else 0
        self._provisional: Risk | None = None
        self._untidy, self._tidy_at = False, 0.0
        for session, body in self._store.read(f"SELECT {columns} FROM provisional"):  # it crashed
            self._add(filter(None, [self._parse(None, b"final", session, body)]))
        self._save()

    @property
    def depth(self) -> int:
        return len(self._entries)

    def require_author(self, device: str) -> None:
        """Under another device's topics, a back end would set what waits aside."""
        authors = {json.loads(entry.body).get("device", device) for entry in self.waiting()}
        if other := min(authors - {device}, default=None):
            raise LowtideError(
                f"The outbox in {self._folder} still holds messages of the device {other}. "
                f"Run as {other} until its status shows an outbox_depth of 0, "
                "or delete outbox.sqlite3 and lose them."
            )

    def salvage(self, device: str) -> None:
        """Delete the rows that cannot be read, and say so. An alert is made again from its session's id."""
        if not self._damaged:
            return
        for id, leaf, session in self._damaged:
            log.error("The outbox held a damaged %s message of the session %s.", leaf, session)
            if leaf == "alert":
                self._add([Alert(device=device, session=session, audio_end_s=None)])
            if id is not None:
                self._saved.add(id)
        self._untidy = True
        self._save()
        self.damage = (
            f"The outbox held damaged messages ({len(self._damaged)}). Alerts among them were made again; "
            "the others are lost. The log names their sessions. Check the disk."
        )

    def refusal(self) -> str | None:
        """Why another session could not be stored."""
        with self._lock:
            if sum(entry.vital for entry in self._entries.values()) >= self._limit:
                return f"The outbox is full of {self._limit} finals and alerts. Reconnect the broker."
            if not (self._save() and self._reserve.hold()):
                return f"Cannot write to {self._folder}: the disk is full or failing. Free some space."
        return None

    def put(self, messages: Iterable[Message], provisional: Risk | None = None) -> bool:
        """Store `messages`, and the final to send should this process die. Return whether the disk took them.

        If it did not, the session is over. Its provisional final, which is on disk, goes out in place
        of any new risk message, so that no restart can contradict what was sent. Alerts go out regardless.
        """
        with self._lock:
            messages, before = list(messages), self._provisional
            risks = [entry for entry in self._add(messages) if entry.leaf == "risk"]
            ended = any(isinstance(message, Risk) and message.final for message in messages)
            self._provisional = None if ended else provisional or before
            self._shed()
            if not (saved := self._save()) and (risks or provisional):
                self._drop(risks)
                self._add([before] if before else [])
                self._provisional = None
        self.changed.set()
        return saved

    def withdraw(self, withdrawal: Risk) -> bool:
        """Put `withdrawal` in place of all but its session's alerts and replies."""
        with self._lock:
            session = [entry for entry in self._entries.values() if entry.session == withdrawal.session]
            self._drop(entry for entry in session if entry.leaf not in ("alert", "reply"))
            self._add([withdrawal])
            if self._provisional and self._provisional.session == withdrawal.session:
                self._provisional = None
            self._tidy_at = 0
        saved = self.settle()
        self.changed.set()
        return saved

    def waiting(self) -> Iterator[OutboxEntry]:
        """Alerts first, even those that come meanwhile, then the rest in order. Passes over the withdrawn."""
        with self._lock:
            entries, seen = list(self._entries.values()), self._last_id
        alerts = deque(entry for entry in entries if entry.leaf == "alert")
        others = deque(entry for entry in entries if entry.leaf != "alert")
        while True:
            with self._lock:
                new = [self._entries.get(id) for id in range(seen + 1, self._last_id + 1)]
                seen = self._last_id
            alerts += (entry for entry in new if entry and entry.leaf == "alert")
            if not (alerts or others):
                return
            if (entry := (alerts or others).popleft()).id in self._entries:
                yield entry

    def remove(self, entry: OutboxEntry) -> None:
        """Until `settle` or the next `put`, a crash would have it sent again."""
        with self._lock:
            self._drop([entry])

    def settle(self) -> bool:
        """Leave no trace of what was removed."""
        with self._lock:
            saved = self._saved == self._entries.keys() or self._save()
            # A large file is not rewritten for every entry.
            if (
                saved
                and self._untidy
                and (self.depth < _ENTRIES_WHEN_LARGE or time.monotonic() >= self._tidy_at)
            ):
                self._untidy = not self._store.rewrite()
                self._tidy_at = time.monotonic() + _TIDY_EVERY_S
            return saved

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _parse(self, id: int | None, leaf: bytes, session: bytes | None, body: bytes) -> Message | None:
        try:
            return _MESSAGE.validate_json(body)
        except ValidationError:
            known = as_uuid((session or b"").decode(errors="ignore")) or "unknown"
            self._damaged.append((id, leaf.decode(errors="replace"), known))
            return None

    def _add(self, messages: Iterable[Message]) -> list[OutboxEntry]:
        entries = [_entry(id, m, m.model_dump_json()) for id, m in enumerate(messages, self._last_id + 1)]
        self._last_id += len(entries)
        self._entries |= {entry.id: entry for entry in entries}
        return entries

    def _drop(self, entries: Iterable[OutboxEntry]) -> None:
        for entry in entries:
            self._entries.pop(entry.id, None)
            self._untidy = True

    def _shed(self) -> None:
        """Over the limit, superseded updates go first, and then replies, which a sender can ask for again."""
        if (excess := len(self._entries) - self._limit) > 0:
            entries = self._entries.values()
            latest = {entry.session: entry for entry in entries if entry.leaf == "risk"}
            updates = [u for u in entries if u.leaf == "risk" and not u.vital and u is not latest[u.session]]
            replies = [entry for entry in entries if entry.leaf == "reply"]
            self._drop((updates + replies[:-1])[:excess])

    def _save(self) -> bool:
        """Make the file hold what memory holds."""
        statements: list[Statement] = [("DELETE FROM provisional", ())]
        if final := self._provisional:
            statements += [
                ("INSERT INTO provisional VALUES (?, ?)", (final.session, final.model_dump_json()))
            ]
        statements += [
            ("DELETE FROM letters WHERE id = ?", (id,)) for id in self._saved - self._entries.keys()
        ]
        for id in sorted(self._entries.keys() - self._saved):
            statements += [
                ("INSERT INTO letters VALUES (?, ?, ?, ?, ?)", tuple(vars(self._entries[id]).values()))
            ]
        if not self._store.write(statements):
            self._reserve.release()
            if not self._store.write(statements):
                return False
        self._saved = set(self._entries)
        return True
