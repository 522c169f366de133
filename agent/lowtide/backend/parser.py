"""Parses a packet into a message that agrees with its topic, or else into a dead letter with the cause."""

import json
import re
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, ValidationError

from lowtide.errors import summarise
from lowtide.protocol.messages import WITHDRAWN_SEQ, Alert, DeviceId, Questionnaire, Risk, State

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
    def result_of(self) -> tuple[str, str] | None:
        """The device and session whose withdrawal must erase it, where that can be told."""
        found = re.search(rb'"session"\s*:\s*"([ -~]{1,128}?)"', self.payload)
        of_a_session = re.fullmatch(r"lowtide/v1/(.*)/(risk|questionnaire)", self.topic)
        return (of_a_session[1], found[1].decode()) if found and of_a_session else None


Received = Risk | Alert | Questionnaire | Health | DeadLetter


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
