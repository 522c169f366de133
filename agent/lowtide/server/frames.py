"""The text frames that follow `start` on `/v1/audio`."""

import json
from dataclasses import dataclass

from lowtide.device.commands.handler import parse
from lowtide.protocol.messages import FRAME, Command, Ready, Reply, Start, new_id

_ACTIONS = ("ask", "say", "flush", "lost", "pause", "resume", "withdraw")


@dataclass(frozen=True)
class Frame:
    command: Command | Reply  # a reply refuses it
    has_id: bool


def parse_frame(text: str, session: str) -> Frame | None:
    """`id` and `session` may be left out. Return None for any other text, which ends the input."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    # Programs written for version 0.1.0 may end their input with a bare {"action": "stop"}.
    if not (fields.get("action") in _ACTIONS or (fields.get("action") == "stop" and "id" in fields)):
        return None
    whole = json.dumps({"id": new_id(), "session": session} | fields, ensure_ascii=False)
    command = parse(whole.encode(errors="replace"), FRAME)  # half an emoji is no reason to lose a turn
    if not isinstance(command, Reply | Start | Ready) and command.session != session:
        detail = "That is not this socket's session. Leave `session` out, or use /v1/commands."
        command = Reply(id=command.id, ok=False, error="invalid", detail=detail)
    return Frame(command, has_id="id" in fields)
