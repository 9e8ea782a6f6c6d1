"""Compiled programs kept on disk, so that a command's second use starts at once."""

import os
import platform
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

MAX_BYTES = 2**27


def use_compilation_cache() -> None:
    """Turn on JAX's persistent cache. Call it before JAX is imported."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = _folder()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        return

    def show(message: Warning | str, *details: Any) -> None:
        """JAX would warn of a damaged entry at every use, and never replace it."""
        if "persistent compilation cache" not in str(message):
            return show_other(message, *details)
        for entry in [*folder.glob("*-cache"), *folder.glob("*-atime")]:
            with suppress(OSError):
                entry.unlink()
        return None

    show_other, warnings.showwarning = warnings.showwarning, show  # type: ignore[assignment]
    os.environ.update(_variables())


def cache_variables() -> list[str]:
    """The environment variables that name this machine's cache. A user's own cache has none."""
    ours = _variables()
    return list(ours) if ours.items() <= os.environ.items() else []


def _folder() -> Path:
    # Nodes that share a home folder may differ in their processors.
    return user_cache_path("geopool") / platform.node()


def _variables() -> dict[str, str]:
    return {
        "JAX_COMPILATION_CACHE_DIR": str(_folder()),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(MAX_BYTES),
    }
