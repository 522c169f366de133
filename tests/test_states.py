"""The session's state machine, driven at random through commands, sound, time and crashes."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from lowtide import listener
from lowtide.audio import RATE
from lowtide.audio.source import Block, SourceError
from lowtide.control import Control, parse
from lowtide.delivery.outbox import Outbox
from lowtide.delivery.receipts import Receipts
from lowtide.features.kept import KeptFeatures
from lowtide.messages import WITHDRAWN_SEQ


class Switchable:
    backlog_s, is_open, plugged_in, block = 0, False, True, None

    def check(self):
        if not self.plugged_in:
            raise SourceError("Unplugged.")

    def open(self, *, resume):
        self.check()
        self.is_open = True

    def read(self, timeout):
        if self.is_open:
            self.check()
        block, self.block = self.block, None
        return block

    def close(self):
        self.is_open = False


class Device(RuleBasedStateMachine):
    def __init__(self, models):
        super().__init__()
        self.models, self.folder = models, tempfile.TemporaryDirectory()
        self.received, self.sent, self.sessions = defaultdict(list), [], ["unknown"]
        self.boot()

    def boot(self):
        folder, self.source = Path(self.folder.name), Switchable()
        self.outbox, self.receipts = Outbox(folder, 1000), Receipts(folder)
        self.listener = listener.Listener("kiosk-1", self.models, self.source, self.outbox)
        self.control = Control(self.listener, self.receipts, KeptFeatures(folder))

    def send(self, **fields):
        command = parse(json.dumps({"id": str(len(self.sent))} | fields).encode())
        self.sent.append((command, self.control.handle(command, "test")))
        return self.sent[-1][1]

    @rule(consent=st.booleans(), replace=st.booleans())
    def start(self, consent, replace):
        busy = self.listener.session is not None and not replace
        reply = self.send(action="start", consent=consent, replace=replace, silence_s=1.0)
        assert reply.ok == (consent and not busy and self.source.plugged_in)
        self.sessions += [reply.session] * reply.ok

    @rule(action=st.sampled_from(["stop", "pause", "resume", "withdraw"]), back=st.integers(1, 2))
    def act(self, action, back):
        session, current = self.sessions[-back:][0], self.listener.session
        reply = self.send(action=action, session=session)
        assert (reply.error == "unknown_session") == (
            action != "withdraw" and (not current or current.id != session)
        )

    @rule(back=st.integers(1, 5))
    def repeat(self, back):
        for command, reply in self.sent[-back:][:1]:
            before = (self.listener.state, self.listener.session, self.outbox.depth)
            assert self.control.handle(command, "test") == reply
            assert (self.listener.state, self.listener.session, self.outbox.depth) == before

    @rule(lost_s=st.sampled_from([0, 0, 2, listener.LIMIT_S]), last=st.booleans())
    def sound(self, lost_s, last):
        self.source.block = Block(np.zeros(512, np.float32), lost_s * RATE, last)
        listening = self.listener.state == "listening"
        self.listener.step()
        assert not (listening and (lost_s or last) and self.listener.session)

    @rule()
    def wait_out_a_pause(self):
        with mock.patch.object(listener, "PAUSE_S", 0):
            self.listener.step()
        assert self.listener.state != "paused"

    @rule(plugged_in=st.booleans())
    def plug(self, plugged_in):
        self.source.plugged_in = plugged_in

    @rule()
    def crash(self):
        self.outbox.close()
        self.receipts.close()
        self.boot()

    @rule()
    def deliver(self):
        for letter in self.outbox.waiting():
            self.received[letter.session].append(json.loads(letter.body))
            self.outbox.remove(letter)
        self.outbox.settle()

    @invariant()
    def the_microphone_is_open_only_while_listening(self):
        assert self.source.is_open == (self.listener.state == "listening")

    def teardown(self):
        self.crash()
        self.deliver()
        for session in self.sessions[1:]:
            risks = self.received[session]
            own = [risk for risk in risks if risk["seq"] != WITHDRAWN_SEQ]
            assert risks[-1]["final"]
            assert risks[: len(own)] == own
            assert [risk["seq"] for risk in own] == list(range(1, len(own) + 1))
            assert not any(risk["final"] for risk in own[:-1])


def test_every_session_ends_in_one_final(models):
    quick = settings(max_examples=60, stateful_step_count=25, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(lambda: Device(models), settings=quick)
