"""The files in deploy/ and systemd/, as they are shipped."""

import json
import os
import queue
import re
import shlex
import shutil
import ssl
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path

import paho.mqtt.client as paho
import pytest
import soundfile

from lowtide.audio import RATE
from lowtide.bundle.manifest import DEFAULT_BUNDLE, FUSION, Bundle
from lowtide.config import Settings
from rig import DEPLOY, LOWTIDE, PATIENCE_S, ROOT, certify, eventually, shipped_broker

UNIT = ROOT / "systemd" / "lowtide.service"
RESULTS = ("risk", "alert", "questionnaire", "status", "reply")
NOBODY = 65534


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def certs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certs")
    certify(folder, "broker", "IP:127.0.0.1").check_returncode()
    for name in ("kiosk-1", "kiosk-2", "backend-1", "backend-2"):
        certify(folder, "client", name).check_returncode()
    return folder


@pytest.fixture
def broker(certs):
    with shipped_broker(certs) as broker:
        yield broker


class Client:
    def __init__(self, port, certs, name, client_id=None):
        self.got, self._answers = [], queue.SimpleQueue()
        self._paho = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id or name, protocol=paho.MQTTv5)
        self._paho.tls_set(*(str(certs / file) for file in ("ca.crt", f"{name}.crt", f"{name}.key")))
        self._paho.on_connect = self._paho.on_subscribe = self._paho.on_publish = self._answered
        self._paho.on_message = lambda _client, _data, message: self.got.append(message)
        self._paho.on_disconnect = lambda *_: self._answers.put("dropped")
        durable = paho.Properties(paho.PacketTypes.CONNECT)
        durable.SessionExpiryInterval = 3600
        self._paho.connect("127.0.0.1", port, clean_start=False, properties=durable)
        self._paho.loop_start()
        assert self._answer() == "Success"

    @property
    def topics(self):
        return [message.topic.removeprefix("lowtide/v1/") for message in self.got]

    def subscribe(self, topic):
        self._paho.subscribe(topic, qos=1)
        assert self._answer() == ["Granted QoS 1"]

    def may_publish(self, topic, retain=False):
        self._paho.publish(f"lowtide/v1/{topic}", "{}", qos=1, retain=retain)
        return not self._answer().is_failure

    def close(self):
        self._paho.disconnect()
        self._paho.loop_stop()

    def _answered(self, _client, _data, _about, reason, _properties):
        self._answers.put(reason)

    def _answer(self):
        answer = self._answers.get(timeout=PATIENCE_S)
        assert not isinstance(answer, str), answer
        return answer


@pytest.fixture
def connect(broker, certs):
    with ExitStack() as stack:
        yield lambda *names: stack.enter_context(closing(Client(broker.port, certs, *names)))


def test_a_device_writes_only_its_own_results_and_a_back_end_only_commands(connect):
    device, backend = connect("kiosk-1"), connect("backend-1")
    backend.subscribe("lowtide/v1/#")
    topics = [f"{name}/{leaf}" for name in ("kiosk-1", "kiosk-2") for leaf in (*RESULTS, "command", "other")]
    own, commands = [f"kiosk-1/{leaf}" for leaf in RESULTS], ["kiosk-1/command", "kiosk-2/command"]
    assert [topic for topic in topics if device.may_publish(topic)] == own
    assert [topic for topic in topics if backend.may_publish(topic)] == commands
    eventually(lambda: backend.topics == own + commands)


@pytest.mark.parametrize("wanted", ["#", "lowtide/v1/+/+", "$share/group/lowtide/v1/#"])
def test_a_device_reads_only_its_own_commands(connect, wanted):
    device, other, backend = connect("kiosk-1"), connect("kiosk-2"), connect("backend-1")
    assert other.may_publish("kiosk-2/status", retain=True)
    device.subscribe(wanted)  # Mosquitto grants any subscription, and checks each message
    for leaf in RESULTS:
        assert device.may_publish(f"kiosk-1/{leaf}") and other.may_publish(f"kiosk-2/{leaf}")
    assert backend.may_publish("kiosk-2/command") and backend.may_publish("kiosk-1/command")
    eventually(lambda: "kiosk-1/command" in device.topics)
    assert device.topics == ["kiosk-1/command"]


