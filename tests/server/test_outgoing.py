import asyncio
from types import SimpleNamespace

from lowtide.protocol.messages import Reply
from lowtide.server.outgoing import Outgoing


def test_a_client_that_does_not_read_gets_an_unbroken_start_and_then_a_close():
    async def flood():
        sent = asyncio.Queue()
        outgoing = Outgoing(SimpleNamespace(send_text=sent.put, close=lambda code, _why: sent.put(code)))
        async with outgoing.forwarding():
            for number in range(5000):
                outgoing.send(Reply(id=str(number), ok=True))
            await asyncio.sleep(0)
            assert outgoing.behind
        return [sent.get_nowait() for _ in range(sent.qsize())]

    *messages, code = asyncio.run(flood())
    assert ([int(Reply.model_validate_json(m).id) for m in messages], code) == (list(range(1000)), 1013)
