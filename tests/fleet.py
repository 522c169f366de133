"""A simulated fleet into PostgreSQL through two collectors, one of which is killed midway and restarted.

python tests/fleet.py --devices 1000 --rate 500 --seconds 60
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from lowtide.backend.storage import database as tables
from lowtide.protocol.messages import WITHDRAWN_SEQ
from rig import LOWTIDE, PATIENCE_S, Collector, Mosquitto, Postgres, Subscriber, eventually


def run(url, folder, devices, rate, seconds):
    with (
        Mosquitto() as broker,
        Subscriber(broker.port) as witness,
        Collector(broker.url, url, folder, "--share", "--collector-id", "a") as victim,
        Collector(broker.url, url, folder, "--share", "--collector-id", "b"),
    ):
        load = ("--devices", str(devices), "--rate", str(rate), "--seconds", str(seconds))
        with subprocess.Popen(
            [LOWTIDE, "simulate", "--broker", broker.url, *load], stdout=subprocess.PIPE
        ) as fleet:
            eventually(lambda: witness.count)
            began = time.monotonic()
            time.sleep(seconds / 2)
            victim.kill()
            time.sleep(seconds / 10)
            victim.start()
            sent = sum(map(int, fleet.stdout.read().decode().partition(" in ")[0].split()[1::2]))
        ended = time.monotonic()
        eventually(lambda: witness.count >= sent)
        database, owed = tables.Database(url, create=False), facts_sent(witness)
        deadline = time.monotonic() + PATIENCE_S
        # One reading: a collector that is still catching up can put an older status back for a moment.
        while not owed <= (stored := facts_stored(database)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return {
            "sent": sent,
            "messages a second": round(sent / (ended - began)),
            "seconds to catch up and be counted": round(time.monotonic() - ended, 1),
            "lost": len(owed - stored),
            "stored but withdrawn or never sent": len(stored - owed),
        }


def facts_sent(witness):
    withdrawn = {risk["session"] for risk in witness.got("risk", seq=WITHDRAWN_SEQ)}
    return {
        *((risk["session"], risk["seq"]) for risk in witness.got("risk") if risk["session"] not in withdrawn),
        *(
            (q["session"], "phq8", q["total"])
            for q in witness.got("questionnaire")
            if q["session"] not in withdrawn
        ),
        *((session, WITHDRAWN_SEQ) for session in withdrawn),
        *(alert["event_id"] for alert in witness.got("alert")),
        *((status["device"], "offline") for status in witness.got("status", state="offline")),
    }


def facts_stored(database):
    with database.transaction() as connection:
        updates, sessions, alerts, devices = (
            connection.execute(table.select()).all()
            for table in (tables.updates, tables.sessions, tables.alerts, tables.devices)
        )
    return {
        *((row.session, row.seq) for row in (*updates, *sessions)),
        *((row.session, "phq8", row.phq8) for row in sessions if row.phq8 is not None),
        *(row.event_id for row in alerts),
        *((row.device, json.loads(row.body)["state"]) for row in devices),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in (("--devices", 1000), ("--rate", 500), ("--seconds", 60)):
        parser.add_argument(name, type=int, default=default)
    with Postgres() as postgres, tempfile.TemporaryDirectory() as scratch:
        figures = run(postgres.new_database(), Path(scratch), **vars(parser.parse_args()))
    print(json.dumps(figures, indent=2))
    raise SystemExit(figures["lost"] > 0)
