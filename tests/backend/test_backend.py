"""The collector, on SQLite and on a real PostgreSQL; its exports; and the staff page."""

import csv
import io
import json
import random
import threading
import time
from contextlib import suppress
from dataclasses import replace

import httpx
import pytest
import sqlalchemy as sql
from fastapi import HTTPException
from fhir.resources.R4B.bundle import Bundle
from playwright.sync_api import expect

import fleet
from lowtide.backend.export import as_csv, as_fhir
from lowtide.backend.parser import DeadLetter, parse_packet
from lowtide.backend.staff.login import Logins
from lowtide.backend.storage import database as tables
from lowtide.backend.storage.database import Database
from lowtide.backend.storage.repository import record
from lowtide.device.sessions.session import Session
from lowtide.errors import LowtideError
from lowtide.features.turn import Turn
from lowtide.pipeline import Event
from lowtide.protocol.levels import Assessment
from lowtide.protocol.messages import DOCTOR, Alert, Consent, ModelInfo, topic
from rig import (
    STAFF_PASSWORD,
    Collector,
    Mosquitto,
    Postgres,
    Relay,
    Subscriber,
    assert_one_line,
    eventually,
    free_port,
    lowtide,
)

SCORED = Assessment("elevated", 0.7319, 0.7, (), 20.0, 4, 25.0)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/fleet.sqlite3"
    return request.getfixturevalue("postgres").new_database()


def conversation(subject, validated_on=None, assessment=SCORED):
    model = ModelInfo(id="default-1", thresholds=(0.4, 0.6), validated_on=validated_on)
    session = Session("kiosk-1", model, Consent(source="test"), subject)
    events = [Event(Turn("", True, 5, (), end_s=25.0), assessment, self_harm) for self_harm in (False, True)]
    messages = [session.begin(), *session.report(events), final := session.end("stop", assessment)]
    return session, [*messages, final.questionnaire(17)]


def dump(database, *names):
    with database.transaction() as connection:
        return [row for name in names for row in connection.execute(getattr(tables, name).select())]


def exported(database):
    return {row["session"]: row for row in csv.DictReader(io.StringIO("".join(as_csv(database))))}


def publish(subscriber, *messages):
    for message in messages:
        subscriber.client.publish(
            topic(message.device, message.type), message.model_dump_json(), qos=1
        ).wait_for_publish()


def test_details_are_kept_until_a_withdrawal_and_may_be_missing(url):
    database, session = Database(url, create=True), conversation("gone")[0]
    told = session.provisional_final().model_copy(update={"details": SCORED.details})

    def stored_after(risk, **options):
        record(database, [parse_packet(topic("kiosk-1", "risk"), risk.model_dump_json(**options).encode())])
        assert not dump(database, "dead_letters")
        return str(dump(database, "sessions", "updates"))

    assert "0.7319" in stored_after(told.model_copy(update={"seq": 1}), exclude={"details"})
    assert "not_discussed" in stored_after(told)
    withdrawal = session.withdrawal().model_copy(update={"details": SCORED.details})
    assert "not_discussed" not in stored_after(withdrawal)


def test_order_and_repeats_change_nothing_and_a_withdrawal_is_for_good(url, tmp_path):
    database, rng, expected = Database(url, create=True), random.Random(0), {}
    for _ in range(12):
        (kept, first), (gone, second) = (
            conversation("kept"),
            conversation("gone", assessment=replace(SCORED, score=0.8642)),
        )
        garbled = parse_packet(topic("kiosk-1", "risk"), second[1].model_dump_json().encode()[:-1])
        messages = 2 * [*first, *second, garbled, gone.withdrawal()]
        rng.shuffle(messages)
        while messages:
            size = rng.randrange(1, 6)
            record(database, messages[:size])
            del messages[:size]
        expected |= {kept.id: ("kept", "4", "0.7319", "17"), gone.id: ("", "2147483647", "", "")}
    rows = exported(database)
    assert {
        id: (row["subject"], row["seq"], row["score"], row["phq8"]) for id, row in rows.items()
    } == expected
    assert len(dump(database, "alerts")) == 24
    assert len(dump(database, "updates")) == 12 * 4
    assert "0.8642" not in str(dump(database, "sessions", "updates", "dead_letters"))
    assert not any(b"0.8642" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"device": "kiosk-2"},
        {"seq": "3"},
        {"seq": 2**40},
        {"score": 1.5},
        {"score": None},
        {"subject": "a\0b"},
        {"time": "0001-01-01T00:00:00+14:00"},
        {"schema": 2},
        {"padding": "x" * 70_000},
    ],
)
def test_a_malformed_message_is_a_dead_letter(change):
    final = conversation("a")[1][-2]
    assert parse_packet("lowtide/v1/kiosk-1/risk", final.model_dump_json().encode()).seq == 4
    wrong = json.dumps(final.model_dump(mode="json") | change).encode()
    assert isinstance(parse_packet("lowtide/v1/kiosk-1/risk", wrong), DeadLetter)


