"""Plays a call through the example's pipeline, in the environment that has Pipecat. Prints what came out."""

import asyncio
import json
import sys
from functools import partial
from types import SimpleNamespace

import pipecat_agent
from pipecat.frames import frames
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.processors.frame_processor import FrameDirection
from pipecat.processors.frameworks.rtvi.frames import RTVISendTextFrame
from pipecat.tests.utils import run_test

from lowtide.integrations.pipecat import AlertFrame, AssessmentFrame, LowtideProcessor


class Spoken(IdentityFilter):
    """Tells when the bot's words have gone by, which is when a person could answer them."""

    done = asyncio.Event()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMFullResponseEndFrame):
            self.done.set()
        elif isinstance(frame, RTVISendTextFrame):
            await self.push_frame(frames.EndWorkerFrame())


class Caller(IdentityFilter):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMFullResponseEndFrame):
            await Spoken.done.wait()
            for at in range(0, len(pcm), 960):
                await self.push_frame(frames.InputAudioRawFrame(pcm[at : at + 960], 24_000, 1))
            await self.push_frame(frames.InterimTranscriptionFrame("Yes", "caller", ""))
            await self.push_frame(frames.TranscriptionFrame("Yes, every day.", "caller", ""))
            await self.push_frame(frames.TranscriptionFrame("I want to kill myself.", "caller", ""))
            # The program's own prompt has the user's role too, and is not the person's.
            prompt = {"role": "user", "content": "Ask the caller about their sleep."}
            await self.push_frame(frames.LLMMessagesAppendFrame([prompt]))
            typed = {"content": "I am going to end my life tonight.", "options": {"run_immediately": False}}
            message = {"label": "rtvi-ai", "type": "send-text", "id": "1", "data": typed}
            await self.push_frame(frames.InputTransportMessageFrame(message), FrameDirection.UPSTREAM)


async def main():
    pipecat_agent.LowtideProcessor = partial(LowtideProcessor, url=sys.argv[1])
    transport = SimpleNamespace(input=Caller, output=IdentityFilter)
    agent = pipecat_agent.voice_agent(transport, *(IdentityFilter() for _ in range(4)), Spoken())
    words = ["Have", "you", "been", "feeling", "down", "or", "hopeless?"]
    question = [*(frames.TTSTextFrame(word, "word") for word in words), frames.LLMFullResponseEndFrame()]
    down, _ = await run_test(
        agent, enable_rtvi=True, frames_to_send=question, send_end_frame=False, start_timeout=90
    )
    result = {
        "risks": [f.risk.model_dump(mode="json") for f in down if isinstance(f, AssessmentFrame)],
        "alerts": sum(isinstance(f, AlertFrame) for f in down),
        "passed_bytes": sum(len(f.audio) for f in down if isinstance(f, frames.InputAudioRawFrame)),
    }
    print(json.dumps(result))


pcm = sys.stdin.buffer.read()
asyncio.run(main())
