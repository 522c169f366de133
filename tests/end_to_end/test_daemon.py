"""The whole path, as its users run it."""

import json
import re
import socket

import pytest
import soundfile

from lowtide.audio import RATE
from lowtide.protocol.messages import WITHDRAWN_SEQ
from rig import Device, eventually, lowtide, validate

pytestmark = pytest.mark.usefixtures("models")


@pytest.fixture
def clip(speech, tmp_path):
    soundfile.write(tmp_path / "clip.wav", speech[: 9 * RATE + RATE // 2], RATE)
    return tmp_path / "clip.wav"


def test_speech_in_the_room_becomes_updates_and_one_final(mosquitto, subscriber, room, speech, tmp_path):
    with Device(mosquitto.url, tmp_path, env=room.env):
        subscriber.wait_state("idle")
        assert not room.recorded
        session = subscriber.command("start", consent=True, subject="p-17", consent_version="3")["session"]
        assert room.recorded
        room.play(speech[int(9.5 * RATE) : int(29.5 * RATE)])
        subscriber.wait("risk", utterances=4)
        assert subscriber.command("stop", session=session)["ok"]
        final = subscriber.wait("risk", final=True)
        subscriber.wait_state("idle")
        room.assert_released()

    risks = subscriber.got("risk")
    assert [risk["seq"] for risk in risks] == list(range(1, len(risks) + 1))
    assert [risk for risk in risks if risk["final"]] == [risks[-1]]
    assert (final["ended_by"], final["level"], final["subject"]) == ("stop", "elevated", "p-17")
    assert final["consent"] == {"source": "mqtt", "version": "3"}
    subscriber.wait_state("offline")
    for leaf in ("risk", "status", "reply"):
        for message in subscriber.got(leaf):
            validate(leaf, message)


def test_every_command_and_refusal(mosquitto, subscriber, room, tmp_path):
    with Device(mosquitto.url, tmp_path, env=room.env) as device:
        subscriber.wait_state("idle")
        for malformed in (b"", b"\xff", b"[]", b"[" * 3000, b" " * 5000, b'{"id": 1}'):
            subscriber.send(malformed)
        assert subscriber.command("dance")["error"] == "invalid"
        assert len(subscriber.got("reply", id=None, ok=False, error="invalid")) == 6
        assert subscriber.command("start", consent="yes")["error"] == "invalid"
        assert subscriber.command("start")["error"] == "no_consent"
        assert subscriber.command("start", consent=True, expires="2020-01-01T00:00:00Z")["error"] == "expired"
        assert subscriber.command("stop", session="nobody")["error"] == "unknown_session"
        assert not subscriber.got("risk")

        first = subscriber.command("start", id="one", consent=True)
        assert subscriber.command("start", id="one", consent=True) == first
        assert subscriber.command("start", id="one", consent=True, subject="b")["error"] == "invalid"
        assert subscriber.command("start", consent=True)["error"] == "busy"

        assert subscriber.command("pause", session=first["session"])["ok"]
        subscriber.wait_state("paused")
        room.assert_released()
        assert subscriber.command("resume", session=first["session"])["ok"]
        assert room.recorded

        second = subscriber.command("start", consent=True, replace=True, subject="b")["session"]
        subscriber.wait("risk", session=first["session"], ended_by="replaced")
        assert subscriber.command("withdraw", session=second)["ok"]
        room.assert_released()
        withdrawal = subscriber.wait("risk", session=second, final=True)
        assert (withdrawal["seq"], withdrawal["subject"]) == (WITHDRAWN_SEQ, None)
        assert subscriber.command("withdraw", session="never-seen")["ok"]

        third = subscriber.command("start", consent=True, silence_s=0.5)["session"]
        subscriber.wait("risk", session=third, ended_by="silence")

        last = subscriber.command("start", consent=True)["session"]
        assert device.stop() == 0
        subscriber.wait("risk", session=last, ended_by="shutdown")
        subscriber.wait_state("offline")
        device.start()
        subscriber.wait_state("idle")
        assert subscriber.command("start", id="one", consent=True) == first
        room.assert_released()


def test_a_played_file_agrees_with_score_and_ends_the_daemon(mosquitto, subscriber, clip, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        env = {"NOTIFY_SOCKET": str(tmp_path / "notify")}
        with Device(mosquitto.url, tmp_path, "--input", clip, "--start", env=env) as device:
            assert systemd.recv(100) == b"READY=1"
            eventually(lambda: systemd.recv(100) == b"STOPPING=1")
            assert device.process.wait() == 0
    subscriber.wait("risk", ended_by="end_of_input")

    def gist(risks):
        return [(risk["seq"], risk["speech_s"], risk["audio_end_s"], risk["level"]) for risk in risks]

    scored = [json.loads(line) for line in lowtide("score", clip, "--json").stdout.splitlines()]
    assert gist(subscriber.got("risk")) == gist(scored)
    assert len(scored) == 4


def test_the_demo_asks_its_questions_and_shows_symptoms_as_they_are_found():
    shown = lowtide("demo").stdout
    story = ("your energy?", "energy: explained", "down or hopeless?", "mood: present", "Final: elevated")
    assert re.search(".*".join(map(re.escape, story)), shown, re.DOTALL), shown
    assert "ALERT" not in shown


def test_demo_shows_words_and_what_a_subscriber_gets(clip):
    shown = lowtide("demo", "--input", clip)
    assert shown.returncode == 0
    assert "on the bus" in shown.stdout
    assert "Final: unassessed" in shown.stdout

    messages = [json.loads(line) for line in lowtide("demo", "--input", clip, "--json").stdout.splitlines()]
    assert [message["seq"] for message in messages if message["type"] == "risk"] == [1, 2, 3, 4]
