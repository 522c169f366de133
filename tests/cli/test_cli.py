"""`score`, settings, and what each kind of bad input looks like."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lowtide.bundle.manifest import DEFAULT_BUNDLE
from lowtide.config import Settings
from lowtide.protocol.messages import json_schemas
from lowtide.sample import SAMPLE, SCRIPT
from rig import DATA, LOWTIDE, ROOT, assert_one_line, free_port, lowtide, validate

pytestmark = pytest.mark.usefixtures("models")

RUN = ("run", "--broker", "mqtt://127.0.0.1:1", "--device-id", "kiosk-1")


def test_bad_files_are_named_and_the_others_scored(tmp_path):
    bad = {
        "noise.wav": b"not audio",
        "empty.mp3": b"",
        "blank.txt": b"\n \n",
        "binary.txt": bytes(range(256)),
    }
    for name, contents in bad.items():
        (tmp_path / name).write_bytes(contents)
    result = lowtide("score", *bad, "missing.flac", SCRIPT, "--json", "--transcript", cwd=tmp_path)

    assert result.returncode == 1
    for name, line in zip([*bad, "missing.flac"], result.stderr.splitlines(), strict=True):
        assert name in line
    messages = [json.loads(line) for line in result.stdout.splitlines()]
    assert {message["file"] for message in messages} == {str(SCRIPT)}
    assert [m["text"] for m in messages if m["type"] == "utterance"] == SCRIPT.read_text().splitlines()
    validate("risk", messages[-1])
    assert (messages[-1]["final"], messages[-1]["audio_end_s"]) == (True, None)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (("score", SAMPLE, "--threads", "many"), "threads"),
        (("score", SAMPLE, "--bundel", "x"), "--bundel"),
        (("score", SAMPLE, "--config", "absent.toml"), "absent.toml"),
        (("run", "--device-id", "a"), "--broker"),
        (("run", "--broker", "http://localhost", "--device-id", "a"), "mqtts://"),
        (("run", "--broker", "mqtt://localhost", "--device-id", "a/#"), "device_id"),
        ((*RUN, "--input", "absent.wav"), "absent.wav"),
        ((*RUN, "--input", "mic:no such microphone", "--start"), "microphone"),
    ],
)
def test_a_mistake_gets_one_line(arguments, phrase, tmp_path):
    assert_one_line(lowtide(*arguments, env={"LOWTIDE_STATE_DIR": str(tmp_path)}), phrase)


def test_a_full_disk_gets_one_line():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([LOWTIDE, "score", DATA / "alert.txt"], stdout=full, stderr=-1, text=True)
    assert_one_line(result, "No space left")


def test_no_portaudio(tmp_path):
    hidden = (
        "import ctypes.util; ctypes.util.find_library = lambda _: None; from lowtide.cli import main; main()"
    )
    command = [sys.executable, "-c", hidden, *RUN, "--state-dir", tmp_path]
    assert_one_line(subprocess.run(command, capture_output=True, text=True), "libportaudio2")


def test_the_network_is_needed_at_the_first_start_only(tmp_path):
    offline = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    assert lowtide("score", SCRIPT, env=offline).returncode == 0
    first = lowtide("score", SCRIPT, "--cache-dir", tmp_path / "empty", "--log-level", "error", env=offline)
    assert_one_line(first, "network", "lowtide prepare")


@pytest.mark.parametrize(
    ("name", "contents", "phrase"),
    [
        ("fusion.onnx", "", "checksum"),
        ("manifest.json", "{", "damaged"),
        ("manifest.json", '{"format": 99}', "Upgrade"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(name, contents, phrase, tmp_path):
    bundle = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle")
    (bundle / name).write_text(contents)
    assert_one_line(lowtide("score", SCRIPT, "--bundle", bundle), phrase)


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    config = tmp_path / "lowtide.toml"
    config.write_text('device_id = "file"\nusername = "file"\ninput = "file"\nstate_dir = "state"')
    monkeypatch.setenv("LOWTIDE_USERNAME", "variable")
    monkeypatch.setenv("LOWTIDE_INPUT", "variable")
    settings = Settings.load(config, input="flag")
    assert (settings.device_id, settings.username, settings.input) == ("file", "variable", "flag")
    assert settings.state_dir == tmp_path / "state"


def test_an_unknown_key_is_an_error(tmp_path):
    (tmp_path / "lowtide.toml").write_text('brokr = "mqtt://localhost"')
    assert_one_line(lowtide("prepare", "--config", tmp_path / "lowtide.toml"), "brokr", "Did you mean broker")
    assert_one_line(lowtide("prepare", env={"LOWTIDE_THREAD": "2"}), "LOWTIDE_THREAD")


def test_the_device_imports_nothing_of_the_lab():
    run = f"""
import sys
from lowtide.cli.commands.score import Output, Person, Settings, score_paths
import lowtide.cli.commands.demo
score_paths(Settings(), [{str(SCRIPT)!r}], Person(), Output())
sys.exit(sorted({{"torch", "transformers", "librosa", "lowtide_lab"}} & sys.modules.keys()) or None)
"""
    subprocess.run([sys.executable, "-c", run], check=True)


def test_the_published_schemas_are_current():
    published = {path.stem: json.loads(path.read_text()) for path in (ROOT / "docs" / "schemas").iterdir()}
    assert published == json_schemas(), "run `make schemas`"
