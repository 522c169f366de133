"""A command that was not carried out."""

from lowtide.errors import LowtideError
from lowtide.protocol.messages import ErrorCode


class Refused(LowtideError):
    def __init__(self, code: ErrorCode, detail: str) -> None:
        super().__init__(detail)
        self.code = code
