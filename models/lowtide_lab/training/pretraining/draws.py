"""Random parts of a list."""

import random
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def stretch(items: Sequence[Item], length: int, rng: random.Random) -> Sequence[Item]:
    return items[(start := rng.randrange(max(1, len(items) - length))) : start + length]


def share(pool: Sequence[Item], share: float, rng: random.Random) -> list[Item]:
    return some(pool, round(share * len(pool)), rng)


def some(pool: Sequence[Item], most: int, rng: random.Random) -> list[Item]:
    return rng.sample(pool, min(most, len(pool)))
