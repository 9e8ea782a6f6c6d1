"""Bounded memory for a long list of searches, each of which may compile its own programs."""

import ctypes

import jax
import psutil

PROGRAM_BYTES = 2**29
"""How far the process may grow before it forgets its compiled programs."""


class Tidier:
    """Call it after each cell."""

    def __init__(self) -> None:
        self._size: int | None = None

    def __call__(self) -> None:
        size = _trimmed_size()
        if self._size is None:
            self._size = size
        elif size > self._size + PROGRAM_BYTES:
            jax.clear_caches()
            self._size = None


def _trimmed_size() -> int:
    # glibc keeps what each compiling thread has freed: some hundreds of megabytes a cell.
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    return int(psutil.Process().memory_info().rss)
