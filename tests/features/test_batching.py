import threading

import pytest

from lowtide.inference.batching import Batcher
from rig import PATIENCE_S, eventually


def test_what_piles_up_is_batched_by_kind_and_a_fault_reaches_only_its_batch():
    released, batches = threading.Event(), []

    def work(words):
        batches.append(words)
        released.wait(PATIENCE_S)
        return [int(word) for word in words]

    batcher = Batcher(work, len, most=lambda word: 2)
    futures = [batcher.submit("0")]
    eventually(lambda: batches)
    futures += map(batcher.submit, ["11", "x", "22", "33", "55555"])
    released.set()
    with pytest.raises(ValueError):
        futures.pop(2).result(PATIENCE_S)
    assert [future.result(PATIENCE_S) for future in futures] == [0, 11, 22, 33, 55555]
    assert batches == [["0"], ["11", "22"], ["x"], ["33"], ["55555"]]
    eventually(lambda: batcher.idle)
