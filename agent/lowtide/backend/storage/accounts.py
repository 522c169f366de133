"""An account for each member of staff. Its name is matched in any letter case."""

import getpass
import sys
from typing import Any

import sqlalchemy as sql
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from lowtide.backend.storage.audit import audit
from lowtide.backend.storage.database import Database, accounts, logins, search_key
from lowtide.config import Settings
from lowtide.errors import LowtideError

SHORTEST_PASSWORD = 8
_hasher = PasswordHasher()


def listed(connection: sql.Connection) -> list[dict[str, Any]]:
    query = sql.select(accounts.c.name, accounts.c.admin).order_by(accounts.c.account)
    return [dict(row) for row in connection.execute(query).mappings()]


def verify(database: Database, name: str, password: str) -> sql.Row[Any] | None:
    with database.transaction() as connection:
        account = connection.execute(accounts.select().filter_by(account=search_key(name))).first()
    if not account:
        _hasher.hash(password)  # or the time taken would tell which names exist
        return None
    try:
        _hasher.verify(account.password_hash, password)
    except VerifyMismatchError:
        return None
    return account


def save(database: Database, by: str, name: str, password: str, *, admin: bool) -> None:
    """Make the account or replace it, which signs it out everywhere."""
    if not 0 < len(name := name.strip()) <= 64 or not name.isprintable():
        raise LowtideError("A name has 1 to 64 printable characters. Give another.")
    if len(password) < SHORTEST_PASSWORD:
        raise LowtideError(f"A password has {SHORTEST_PASSWORD} characters or more. Give a longer one.")
    row = {"account": search_key(name), "name": name, "password_hash": _hasher.hash(password), "admin": admin}
    with database.transaction() as connection:
        _delete(connection, name)
        connection.execute(accounts.insert(), row)
        _require_admin(connection)
        audit(connection, by, "save_account", f"{name} (administrator)" if admin else name)


def remove(database: Database, by: str, name: str) -> None:
    with database.transaction() as connection:
        _delete(connection, name)
        _require_admin(connection)
        audit(connection, by, "remove_account", name)


def save_from_terminal(settings: Settings, name: str, *, admin: bool) -> None:
    """`lowtide account`. An administrator stays one."""
    database = Database(settings.database, create=True)
    if not sys.stdin.isatty():
        password = sys.stdin.readline().strip("\ufeff\r\n")
    elif (password := getpass.getpass()) != getpass.getpass("Again: "):
        raise LowtideError("The two passwords differ. Try again.")
    with database.transaction() as connection:
        was_admin = connection.scalar(sql.select(accounts.c.admin).filter_by(account=search_key(name)))
    save(database, "Command line", name, password, admin=admin or bool(was_admin))
    print(f"{name} can sign in to the staff page of {database.name}.")


def _delete(connection: sql.Connection, name: str) -> None:
    # Lock them, or two administrators could remove each other.
    connection.execute(accounts.select().filter_by(admin=True).order_by(accounts.c.account).with_for_update())
    for table in (accounts, logins):
        connection.execute(table.delete().filter_by(account=search_key(name)))


def _require_admin(connection: sql.Connection) -> None:
    if not connection.execute(accounts.select().filter_by(admin=True)).first():
        raise LowtideError(
            "There would be no administrator. Make one first (on the command line, with --admin)."
        )
