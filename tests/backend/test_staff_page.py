"""The staff page in Chromium. One collector serves all these tests, and published messages feed it."""

import json
from datetime import timedelta

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from lowtide.backend.storage import accounts
from lowtide.backend.storage import database as tables
from lowtide.protocol.levels import Anxiety, Details, VoiceMeasures, level_of
from lowtide.protocol.messages import Alert, Consent, ModelInfo, Risk, check_in_code, new_id, now, topic
from rig import STAFF_PASSWORD, Collector, Mosquitto, Subscriber, Webhook, eventually, free_port

NURSE, PASSWORD = "Nurse Okafor", "her own phrase"
SIZES = {"desktop": (1280, 800), "tablet": (768, 1024), "phone": (360, 740)}


class Site:
    def __init__(self, broker, devices, webhook, folder):
        port, url = free_port(), f"sqlite:///{folder}/fleet.sqlite3"
        self.broker, self.devices, self.webhook, self.url = (
            broker,
            devices,
            webhook,
            f"http://127.0.0.1:{port}",
        )
        self.database = tables.Database(url, create=True)
        accounts.save(self.database, "Test", NURSE, PASSWORD, admin=True)
        (notify := folder / "notify.txt").write_text(f"\ufeff# The duty pager\r\n{webhook.url} \r\n")
        options = ("--port", port, "--notify-file", notify, "--notify-repeat-s", 1)
        self.collector = Collector(broker.url, url, folder, *options)
        self.api = httpx.Client(base_url=self.url, headers={"X-Lowtide": "1"}, trust_env=False, timeout=60)

    def send(self, device, leaf, **fields):
        self.devices.client.publish(topic(device, leaf), json.dumps(fields), qos=1)

    def publish(self, *messages):
        for message in messages:
            self.devices.client.publish(topic(message.device, message.type), message.model_dump_json(), qos=1)

    def visit(self, subject, score=0.8, phq8=None, ago=timedelta(), model="default-1", **fields):
        device, session, details = fields.pop("device", "kiosk-1"), new_id(), fields.pop("details", None)
        for seq, share in enumerate((0.7, 0.85, 1), 1):
            risk = Risk(
                **{"device": device, "session": session, "subject": subject, "time": now() - ago, "seq": seq},
                **{"final": share == 1, "ended_by": "stop" if share == 1 else None, "details": details},
                **{
                    "level": level_of(score, (0.4, 0.6)),
                    "score": score and score * share,
                    "window_score": None,
                },
                **{"reasons": () if score else ("off_topic",), "speech_s": 15 * seq, "utterances": seq},
                **{"audio_end_s": None, "alerts": 0, "consent": Consent(source="kiosk")},
                model=ModelInfo(id=model, thresholds=(0.4, 0.6), validated_on=None),
            )
            self.publish(risk)
        if phq8 is not None:
            self.publish(risk.questionnaire(phq8))
        return risk

    def alert(self, risk):
        self.publish(
            alert := Alert(**risk.model_dump(include={"device", "session", "subject"}), audio_end_s=1)
        )
        return alert

    def execute(self, statement):
        with self.database.transaction() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def audited(self, risk):
        entries = self.execute("SELECT name, action, target FROM lowtide_audit_log")
        return [action for name, action, target in entries if name == NURSE and risk.session in target]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Mosquitto() as broker, Subscriber(broker.port) as devices, Webhook() as webhook:
        site = Site(broker, devices, webhook, tmp_path_factory.mktemp("site"))
        with site.collector:
            site.api.post("/login", json={"name": NURSE, "password": PASSWORD}).raise_for_status()
            eventually(lambda: site.execute("SELECT * FROM lowtide_gaps"))
            yield site


@pytest.fixture
def site(running, page):
    """Empty, and signed in to on `page`."""
    running.webhook.status = 200
    for table in ("sessions", "set_aside", "alerts", "devices", "commands", "gaps"):
        running.execute(f"DELETE FROM lowtide_{table}")
    running.execute("UPDATE lowtide_notifiers SET fault = NULL")
    cookies = running.api.cookies.items()
    page.context.add_cookies([{"name": name, "value": value, "url": running.url} for name, value in cookies])
    page.goto(running.url)
    return running


def press(scope, name):
    scope.get_by_role("button", name=name).click()