def test_back_ends_share_a_subscription(connect):
    device, backends = connect("kiosk-1"), [connect("backend-1"), connect("backend-2")]
    for backend in backends:
        backend.subscribe("$share/group/lowtide/v1/+/risk")
    assert all(device.may_publish("kiosk-1/risk") for _ in range(10))
    eventually(lambda: [len(backend.got) for backend in backends] == [5, 5])


def test_taking_a_client_id_neither_evicts_its_owner_nor_gives_its_rights(connect):
    device, twin = connect("kiosk-1", "lowtide-kiosk-1"), connect("kiosk-2", "lowtide-kiosk-1")
    assert not twin.may_publish("kiosk-1/risk")
    assert device.may_publish("kiosk-1/risk")


def test_a_client_without_a_certificate_is_refused(broker, certs):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.tls_set_context(ssl.create_default_context(cafile=certs / "ca.crt"))
    client.username_pw_set("backend-1")
    client.connect("127.0.0.1", broker.port)
    eventually(lambda: client.loop(0.1) != paho.MQTT_ERR_SUCCESS or client.is_connected())
    assert not client.is_connected()


def test_an_absent_back_end_misses_nothing_across_a_restart(broker, connect):
    backend = connect("backend-1")
    backend.subscribe("lowtide/v1/#")
    backend.close()
    for _ in range(2):
        with closing(connect("kiosk-1")) as device:
            assert all(device.may_publish("kiosk-1/alert") for _ in range(600))
        broker.stop()
        broker.start()
    backend = connect("backend-1")
    eventually(lambda: len(backend.got) == 1200)


