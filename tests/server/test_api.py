"""The maker of a voice device: the Python API, and the local one while the broker is down."""

import json
import re
from contextlib import ExitStack, contextmanager
from select import select
from socket import create_connection

import httpx
import numpy as np
import pytest
import soxr
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from lowtide.api import Lowtide, LowtideError
from lowtide.audio import RATE
from lowtide.protocol.messages import new_id
from lowtide.sample import SCRIPT
from rig import DATA, ROOT, Device, eventually, free_port, validate

START = {"action": "start", "consent": True}


@pytest.fixture(scope="module")
def api(models, tmp_path_factory):
    with local_api(tmp_path_factory.mktemp("api")) as (client, _):
        yield client


@contextmanager
def local_api(folder):
    port = free_port()
    with Device(
        f"mqtt://127.0.0.1:{free_port()}",
        folder,
        "--port",
        port,
        "--input",
        DATA / "alert.opus",
        command="kiosk",
    ) as device:
        eventually(lambda: "The kiosk is at" in device.log)
        token = (device.state_dir / "api-token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}"}
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers=headers,
            timeout=90,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        yield client, device


def open_socket(api, path, **options):
    headers = {"Authorization": api.headers["Authorization"]}
    return connect(
        f"ws://{api.base_url.netloc.decode()}{path}",
        **{"additional_headers": headers, "proxy": None} | options,
    )


def as_pcm(samples, rate):
    stereo = np.repeat(soxr.resample(samples, RATE, rate)[:, None], 2, axis=1)
    return (stereo * 32767).astype("<i2").tobytes()


def test_the_readmes_example_runs(capsys, monkeypatch):
    example, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    monkeypatch.chdir(ROOT)
    exec(example, {})
    assert "elevated" in capsys.readouterr().out


def test_python_takes_pcm_in_any_pieces_and_refuses_what_it_would_misread(speech):
    conversation, pcm = Lowtide().conversation(44_100, 2), as_pcm(speech[5 * RATE : int(9.3 * RATE)], 44_100)
    for at in range(0, len(pcm), 1001):
        assert conversation.hear(pcm[at : at + 1001]) == []
    assert "traffic" in conversation.flush()[0].turn.text
    for wrong in (np.zeros((2, 100)), np.full((100, 2), 3000.0), np.zeros((100, 2), np.int32)):
        with pytest.raises(LowtideError):
            conversation.hear(wrong)


def test_commands_work_with_no_broker(api):
    assert api.post("/v1/commands", json={"id": "0", "action": "start"}).json()["error"] == "no_consent"
    with open_socket(api, "/v1/messages") as messages:
        reply = api.post("/v1/commands", json=START | {"id": "1", "subject": "p-17"}).json()
        validate("reply", reply)
        assert [json.loads(messages.recv(90))["type"] for _ in range(4)] == ["risk", "alert", "risk", "risk"]
    assert api.get(f"/v1/sessions/{reply['session'].upper()}%20").json()["subject"] == "p-17"
    assert api.get("/v1/status").json()["outbox_depth"] >= 4
    assert api.post(
        "/v1/commands", json={"id": "2", "action": "withdraw", "session": reply["session"]}
    ).json()["ok"]
    assert api.get(f"/v1/sessions/{reply['session']}").json()["subject"] is None


def test_pcm_over_a_websocket(api, speech):
    pcm = as_pcm(speech[int(9.5 * RATE) : int(28.6 * RATE)], 48_000)
    with open_socket(api, "/v1/audio?rate=48000&channels=2") as socket:
        socket.send(json.dumps(START | {"id": "pcm"}))
        for at in range(0, len(pcm), 9999):
            socket.send(pcm[at : at + 9999])
        socket.send("end")
        reply, *risks = map(json.loads, socket)
    assert reply["ok"]
    assert [risk["seq"] for risk in risks] == [1, 2, 3, 4, 5, 6]
    assert (risks[-1]["ended_by"], risks[-1]["level"]) == ("end_of_input", "elevated")


