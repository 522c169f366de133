"""Sends each queued withdrawal until its device confirms it. A device drops commands while it is offline."""

import json
from datetime import timedelta

import sqlalchemy as sql

from lowtide.backend.storage.database import Database, commands, devices
from lowtide.backend.subscription import Subscription
from lowtide.protocol.messages import now, rfc3339

_RETRY = timedelta(seconds=30)


def send_withdrawals(database: Database, subscription: Subscription) -> None:
    if not subscription.connected:
        return
    with_status = commands.outerjoin(devices, devices.c.device == commands.c.device)
    due = (
        sql.select(commands, devices.c.body).select_from(with_status).where(commands.c.due <= rfc3339(now()))
    )
    with database.transaction() as connection:
        for row in connection.execute(due.order_by(commands.c.id)).all():
            if row.body and json.loads(row.body)["state"] == "offline":
                continue
            claim = commands.update().filter_by(id=row.id, due=row.due).values(due=rfc3339(now() + _RETRY))
            if connection.execute(claim).rowcount:
                subscription.send(row.device, id=row.id, action="withdraw", session=row.session)
