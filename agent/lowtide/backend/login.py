"""One password for the site's staff. Each gives a name with it, which their acknowledgements bear."""

import secrets
import time

from fastapi import HTTPException

from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.inbox import Allowance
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
    def __init__(self, password: str) -> None:
        self._password = password.encode()
        self._attempts = Allowance(per_s=0.5, at_once=10)
        self._names: dict[str, tuple[str, float]] = {}

    def open(self, name: str, password: str) -> str:
        if not self._attempts.take():
            raise HTTPException(429, "Too many attempts. Wait a few seconds.")
        if not secrets.compare_digest(password.encode(), self._password):
            raise HTTPException(401, "That password is wrong.")
        self._names = {token: held for token, held in self._names.items() if held[1] > time.monotonic()}
        self._names[token := secrets.token_urlsafe(32)] = (name, time.monotonic() + SHIFT_S)
        return token

    def name(self, token: str | None) -> str:
        name, expires = self._names.get(token or "", ("", 0))
        if expires <= time.monotonic():
            raise HTTPException(401, "Sign in first.")
        return name

    def close(self, token: str | None) -> None:
        self._names.pop(token or "", None)
