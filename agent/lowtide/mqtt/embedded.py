"""A broker inside the process, on loopback. For the demo only: it neither stores nor redelivers."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker as Server

from lowtide.config import free_port
from lowtide.mqtt.broker import Broker


@contextmanager
def embedded_broker() -> Iterator[Broker]:
    for name in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    port = free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Server:
        server = Server(config)  # its plugins look for the running loop
        await server.start()
        return server

    def stop() -> None:
        for task in asyncio.all_tasks(loop):  # or each would print a traceback when it is collected
            task.cancel()
        loop.call_later(0.1, loop.stop)

    loop = asyncio.new_event_loop()
    _server = loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        yield Broker("127.0.0.1", port, mqtt5=False)
    finally:
        # Not `server.shutdown()`, which can wait for ever on a client that has left.
        loop.call_soon_threadsafe(stop)
