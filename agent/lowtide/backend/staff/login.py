"""One password for the site's staff. Each gives a name with it, which their acknowledgements bear."""

import hmac
import secrets
from datetime import timedelta

import sqlalchemy as sql
from fastapi import HTTPException

from lowtide.backend.storage.database import Database, logins
from lowtide.config import Settings
from lowtide.device.commands.queue import TokenBucket
from lowtide.errors import LowtideError
from lowtide.protocol.messages import now, rfc3339
from lowtide.textfiles import read_text

SHIFT_S = 12 * 3600
_SHORTEST = 8


def staff_password(settings: Settings) -> str:
    password = settings.staff_password.get_secret_value() if settings.staff_password else ""
    if settings.staff_password_file:
        password = read_text(settings.staff_password_file).strip("\r\n")
    if len(password) < _SHORTEST:
        raise LowtideError(
            f"The staff page needs a password of {_SHORTEST} characters or more. "
            "Give --staff-password-file or LOWTIDE_STAFF_PASSWORD."
        )
    return password


class Logins:
    """Held in the database, so that a restart leaves no desk without its alerts."""

    def __init__(self, database: Database, password: str) -> None:
        self._database, self._password = database, password.encode()
        self._attempts = TokenBucket(per_s=0.5, burst=10)

    def open(self, name: str, password: str) -> str:
        if not self._attempts.take():
            raise HTTPException(429, "Too many attempts. Wait a few seconds.")
        if not secrets.compare_digest(password.encode(), self._password):
            raise HTTPException(401, "That password is wrong.")
        token, expires = secrets.token_urlsafe(32), rfc3339(now() + timedelta(seconds=SHIFT_S))
        with self._database.transaction() as connection:
            connection.execute(logins.delete().where(logins.c.expires <= rfc3339(now())))
            connection.execute(logins.insert().values(digest=self._digest(token), name=name, expires=expires))
        return token

    def name(self, token: str | None) -> str:
        current = sql.select(logins.c.name).filter_by(digest=self._digest(token))
        with self._database.transaction() as connection:
            name: str | None = connection.scalar(current.where(logins.c.expires > rfc3339(now())))
        if name is None:
            raise HTTPException(401, "Sign in first.")
        return name

    def close(self, token: str | None) -> None:
        with self._database.transaction() as connection:
            connection.execute(logins.delete().filter_by(digest=self._digest(token)))

    def _digest(self, token: str | None) -> str:
        """Keyed by the password, so that a new one signs everybody out."""
        return hmac.new(self._password, (token or "").encode(), "sha256").hexdigest()
