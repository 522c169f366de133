"""A pass-through processor for Pipecat."""

from dataclasses import dataclass
from typing import Unpack

from pipecat.frames.frames import (
    BotStoppedSpeakingFrame,
    CancelFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    InterruptionFrame,
    LLMFullResponseEndFrame,
    LLMTextFrame,
    StartFrame,
    SystemFrame,
    TranscriptionFrame,
    TTSTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.frames import RTVISendTextFrame

from lowtide.client import Options
from lowtide.errors import LowtideError
from lowtide.integrations.call import Call
from lowtide.protocol.messages import Alert, Risk


# System frames, since an interruption discards the other kinds.
@dataclass
class AssessmentFrame(SystemFrame):
    risk: Risk


@dataclass
class AlertFrame(SystemFrame):
    alert: Alert


class LowtideProcessor(FrameProcessor):
    """Put it after the STT service, and its `bot` after the output transport.

    Without `consent`, it sends nothing until `call.start()`.
    """

    def __init__(self, *, consent: bool, **options: Unpack[Options]) -> None:
        super().__init__()
        self._consent = consent
        self.call = Call(self._push_message, self._push_failure, **options)
        self.bot = _BotText(self.call)
        self._register_event_handler("on_assessment")
        self._register_event_handler("on_alert")

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            self.call.hear(frame.audio, frame.sample_rate, frame.num_channels)
        elif isinstance(frame, TranscriptionFrame | RTVISendTextFrame) and frame.text.strip():
            self.bot.answered()
            self.call.say(frame.text)
        elif isinstance(frame, EndFrame):
            await self.call.end()
        elif isinstance(frame, CancelFrame):
            self.call.hang_up()
        await self.push_frame(frame, direction)
        if isinstance(frame, StartFrame) and self._consent is True:
            self.call.start()

    async def cleanup(self) -> None:
        await self.call.end()
        await super().cleanup()  # type: ignore[no-untyped-call]

    async def _push_message(self, message: Risk | Alert) -> None:
        if isinstance(message, Alert):
            await self._call_event_handler("on_alert", message)
            await self.push_frame(AlertFrame(message))
        else:
            await self._call_event_handler("on_assessment", message)
            await self.push_frame(AssessmentFrame(message))

    async def _push_failure(self, error: LowtideError) -> None:
        await self.push_error(str(error))


class _BotText(FrameProcessor):
    """Gathers what the bot has said since the person last spoke, which comes word by word."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._call = call
        self._said = self._asked = ""

    def answered(self) -> None:
        self._ask()
        self._said = self._asked = ""

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, TTSTextFrame | LLMTextFrame) and frame.append_to_context and self._call.open:
            self._said += frame.text if frame.includes_inter_frame_spaces else f" {frame.text}"
        elif isinstance(frame, LLMFullResponseEndFrame | BotStoppedSpeakingFrame | InterruptionFrame):
            self._ask()
            self._said = self._asked = self._said.rstrip() + " " if self._said else ""
        await self.push_frame(frame, direction)

    def _ask(self) -> None:
        if self._said != self._asked:
            self._call.ask(self._said.strip())
