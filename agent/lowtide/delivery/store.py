"""How the device opens an SQLite file."""

import sqlite3
from pathlib import Path

from lowtide.errors import LowtideError


def open_store(path: Path, version: int, schema: str) -> sqlite3.Connection:
    """Open `path` for durable writes that leave no copy of what is deleted."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        store = sqlite3.connect(path, check_same_thread=False)
        (found,) = store.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise LowtideError(
                f"{path} has format {found}, newer than the {version} that this Lowtide reads. Upgrade Lowtide."
            )
        # No write-ahead log: it would keep deleted rows until they happened to be overwritten.
        store.executescript("PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        if found == 0:
            store.executescript(f"BEGIN; {schema}; PRAGMA user_version={version}; COMMIT")
    except (OSError, sqlite3.OperationalError) as error:
        raise LowtideError(
            f"Cannot write {path}: {error}. Give a writable --state-dir with free space."
        ) from error
    except sqlite3.DatabaseError as error:
        raise LowtideError(f"{path} is damaged: {error}. Move it aside to start without it.") from error
    return store
