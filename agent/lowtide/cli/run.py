"""`lowtide run`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from lowtide.cli.app import needs_extra
from lowtide.config import Settings
from lowtide.daemon import Daemon, is_microphone
from lowtide.delivery.broker import Broker


def run_daemon(settings: Settings) -> None:
    with supervised(settings, Broker.from_settings(settings)) as daemon:
        daemon.run(one_session=settings.start and not is_microphone(settings.input))


@contextmanager
def supervised(settings: Settings, broker: Broker) -> Iterator[Daemon]:
    """A daemon that stops on a signal, with its metrics served."""
    with Daemon(settings, broker) as daemon:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: daemon.stop())
        if settings.metrics_port:
            with needs_extra("metrics"):
                from lowtide.metrics import serve_metrics

            serve_metrics(daemon, settings.metrics_host, settings.metrics_port)
        yield daemon