@pytest.mark.parametrize("name", ["ca", "+", "a/b", "", "kiosk-1"])
def test_no_certificate_alters_a_topic_or_overwrites_another(certs, name):
    before = {file: file.read_bytes() for file in certs.iterdir()}
    assert certify(certs, "client", name).returncode == 1
    assert {file: file.read_bytes() for file in certs.iterdir()} == before


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs the package systemd")
@pytest.mark.parametrize("shipped", [UNIT, UNIT.with_name("lowtide-serve@.service")])
def test_the_unit_is_valid_and_hardened(tmp_path, shipped):
    unit = tmp_path / shipped.name.replace("@", "@8751")
    unit.write_text(shipped.read_text().replace("/opt/lowtide/bin/lowtide", LOWTIDE))
    report = succeed("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5
    verdict = run("systemd-analyze", "verify", unit)
    assert verdict.returncode == 0
    assert unit.name not in verdict.stderr  # a misspelt directive is only a warning


def test_cuda_keeps_its_kernels_where_the_service_and_the_container_may_write():
    unit, image = UNIT.read_text(), (DEPLOY / "Dockerfile").read_text()
    for text, writable in (
        (unit, "/var/cache/" + re.search(r"(?m)^CacheDirectory=(\S+)", unit)[1]),
        (image, re.findall(r"(?m)^VOLUME (\S+)", image)[-1]),
    ):
        assert Path(re.search(r"CUDA_CACHE_PATH=(\S+)", text)[1]).is_relative_to(writable)


@pytest.mark.parametrize("example", ["lowtide.toml", "cloud/aws.toml", "cloud/azure.toml"])
def test_examples_name_only_real_settings(example):
    Settings(**tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", (DEPLOY / example).read_text())))


@pytest.mark.parametrize("arguments", [["--extras", "metrics,typo"], ["--extras"], ["--typo"]])
def test_the_installer_refuses_bad_arguments_before_it_writes(tmp_path, arguments):
    result = run(DEPLOY / "install.sh", "--prefix", tmp_path, *arguments)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert not list(tmp_path.iterdir())


def as_nobody(readable, writable, stage):
    """A command prefix that drops root, in a mount namespace where all else is read-only.

    Python or the checkout may lie in a closed folder such as /root. There, and only in that namespace,
    the folder is covered by an open one that holds just the paths needed.
    """
    script, covers = [], {}
    for path in sorted({*(Path(path).resolve() for path in readable), writable}):
        closed = next((above for above in reversed(path.parents) if not above.stat().st_mode & 1), None)
        if closed and closed not in covers:
            covers[closed] = stage / str(len(covers))
            script += [
                ("mkdir", "-p", covers[closed]),
                ("mount", "-t", "tmpfs", "-o", "mode=755", "-", covers[closed]),
            ]
        target = covers[closed] / path.relative_to(closed) if closed else path
        script += [("mkdir", "-p", target), ("mount", "--bind", path, target)]
        script += [("mount", "-o", f"remount,bind,{'rw' if path == writable else 'ro'}", target)]
    # The cover that hides the stage itself goes on last.
    for closed in sorted(covers, key=stage.is_relative_to):
        script += [("mount", "--rbind", covers[closed], closed)]
    script += [("mount", "-o", "remount,bind,ro", "/")]
    lines = ["umask 022", *(shlex.join(map(str, line)) for line in script), 'exec "$@"']
    return (
        *("unshare", "--mount", "--propagation=private", "sh", "-ec", "\n".join(lines), "sh"),
        *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
        *("--no-new-privs", "--bounding-set=-all"),
    )


def test_the_daemon_runs_unprivileged_read_only_and_with_no_home(request, tmp_path, certs, broker, connect):
    if os.geteuid() != 0 or run("unshare", "--mount", "true").returncode:
        pytest.skip("needs root, with the right to make a mount namespace")
    request.getfixturevalue("models")  # prepared by root, as the installer does
    etc, state, cache = tmp_path / "etc", tmp_path / "state", Settings().cache_dir
    for folder in (etc, state):
        folder.mkdir()
    for name in ("ca.crt", "kiosk-1.crt", "kiosk-1.key"):
        shutil.copy(certs / name, etc)
    soundfile.write(etc / "talk.wav", request.getfixturevalue("speech")[: 5 * RATE], RATE)
    (etc / "lowtide.toml").write_text(
        f'device_id = "kiosk-1"\nbroker = "mqtts://127.0.0.1:{broker.port}"\ninput = "{etc}/talk.wav"\n'
        'ca_file = "ca.crt"\ncert_file = "kiosk-1.crt"\nkey_file = "kiosk-1.key"\n'
        f'cache_dir = "{cache}"\nstate_dir = "{state}"\n'
    )
    for path in (state, etc, *etc.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    confined = as_nobody([sys.base_prefix, sys.prefix, ROOT / "agent", cache, etc], state, tmp_path)
    variables = re.search(r"(?m)^Environment=(.*)", UNIT.read_text())[1].split()
    confined += ("env", "-i", "-C", "/", "HOME=/nonexistent", "PATH=/usr/bin:/bin", *variables)
    assert "Read-only" in run(*confined, "touch", etc / "probe").stderr  # though it owns that folder
    backend = connect("backend-1")
    backend.subscribe("lowtide/v1/+/risk")

    succeed(*confined, LOWTIDE, "run", "--config", etc / "lowtide.toml", "--start", timeout=PATIENCE_S)

    (final,) = eventually(lambda: [risk for m in backend.got if (risk := json.loads(m.payload))["final"]])
    assert final["ended_by"] == "end_of_input" and final["utterances"] >= 1
    assert {file.stat().st_uid for file in state.iterdir()} == {NOBODY}


def test_a_bundle_is_checked_swapped_and_rolled_back(tmp_path):
    home, etc, new = tmp_path / "opt" / "lowtide", tmp_path / "etc" / "lowtide", tmp_path / "new"
    current = home / "bundles" / "current"
    for folder in (home / "bin", current.parent, etc):
        folder.mkdir(parents=True)
    (etc / "lowtide.toml").touch()
    (home / "bin" / "lowtide").symlink_to(LOWTIDE)
    current.with_name("default").symlink_to(DEFAULT_BUNDLE)
    current.symlink_to("default")
    script = shutil.copy(DEPLOY / "bundle.sh", home / "bin" / "lowtide-bundle")
    old = Bundle.open(current).manifest
    shutil.copytree(DEFAULT_BUNDLE, new)
    assert "no earlier bundle" in run(script, "rollback").stderr

    (new / FUSION).write_bytes(b"cut short")
    assert "damaged" in run(script, "use", new).stderr
    assert sorted(path.name for path in current.parent.iterdir()) == ["current", "default"]
    assert Bundle.open(current).manifest == old

    shutil.copy(DEFAULT_BUNDLE / FUSION, new)
    tuned = Bundle.seal(new, old.model_copy(update={"name": "tuned"})).manifest
    new.chmod(0o700)
    succeed(script, "use", new)
    shutil.rmtree(new)
    assert Bundle.open(current).manifest == tuned
    assert current.stat().st_mode & 0o777 == 0o755

    succeed(script, "rollback")
    assert Bundle.open(current).manifest == old
    assert Bundle.open(current.with_name("previous")).manifest == tuned