def sign_in(page, name, password):
    page.get_by_label("Your name").fill(name)
    page.locator("#login").get_by_label("Password").fill(password)
    press(page, "Sign in")


def open_session(page, risk):
    row = page.locator("#sessions tr", has_text=check_in_code(risk.session))
    row.get_by_role("button").dispatch_event("click")  # an alert could move it between press and release
    expect(page.locator("#detail")).to_contain_text(risk.session)


def assert_usable(page):
    results = Axe().run(page)
    assert not results.violations_count, results.generate_report()
    too_wide = (
        "nodes => nodes.filter(n => n.scrollWidth > n.clientWidth + 1).map(n => n.outerHTML.slice(0, 99))"
    )
    assert page.locator("html, .view, .card, td, #alerts, dialog").evaluate_all(too_wide) == []


def symptoms(worry, **states):
    voice = VoiceMeasures(96, 0.31, 2.4, 3.1)
    return Details(Anxiety(level_of(worry, (0.4, 0.6)), worry), Details().symptoms | states, None, voice)


def test_staff_see_why_and_see_the_visits_before_at_any_size(site, page, screenshot):
    for days, score, phq8, model in (
        (84, 0.3, 4, "default-0"),
        (56, 0.45, None, "default-0"),
        (28, 0.52, 9, "default-1"),
    ):
        before = symptoms(0.2, mood="present", interest="absent", sleep="absent", energy="absent")
        site.visit("p-1042", score, phq8, timedelta(days=days), model, details=before)
    others = ((0.2, 3), (0.25, 19), (0.5, 8), (None, None), (0.15, 1), (0.7, 12))
    for number, (score, phq8) in enumerate(others, 1):
        site.visit(
            f"p-{977 + 31 * number}",
            score,
            phq8,
            timedelta(minutes=17 * number),
            device=f"kiosk-{number % 2 + 1}",
        )
    details = symptoms(0.7, mood="present", interest="present", sleep="explained", energy="absent")
    risk = site.visit("p-1042", 0.84, 17, details=details)
    site.alert(risk)
    site.send("kiosk-1", "status", state="idle")
    open_session(page, risk)
    for label, cells in {
        "PHQ-8": ["17 · Moderately severe", "9 · Mild"],
        "Anxiety risk": ["Elevated", "Lower"],
        "Loss of interest": ["Yes", "No"],
        "Sleep problems": ["Other cause", "No"],
    }.items():
        expect(page.locator("#detail tr", has_text=label).locator("td")).to_have_text(cells)
    for text in ("Depression risk: elevated", "Today, ", "Not acknowledged", "not validated"):
        expect(page.locator("#detail")).to_contain_text(text)
    expect(page.get_by_role("button", name="Acknowledge")).to_be_enabled()
    screenshot("staff")
    press(page, "All visits")
    expect(page.locator("#person svg").first.locator("circle")).to_have_count(4)
    expect(page.locator("#person svg").first.locator("polyline")).to_have_count(2)
    expect(page.locator("#person svg").first).to_contain_text("New model")
    assert {"view_session", "view_person"} == set(site.audited(risk))

    long = site.visit("<img src=x>" + "W" * 89, device="d" * 64)
    site.alert(long)
    site.send(long.device, "status", state="idle")
    for name, (width, height) in SIZES.items():
        page.set_viewport_size({"width": width, "height": height})
        page.locator("#tabs").get_by_role("button", name="Worklist").click()
        expect(page.locator("#sessions")).to_contain_text(long.subject)
        assert_usable(page)
        open_session(page, long)
        expect(page.locator("#detail h2")).to_be_in_viewport()
        assert_usable(page)
        if name == "phone":
            press(page, "All visits")
            expect(page.locator("#person")).to_contain_text("1 visit")
            assert_usable(page)
            for tab, text in (("Devices", "Ready for a person"), ("Staff", "Audit log")):
                press(page.locator("#tabs"), tab)
                expect(page.locator(".view:visible")).to_contain_text(text)
                assert_usable(page)
    assert page.locator("img").count() == 0


