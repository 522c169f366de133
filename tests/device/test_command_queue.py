import pytest

from lowtide import inbox as module
from lowtide.device.commands.queue import COMMANDS_AT_ONCE, COMMANDS_PER_S, CommandQueue
from lowtide.protocol.messages import Reply

FLOOD = 10 * COMMANDS_AT_ONCE


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


def refusal(error):
    return Reply(id=None, ok=False, error=error)


def test_commands_are_admitted_at_the_stated_rate(clock):
    inbox = CommandQueue()
    assert sum(inbox.offer(print, urgent=False) for _ in range(FLOOD)) == COMMANDS_AT_ONCE
    clock.now += 1
    assert sum(inbox.offer(print, urgent=False) for _ in range(FLOOD)) == COMMANDS_PER_S


def test_garbage_neither_silences_busy_nor_keeps_commands_out(clock):
    inbox = CommandQueue()
    for _ in range(FLOOD):
        inbox.refuse(refusal("invalid"))
    for _ in range(FLOOD):
        if not inbox.offer(print, urgent=False):
            inbox.refuse(refusal("busy"))
    refusals, job = inbox.take(0)
    assert [reply.error for reply in refusals] == ["invalid"] * COMMANDS_AT_ONCE + ["busy"] * COMMANDS_AT_ONCE
    assert job is print


def test_a_stop_overtakes_a_flood_that_has_gone_on_for_long(clock):
    inbox = CommandQueue()
    for _ in range(FLOOD):
        clock.now += 1
        inbox.offer(print, urgent=False)
        inbox.refuse(refusal("invalid"))
    assert inbox.offer(lambda: "stopped", urgent=True)
    refusals, job = inbox.take(0)
    assert job() == "stopped"
    assert len(refusals) < FLOOD
