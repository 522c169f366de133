"""The broker, the link, the disk and the process each fail."""

import json
import os
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import pytest

import chaos
from lowtide.mqtt.outbox import Outbox
from lowtide.protocol.messages import Alert, new_id
from rig import DATA, GUARDED, Device, Mosquitto, Subscriber, assert_one_line, eventually, lowtide

pytestmark = pytest.mark.usefixtures("models")

SPEAKS = ("--input", DATA / "alert.opus")


def test_chaos(tmp_path):
    figures, _ = chaos.run(sessions=10, seed=0, folder=tmp_path)
    assert figures["alerts"] > 0
    assert [figures[name] for name in ("lost", "conflicting", "out of order", "subjects left on disk")] == [
        0
    ] * 4


def test_a_broker_that_is_down_at_the_start_gets_everything_later(mosquitto, subscriber, tmp_path):
    mosquitto.stop()
    with Device(mosquitto.url, tmp_path, *SPEAKS, "--start") as device:
        eventually(lambda: "ended" in device.log)
        assert "Cannot reach the broker" in device.log
        mosquitto.start()
        assert device.process.wait() == 0
    assert subscriber.wait("risk", final=True)["alerts"] == len(subscriber.got("alert")) == 1


# With no limit on its queue, Debian's Mosquitto also hangs up after each refusal.
@pytest.mark.parametrize("queue", [1000, 0])
def test_a_refused_message_waits_and_blocks_no_other(queue, tmp_path):
    with (
        Mosquitto(f"{GUARDED}\nmax_queued_messages {queue}") as mosquitto,
        Subscriber(mosquitto.port) as subscriber,
        Device(mosquitto.url, tmp_path, *SPEAKS),
    ):
        mosquitto.refuse("risk")
        subscriber.wait_state("idle")
        subscriber.command("start", consent=True)
        subscriber.wait("alert")
        status = subscriber.wait("status", state="idle", outbox_depth=3)
        assert "refuses risk" in status["warnings"][0]
        mosquitto.refuse()
        subscriber.wait("risk", final=True)
    assert [risk["seq"] for risk in subscriber.got("risk")] == [1, 2, 3]


def test_a_killed_session_ends_as_a_crash_and_old_commands_are_ignored(mosquitto, subscriber, room, tmp_path):
    with Device(mosquitto.url, tmp_path, env=room.env) as device:
        subscriber.wait_state("idle")
        start = {"action": "start", "consent": True, "replace": True}
        subscriber.send(json.dumps(start | {"id": "retained"}), retain=True)
        session = subscriber.command("start", consent=True)["session"]
        assert_one_line(lowtide(*device._command[1:], env=room.env), "Another Lowtide", "--state-dir")
        device.kill()
        subscriber.wait_state("offline")
        subscriber.send(json.dumps(start | {"id": "while offline"}))
        device.start()
        final = subscriber.wait("risk", final=True)
        assert (final["session"], final["ended_by"], final["reasons"][-1]) == (
            session,
            "crash",
            "interrupted",
        )
        assert subscriber.command("stop", session=session)["error"] == "unknown_session"
        room.assert_released()
    assert len(subscriber.got("reply")) == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
def test_on_a_full_disk_the_session_ends_properly_and_no_other_starts(mosquitto, subscriber, tmp_path):
    (state := tmp_path / "state").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", state], check=True)
    try:
        with Device(mosquitto.url, tmp_path, *SPEAKS):
            subscriber.wait_state("idle")
            subscriber.command("start", consent=True)
            with pytest.raises(OSError, match="No space"):
                (state / "hog").write_bytes(bytes(2**22))
            assert subscriber.wait("risk", final=True)["ended_by"] == "end_of_input"
            assert "disk is full" in subscriber.command("start", consent=True)["detail"]
            subscriber.wait_state("fault")
            (state / "hog").unlink()
            subscriber.wait_state("idle")
            assert subscriber.command("start", consent=True)["ok"]
    finally:
        subprocess.run(["umount", state], check=True)


