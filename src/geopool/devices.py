"""The devices and cores that this process may use."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import jax

from geopool.errors import GeopoolError, InputError

DEVICE_FOLDER = Path("/dev")

_CARDS = {"cuda": ("nvidia[0-9]*", "dxg"), "rocm": ("kfd",)}
"""For each of JAX's GPU plugins, the device files that show a card. WSL has `dxg`."""

_NO_CARD = "ERROR_NO_DEVICE"
"""The driver's word for it. XLA says "No visible GPU devices" of a broken driver too."""


def find_devices(kind: str) -> list[jax.Device]:
    """The local devices of a kind: `cpu`, `gpu`, or `auto` for GPUs if there are any."""
    failure = _start_jax()
    if kind != "cpu":
        with suppress(RuntimeError, AssertionError):
            return jax.local_devices(backend="gpu")
        if _expects_gpu() and _NO_CARD not in failure:
            reason = failure or "it gave its reason when this program first used it"
            raise GeopoolError(f"JAX cannot start the GPU ({reason}). device=cpu runs on the cores")
        if kind == "gpu":
            raise InputError(
                f"device=gpu, but JAX finds no GPU ({failure or _why_no_gpu()}). "
                "device=cpu runs on the cores"
            )
    try:
        return jax.local_devices(backend="cpu")
    except (RuntimeError, AssertionError) as error:
        raise GeopoolError(
            f"JAX cannot use the cores with JAX_PLATFORMS={_platforms()} "
            f"({failure or _one_line(error)}): unset it"
        ) from None


@cache
def _start_jax() -> str:
    """Start JAX's back ends, and return why one failed, if one did.

    JAX gives the reason only once: it raises it, or logs it with a traceback. After that it
    offers the cores as if there were no GPU.
    """
    # Taking most of a card's memory at the start breaks other jobs that share it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    failures: list[BaseException] = []

    def hold_back(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            failures.append(record.exc_info[1])
        return not failures  # What follows a plugin's failure is advice to install that plugin.

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(hold_back)
    try:
        jax.local_devices()
    except (RuntimeError, AssertionError) as error:
        failures.append(error)
    finally:
        logger.removeFilter(hold_back)
    return _one_line(failures[0]) if failures else ""


def _one_line(error: BaseException) -> str:
    """JAX's words and their cause, without its closing advice about JAX_PLATFORMS."""
    words = " ".join(f"{error} {error.__cause__ or ''}".split())
    return re.sub(r" \((you may need to|set JAX_PLATFORMS).*", "", words) or "no back end started"


def _platforms() -> str:
    """The back ends to which the user has limited JAX, if any."""
    return jax.config.values["jax_platforms"] or ""


@cache
def _plugins() -> list[str]:
    """The GPU plugins that are installed."""
    names = entry_points(group="jax_plugins").names
    return [plugin for plugin in _CARDS if any(plugin in name for name in names)]


def _gpus_hidden_by() -> str:
    """The user's setting that keeps JAX off every GPU, if there is one."""
    if _platforms() and not {"gpu", *_CARDS} & set(_platforms().split(",")):
        return f"JAX_PLATFORMS={_platforms()}"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"CUDA_VISIBLE_DEVICES={visible}" if visible in ("", "-1", "NoDevFiles") else ""


def _expects_gpu() -> bool:
    """Whether there is a card, with its plugin. A login node has the plugin alone."""
    names = (name for plugin in _plugins() for name in _CARDS[plugin])
    cards = (card for name in names for card in DEVICE_FOLDER.glob(name))
    # Slurm denies a job the cards that it was not given.
    return not _gpus_hidden_by() and any(os.access(card, os.R_OK) for card in cards)


def _why_no_gpu() -> str:
    if setting := _gpus_hidden_by():
        return f"{setting} hides any"
    return "this machine shows none" if _plugins() else "install geopool's cuda or cuda12 extra"


def cores() -> int:
    """The number of cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Not every cluster binds a job to the cores that it was given.
    given = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if count and given.isdecimal():
        count = min(count, int(given))
    return count or 1


@contextmanager
def running_on(device: jax.Device) -> Iterator[None]:
    """Make `device` this thread's default, with 64-bit types and full-precision products."""
    with jax.enable_x64(True), jax.default_device(device), jax.default_matmul_precision("highest"):
        yield
