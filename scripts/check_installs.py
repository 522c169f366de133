"""Install the wheel as a new user would, on each Python that we name, and take speech through it.

    python scripts/check_installs.py [SPEECH]

Each clean environment runs the demo, then `lowtide run` on SPEECH (by default the packaged sample) up to a
final message at a Mosquitto subscriber. It needs uv and Mosquitto. A Python that the machine lacks comes from
conda-forge if micromamba is there, and otherwise from uv.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uv import find_uv_bin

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
# Nothing of this checkout or shell may stand in for what the wheel lacks.
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "LOWTIDE_"))}
ENV |= {"LOWTIDE_THREADS": "1", "OMP_NUM_THREADS": "1"}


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


def check(python: str, resolution: str, wheel: Path, venv: Path, port: int, speech: Path | None) -> str:
    lowtide, env = venv / "bin/lowtide", ENV
    install = (find_uv_bin(), "pip", "install", "--python", venv, "--resolution", resolution, wheel)
    run(find_uv_bin(), "venv", "--python", python, venv)
    if resolution == "highest":
        run(*install, "--upgrade")
    else:
        # To uv, the wheel's dependencies are not direct ones, but those of its pyproject.toml are.
        run(*install, "--requirements", ROOT / "pyproject.toml", *DEVICE_EXTRAS)
        run(venv / "bin/python", "-c", IMPORT_ALL)
        env = ENV | {"LOWTIDE_CACHE_DIR": str(venv / "models")}  # so that the old libraries convert them too

    mistake = subprocess.run([lowtide, "--no-such-flag"], capture_output=True, text=True, env=env)
    if not mistake.stderr.startswith("lowtide: "):
        raise Failed(f"A wrong flag is not explained:\n{mistake.stderr}")
    if (demo := require_final(run(lowtide, "demo", "--json", env=env)))["level"] != "elevated":
        raise Failed(f"The demo's speaker is not found elevated: {demo}")

    speech = speech or next(venv.glob("lib/*/site-packages/lowtide/sample/conversation.opus"))
    # A durable session, so that the subscriber can take its messages afterwards.
    subscribe = ("mosquitto_sub", "-h", "127.0.0.1", "-p", port, "-c", "-i", venv.name, "-q", 1)
    subscribe += ("-t", f"lowtide/v1/{venv.name}/risk")
    run(*subscribe, "-E")
    device = ("--broker", f"mqtt://127.0.0.1:{port}", "--device-id", venv.name, "--state-dir", venv / "state")
    run(lowtide, "run", *device, "--input", speech, "--start", env=env)
    received = subprocess.run([*map(str, subscribe), "-W", "3"], capture_output=True, text=True)
    final = require_final(received.stdout)
    return f"demo {demo['level']} ({demo['score']}); run {final['level']}, {final['utterances']} utterances"


def main(speech: Path | None) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began, passed = time.monotonic(), True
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
            checks = {}
            for version, resolution in INSTALLS:
                venv = Path(scratch, f"{version}-{resolution}")
                checks[venv.name] = pool.submit(
                    check, find_python(version), resolution, wheel, venv, port, speech
                )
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
    sys.exit(not main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None))
