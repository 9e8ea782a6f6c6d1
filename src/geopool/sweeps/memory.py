"""Bounded memory for many blocks or searches, each of which may compile its own programs."""

import ctypes

import jax
import psutil

PROGRAM_BYTES = 2**30
"""How far the process may grow before it forgets its compiled programs."""


class Tidier:
    """Call it between them."""

    def __init__(self) -> None:
        self._size: int | None = None

    def __call__(self) -> None:
        if self._size is None:
            self._size = _resident()
        elif _resident() > self._size + PROGRAM_BYTES:
            release_freed()
            if _resident() > self._size + PROGRAM_BYTES:
                jax.clear_caches()
                self._size = _resident()


def _resident() -> int:
    return psutil.Process().memory_info().rss


def release_freed() -> None:
    """Hand back what glibc keeps of each compilation's memory: some hundreds of megabytes."""
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