def converse(api, *frames, query="", **start):
    with open_socket(api, f"/v1/audio{query}") as socket:
        socket.send(json.dumps(START | {"id": new_id()} | start))
        for frame in frames:
            socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)
        _, *messages = map(json.loads, socket)
    for message in messages:
        validate(message["type"], message)
    return messages


def test_typed_answers_are_read_with_their_questions(api):
    frames = []
    for question, answer in (
        ("Have you been feeling down or hopeless?", "Yes, every day."),
        ("Have you lost interest in things?", "Yes, completely."),
        ("Do you have trouble sleeping?", "No."),
    ):
        frames += [{"action": "ask", "text": question}, {"action": "say", "text": answer}]
    *_, final = risks = converse(api, *frames, "end", details=True)
    assert [risk["utterances"] for risk in risks] == [0, 1, 2, 3, 3]
    assert api.get(f"/v1/sessions/{final['session']}").json() == final
    symptoms = final["details"]["symptoms"]
    assert (final["level"], symptoms["mood"], symptoms["sleep"]) == ("elevated", "present", "absent")


def test_frames_take_effect_in_order_with_the_sound(api, speech):
    pcm, typed = as_pcm(speech[int(19.4 * RATE) : 23 * RATE], 8000), {"action": "say", "text": "Hi \ud83d"}
    paused = [{"action": "pause"}, pcm, typed, {"action": "resume", "id": new_id()}]
    stop = {"action": "stop", "id": new_id()}
    messages = converse(api, pcm, {"action": "flush"}, *paused, typed, stop, query="?rate=8000&channels=2")
    gist = [m["error"] if m["type"] == "reply" else (m["utterances"], m["ended_by"]) for m in messages]
    assert gist == [(0, None), (1, None), "busy", None, (2, None), (2, "stop"), None]
    assert not any(message.get("details") for message in messages)


@pytest.mark.parametrize(
    ("frame", "errors"),
    [
        ("[]", []),
        ({"action": "stop"}, []),
        ({"action": "ask"}, ["invalid"]),
        ({"action": "withdraw", "session": "another"}, ["invalid"]),
    ],
)
def test_any_other_text_ends_the_input(api, frame, errors):
    _, *replies, final = converse(api, frame)
    assert ([reply["error"] for reply in replies], final["ended_by"]) == (errors, "end_of_input")


def test_http_takes_a_long_ask_and_no_say(api):
    with open_socket(api, "/v1/audio") as socket:
        socket.send(json.dumps(START | {"id": new_id()}))
        fields = {"session": json.loads(socket.recv(90))["session"], "text": "Let me explain. " * 400}
        for action, text, code in (("ask", fields["text"], 200), ("say", "Hello.", 400)):
            command = fields | {"id": new_id(), "action": action, "text": text}
            assert api.post("/v1/commands", json=command).status_code == code
        socket.send("end")
        assert json.loads(list(socket)[-1])["utterances"] == 0


def test_a_text_or_a_recording_is_scored(api):
    def score(body, kind):
        return api.post("/v1/score", content=body, headers={"Content-Type": kind})

    assert score(SCRIPT.read_bytes(), "text/plain").json()["risk"]["level"] == "elevated"
    assert len(score((DATA / "alert.opus").read_bytes(), "audio/ogg").json()["alerts"]) == 1
    assert score(b"Hello.", "text/plain").json()["risk"]["details"]["anxiety"]["level"] == "unassessed"
    assert "not audio" in score(b"words", "audio/wav").json()["detail"]
    assert score(b"\x81\xff\x8d", "text/plain").status_code == 400
    assert score(iter([b"a" * 60_000] * 2), "text/plain").status_code == 413
    assert api.post("/v1/commands", content=b" " * 5000).status_code == 413
    assert "/v1/score" in api.get("/openapi.json").json()["paths"]


