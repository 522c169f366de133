import sqlite3
from contextlib import closing

import pytest

from lowtide.device.commands.idempotency import IdempotencyStore, StoredReply
from lowtide.protocol.messages import Reply


@pytest.mark.parametrize("garbage", ["'{'", "'[]'", "''", "7", "CAST(x'ff' AS TEXT)", "1e300"])
@pytest.mark.parametrize("column", ["digest", "reply", "at"])
def test_a_damaged_receipt_harms_no_other(column, garbage, tmp_path):
    receipt = StoredReply("digest", Reply(id="1", ok=True))
    with closing(IdempotencyStore(tmp_path)) as receipts:
        receipts.keep("damaged", receipt)
        receipts.keep("sound", receipt)
    with closing(sqlite3.connect(tmp_path / "receipts.sqlite3")) as database, database:
        database.execute(f"UPDATE receipts SET {column} = {garbage} WHERE id = 'damaged'")
    with closing(IdempotencyStore(tmp_path)) as receipts:
        assert (found := receipts.find("damaged")) is None or found.reply == receipt.reply
        receipts.keep("new", receipt)
        assert receipts.find("sound") == receipts.find("new") == receipt
