"""`/v1/score` reads files in a child process, and takes the answers and the kinds that `score` takes."""

import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import soundfile
import soxr

from callers import HEADERS
from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from rig import DATA, PATIENCE_S


@pytest.fixture
def web(server):
    with httpx.Client(
        base_url=f"http://127.0.0.1:{server.port}", headers=HEADERS, timeout=PATIENCE_S
    ) as client:
        yield client


def score(web, body, kind="text/plain", **query):
    return web.post("/v1/score", content=body, params=query, headers={"Content-Type": kind})


def reader_of(server):
    (pid,) = (
        int(status.parent.name)
        for status in Path("/proc").glob("[0-9]*/status")
        if f"PPid:\t{server.process.pid}\n" in text_of(status)
    )
    return pid


def text_of(path):
    try:
        return path.read_text()
    except OSError:  # that process has ended
        return ""


def test_a_reader_that_hangs_holds_up_only_its_upload(server, web):
    assert score(web, "Hello.").status_code == 200
    os.kill(reader := reader_of(server), signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(score, web, "I want to kill myself.")
        with pytest.raises(TimeoutError):
            upload.result(1)
        assert web.get("/v1/status").status_code == 200
        os.kill(reader, signal.SIGKILL)
        assert upload.result().status_code == 503
    assert len(score(web, "I want to kill myself.").json()["alerts"]) == 1
    assert "kill myself" not in server.log


def test_costly_files_are_refused_or_read(web):
    braces = "[Script Info]\n[Events]\nDialogue: 0,0:00:01.0,0:00:09.0,A,Ann,0,0,0,," + "{a" * 150_000
    assert score(web, braces).status_code == score(web, "a\n" * 900_000).status_code == 413
    spaces = f"1\n00:00:01,000 --> 00:00:02,000\nI want to{' ' * 300_000}kill myself."
    assert len(score(web, spaces).json()["alerts"]) == 1


def test_a_doubtful_name_is_asked_about(web):
    talk = "GP: Mood?\nPatient: Low.\nGP: And?\nPatinet: I want to kill myself.\nPt: Yes."
    assert '?also="Patinet" if it is the person' in score(web, talk).json()["detail"]
    assert len(score(web, talk, also="Patinet\nPt").json()["alerts"]) == 1
    assert score(web, talk, other="Patinet\nPt").json()["alerts"] == []


@pytest.mark.parametrize(
    ("kind", "rate", "form", "law"),
    [
        ("audio/basic", 8000, "RAW", "ULAW"),
        ("audio/basic", 8000, "AU", "ULAW"),
        ("audio/PCMA; rate=16000", 16_000, "RAW", "ALAW"),
    ],
)
def test_telephone_sound_is_heard_by_its_content_type(web, kind, rate, form, law):
    sound = soxr.resample(load_audio(DATA / "alert.opus"), RATE, rate)
    soundfile.write(file := io.BytesIO(), sound, rate, law, format=form)
    assert len(score(web, file.getvalue(), kind).json()["alerts"]) == 1
    if form == "RAW":
        assert "audio/PCMU" in score(web, file.getvalue(), "application/octet-stream").json()["detail"]
