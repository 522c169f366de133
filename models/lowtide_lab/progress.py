"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

import rich.progress
from rich.console import Console
from rich.markup import escape

from lowtide.errors import printable

Item = TypeVar("Item")
_LINE_EVERY_S = 30


def track(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    total = len(items) if isinstance(items, Sized) else total
    doing = printable(doing)  # it may name a file
    if sys.stderr.isatty():
        yield from rich.progress.track(items, escape(doing), total, console=Console(stderr=True))
        return
    told = -float("inf")
    for done, item in enumerate(items):
        if time.monotonic() - told > _LINE_EVERY_S:
            print(f"{doing}: {done} of {total}", file=sys.stderr, flush=True)
            told = time.monotonic()
        yield item
