"""`lowtide run` and `lowtide kiosk`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from lowtide.cli.app import needs_extra, stop_on_signals
from lowtide.config import Settings
from lowtide.device.daemon import Daemon, is_microphone
from lowtide.mqtt.broker import Broker


def run_daemon(settings: Settings, *, kiosk: bool) -> None:
    with supervised(settings, Broker.from_settings(settings), kiosk=kiosk) as daemon:
        daemon.run(one_session=settings.start and not is_microphone(settings.input))


@contextmanager
def supervised(settings: Settings, broker: Broker, *, kiosk: bool) -> Iterator[Daemon]:
    """A daemon that stops on a signal, with its metrics and perhaps its page served."""
    serve = None
    if kiosk:
        with needs_extra("kiosk"):
            from lowtide.kiosk.app import prepare_kiosk

        serve = prepare_kiosk(settings)
    with Daemon(settings, broker) as daemon, serve(daemon) if serve else nullcontext():
        stop_on_signals(daemon.stop)
        if settings.metrics_port:
            with needs_extra("metrics"):
                from lowtide.device.metrics import serve_metrics

            serve_metrics(daemon, settings.metrics_host, settings.metrics_port)
        yield daemon
