"""glibc keeps what the longest utterance so far needed, some 80 MB, unless it is told to let go."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_spare_memory() -> None:
    if _trim:
        _trim(0)
