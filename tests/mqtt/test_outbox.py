import json
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from lowtide.device.sessions.session import Session
from lowtide.errors import LowtideError
from lowtide.mqtt.connection import Disconnected
from lowtide.mqtt.outbox import Outbox
from lowtide.mqtt.publisher import Publisher
from lowtide.protocol.messages import Alert, Consent, ModelInfo, Reply

MODEL = ModelInfo(id="test", thresholds=(0.4, 0.6), validated_on=None)


def converse(outbox, subject, updates=3, alert=False):
    session = Session("kiosk-1", MODEL, Consent(source="test"), subject)
    for _ in range(updates):
        outbox.commit(session.id, [session.begin()], session.provisional_final())
    if alert:
        outbox.put([Alert(device="kiosk-1", session=session.id, audio_end_s=1)])
    outbox.commit(session.id, [session.end("stop", session.assessment)], None)
    return session


def test_at_the_limit_updates_go_first_and_finals_and_alerts_never(tmp_path):
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        outbox.put([Reply(id="1", ok=True)])
        for _ in range(4):
            converse(outbox, None, alert=True)
        assert [entry.leaf for entry in outbox.waiting() if not entry.vital] == ["reply", "risk"]
        assert outbox.refusal() is None
        for _ in range(2):
            converse(outbox, None, alert=True)
        assert "outbox is full" in outbox.refusal()
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        kept = [json.loads(entry.body) for entry in outbox.waiting() if entry.vital]
    assert [message.get("final", "alert") for message in kept] == 6 * ["alert"] + 6 * [True]


def test_what_is_delivered_or_withdrawn_leaves_no_trace_among_what_waits(tmp_path):
    rng = random.Random(0)
    with closing(Outbox(tmp_path, "kiosk-1", limit=1000)) as outbox:
        sessions = {
            f"subject-{n:03}": converse(outbox, f"subject-{n:03}", rng.randrange(1, 6)) for n in range(60)
        }
        for subject in rng.sample(list(sessions), 45):
            if rng.random() < 0.5:
                outbox.replace(["risk"], sessions[subject].withdrawal())
            else:
                for entry in outbox.waiting():
                    if entry.session == sessions[subject].id:
                        outbox.remove(entry)
                outbox.settle()
            del sessions[subject]
            stored = b"".join(path.read_bytes() for path in tmp_path.glob("outbox*"))
            assert subject.encode() not in stored
            assert all(other.encode() in stored for other in sessions)


def test_a_newer_or_damaged_outbox_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite3")) as newer:
        newer.execute("PRAGMA user_version=99")
    with pytest.raises(LowtideError, match=r"format 99.*Upgrade"):
        Outbox(tmp_path, "kiosk-1", limit=10)
    (tmp_path / "outbox.sqlite3").write_bytes(b"not a database" * 100)
    with pytest.raises(LowtideError, match="damaged"):
        Outbox(tmp_path, "kiosk-1", limit=10)
    assert (tmp_path / "outbox.sqlite3").read_bytes() == b"not a database" * 100


def test_a_new_device_id_is_refused_while_messages_of_the_old_one_wait(tmp_path):
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        outbox.put([Reply(id="1", ok=True)])
    with closing(Outbox(tmp_path, "kiosk-2", limit=10)) as outbox:
        converse(outbox, None)
    Outbox(tmp_path, "kiosk-1", limit=10).close()
    with pytest.raises(LowtideError, match="Run as kiosk-1"):
        Outbox(tmp_path, "kiosk-2", limit=10)


def test_each_open_session_keeps_its_own_provisional_final(tmp_path):
    ended, withdrawn, *crashed = sessions = [Session("kiosk-1", MODEL, Consent(source="t")) for _ in range(4)]
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        for session in sessions:
            outbox.commit(session.id, [session.begin()], session.provisional_final())
        outbox.commit(ended.id, [ended.end("stop", ended.assessment)], None)
        outbox.replace(["risk"], withdrawn.withdrawal())
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        assert set(outbox.provisional) == {session.id for session in crashed}


