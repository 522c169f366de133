"""Commands in, replies out. Knows no transport."""

import hashlib

from pydantic import BaseModel, ValidationError

from lowtide.audio.source import Source
from lowtide.device.commands.idempotency import IdempotencyStore, StoredReply
from lowtide.device.feature_store import KeptFeatures
from lowtide.device.sessions.controller import Refused, SessionController
from lowtide.errors import summarise
from lowtide.protocol.messages import COMMAND, Command, Consent, Label, Reply, Start, as_uuid, now

MAX_COMMAND_BYTES = 4096
_NO_UUID = "This device never had that session: its session ids are UUIDs. Check the id."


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


class CommandHandler:
    def __init__(self, sessions: SessionController, replies: IdempotencyStore, kept: KeptFeatures) -> None:
        self._sessions, self._replies, self._kept = sessions, replies, kept

    def handle(self, command: Command, transport: str, source: Source | None = None) -> Reply:
        """Carry out `command` unless its id was seen before. A session hears `source`, if one is given."""
        digest = hashlib.sha256(command.model_dump_json().encode()).hexdigest()
        if stored := self._replies.find(command.id):
            if stored.digest == digest:
                return stored.reply
            return Reply(
                id=command.id, ok=False, error="invalid", detail="That id was used for another command."
            )
        try:
            known = self._carry_out(command, transport, source)
            reply = Reply(id=command.id, ok=True, session=known, detail=None if as_uuid(known) else _NO_UUID)
        except Refused as refusal:
            session = None if isinstance(command, Start) else command.session
            reply = Reply(id=command.id, ok=False, session=session, error=refusal.code, detail=str(refusal))
        if reply.ok or command.action != "withdraw":  # its sender retries until it succeeds
            self._replies.keep(command.id, StoredReply(digest, reply))
        return reply

    def _carry_out(self, command: Command, transport: str, source: Source | None) -> str:
        if isinstance(command, Start):
            if not command.consent:
                raise Refused("no_consent", 'Send "consent": true once the person has agreed.')
            if command.expires and command.expires <= now():
                raise Refused("expired", "The command expired before it arrived, by this device's clock.")
            consent = Consent(source=transport, version=command.consent_version)
            return self._sessions.start(
                consent, command.subject, command.silence_s, replace=command.replace, source=source
            ).id
        match command.action:
            case "stop":
                self._sessions.stop(command.session)
            case "pause":
                self._sessions.pause(command.session, transport)
            case "resume":
                self._sessions.resume(command.session)
            case "withdraw":
                self._withdraw(command.session, transport)
        return command.session

    def _withdraw(self, session: str, transport: str) -> None:
        try:
            self._kept.erase(session)
        except OSError as error:
            raise Refused(
                "fault", f"Cannot erase the kept features: {error.strerror}. Check the disk."
            ) from error
        finally:
            self._sessions.withdraw(session, transport)
