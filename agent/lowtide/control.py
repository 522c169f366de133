"""Commands in, replies out. Knows no transport."""

import hashlib

from pydantic import BaseModel, ValidationError

from lowtide.delivery.receipts import Receipt, Receipts
from lowtide.errors import summarise
from lowtide.listener import Listener, Refused
from lowtide.messages import COMMAND, Command, Consent, Label, Reply, Start, now

MAX_COMMAND_BYTES = 4096


class _WithId(BaseModel):
    id: Label


def parse(payload: bytes) -> Command | Reply:
    """Return the command, or the reply that refuses it."""
    if len(payload) > MAX_COMMAND_BYTES:
        return Reply(
            id=None, ok=False, error="invalid", detail=f"A command is at most {MAX_COMMAND_BYTES} bytes."
        )
    try:
        return COMMAND.validate_json(payload)
    except ValidationError as error:
        return Reply(id=_id_in(payload), ok=False, error="invalid", detail=summarise(error))


def _id_in(payload: bytes) -> str | None:
    try:
        return _WithId.model_validate_json(payload).id
    except ValidationError:
        return None


class Control:
    def __init__(self, listener: Listener, receipts: Receipts) -> None:
        self._listener, self._receipts = listener, receipts

    def handle(self, command: Command, source: str) -> Reply:
        """Carry out `command` unless its id was seen before. `source` names the transport."""
        digest = hashlib.sha256(command.model_dump_json().encode()).hexdigest()
        if receipt := self._receipts.find(command.id):
            if receipt.digest == digest:
                return receipt.reply
            return Reply(
                id=command.id, ok=False, error="invalid", detail="That id was used for another command."
            )
        try:
            reply = Reply(id=command.id, ok=True, session=self._carry_out(command, source))
        except Refused as refusal:
            session = None if isinstance(command, Start) else command.session
            reply = Reply(id=command.id, ok=False, session=session, error=refusal.code, detail=str(refusal))
        if reply.ok or command.action != "withdraw":  # its sender retries until it succeeds
            self._receipts.keep(command.id, Receipt(digest, reply))
        return reply

    def _carry_out(self, command: Command, source: str) -> str:
        if isinstance(command, Start):
            if not command.consent:
                raise Refused("no_consent", 'Send "consent": true once the person has agreed.')
            if command.expires and command.expires <= now():
                raise Refused("expired", "The command expired before it arrived, by this device's clock.")
            consent = Consent(source=source, version=command.consent_version)
            return self._listener.start(consent, command.subject, command.silence_s, replace=command.replace)
        match command.action:
            case "stop":
                self._listener.stop(command.session)
            case "pause":
                self._listener.pause(command.session)
            case "resume":
                self._listener.resume(command.session)
            case "withdraw":
                self._listener.withdraw(command.session, source)
        return command.session
