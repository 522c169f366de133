"""Parses a packet into a message that agrees with its topic, or else into a dead letter with the cause."""

import hashlib
import json
import re
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, ValidationError

from lowtide.errors import summarise
from lowtide.protocol.messages import WITHDRAWN_SEQ, Alert, DeviceId, Label, Questionnaire, Risk, State

MAX_MESSAGE_BYTES = 65_536

_KINDS: dict[str, type[Risk | Alert | Questionnaire]] = {
    "risk": Risk,
    "alert": Alert,
    "questionnaire": Questionnaire,
}


class _State(BaseModel):
    """Only this much is asked of a status, so that a device of any version still shows."""

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="null")

    device: DeviceId
    state: State


class DeviceReply(BaseModel):
    """Only this much is asked of a reply, since a newer device may have more kinds of error."""

    device: DeviceId
    id: Label | None
    ok: bool
    detail: str | None = None


@dataclass(frozen=True)
class Health:
    device: str
    body: str | None  # None when the retained status was cleared


@dataclass(frozen=True)
class DeadLetter:
    topic: str
    payload: bytes
    cause: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.topic.encode() + self.payload).hexdigest()

    @property
    def result_of(self) -> tuple[str, str] | None:
        """The device and session whose withdrawal must erase it, where that can be told."""
        of_a_session = re.fullmatch(r"lowtide/v1/(.*)/(risk|questionnaire)", self.topic)
        return (of_a_session[1], session) if of_a_session and (session := self.salvage("session")) else None

    def salvage(self, field: str) -> str | None:
        """A text field, also from JSON that is cut short."""
        pattern = rf'"{field}"\s*:\s*"([^"\x00-\x1f\x7f-\x9f]{{1,128}})"'
        found = re.search(pattern, self.payload.decode(errors="replace"))
        return found[1] if found else None


Received = Risk | Alert | Questionnaire | Health | DeviceReply | DeadLetter


def parse_packet(topic: str, payload: bytes) -> Received:
    try:
        _, _, device, leaf = topic.split("/")
        return _read(device, leaf, payload)
    except ValidationError as error:
        return DeadLetter(topic, payload, summarise(error))
    except (ValueError, OverflowError, RecursionError) as error:
        return DeadLetter(topic, payload, str(error)[:200])


def _read(device: str, leaf: str, payload: bytes) -> Received:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is over {MAX_MESSAGE_BYTES} bytes")
    if leaf == "status":
        if not payload:
            return Health(device, None)
        status = _State.model_validate({"device": device} | _object(payload))
        _require(status.device == device, "its device differs from its topic")
        return Health(device, status.model_dump_json())
    if leaf == "reply":
        reply = DeviceReply.model_validate(_object(payload) | {"device": device})
        reply.model_dump_json()  # fails on half a surrogate pair
        return reply
    message = _KINDS[leaf].model_validate_json(payload, strict=True)
    _require(message.device == device, "its device differs from its topic")
    _require({"event_id", "time"} <= message.model_fields_set, "event_id or time is missing")
    if isinstance(message, Risk):
        _require((message.level == "unassessed") == (message.score is None), "its level and score disagree")
        _require(
            (message.seq == WITHDRAWN_SEQ) == (message.ended_by == "withdrawn"),
            "only a withdrawal has that seq",
        )
    message.model_dump_json()  # fails on a time that UTC cannot hold
    return message


def _object(payload: bytes) -> dict[str, object]:
    fields = json.loads(payload)
    _require(isinstance(fields, dict), "it is no JSON object")
    return dict(fields)


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