def test_after_an_outage_the_newest_is_on_top_and_all_can_be_found_and_exported(site, page):
    risks = [
        site.visit(f"Zoë-{n:03}", ago=timedelta(hours=n), device=f"kiosk-{n % 2}") for n in range(149, -1, -1)
    ]
    names = page.locator("#sessions button")
    for first in (0, 50, 100):
        expect(names).to_have_text([f"Zoë-{n:03}" for n in range(first, first + 50)])
        if first < 100:
            press(page, "Older")
    expect(page.get_by_role("button", name="Older")).to_be_disabled()
    page.get_by_label("Search").fill(check_in_code(risks[0].session).lower())
    expect(names).to_have_text(["Zoë-149"])
    page.get_by_label("Search").fill("ZOË-00")
    page.get_by_role("combobox", name="Device").select_option("kiosk-1")
    expect(names).to_have_text([f"Zoë-00{n}" for n in (1, 3, 5, 7, 9)])
    with page.expect_download() as download:
        press(page, "Export CSV")
    text = download.value.path().read_text(encoding="utf-8")
    assert (text[0], text.count("Zoë"), text.count("Zoë-00")) == ("\ufeff", 5, 5)
    assert site.execute("SELECT target FROM lowtide_audit_log WHERE target LIKE 'excel%'") == [
        ("excel: a search, device kiosk-1",)
    ]
    page.get_by_label("To", exact=True).fill("2001-01-01")
    expect(page.get_by_text("No session matches")).to_be_visible()


def test_a_large_fhir_export_is_downloaded_as_a_batch_on_each_line(site, page):
    def download(sessions):
        eventually(lambda: len(site.execute("SELECT 1 FROM lowtide_sessions")) == sessions)
        with page.expect_download() as begun:
            press(page, "Export FHIR")
        lines = begun.value.path().read_text().splitlines()
        return begun.value.suggested_filename, [len(json.loads(line)["entry"]) for line in lines]

    risk = site.visit("p-1")
    assert download(1) == ("lowtide.json", [1])
    site.publish(*(risk.model_copy(update={"session": new_id()}) for _ in range(501)))
    assert download(502) == ("lowtide.ndjson", [500, 2])


def test_a_withdrawal_erases_here_at_once_and_on_the_device_when_it_returns(site, page):
    site.send("kiosk-1", "status", state="offline")
    site.alert(risk := site.visit("p-leaving", phq8=17, details=symptoms(0.7, mood="present")))
    open_session(page, risk)
    expect(page.locator("#detail")).to_contain_text("Not acknowledged")
    press(page, "Withdraw and erase")
    expect(page.locator("#dialog")).to_contain_text("alert stays, with the subject p-leaving")
    assert_usable(page)
    press(page.locator("#dialog"), "Erase")
    for text in ("are erased here", "alert stays, with the subject p-leaving", "has not erased its copy"):
        expect(page.locator("#detail")).to_contain_text(text)
    ((body, *others),) = site.execute("SELECT body, phq8, subject_key FROM lowtide_sessions")
    assert [*others, *map(json.loads(body).get, ("subject", "score", "details"))] == [None] * 5
    assert "erase" in site.audited(risk)

    site.collector.kill()
    site.collector.start()
    assert not site.devices.got("command", session=risk.session)
    site.send("kiosk-1", "status", state="idle")
    command = site.devices.wait("command", action="withdraw", session=risk.session)
    site.send("kiosk-1", "reply", id=command["id"], ok=False, detail="Check the disk.")
    expect(page.locator("#detail")).to_contain_text("Check the disk.")
    site.execute("UPDATE lowtide_commands SET due = created WHERE due IS NOT NULL")
    eventually(lambda: len(site.devices.got("command", **command)) >= 2)
    site.send("kiosk-1", "reply", id=command["id"], ok=True)
    expect(page.locator("#detail")).to_contain_text("The device has erased its copy too")
    assert site.execute("SELECT due FROM lowtide_commands") == [(None,)]


