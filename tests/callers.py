"""A program on `/v1/audio`, with the frames that the docs give."""

import json
import socket

import httpx
from websockets.sync.client import connect

from lowtide.protocol.messages import new_id
from rig import API_TOKEN, PATIENCE_S, validate

HEADERS = {"Authorization": f"Bearer {API_TOKEN}"}


class Caller:
    def __init__(self, stack, url, query="", **start):
        options = {"additional_headers": HEADERS, "proxy": None, "max_queue": None}
        self.socket = stack.enter_context(connect(f"{url}/v1/audio{query}", open_timeout=90, **options))
        self.messages = []
        self.reply = self.command("start", **{"consent": True} | start)
        self.session = self.reply["session"]

    def send(self, action, **fields):
        self.socket.send(json.dumps({"action": action} | fields))

    def command(self, action, **fields):
        self.send(action, **{"id": new_id()} | fields)
        while (message := json.loads(self.socket.recv(PATIENCE_S)))["type"] != "reply":
            self.messages.append(message)
        return message

    def end(self):
        assert self.command("stop")["ok"]
        assert {message["session"] for message in self.messages} == {self.session}
        validate("risk", self.messages[-1])
        return self.messages[-1]

    def hear(self, samples):
        pcm = (samples * 32767).astype("<i2").tobytes()
        for at in range(0, len(pcm), 3200):
            self.socket.send(pcm[at : at + 3200])

    def drop(self):
        """The line goes dead, with no close frame."""
        self.socket.socket.shutdown(socket.SHUT_RDWR)


def get(server, path):
    url = f"http://127.0.0.1:{server.port}/v1/{path}"
    return httpx.get(url, headers=HEADERS, trust_env=False, timeout=90).json()


def post(server, action, **fields):
    url, command = f"http://127.0.0.1:{server.port}/v1/commands", {"id": new_id(), "action": action} | fields
    return httpx.post(url, json=command, headers=HEADERS, trust_env=False, timeout=PATIENCE_S).json()
