"""Messages on disk, in order, until the broker has them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import astuple, dataclass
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
_ENTRIES_WHEN_LARGE, _VACUUM_EVERY_S = 1000, 60
_DAMAGED = (
    "The outbox held damaged messages ({}). Alerts among them were made again; the others are lost. "
    "The log names their sessions. Check the disk."
)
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
    """Shared by the daemon's thread and the publisher's.

    The entries are also held in memory, so that delivery goes on while the disk refuses writes.
    """

    def __init__(self, folder: Path, device: str, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._store, self._reserve = Store(folder / "outbox.sqlite3", FORMAT, _SCHEMA), Reserve(folder)
        self._lock, self.changed = threading.Lock(), threading.Event()
        self._entries: dict[int, OutboxEntry] = {}
        self.provisional: dict[str, Risk] = {}  # for each open session, the final to send after a crash
        self._damaged = 0
        # As bytes, since SQLite's driver raises on text that is not UTF-8.
        columns = "CAST(session AS BLOB), CAST(body AS BLOB)"
        rows = self._store.read(f"SELECT id, CAST(leaf AS BLOB), {columns} FROM letters ORDER BY id")
        self._saved: set[int] = {id for id, *_ in rows}
        self._last_id = max(self._saved, default=0)
        for id, leaf, session, body in rows:
            if message := self._parse(device, leaf, session, body):
                self._entries[id] = _entry(id, message, body.decode())
        for session, body in self._store.read(f"SELECT {columns} FROM provisional"):
            if isinstance(final := self._parse(device, b"final", session, body), Risk):
                self.provisional[final.session] = final
        self._needs_vacuum, self._vacuum_at = self._damaged > 0, 0.0
        self._save()

    @property
    def depth(self) -> int:
        return len(self._entries)

    @property
    def warning(self) -> str | None:
        return _DAMAGED.format(self._damaged) if self._damaged else None

    def refusal(self) -> str | None:
        """Why another session could not be stored."""
        with self._lock:
            if sum(entry.vital for entry in self._entries.values()) >= self._limit:
                return f"The outbox is full of {self._limit} finals and alerts. Reconnect the broker."
            if not (self._save() and self._reserve.hold()):
                return f"Cannot write to {self._folder}: the disk is full or failing. Free some space."
        return None

    def put(self, messages: Iterable[Message]) -> None:
        """They are sent even if the disk does not take them."""
        with self._lock:
            self._add(messages)
            self._shed()
            self._save()
        self.changed.set()

    def commit(self, session: str, messages: Iterable[Message], provisional: Risk | None) -> bool:
        """Store `messages` and the session's provisional final, or neither. Return whether it could."""
        with self._lock:
            before, entries = self.provisional, self._add(messages)
            self.provisional = {id: final for id, final in (before | {session: provisional}).items() if final}
            self._shed()
            if not (saved := self._save()):
                self._drop(entries)
                self.provisional = before
        self.changed.set()
        return saved

    def send_provisional(self, session: str) -> None:
        with self._lock:
            self._add(filter(None, [self.provisional.pop(session, None)]))
            self._save()
        self.changed.set()

    def replace(self, leaves: Container[str], message: Risk) -> bool:
        """Erase its session's provisional final and entries on `leaves`, and put `message` in their place."""
        with self._lock:
            self._drop(
                [e for e in self._entries.values() if e.session == message.session and e.leaf in leaves]
            )
            self.provisional.pop(message.session, None)
            self._add([message])
            self._vacuum_at = 0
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
            due = self.depth < _ENTRIES_WHEN_LARGE or time.monotonic() >= self._vacuum_at
            if saved and self._needs_vacuum and due:  # a large file is not rewritten for every entry
                self._needs_vacuum = not self._store.vacuum()
                self._vacuum_at = time.monotonic() + _VACUUM_EVERY_S
            return saved

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def _parse(self, device: str, leaf: bytes, session: bytes | None, body: bytes) -> Message | None:
        """None for a damaged row. If it was an alert, a new one takes its place."""
        try:
            message = _MESSAGE.validate_json(body)
        except ValidationError:
            self._damaged += 1
            known = as_uuid((session or b"").decode(errors="ignore")) or "unknown"
            log.error("The outbox held a damaged %s of the session %s.", leaf.decode(errors="replace"), known)
            if leaf == b"alert":
                self._add([Alert(device=device, session=known, audio_end_s=None)])
            return None
        if (other := getattr(message, "device", device)) != device:  # a back end would refuse it
            raise LowtideError(
                f"The outbox in {self._folder} still holds messages of the device {other}. "
                f"Run as {other} until its status shows an outbox_depth of 0, "
                "or delete outbox.sqlite3 and lose them."
            )
        return message

    def _add(self, messages: Iterable[Message]) -> list[OutboxEntry]:
        entries = [_entry(id, m, m.model_dump_json()) for id, m in enumerate(messages, self._last_id + 1)]
        self._last_id += len(entries)
        self._entries |= {entry.id: entry for entry in entries}
        return entries

    def _drop(self, entries: Iterable[OutboxEntry]) -> None:
        for entry in entries:
            self._entries.pop(entry.id, None)
            self._needs_vacuum = True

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
        for session, final in self.provisional.items():
            statements.append(("INSERT INTO provisional VALUES (?, ?)", (session, final.model_dump_json())))
        for id in self._saved - self._entries.keys():
            statements.append(("DELETE FROM letters WHERE id = ?", (id,)))
        for id in sorted(self._entries.keys() - self._saved):
            statements.append(("INSERT INTO letters VALUES (?, ?, ?, ?, ?)", astuple(self._entries[id])))
        if not self._store.write(statements):
            self._reserve.release()
            if not self._store.write(statements):
                return False
        self._saved = set(self._entries)
        return True


class NoOutbox:
    """Where there is no broker. It keeps nothing, and leaves an earlier run's outbox for the next."""

    depth, warning = 0, None

    def __init__(self) -> None:
        self.provisional: dict[str, Risk] = {}

    def refusal(self) -> str | None:
        return None

    def put(self, messages: Iterable[Message]) -> None:
        pass

    def commit(self, session: str, messages: Iterable[Message], provisional: Risk | None) -> bool:
        return True

    def send_provisional(self, session: str) -> None:
        pass

    def replace(self, leaves: Container[str], message: Risk) -> bool:
        return True

    def settle(self) -> bool:
        return True
