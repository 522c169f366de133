"""glibc keeps what the longest utterance so far needed, some 80 MB, unless it is told to let go."""

import ctypes

_libc = ctypes.CDLL(None)
_GLIBC = hasattr(_libc, "malloc_trim")
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Of a thread's own heap, glibc lets little go. Call this before any thread starts."""
    if _GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 1)


def release_spare_memory() -> None:
    if _GLIBC:
        _libc.malloc_trim(0)