def test_a_click_meant_for_an_alert_that_has_gone_or_moved_does_nothing(site, page):
    first, second = (site.alert(site.visit(subject)) for subject in ("p-first", "p-second"))
    rows = page.locator("#alerts li.open")
    expect(rows).to_have_count(2)
    aim = rows.first.get_by_role("button", name="Acknowledge")
    expect(aim).to_be_enabled()
    aim.hover()
    taken, other = (first, second) if "p-first" in rows.first.inner_text() else (second, first)
    site.api.post("/api/acknowledge", params={"device": "kiosk-1", "event_id": taken.event_id})
    expect(page.locator("#alerts li").first).to_contain_text(f"Acknowledged by {NURSE}")
    page.wait_for_timeout(6000)  # longer than a row stays when nobody points at it
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#alerts li")).to_have_count(2)

    # A finger has no hover: it lands just as the next alert moves up.
    page.evaluate("""() => new MutationObserver(() => document.querySelector('#alerts .acknowledge').click())
        .observe(document.getElementById('alerts'), {childList: true})""")
    page.mouse.move(0, 700)
    expect(page.locator("#alerts li")).to_have_count(1)
    page.reload()
    expect(rows).to_contain_text(other.subject)
    assert "acknowledge" not in site.audited(other)

    press(rows, "Acknowledge")
    expect(rows).to_have_count(0)
    press(page.locator("#tabs"), "Alerts")
    press(page.locator("#history li", has_text=other.subject), "Reopen")
    expect(rows).to_contain_text(other.subject)
    assert site.audited(other) == ["acknowledge", "reopen"]
    assert_usable(page)


def test_an_alert_rings_without_its_subject_until_acknowledged_and_a_failure_is_shown(site, page):
    site.alert(risk := site.visit("p-private"))
    code = check_in_code(risk.session)
    eventually(lambda: len(site.webhook.about(code)) >= 2)
    assert "p-private" not in str(site.webhook.received)
    site.webhook.status = 500
    expect(page.locator("#banners")).to_contain_text("Notifier 1 (JSON) failed")
    assert "secret-path" not in page.content() + site.collector.log
    site.webhook.status = 200
    expect(page.locator("#banners")).to_be_hidden()
    press(page, "Acknowledge")
    expect(page.locator("#alerts li.open")).to_have_count(0)
    site.alert(later := site.visit("p-later"))
    eventually(lambda: len(site.webhook.about(check_in_code(later.session))) >= 2)
    assert code not in str(site.webhook.about(check_in_code(later.session)))


def test_a_high_phq8_beside_lower_and_a_malformed_alert_stand_out(site, page):
    site.visit("p-calm", 0.2, 3)
    risk = site.visit("p-masking", 0.2, 19)
    row = page.locator("#sessions tr.attention")
    expect(row).to_contain_text("p-masking")
    expect(row.locator(".trouble")).to_have_text("19 · Moderately severe")
    expect(page.locator("#sessions tr", has=page.locator(".lower"))).to_contain_text(["p-calm"])
    expect(row.locator(".lower")).to_have_count(0)
    site.send("kiosk-1", "alert", session=risk.session, subject="p-masking", schema=7)
    expect(page.locator("#alerts li.open")).to_contain_text("Unreadable alert: p-masking at kiosk-1")
    eventually(lambda: site.webhook.about("Unreadable alert at kiosk-1"))
    press(page, "Show session")
    expect(page.locator("#detail")).to_contain_text("Go by their answers")
    assert site.api.get("/api/export", params={"format": "fhir"}).json()["type"] == "batch"


def test_a_kiosk_is_readied_and_its_reply_shown(site, page):
    site.send("kiosk-1", "status", state="idle")
    press(page.locator("#tabs"), "Devices")
    press(page, "Ready for a person")
    for subject, reply, shown in (
        (
            "p-1",
            {"ok": False, "error": "busy", "detail": "Someone is using it."},
            "refused. Someone is using it.",
        ),
        ("p-2", {"ok": True}, "kiosk-1 is ready for p-2"),
    ):
        page.locator("#dialog").get_by_label("Subject").fill(f"{subject} ")
        press(page, "Ready the kiosk")
        command = site.devices.wait("command", action="ready", subject=subject)
        assert command.keys() == {"id", "action", "subject", "expires"}
        site.send("kiosk-1", "reply", id=command["id"], **reply)
        expect(page.locator("#dialog")).to_contain_text(shown)