def test_what_is_sent_while_the_collector_is_dead_arrives(url, mosquitto, subscriber, tmp_path):
    session, messages = conversation("p-17")
    with Collector(mosquitto.url, url, tmp_path) as collector:
        collector.kill()
        for leaf, junk in (("risk", b"\xff\0"), ("alert", b"{}"), ("status", b"[" * 5000)):
            subscriber.client.publish(topic("kiosk-1", leaf), junk, qos=1)
        publish(subscriber, *messages)
        collector.start()
        database = Database(url, create=False)
        eventually(lambda: exported(database).get(session.id, {}).get("phq8"))
        assert len(dump(database, "dead_letters")) == 3
        assert collector.stop() == 0
    assert "p-17" in lowtide("export", "--database", url, "--format", "csv").stdout


def test_nothing_is_acknowledged_while_the_database_is_down(postgres, mosquitto, subscriber, tmp_path):
    url, (session, messages) = postgres.new_database(), conversation("p-17")
    with Collector(mosquitto.url, url, tmp_path) as collector:
        postgres.kill()
        publish(subscriber, *messages)
        eventually(lambda: "Messages wait at the broker" in collector.log)
        collector.kill()
        postgres.start()
        collector.start()
        database = Database(url, create=False)
        eventually(lambda: len(dump(database, "updates")) == 4)
    assert exported(database)[session.id]["final"] == "true"


def test_a_gap_is_recorded_when_the_broker_kept_no_queue_and_only_then(url, mosquitto, subscriber, tmp_path):
    def gaps_after_running(*arguments):
        session, messages = conversation("p-17")
        with Collector(mosquitto.url, url, tmp_path, *arguments) as collector:
            database = Database(url, create=False)
            publish(subscriber, messages[2])
            eventually(lambda: session.id in str(dump(database, "alerts")))
            assert collector.stop() == 0
        return sorted(dump(database, "gaps"), key=lambda gap: gap.until)

    (new,) = gaps_after_running()
    assert new.cause == "new_database"
    assert gaps_after_running() == [new]

    ((client_id, _, last_received),) = dump(Database(url, create=False), "collectors")
    with Subscriber(mosquitto.port, client_id=client_id) as twin:
        twin.__exit__()
        twin.client.connect("127.0.0.1", mosquitto.port, clean_start=True)  # which ends the session
        twin.client.loop_start()
        eventually(lambda: twin.connections == 2)
    _, dropped = gaps_after_running()
    assert dropped.cause == "queue_dropped"
    assert new.until <= dropped.since == last_received < dropped.until

    _, _, renamed = gaps_after_running("--share", "--collector-id", "a")
    assert renamed.cause == "new_client_id"
    assert gaps_after_running("--share", "--collector-id", "b") == [new, dropped, renamed]


def status(device, state, second=0):
    return json.dumps({"device": device, "state": state, "time": f"2030-01-01T10:00:{second:02}.000Z"})


def states(database):
    return {row.device: json.loads(row.body)["state"] for row in dump(database, "devices")}


class NothingRetainedForWildcards(Relay):
    """As on AWS: it sets the subscription's option that asks for no retained message."""

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data.replace(b"/+/status\x01", b"/+/status\x21"))


