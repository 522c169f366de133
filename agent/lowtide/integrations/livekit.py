"""Lowtide for an agent session of LiveKit Agents."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from livekit import rtc
from livekit.agents import (
    AgentSession,
    ConversationItemAddedEvent,
    UserInputTranscribedEvent,
    get_job_context,
)
from livekit.agents.voice.io import AudioInput

from lowtide.client import Options
from lowtide.errors import LowtideError
from lowtide.integrations.call import Call
from lowtide.protocol.messages import Alert, Risk


def attach(
    session: AgentSession[Any],
    on_message: Callable[[Risk | Alert], Awaitable[None]],
    on_error: Callable[[LowtideError], Awaitable[None]] | None = None,
    *,
    consent: bool,
    **options: Unpack[Options],
) -> Call:
    """Call this after `session.start`. Without `consent`, nothing is sent until the call's `start()`."""
    call, transcribed = Call(on_message, on_error, **options), False

    def heard(event: UserInputTranscribedEvent) -> None:
        """Not the chat's items: they leave out speech that the agent chose to ignore."""
        nonlocal transcribed
        if event.is_final and event.transcript.strip():
            transcribed = True
            call.say(event.transcript)

    def added(event: ConversationItemAddedEvent) -> None:
        nonlocal transcribed
        if event.item.type != "message" or not (text := event.item.text_content):
            return
        if event.item.role == "assistant":
            call.ask(text)
        elif event.item.role == "user":
            if not transcribed:  # so it was typed
                call.say(text)
            transcribed = False

    session.on("user_input_transcribed", heard)
    session.on("conversation_item_added", added)
    session.on("close", lambda _event: call.hang_up())
    if job := get_job_context(required=False):  # or its process would exit with the last words unsent
        job.add_shutdown_callback(call.end)
    if session.input.audio:
        session.input.audio = _Tap(session.input.audio, call)
    if consent is True:
        call.start()
    return call


class _Tap(AudioInput):
    def __init__(self, source: AudioInput, call: Call) -> None:
        super().__init__(label="Lowtide", source=source)
        self._call = call

    async def __anext__(self) -> rtc.AudioFrame:
        frame = await super().__anext__()
        self._call.hear(frame.data.tobytes(), frame.sample_rate, frame.num_channels)
        return frame
