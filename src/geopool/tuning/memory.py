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
        release_freed()
        size = psutil.Process().memory_info().rss
        if self._size is None:
            self._size = size
        elif size > self._size + PROGRAM_BYTES:
            jax.clear_caches()
            self._size = None


def release_freed() -> None:
    """Hand back what glibc keeps of each compilation's memory: some hundreds of megabytes."""
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
