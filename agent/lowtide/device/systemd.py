"""The sd_notify protocol. Outside systemd it does nothing."""

import logging
import os
import socket

log = logging.getLogger(__name__)


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                target = "\0" + address[1:] if address.startswith("@") else address
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, target)
        except OSError as error:
            log.debug("systemd did not take a notification: %s", error)