def test_whatever_holds_alerts_back_shows_as_a_banner(site, page):
    banners = page.locator("#banners")
    site.execute("CREATE TRIGGER full BEFORE INSERT ON lowtide_alerts BEGIN SELECT RAISE(ABORT, 'full'); END")
    site.publish(*(Alert(device="kiosk-1", session="s", audio_end_s=1) for _ in range(20)))
    expect(banners).to_contain_text("cannot write to its database")
    eventually(lambda: site.webhook.about("cannot write to its database"))
    site.execute("DROP TRIGGER full")
    expect(page.locator("#alerts li.open")).to_have_count(20)
    expect(banners).to_be_hidden()
    site.publish(Alert(device="kiosk-2", session="s", audio_end_s=1))
    expect(page.get_by_text("The newest is from kiosk-2")).to_be_in_viewport()

    site.execute("CREATE TRIGGER stuck BEFORE UPDATE ON lowtide_alerts BEGIN SELECT RAISE(ABORT, 'no'); END")
    expect(banners).to_contain_text("cannot ring for alerts")
    site.execute("DROP TRIGGER stuck")

    site.broker.stop()
    expect(banners).to_contain_text("has lost the broker")
    (site.broker.folder / "mosquitto.db").unlink()
    connections = site.devices.connections
    site.broker.start()
    expect(banners).to_contain_text("may be missing. The broker dropped")
    assert_usable(page)
    press(banners, "Noted")
    expect(banners).to_be_hidden()
    eventually(lambda: site.devices.connections > connections)


def test_signing_out_while_the_collector_is_down_hides_everything_for_good(site, page):
    page.context.clear_cookies()
    sign_in(page, NURSE, "not that one")
    expect(page.get_by_text("That name or password is wrong")).to_be_visible()
    assert_usable(page)
    sign_in(page, NURSE, PASSWORD)
    site.alert(risk := site.visit("p-hidden"))
    open_session(page, risk)
    site.collector.kill()
    try:
        expect(page.locator("#banners")).to_contain_text("has lost the collector")
        press(page, "Sign out")
        expect(page.get_by_text("signed out all the same")).to_be_visible()
        assert "p-hidden" not in page.content()
    finally:
        site.collector.start()
    assert page.goto(f"{site.url}/api/overview").status == 401


def test_every_route_needs_a_login_and_accounts_need_an_administrator(running):
    accounts.save(running.database, "Test", "Student", PASSWORD, admin=False)
    paths = running.api.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/api/")]
    assert len(routes) > 15
    with httpx.Client(base_url=running.url, headers={"X-Lowtide": "1"}, trust_env=False, timeout=60) as other:
        assert {other.request(*route).status_code for route in routes} == {401}
        other.post("/login", json={"name": "Student", "password": PASSWORD}).raise_for_status()
        refused = {path for method, path in routes if other.request(method, path).status_code == 403}
        assert refused == {"/api/accounts", "/api/remove-account", "/api/log"}
        del other.headers["X-Lowtide"]
        assert {other.post(path).status_code for method, path in routes if method == "post"} == {403}
        running.api.post("/api/remove-account", json={"name": "student"}).raise_for_status()
        assert other.get("/api/overview").status_code == 401


def test_the_shared_password_lets_the_first_administrator_in(site, page):
    (account,) = site.execute("SELECT * FROM lowtide_accounts")
    site.execute("DELETE FROM lowtide_accounts")
    try:
        page.context.clear_cookies()
        sign_in(page, "Ada", STAFF_PASSWORD)
        press(page.locator("#tabs"), "Staff")
        for name in ("Ada", "Ben"):
            press(page, "Add an account")
            page.locator("#dialog").get_by_label("Name").fill(name)
            page.get_by_label("New password").fill(PASSWORD)
            press(page, "Save")
            expect(page.locator("#account li", has_text=name)).to_be_visible()
            expect(page.get_by_role("heading", name="Signed in as Ada", exact=True)).to_be_visible()
        expect(page.locator("#account tr", has_text="password: Ben")).to_contain_text("Ada")
        press(page, "Sign out")
        sign_in(page, "Ben", STAFF_PASSWORD)
        expect(page.get_by_text("The shared password no longer works")).to_be_visible()
        sign_in(page, "ben", PASSWORD)
        press(page.locator("#tabs"), "Account")
        expect(page.locator("#account h2")).to_have_text(["Signed in as Ben"])
    finally:
        with site.database.transaction() as connection:
            connection.execute(tables.accounts.delete())
            connection.execute(tables.accounts.insert(), account._asdict())
