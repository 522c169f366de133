"""A Pipecat voice agent with Lowtide. Start `lowtide serve`, and run this pipeline with your own services."""

from pipecat.frames.frames import TTSSpeakFrame
from pipecat.pipeline.pipeline import Pipeline

from lowtide.integrations.pipecat import LowtideProcessor


def voice_agent(transport, stt, user, llm, tts, assistant):
    lowtide = LowtideProcessor(consent=True, details=True)  # once the caller has agreed

    @lowtide.event_handler("on_assessment")
    async def assessed(_, risk):
        print(risk.level, risk.details.ask_next)

    @lowtide.event_handler("on_alert")
    async def alerted(_, alert):
        await tts.queue_frame(TTSSpeakFrame("I would like to bring in a nurse now."))

    hears, speaks = [transport.input(), stt, lowtide, user], [tts, transport.output(), lowtide.bot, assistant]
    return Pipeline([*hears, llm, *speaks])