def test_when_no_write_succeeds_the_alert_and_a_final_still_arrive(mosquitto, subscriber, tmp_path):
    with Device(mosquitto.url, tmp_path, *SPEAKS) as device:
        subscriber.wait_state("idle")
        subscriber.command("start", consent=True)
        device.fail_writes()
        subscriber.wait("alert")
        final = subscriber.wait("risk", final=True)
        assert subscriber.command("start", consent=True)["error"] == "fault"
        device.kill()
        device.start()
        eventually(lambda: len(subscriber.got("risk", final=True)) == 2)
    assert subscriber.got("risk", final=True) == [final, final]


def test_a_twin_with_the_same_id_is_named(mosquitto, tmp_path):
    twin = Subscriber(mosquitto.port, client_id="lowtide-kiosk-1")
    with Device(mosquitto.url, tmp_path, *SPEAKS) as device, twin:
        eventually(lambda: "same id, kiosk-1" in device.log)
        connections = twin.connections
        time.sleep(3)
        assert twin.connections - connections <= 3


def test_a_flood_is_refused_and_the_person_can_still_stop(mosquitto, subscriber, room, tmp_path):
    with Device(mosquitto.url, tmp_path, env=room.env):
        subscriber.wait_state("idle")
        session = subscriber.command("start", consent=True)["session"]
        for index in range(3000):
            subscriber.send(
                json.dumps({"id": str(index), "action": "stop", "session": "x"}) if index % 2 else "{"
            )
        subscriber.send(json.dumps({"id": "last", "action": "stop", "session": session}))
        final = subscriber.wait("risk", final=True)
        assert subscriber.wait("reply", id="last")["ok"]
        subscriber.wait("reply", error="busy")
    assert "audio_lost" not in final["reasons"]


def test_a_broker_without_mqtt_5_is_not_used_unless_the_operator_says_so(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as old:
        old.settimeout(90)
        with Device(f"mqtt://127.0.0.1:{old.getsockname()[1]}", tmp_path, *SPEAKS) as device:
            for _ in range(3):
                with old.accept()[0] as connection:
                    assert b"MQTT\x05" in connection.recv(65536)
                    connection.sendall(b"\x20\x02\x00\x01")  # CONNACK: unacceptable protocol version
                    connection.recv(1)
            assert "set mqtt_version to 3.1.1" in device.log


def test_a_damaged_alert_still_arrives_and_status_tells_of_it(mosquitto, subscriber, tmp_path):
    (state := tmp_path / "state").mkdir()
    with closing(Outbox(state, "kiosk-1", 10)) as outbox:
        outbox.put([alert := Alert(device="kiosk-1", session=new_id(), audio_end_s=1)])
    with closing(sqlite3.connect(state / "outbox.sqlite3")) as database, database:
        database.execute("UPDATE letters SET body = substr(body, 9)")
    with Device(mosquitto.url, tmp_path, *SPEAKS):
        subscriber.wait("alert", session=alert.session)
        eventually(lambda: any("damaged" in str(status["warnings"]) for status in subscriber.got("status")))


def test_status_comes_at_most_once_a_second_and_ends_with_the_latest(mosquitto, subscriber, room, tmp_path):
    with Device(mosquitto.url, tmp_path, env=room.env) as device:
        subscriber.wait_state("idle")
        session = subscriber.command("start", consent=True)["session"]
        for action in ["pause", "resume"] * 3 + ["pause"]:
            assert subscriber.command(action, session=session)["ok"]
        subscriber.wait_state("paused")
        assert device.stop() == 0
        subscriber.wait_state("offline")
    times = [datetime.fromisoformat(status["time"]).timestamp() for status in subscriber.got("status")]
    # If the process was too slow to say offline, its will comes too, with the time of connecting.
    times[1:] = [time for time in times[1:] if time > times[0]]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.999
