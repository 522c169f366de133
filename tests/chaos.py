"""Sessions under a seeded mix of faults, and a count of what a subscriber got.

python tests/chaos.py --sessions 200 --seed 0               # a device, with one session after another
python tests/chaos.py --sessions 200 --seed 0 --at-once 20  # a server, with twenty callers at a time
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from lowtide import client
from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.protocol.messages import WITHDRAWN_SEQ
from rig import API_TOKEN, DATA, GUARDED, Device, Mosquitto, Relay, Server, Subscriber, eventually

FAULTS = {
    "none": 4,
    "broker down": 3,
    "publishes refused": 3,
    "subscriber down": 3,
    "disk full": 3,
    "kill -9": 2,
    "half-dead link": 1,
}


def run(sessions, seed, folder, at_once=1):
    rng, faults, started = random.Random(seed), Counter(), []
    with (
        Mosquitto(GUARDED) as broker,
        Subscriber(broker.port) as back_end,
        Subscriber(broker.port) as operator,
        ThreadPoolExecutor(at_once) as callers,
    ):
        relay = Relay(broker.port)
        if at_once == 1:
            device = Device(relay.url, folder, "--input", DATA / "alert.opus")
        else:
            device = Server(folder, "--broker", relay.url, "--device-id", "kiosk-1")
        with device:
            for index in range(sessions // at_once):
                if at_once == 1:
                    calls, subject = [], f"subject-{index}"
                    started.append(insist(operator, "start", consent=True, replace=True, subject=subject))
                else:
                    calls = open_calls(callers, device, at_once, started, rng)
                # Each fault comes at least once, and a third of the time another joins it.
                chosen = list(FAULTS)[index : index + 1] or rng.choices(list(FAULTS), FAULTS.values())
                chosen += rng.choices(list(FAULTS), FAULTS.values(), k=rng.random() < 1 / 3)
                faults.update(set(chosen))
                time.sleep(rng.uniform(0, 1) if at_once == 1 else rng.uniform(2, 5))
                with inflict(chosen, broker, relay, device, back_end):
                    time.sleep(rng.uniform(1, 2.5))
                for session in started[-at_once:]:
                    if rng.random() < 0.05:
                        insist(operator, "withdraw", session=session)
                for finished in calls:
                    finished.result()
                if len(started) % 20 == 0:
                    print(f"{len(started)} of {sessions} sessions", flush=True)
            with suppress(AssertionError):
                eventually(lambda: tally(started, back_end)["lost"] == 0)
            device.stop()
        return tally(started, back_end) | {"subjects left on disk": device.stored.count(b"subject-")}, faults


def open_calls(callers, server, count, started, rng):
    """Return once all are open. Each caller then says the statement in real time, and hangs up."""
    pcm, first = (load_audio(DATA / "alert.opus") * 32767).astype("<i2").tobytes(), len(started)
    calls = [
        callers.submit(asyncio.run, call(server, f"subject-{first + n}", started, pcm, rng.uniform(0, 3)))
        for n in range(count)
    ]
    eventually(lambda: len(started) == first + count)
    return calls


async def call(server, subject, started, pcm, silence_s):
    options = {"url": server.url, "token": API_TOKEN, "subject": subject}
    sound, tenth = bytes(2 * round(silence_s * RATE)) + pcm + bytes(2 * RATE), 2 * RATE // 10
    while True:  # a server whose disk was full may still refuse
        with suppress(client.Refused):
            async with client.connect(consent=True, **options) as session:
                started.append(session.id)
                with suppress(client.LowtideError):  # a fault has ended it
                    for at in range(0, len(sound), tenth):
                        await asyncio.gather(session.hear(sound[at : at + tenth]), asyncio.sleep(0.1))
                    await session.end()
                return
        await asyncio.sleep(0.2)


@contextmanager
def inflict(faults, broker, relay, device, back_end):
    if "half-dead link" in faults:
        relay.half_die()
    if "publishes refused" in faults:
        broker.refuse("risk", "alert")
    if "subscriber down" in faults:
        back_end.__exit__()
    if "disk full" in faults:
        device.fail_writes()
    if "broker down" in faults:
        broker.stop()
    yield
    if "kill -9" in faults:
        device.kill()
        device.start()
    if "broker down" in faults:
        broker.start()
    device.fail_writes(False)
    if "subscriber down" in faults:
        back_end.__enter__()
    if "publishes refused" in faults:
        broker.refuse()


def insist(operator, action, **fields):
    """Repeat a command until it is answered, and send a new one until it succeeds."""

    def attempt():
        operator.send(json.dumps(command))
        time.sleep(0.15)
        return operator.got("reply", id=command["id"])

    while True:
        command = {"id": str(uuid.uuid4()), "action": action} | fields
        if (reply := eventually(attempt)[0])["ok"]:
            return reply["session"]


def tally(started, subscriber):
    received = subscriber.got("risk") + subscriber.got("alert")
    events, counts = {}, Counter()
    for message in received:
        counts["conflicting"] += events.setdefault(message["event_id"], message) != message
    by_session = defaultdict(list)
    for message in events.values():
        by_session[message["session"], message["type"]].append(message)
    for session in {*started, *(session for session, _ in by_session)}:
        risks, alerts = by_session[session, "risk"], by_session[session, "alert"]
        numbers = [risk["seq"] for risk in risks]
        finals = [risk for risk in risks if risk["final"] and risk["seq"] != WITHDRAWN_SEQ]
        counts["lost"] += not any(risk["final"] for risk in risks)
        counts["lost"] += max(0, max((risk["alerts"] for risk in risks), default=0) - len(alerts))
        counts["conflicting"] += (
            len(own := [n for n in numbers if n != WITHDRAWN_SEQ]) - len(set(own)) + max(0, len(finals) - 1)
        )
        counts["conflicting"] += any(final["seq"] < n < WITHDRAWN_SEQ for final in finals for n in numbers)
        counts["out of order"] += numbers != sorted(numbers)
        counts["alerts"] += len(alerts)
    return {
        "sessions": len(started),
        "messages": len(events),
        "repeats": len(received) - len(events),
        **counts,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures, inflicted = run(arguments.sessions, arguments.seed, Path(scratch), arguments.at_once)
    print(json.dumps(figures | {"faults": inflicted}, indent=2))
    raise SystemExit(bool(figures["lost"] or figures["conflicting"]))
