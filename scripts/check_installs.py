"""Install the wheel as a new user would, on each Python that we name, and take speech through it.

    python scripts/check_installs.py [SPEECH]

Each clean environment runs the demo. It then takes SPEECH (by default the packaged sample), as a telephone
carries it, to a final message at a Mosquitto subscriber: through `lowtide run`, and through `lowtide serve`
on a line that drops. The oldest and the newest convert the models, from a hub cache as Xet lays it out.

It needs uv and Mosquitto. A Python that the machine lacks comes from conda-forge if micromamba is there, and
otherwise from uv.
"""

import hashlib
import itertools
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundfile
import soxr
from huggingface_hub.constants import HF_HUB_CACHE
from uv import find_uv_bin
from websockets.sync.client import connect

from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.bench.accuracy import by_telephone
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import free_port
from lowtide.sample import SAMPLE

ROOT = Path(__file__).resolve().parent.parent
INSTALLS = [("3.11", "lowest-direct"), *((python, "highest") for python in ("3.11", "3.12", "3.13", "3.14"))]
DEVICE_EXTRAS = ("--extra=kiosk", "--extra=backend", "--extra=metrics")
IMPORT_ALL = """
import importlib, lowtide, pkgutil
for module in pkgutil.walk_packages(lowtide.__path__, "lowtide."):
    if not module.name.endswith(("__main__", ".pipecat", ".livekit", ".wyoming")):
        importlib.import_module(module.name)
"""
PATIENCE_S = 900
LINE_RATE = 8000
# Nothing of this checkout or shell may stand in for what the wheel lacks.
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "LOWTIDE_"))}
ENV |= {"LOWTIDE_THREADS": "1", "OMP_NUM_THREADS": "1"}
# Lowtide gets none of the shell's other variables, which may hide a fault that a user would meet.
BARE = {name: ENV[name] for name in ("PATH", "HOME", "LOWTIDE_THREADS", "OMP_NUM_THREADS")}


class Failed(Exception):
    pass


def run(*command: object, env: dict[str, str] = ENV) -> str:
    words = list(map(str, command))
    result = subprocess.run(words, capture_output=True, text=True, env=env, cwd="/", timeout=PATIENCE_S)
    if result.returncode:
        raise Failed(f"{' '.join(words)}\n{result.stderr[-3000:]}")
    return result.stdout


def find_python(version: str) -> str:
    """A path, or else the version for uv to download."""
    try:
        return run(find_uv_bin(), "python", "find", "--system", version).strip()
    except Failed:
        if not shutil.which("micromamba"):
            return version
    prefix = ROOT / "build" / f"python{version}"
    if not (prefix / "bin/python").exists():
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", f"python={version}")
    return str(prefix / "bin/python")


def require_final(lines: str) -> dict:
    finals = [message for message in map(json.loads, lines.splitlines()) if message.get("final")]
    if not finals or finals[0]["ended_by"] != "end_of_input" or not finals[0]["utterances"]:
        raise Failed(f"No final message of a whole session with speech in it: {finals}")
    return finals[0]


def lay_out_as_xet(cache: Path) -> None:
    """A hub cache with the default models, in which each blob of weights links to one under another hash."""
    manifest = Bundle.open(DEFAULT_BUNDLE).manifest
    for model in (manifest.whisper, manifest.language_finder, *manifest.text_models):
        repository = Path(f"models--{model.repo.replace('/', '--')}")
        for pointer in Path(HF_HUB_CACHE, repository, "snapshots", model.revision).iterdir():
            blob = stored = cache / repository / "blobs" / pointer.readlink().name
            links = {cache / pointer.relative_to(HF_HUB_CACHE): blob}
            if pointer.suffix == ".safetensors":
                other = hashlib.blake2s(blob.name.encode()).hexdigest()
                links[blob] = stored = cache / "blobs" / other[:2] / other
            for path in (*links, stored):
                path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(pointer, stored)
            for link, target in links.items():
                link.symlink_to(os.path.relpath(target, link.parent))


def call_and_drop(serve: tuple[object, ...], env: dict[str, str], speech: Path) -> None:
    """Send all the speech at once, lose the line, and stop the server."""
    port, token = free_port(), secrets.token_hex()
    command, env = list(map(str, (*serve, "--port", port))), env | {"LOWTIDE_API_TOKEN": token}
    with subprocess.Popen(command, env=env, cwd="/", stderr=subprocess.PIPE, text=True) as server:
        try:
            log = [*itertools.takewhile(lambda line: "The API is at" not in line, server.stderr)]
            if server.poll() is not None:
                raise Failed(f"The server did not start: {''.join(log)}")
            url, headers = (
                f"ws://127.0.0.1:{port}/v1/audio?rate={LINE_RATE}",
                {"Authorization": f"Bearer {token}"},
            )
            with connect(url, additional_headers=headers, proxy=None, open_timeout=PATIENCE_S) as line:
                line.send(json.dumps({"id": "1", "action": "start", "consent": True}))
                session = json.loads(line.recv())["session"]
                for block in soundfile.blocks(speech, LINE_RATE, dtype="int16"):
                    line.send(block.tobytes())
                line.ping().wait(PATIENCE_S)  # so all has left this process
                line.socket.shutdown(socket.SHUT_RDWR)
            if not any(f"{session} ended" in line for line in server.stderr):
                raise Failed("The server exited in the middle of a call.")
        finally:
            server.terminate()


