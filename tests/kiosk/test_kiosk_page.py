"""A person at the kiosk: Chromium shows the page, and speech is played into the virtual microphone."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.kiosk.script import DEFAULT_SCRIPT, Script
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.networks.scorer import OfflineScorer
from rig import DATA, Device, Mosquitto, Room, Subscriber, eventually, free_port


@pytest.fixture(scope="module")
def site(models, tmp_path_factory):
    """A kiosk with an impatient script."""
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    script = shutil.copytree(DEFAULT_SCRIPT.parent, folder / "script") / DEFAULT_SCRIPT.name
    script.write_text("answer_ends_s = 1.5\npatience_s = 15\n" + script.read_text())
    arguments = ("--port", port, "--script", script, "--keep-features")
    with (
        Mosquitto() as broker,
        Subscriber(broker.port) as subscriber,
        Room() as room,
        Device(broker.url, folder, *arguments, command="kiosk", env=room.env) as device,
    ):
        subscriber.wait_state("idle")
        yield f"http://127.0.0.1:{port}/", room, subscriber, device


def press(page, name):
    page.get_by_role("button", name=name).click()


def begin(page, subscriber):
    before = len(subscriber.got("risk", seq=1))
    press(page, "I agree")
    return eventually(lambda: subscriber.got("risk", seq=1)[before:])[0]["session"]


@contextmanager
def begun_and_still_asking(page, subscriber):
    """The first question's sound is held back, so the kiosk goes on asking it until the block ends."""
    held = []
    page.route("**/questions/0", lambda route, _request: held.append(route), times=1)
    session = begin(page, subscriber)
    eventually(lambda: page.title() and held)  # Playwright calls back only while it is being asked something
    yield session
    held[0].continue_()


def await_turn(page, question):
    expect(page.locator("#question-text")).to_contain_text(question)
    expect(page.get_by_text("I am listening")).to_be_visible()


def test_a_whole_check_in_then_a_withdrawal(site, page, speech, screenshot):
    url, room, subscriber, device = site
    page.goto(url)
    expect(page.locator("#keep")).not_to_be_checked()
    screenshot("kiosk-consent")
    assert not room.recorded
    page.locator("#keep").check()
    with begun_and_still_asking(page, subscriber) as session:
        expect(page.get_by_text("Please wait for the question")).to_be_visible()
        room.assert_released()

    for question, start, end in (
        ("mood", 10, 14.2),
        ("sleep", 14.8, 18.8),
        ("energy", 19.4, 23),
        ("enjoy", 23.7, 28.8),
    ):
        await_turn(page, question)
        if question == "sleep":
            screenshot("kiosk")
        room.play(speech[int(start * RATE) : int(end * RATE)])
    expect(page.get_by_text("Questionnaire: 1 of 8")).to_be_visible()
    screenshot("kiosk-phq8")
    room.assert_released()
    press(page, "Not at all")
    press(page, "Back")
    for _ in range(8):
        press(page, "More than half")
    expect(page.get_by_text("Thank you for taking the time")).to_be_visible()
    assert not re.search(r"\d|elevated", page.locator("body").inner_text())

    final = subscriber.wait("risk", session=session, final=True)
    assert (final["level"], final["utterances"], final["consent"]) == (
        "elevated",
        4,
        {"source": "kiosk", "version": "1"},
    )
    assert subscriber.wait("questionnaire", session=session)["total"] == 16

    bundle = Bundle.open(DEFAULT_BUNDLE)
    (kept,) = FeatureExtractor(Settings(), bundle).sessions(read_corpus(device.state_dir).visits, "")
    assert kept.visit.severity == 16
    assert OfflineScorer.of(bundle).predict(kept.turns).assessment.score == pytest.approx(
        final["score"], abs=0.01
    )
    assert b"garden" not in device.stored

    press(page, "Withdraw")
    subscriber.wait("risk", session=session, ended_by="withdrawn")
    assert not list((device.state_dir / "kept").iterdir())
    press(page, "Finish")
    expect(page.get_by_role("button", name="I agree")).to_be_visible()
    expect(page.locator("#keep")).not_to_be_checked()


def test_an_alert_shows_the_contacts_and_little_speech_brings_a_follow_up(site, page, screenshot):
    url, room, subscriber, device = site
    page.goto(url)
    session = begin(page, subscriber)
    await_turn(page, "mood")
    room.play(load_audio(DATA / "alert.opus"))
    expect(page.get_by_text("Call or text 988")).to_be_visible()
    screenshot("kiosk-crisis")
    subscriber.wait("alert", session=session)
    for question in ("sleep", "energy", "enjoy", "a little more", "yesterday"):
        await_turn(page, question)
        press(page, "Next question")
    for _ in range(8):
        press(page, "Not at all")
    assert subscriber.wait("questionnaire", session=session)["total"] == 0
    assert not list(device.state_dir.glob("kept/*"))
    expect(page.get_by_text("Call or text 988")).to_be_visible()
    press(page, "Finish")
    expect(page.get_by_text("Call or text 988")).to_be_hidden()


@pytest.mark.parametrize(
    "leave", [lambda page: page.reload(), lambda page: press(page, "Stop"), lambda page: None]
)
def test_reloading_stopping_or_walking_away_closes_the_microphone(site, page, leave):
    url, room, subscriber, _ = site
    page.goto(url)
    session = begin(page, subscriber)
    await_turn(page, "mood")
    assert room.recorded
    leave(page)
    assert subscriber.wait("risk", session=session, final=True)["ended_by"] == "stop"
    room.assert_released()


def test_a_pause_from_staff_during_a_question_is_not_undone(site, page):
    url, room, subscriber, _ = site
    page.goto(url)
    with begun_and_still_asking(page, subscriber) as session:
        assert subscriber.command("pause", session=session)["ok"]
        subscriber.wait_state("paused")
        listened = len(subscriber.got("status", state="listening"))
    expect(page.get_by_text("Thank you for taking the time")).to_be_visible()
    subscriber.wait_state("idle")
    assert len(subscriber.got("status", state="listening")) == listened
    assert not room.recorded


def test_the_page_admits_to_a_session_that_is_not_its_own(site, page):
    url, _, subscriber, _ = site
    page.goto(url)
    expect(page.get_by_text("The microphone is off")).to_be_visible()
    session = subscriber.command("start", consent=True)["session"]
    expect(page.get_by_text("The microphone is on")).to_be_visible()
    subscriber.command("stop", session=session)


def test_whoever_leaves_at_the_last_question_leaves_no_questionnaire(site, page):
    url, _, subscriber, _ = site
    page.goto(url)
    begin(page, subscriber)
    for question in ("mood", "sleep", "energy", "enjoy", "a little more"):
        await_turn(page, question)
        press(page, "Next question")
    expect(page.locator("#closing:visible, #phq8:visible")).to_have_id("closing")


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("phq8", "phq9", "phq9"),
        ('"Call or text 988"', "+4930123", "in quotes"),
        ("mood.opus", "gone.opus", "gone.opus"),
    ],
)
def test_a_mistake_in_the_script_is_named(old, new, phrase, tmp_path):
    script = shutil.copytree(DEFAULT_SCRIPT.parent, tmp_path / "script") / DEFAULT_SCRIPT.name
    script.write_text(script.read_text().replace(old, new))
    with pytest.raises(LowtideError, match=phrase):
        Script.read(script)