def test_a_final_does_not_overtake_an_update_that_was_just_refused(tmp_path):
    verdicts, accepted = ["Not authorized"] * 2, []

    def publish(_topic, body):
        reason = ReasonCode(PacketTypes.PUBACK, verdicts.pop() if verdicts else "Success")
        accepted.extend([] if reason.is_failure else [json.loads(body)["seq"]])
        return reason

    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        publisher, connection = (
            Publisher(None, outbox, SimpleNamespace(device="kiosk-1"), print),
            SimpleNamespace(publish=publish),
        )
        session = Session("kiosk-1", MODEL, Consent(source="test"))
        outbox.put([session.begin()])
        publisher._drain(connection)
        outbox.put([session.end("stop", session.assessment)])
        publisher._drain(connection)
        publisher._drain(connection)
    assert accepted == [1, 2]


def test_a_final_gets_past_an_update_on_which_the_broker_hangs_up(tmp_path, monkeypatch):
    clock, accepted = SimpleNamespace(now=1000.0), []
    monkeypatch.setattr("lowtide.mqtt.publisher.time", SimpleNamespace(monotonic=lambda: clock.now))

    def publish(_topic, body):
        if (seq := json.loads(body)["seq"]) == 1:
            raise Disconnected("It hung up.")
        accepted.append(seq)
        return ReasonCode(PacketTypes.PUBACK, "Success")

    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        publisher = Publisher(None, outbox, SimpleNamespace(device="kiosk-1"), print)
        converse(outbox, None, updates=1)
        for _ in range(33):
            clock.now += 1
            try:
                publisher._drain(SimpleNamespace(publish=publish))
            except Disconnected:
                publisher._blame_an_entry()
    assert accepted == [2]


def test_alerts_go_first_even_in_a_drain_that_is_under_way(tmp_path):
    sent = []

    def publish(topic, _body):
        sent.append(topic.rsplit("/", 1)[1])
        if len(sent) == 5:
            outbox.put([Alert(device="kiosk-1", session="later", audio_end_s=1)])
        return ReasonCode(PacketTypes.PUBACK, "Success")

    with closing(Outbox(tmp_path, "kiosk-1", limit=100)) as outbox:
        converse(outbox, None, updates=20, alert=True)
        Publisher(None, outbox, SimpleNamespace(device="kiosk-1"), print)._drain(
            SimpleNamespace(publish=publish)
        )
    assert sent == ["alert", *4 * ["risk"], "alert", *17 * ["risk"]]


GARBAGE = ['\'{"type": "ri\'', "'[]'", "'{}'", "''", "7", "x'00ff'", "CAST(x'ff' AS TEXT)"]


def damage(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("garbage", GARBAGE)
@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ("letters SET body = {} WHERE id = 1", ["alert", "risk", "risk", "risk"]),
        ("letters SET body = {} WHERE leaf = 'alert'", ["alert", "risk", "risk", "risk", "risk"]),
        ("provisional SET body = {}", ["alert", "risk", "risk", "risk"]),
        ("letters SET leaf = {0}, session = {0}, vital = {0}", ["alert", "risk", "risk", "risk", "risk"]),
    ],
)
def test_a_damaged_row_is_reported_and_strands_no_other(rows, left, garbage, tmp_path):
    with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
        ended, crashed = converse(outbox, None, 1, alert=True), Session("kiosk-1", MODEL, Consent(source="t"))
        outbox.commit(crashed.id, [crashed.begin()], crashed.provisional_final())
    damage(tmp_path / "outbox.sqlite3", f"UPDATE {rows.format(garbage)}")
    for reported in ("body" in rows, False):
        with closing(Outbox(tmp_path, "kiosk-1", limit=10)) as outbox:
            outbox.send_provisional(crashed.id)
            assert bool(outbox.warning) == reported
            assert [entry.leaf for entry in outbox.waiting()] == left
            assert Alert.model_validate_json(next(outbox.waiting()).body).session == ended.id