def check(python: str, version: str, resolution: str, wheel: Path, port: int, speech: Path) -> str:
    venv = wheel.with_name(f"{version}-{resolution}")
    converts = (version, resolution) in (INSTALLS[0], INSTALLS[-1])
    lowtide, models = venv / "bin/lowtide", (venv if converts else venv.parent) / "models"
    env = BARE | {"HF_HUB_CACHE": str(venv.with_name("hub")), "HF_HUB_OFFLINE": "1"}
    env["LOWTIDE_CACHE_DIR"] = str(models)
    install = (find_uv_bin(), "pip", "install", "--python", venv, "--resolution", resolution, wheel)
    run(find_uv_bin(), "venv", "--python", python, venv)
    if resolution == "highest":
        run(*install, "--upgrade")
    else:
        # To uv, the wheel's dependencies are not direct ones, but those of its pyproject.toml are.
        run(*install, "--requirements", ROOT / "pyproject.toml", *DEVICE_EXTRAS)
        run(venv / "bin/python", "-c", IMPORT_ALL)

    mistake = subprocess.run([lowtide, "--no-such-flag"], capture_output=True, text=True, env=env)
    if not mistake.stderr.startswith("lowtide: "):
        raise Failed(f"A wrong flag is not explained:\n{mistake.stderr}")
    if (demo := require_final(run(lowtide, "demo", "--json", env=env)))["level"] != "elevated":
        raise Failed(f"The demo's speaker is not found elevated: {demo}")

    # A durable session, so that the subscriber can take its messages afterwards.
    subscribe = ("mosquitto_sub", "-h", "127.0.0.1", "-p", port, "-c", "-i", venv.name, "-q", 1)
    subscribe += ("-t", f"lowtide/v1/{venv.name}/risk")
    run(*subscribe, "-E")
    receive = [*map(str, subscribe), "-W", "3"]
    device = ("--broker", f"mqtt://127.0.0.1:{port}", "--device-id", venv.name, "--state-dir", venv / "state")
    run(lowtide, "run", *device, "--input", speech, "--start", env=env)
    heard = require_final(subprocess.run(receive, capture_output=True, text=True).stdout)

    run(*install[:-1], f"{wheel}[serve]")
    call_and_drop((lowtide, "serve", *device), env, speech)
    dropped = require_final(subprocess.run(receive, capture_output=True, text=True).stdout)
    if abs(dropped["speech_s"] - heard["speech_s"]) > 0.02 * heard["speech_s"]:
        raise Failed(f"A line that dropped lost speech: {dropped}, against {heard}")
    results = {"demo": demo, "run": heard, "serve": dropped}
    return "; ".join(f"{name} {final['level']}, {final['speech_s']} s" for name, final in results.items())


def main(speech: Path) -> bool:
    port, began, passed = free_port(), time.monotonic(), True
    mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or "mosquitto"
    # With no settings file, Mosquitto listens on loopback only.
    broker = subprocess.Popen([mosquitto, "-p", str(port)], stderr=subprocess.DEVNULL)
    try:
        # /tmp may be too small. The runs wait on sound in real time, so they go side by side.
        with (
            tempfile.TemporaryDirectory(dir="/var/tmp") as scratch,
            ThreadPoolExecutor(len(INSTALLS)) as pool,
        ):
            run(find_uv_bin(), "build", "--wheel", "--python", sys.executable, "--out-dir", scratch, ROOT)
            (wheel,) = Path(scratch).glob("*.whl")
            run(sys.executable, "-m", "lowtide", "prepare", "--cache-dir", Path(scratch, "models"))
            lay_out_as_xet(Path(scratch, "hub"))
            samples = soxr.resample(by_telephone(load_audio(speech)), RATE, LINE_RATE)
            soundfile.write(call := Path(scratch, "call.wav"), samples, LINE_RATE, "ULAW")
            checks = {
                f"{version}-{resolution}": pool.submit(
                    check, find_python(version), version, resolution, wheel, port, call
                )
                for version, resolution in INSTALLS
            }
            for name, outcome in checks.items():
                passed &= not outcome.exception()
                print(
                    f"{name}:", f"FAILED: {e}" if (e := outcome.exception()) else outcome.result(), flush=True
                )
    finally:
        broker.terminate()
    print(f"{'Passed' if passed else 'Failed'} in {time.monotonic() - began:.0f} s.")
    return passed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve() if sys.argv[1:] else SAMPLE))
