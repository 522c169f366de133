"""The device's state folder and its SQLite files."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lowtide.errors import LowtideError

Statement = tuple[str, tuple[Any, ...]]

_RESERVE_BYTES = 2**20
_PAGES_OF_EMPTY_TABLES = 4


class Damaged(LowtideError):
    """The file is not a valid database."""


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold the state folder against other daemons. The kernel lets go when this one dies."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise LowtideError(f"Cannot use {folder}: {error.strerror}. Give a writable --state-dir.") from error
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LowtideError(
                f"Another Lowtide is using {folder}. Stop it, or give this one its own --state-dir."
            ) from None
        yield
    finally:
        os.close(handle)


class Reserve:
    """Disk space held back, so that a session can still end properly once the disk is full."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def hold(self) -> bool:
        """Return whether it is held, with as much again to spare."""
        try:
            if not self._path.exists() or self._path.stat().st_size < _RESERVE_BYTES:
                self._path.write_bytes(os.urandom(_RESERVE_BYTES))  # some file systems compress zeros
            return shutil.disk_usage(self._path).free >= _RESERVE_BYTES
        except OSError:
            self.release()
            return False

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


class Store:
    """Durable writes that leave no copy of what is deleted."""

    def __init__(self, path: Path, version: int, schema: str) -> None:
        try:
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, check_same_thread=False)
            ((found,),) = self.read("PRAGMA user_version")
            if found > version:
                raise LowtideError(
                    f"{path} has format {found}, newer than the {version} that this Lowtide reads. "
                    "Upgrade Lowtide."
                )
            # No write-ahead log: it would keep deleted rows until they happened to be overwritten.
            self._db.executescript(
                "PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
                "PRAGMA temp_store=MEMORY"
            )
            if found == 0:
                self._db.executescript(f"BEGIN; {schema}; PRAGMA user_version={version}; COMMIT")
            elif self.read("PRAGMA quick_check") != [("ok",)]:
                raise sqlite3.DatabaseError("its check fails")
        except (OSError, sqlite3.OperationalError) as error:
            raise LowtideError(
                f"Cannot write {path}: {error}. Give a writable --state-dir with free space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise Damaged(f"{path} is damaged: {error}. Move it aside to start without it.") from error

    def read(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def write(self, statements: Iterable[Statement]) -> bool:
        """All or nothing. Return whether the disk took it."""
        try:
            with self._db:
                for statement in statements:
                    self._db.execute(*statement)
        except sqlite3.DatabaseError:
            return False
        return True

    def vacuum(self) -> bool:
        """When rows move between pages, secure delete misses the old copies. This removes them."""
        try:
            if self.read("PRAGMA page_count")[0][0] > _PAGES_OF_EMPTY_TABLES:
                self._db.execute("VACUUM")
        except sqlite3.DatabaseError:
            return False
        return True

    def close(self) -> None:
        self._db.close()
