"""A LiveKit agent with Lowtide. Start `lowtide serve`, and await this in your entrypoint, with `room=`."""

import logging

from livekit.agents import Agent, AgentSession

from lowtide.client import Alert, Risk
from lowtide.integrations.call import Call
from lowtide.integrations.livekit import attach


async def check_in(session: AgentSession, **start) -> Call:
    def say(text: str) -> None:
        try:
            session.say(text)
        except RuntimeError as error:  # a caller's last words can raise an alert after they have hung up
            logging.warning("The agent could not speak: %s", error)

    async def on_message(message: Risk | Alert) -> None:
        if isinstance(message, Alert):
            say("I would like to bring in a nurse now.")
        else:
            print(message.level, message.details.ask_next)

    await session.start(Agent(instructions="Ask kindly how the caller has been."), **start)
    call = attach(session, on_message, consent=True, details=True)  # once the caller has agreed
    say("Have you been feeling down or hopeless?")
    return call  # it ends with the session, and the job waits for its final