def test_a_transcript_is_scored_for_one_speaker(api):
    def score(body, query="", kind="text/plain"):
        return api.post(f"/v1/score{query}", content=body, headers={"Content-Type": kind}).json()

    talk = (
        "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ann>I want to kill myself.\n\n"
        "00:03.000 --> 00:04.000\n<v Bob>The bus was late."
    )
    assert '"Ann", "Bob". Pick the person with ?speaker=' in score(talk)["detail"]
    assert score(talk, "?speaker=bob")["alerts"] == []
    for body, kind in [(talk.encode("utf-16-le"), "text/plain"), (talk, "application/octet-stream")]:
        scored = score(body, "?speaker=ann", kind)
        assert (len(scored["alerts"]), scored["risk"]["utterances"]) == (1, 1)


@pytest.mark.parametrize(
    ("path", "headers", "code"),
    [
        ("/v1/status", {"Authorization": "Bearer wrong"}, 401),
        ("/v1/status", {"Origin": "http://elsewhere.invalid"}, 403),
        ("/v1/status", {"Host": "rebound.invalid"}, 403),
        ("/", {"Host": "rebound.invalid"}, 403),
    ],
)
def test_strangers_are_refused(api, path, headers, code):
    assert api.get(path, headers=headers).status_code == code


@pytest.mark.parametrize(
    ("path", "options"),
    [("/v1/audio", {"additional_headers": {}}), ("/check-in", {"origin": "http://elsewhere.invalid"})],
)
def test_strangers_get_no_websocket(api, path, options):
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(api, path, **options)


@pytest.mark.parametrize(
    ("query", "phrase"),
    [
        ("sample_rate=8000", "sample_rate: No such query parameter. This route takes rate, channels"),
        ("rate=16", "rate: Input should be greater than or equal to 4000"),
        ("rate=16k", "rate: Input should be a valid integer"),
        ("rate=8000&rate=48000", "rate: Give it only once"),
    ],
)
def test_a_wrong_query_on_a_websocket_is_refused_with_its_cause(api, query, phrase):
    with pytest.raises(InvalidStatus, match="422") as refusal:
        open_socket(api, f"/v1/audio?{query}")
    assert phrase in json.loads(refusal.value.response.body)["detail"]


def test_an_unknown_query_parameter_is_refused(api):
    for response in (api.get("/v1/status?verbose"), api.post("/v1/score?person=Ann", content="Hello.")):
        assert response.status_code == 422
        assert "No such query parameter" in response.json()["detail"]


def upload(api, body, length):
    connection = create_connection((api.base_url.host, api.base_url.port), timeout=90)
    head = (
        f"POST /v1/score HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {api.headers['Authorization']}\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def score_a_greeting(api):
    return api.post("/v1/score", content="Hello.", headers={"Content-Type": "text/plain"}).status_code


def test_stalled_uploads_keep_nobody_out_and_are_ended(api):
    with ExitStack() as stack:
        stalled = [stack.enter_context(upload(api, b"I", 1000)) for _ in range(8)]
        assert score_a_greeting(api) == 200
        assert all(b" 408 " in connection.recv(100) for connection in stalled)


def test_a_job_ends_when_its_client_goes_or_the_device_stops(models, tmp_path):
    turn = b"No. " * 25_000  # one turn, and many minutes of work
    with local_api(tmp_path) as (api, device):
        for leave in (True, False):
            with ExitStack() as stack:
                jobs = [stack.enter_context(upload(api, turn, len(turn))) for _ in range(5)]
                (refused,) = select(jobs, [], [], 90)[0]
                assert b" 429 " in refused.recv(100)
                if not leave:
                    assert device.stop() == 0
                    assert all(b" 503 " in job.recv(100) for job in jobs if job is not refused)
            if leave:
                eventually(lambda: score_a_greeting(api) == 200)
    assert "Traceback" not in device.log
