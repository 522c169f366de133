"""`lowtide collect`."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing

from lowtide import systemd, web
from lowtide.backend.database import Database, DatabaseDown
from lowtide.backend.intake import Malformed, Received, read_packet
from lowtide.backend.ledger import record
from lowtide.backend.login import staff_password
from lowtide.backend.staff import staff_app
from lowtide.backend.subscription import Subscription
from lowtide.config import Settings
from lowtide.delivery.broker import Broker

log = logging.getLogger(__name__)

_RETRY_S = 2


def collect(settings: Settings, on_signal: Callable[[Callable[[], None]], None]) -> None:
    broker, stopping = Broker.from_settings(settings), threading.Event()
    database = Database(settings.database, create=True)
    log.info("Storing in %s.", database.name)
    with ExitStack() as stack:
        page = (staff_password(settings), web.listen(settings, settings.port)) if settings.port else None
        # Named after the database: collectors of two databases must never take each other's queue.
        client_id = f"lowtide-collector-{database.id[-8:]}-{settings.collector_id or 'main'}"
        # Whoever joins a group takes a share, and no ACL file can forbid it: so the name is unguessable.
        group = f"lowtide-{database.id}" if settings.share else None
        subscription = stack.enter_context(closing(Subscription(broker, client_id, group)))
        if page:
            password, server = page
            stack.enter_context(web.serving(staff_app(database, password, subscription), server))
            log.info("The staff page is at %s.", web.address(server))
        on_signal(stopping.set)
        systemd.notify("READY=1")
        while not stopping.is_set():
            if packets := subscription.take(wait_s=0.25):
                batch = [
                    read_packet(packet.message.topic, bytes(packet.message.payload)) for packet in packets
                ]
                if _commit(database, batch, stopping):
                    subscription.acknowledge(packets)


def _commit(database: Database, batch: list[Received], stopping: threading.Event) -> bool:
    if malformed := [item for item in batch if isinstance(item, Malformed)]:
        log.warning(
            "Setting aside %d malformed, the first on %r: %r",
            len(malformed),
            malformed[0].topic[:100],
            malformed[0].cause,
        )
    while True:
        try:
            record(database, batch)
            return True
        except DatabaseDown as error:
            log.warning("%s Messages wait at the broker.", error)
            if stopping.wait(_RETRY_S):
                return False