def test_after_a_gap_statuses_are_fetched_where_a_wildcard_gets_none(tmp_path):
    database = Database(url := f"sqlite:///{tmp_path}/fleet.sqlite3", create=True)
    names = [f"kiosk-{number}" for number in range(11)]
    record(database, [parse_packet(topic(name, "status"), status(name, "idle").encode()) for name in names])
    with Mosquitto() as broker, Subscriber(broker.port) as devices:
        for name in [*names, "never-seen"]:
            devices.client.publish(topic(name, "status"), status(name, "offline"), 1, True).wait_for_publish()
        with Collector(NothingRetainedForWildcards(broker.port).url, url, tmp_path):
            eventually(lambda: states(database) == dict.fromkeys(names, "offline"))


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (("idle", 11), ("listening", 10), "idle"),  # out of order
        (("offline", 11), ("idle", 10), "offline"),
        (("idle", 11), ("offline", 10), "offline"),  # a last will
        (("idle", 59), ("listening", 0), "listening"),  # the clock was set back
        (("idle", 10), ("listening", 11), "listening"),
    ],
)
def test_a_status_that_was_overtaken_is_ignored(first, second, shown, together, tmp_path):
    database = Database(f"sqlite:///{tmp_path}/fleet.sqlite3", create=True)
    both = [parse_packet(topic("a", "status"), status("a", *sent).encode()) for sent in (first, second)]
    for batch in [both] if together else [both[:1], both[1:]]:
        record(database, batch)
    assert states(database) == {"a": shown}


def test_a_locked_database_does_not_hold_off_sigterm(url, mosquitto, subscriber, tmp_path):
    port, (session, messages) = free_port(), conversation("p-17")

    def ask_the_page():
        with suppress(httpx.HTTPError):
            httpx.get(f"http://127.0.0.1:{port}/api/overview", trust_env=False, timeout=None)

    lock = "BEGIN EXCLUSIVE" if url.startswith("sqlite") else "LOCK lowtide_sessions, lowtide_logins"
    with Collector(mosquitto.url, url, tmp_path, "--port", port) as collector:
        database = Database(url, create=False)
        with database.transaction() as connection:
            connection.exec_driver_sql(lock)
            publish(subscriber, *messages)
            threading.Thread(target=ask_the_page, daemon=True).start()
            time.sleep(1)
            collector.process.terminate()
            assert collector.process.wait(20) == 0  # SQLite gives up after 30 s, and PostgreSQL never
        collector.start()
        eventually(lambda: exported(database).get(session.id, {}).get("phq8"))


def test_two_collectors_share_a_fleet_and_one_is_killed(postgres, tmp_path):
    figures = fleet.run(postgres.new_database(), tmp_path, devices=30, rate=200, seconds=4)
    assert figures["sent"] > 200
    assert figures["lost"] == 0


