import asyncio

import pytest

from lowtide.audio import RATE
from lowtide.client import LowtideError, Refused, connect
from rig import API_TOKEN, free_port


def test_a_session_from_start_to_final(server, speech):
    async def talk():
        async with connect(consent=True, url=server.url, token=API_TOKEN, subject="p-1") as session:
            await session.ask("How is your energy?")
            await session.hear((speech[int(19.4 * RATE) : 23 * RATE] * 32767).astype("<i2").tobytes())
            await session.flush()
            assert session.risk.utterances == 1
            await session.pause()
            with pytest.raises(Refused, match="paused"):
                await session.say("Hello.")
            await session.resume()
            await session.say("I want to kill myself \ud83d")
            final = await session.end()
            assert [message.type async for message in session] == ["risk", "risk", "alert", "risk", "risk"]
            assert (final.session, final.subject, final.utterances) == (session.id, "p-1", 2)
            with pytest.raises(Refused, match="has ended"):
                await session.say("Hello.")

    asyncio.run(talk())


def test_a_failure_names_its_cause(server):
    async def talk(text="Hello.", **options):
        async with connect(**{"consent": True, "url": server.url, "token": API_TOKEN} | options) as session:
            await session.say(text)

    for phrase, options in {
        "agreed": {"consent": False},
        "Authorization": {"token": "wrong"},
        "rate": {"rate": 16},
        "subjekt": {"subjekt": "p-1"},
        "at most": {"text": "a" * 70_000},
        "lowtide serve": {"url": f"ws://127.0.0.1:{free_port()}"},
    }.items():
        with pytest.raises(LowtideError, match=phrase):
            asyncio.run(talk(**options))


def test_words_do_not_leave_the_machine_unencrypted(server, monkeypatch):
    async def start(**options):
        async with connect(consent=True, url=server.url, token=API_TOKEN, **options) as session:
            return session.id

    monkeypatch.setattr("lowtide.client.is_loopback", lambda _host: False)
    with pytest.raises(LowtideError, match="unencrypted"):
        asyncio.run(start())
    assert asyncio.run(start(allow_plaintext=True))
