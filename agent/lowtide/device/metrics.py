"""Prometheus metrics. They count; none holds a score, a level or a subject."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, start_http_server

from lowtide.audio.source import Block
from lowtide.device.daemon import Daemon
from lowtide.errors import LowtideError
from lowtide.protocol.messages import Risk

_BUCKETS_S = (0.55, 0.6, 0.7, 0.9, 1.2, 2, 5, 10, 30)


def serve_metrics(daemon: Daemon, host: str, port: int) -> None:
    registry = CollectorRegistry()
    latency = Histogram(
        "lowtide_latency_seconds",
        "From the end of speech to its update.",
        buckets=_BUCKETS_S,
        registry=registry,
    )
    sessions = Counter("lowtide_sessions", "Sessions that ended.", ["ended_by"], registry=registry)
    abstentions = Counter(
        "lowtide_abstentions", "Sessions that ended unassessed.", ["reason"], registry=registry
    )
    overflows = Counter("lowtide_overflows", "Gaps in the sound.", registry=registry)
    backlog = Gauge("lowtide_backlog_seconds", "Sound that waits to be heard.", registry=registry)
    backlog.set_function(lambda: daemon.backlog_s)
    delay = Gauge("lowtide_delay_seconds", "How late an alert would be now.", registry=registry)
    delay.set_function(lambda: daemon.delay_s)
    depth = Gauge("lowtide_outbox_depth", "Messages that wait for the broker.", registry=registry)
    depth.set_function(lambda: daemon.status().outbox_depth)

    def observe(session_id: str, event: object) -> None:
        live = daemon.session(session_id)
        if isinstance(event, Block) and event.lost:
            overflows.inc()
        elif isinstance(event, Risk) and event.final and event.ended_by != "withdrawn":
            sessions.labels(event.ended_by).inc()
            for reason in event.reasons if event.level == "unassessed" else ():
                abstentions.labels(reason).inc()
        elif isinstance(event, Risk) and event.audio_end_s is not None and live and not live.typed:
            latency.observe(live.quiet_s + live.delay_s)

    daemon.observe(observe)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise LowtideError(
            f"Cannot serve metrics on {host}:{port}: {error}. Give another --metrics-port."
        ) from error