def test_exports_keep_text_as_text_and_claim_no_more_than_is_known(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/fleet.sqlite3", create=True)
    assert Bundle.model_validate_json("".join(as_fhir(database))).entry is None
    formula, _ = first = conversation("=1+1;@x")
    others = [conversation("validated", "Harbour clinic"), conversation(None, assessment=Assessment())]
    record(database, [message for _, messages in (first, *others) for message in messages])
    assert exported(database)[formula.id]["subject"] == "'=1+1;'@x"

    text = "".join(as_fhir(database))
    resources = [entry.resource for entry in Bundle.model_validate_json(text).entry]
    assert {(r.status, r.meta.security[0].code) for r in resources} == {("preliminary", "AIAST")}
    predicted = {
        r.subject.identifier.value: r.prediction[0].probabilityDecimal for r in resources if r.prediction
    }
    assert predicted.keys() == {"=1+1;@x", "validated"}
    assert (predicted["=1+1;@x"], float(predicted["validated"])) == (None, 73.2)
    assert "loinc" not in text


def test_a_missing_or_newer_database_is_refused(url, tmp_path):
    assert_one_line(lowtide("export", "--database", url), "collect")
    with Database(url, create=True).transaction() as connection:
        connection.execute(sql.update(tables.about).values(format=99))
    with pytest.raises(LowtideError, match="Upgrade"):
        Database(url, create=True)


def test_staff_sign_in_watch_and_acknowledge(mosquitto, subscriber, page, screenshot, tmp_path):
    port, markup = free_port(), "<img src=x onerror=alert(1)>"
    collector = Collector(mosquitto.url, f"sqlite:///{tmp_path}/fleet.sqlite3", tmp_path, "--port", port)
    with collector:
        for path in ("overview", "export?format=csv", "session?device=a&session=b"):
            assert httpx.get(f"http://127.0.0.1:{port}/api/{path}", trust_env=False).status_code == 401
        lowtide(
            "simulate", "--broker", mosquitto.url, "--devices", 4, "--rate", 200, "--seconds", 1, "--seed", 3
        )
        eventually(lambda: len(subscriber.got("status", state="offline")) == 4)
        statuses = [status | {"state": "idle"} for status in subscriber.got("status", state="offline")[1:]]
        for status in statuses:
            subscriber.client.publish(topic(status["device"], "status"), json.dumps(status), qos=1)
        page.goto(f"http://127.0.0.1:{port}/")
        for password in ("not that one", STAFF_PASSWORD):
            page.get_by_label("Your name").fill("Duty nurse")
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Sign in").click()
            expect(
                page.get_by_text(
                    "Latest sessions" if password == STAFF_PASSWORD else "That password is wrong"
                )
            ).to_be_visible()
        page.locator("#sessions tr", has=page.locator(".elevated")).filter(
            has_text="Finished"
        ).last.get_by_role("button").click()
        expect(page.locator("#detail")).to_contain_text("not validated")
        expect(page.locator("#fleet")).to_contain_text("3 of 4 are well")
        page.locator("#gaps li", has_text="This database is new").get_by_role("button").click()
        expect(page.locator("#gaps li")).to_have_count(0)
        screenshot("staff")

        session, (begun, first, alert, second, *_) = conversation(
            markup, assessment=replace(SCORED, reasons=("poor_audio",))
        )
        publish(subscriber, begun, first, alert)
        banner = page.locator("#alerts li", has_text=markup)
        banner.get_by_role("button", name="Show session").click()
        expect(page.locator("#detail")).to_contain_text("The sound was muted")
        expect(page.locator("#detail circle")).to_have_count(1)
        publish(subscriber, second)
        expect(page.locator("#detail circle")).to_have_count(2)
        assert page.locator("img").count() == 0

        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Withdraw and erase").click()
        assert subscriber.wait("command", action="withdraw")["session"] == session.id
        expect(page.locator("#detail")).to_contain_text("Not erased yet")
        publish(subscriber, session.withdrawal())
        expect(page.locator("#detail")).to_contain_text("The person withdrew")
        expect(page.locator("#detail circle")).to_have_count(0)
        banner.get_by_role("button", name="Acknowledge").click()
        expect(banner).to_have_count(0)
        expect(page.locator("#acknowledged")).to_contain_text("Duty nurse")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert "sim-0001" in download.value.path().read_text()
    expect(page.get_by_text("has lost the collector")).to_be_visible()

    with collector:  # and nobody has to sign in again
        publish(subscriber, *(Alert(device="kiosk-1", session="s", audio_end_s=1) for _ in range(20)))
        expect(page.locator("#alerts li", has_text="Possible self-harm")).to_have_count(20)
        publish(subscriber, Alert(device="kiosk-2", session="s", audio_end_s=1))
        expect(page.get_by_text("The newest is from kiosk-2")).to_be_in_viewport()
        expect(page.get_by_text("has lost the broker")).to_be_hidden()
        mosquitto.stop()
        expect(page.get_by_text("has lost the broker")).to_be_visible()
        expect(page.locator("#gaps li")).to_have_count(0)
        (mosquitto.folder / "mosquitto.db").unlink()
        mosquitto.start()
        expect(page.locator("#gaps")).to_contain_text("may be missing. The broker dropped")

    with collector:  # the broker has a session again, and staff have still to see the gap
        page.reload()
        page.locator("#gaps li", has_text="may be missing").get_by_role("button", name="Noted").click()
        expect(page.locator("#gaps li")).to_have_count(0)


def test_a_login_ends_with_a_logout_or_a_new_password(url):
    database = Database(url, create=True)
    token = Logins(database, "the first").open("Duty nurse", "the first")
    assert Logins(database, "the first").name(token) == "Duty nurse"
    with pytest.raises(HTTPException):
        Logins(database, "the second").name(token)
    Logins(database, "the first").close(token)
    with pytest.raises(HTTPException):
        Logins(database, "the first").name(token)


def test_the_doctors_trial_is_nobodys_session(url):
    database, model = Database(url, create=True), ModelInfo(id="doctor", thresholds=(0, 1), validated_on=None)
    trial, real = (Session("kiosk-1", model, Consent(source=source)) for source in (DOCTOR, "mqtt"))
    record(database, [trial.withdrawal(), real.withdrawal()])
    assert list(exported(database)) == [real.id]
