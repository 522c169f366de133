import pytest

from lowtide.device.commands import queue as module
from lowtide.device.commands.queue import COMMAND_BURST, COMMANDS_PER_S, CommandQueue
from lowtide.protocol.messages import Reply

FLOOD = 10 * COMMAND_BURST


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
    queue = CommandQueue()
    assert sum(queue.offer(print, urgent=False) for _ in range(FLOOD)) == COMMAND_BURST
    clock.now += 1
    assert sum(queue.offer(print, urgent=False) for _ in range(FLOOD)) == COMMANDS_PER_S


def test_garbage_neither_silences_busy_nor_keeps_commands_out(clock):
    queue = CommandQueue()
    for _ in range(FLOOD):
        queue.refuse(refusal("invalid"))
    for _ in range(FLOOD):
        if not queue.offer(print, urgent=False):
            queue.refuse(refusal("busy"))
    refusals, job = queue.take(0)
    assert [reply.error for reply in refusals] == ["invalid"] * COMMAND_BURST + ["busy"] * COMMAND_BURST
    assert job is print


def test_a_stop_overtakes_a_flood_that_has_gone_on_for_long(clock):
    queue = CommandQueue()
    for _ in range(FLOOD):
        clock.now += 1
        queue.offer(print, urgent=False)
        queue.refuse(refusal("invalid"))
    assert queue.offer(lambda: "stopped", urgent=True)
    refusals, job = queue.take(0)
    assert job() == "stopped"
    assert len(refusals) < FLOOD
