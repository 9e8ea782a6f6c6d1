"""The devices and cores that this process may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from geopool.errors import InputError


def find_devices(kind: str) -> list[jax.Device]:
    """The local devices of a kind: `cpu`, `gpu`, or `auto` for GPUs if there are any."""
    # Taking most of a card's memory at the start breaks other jobs that share it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if kind != "cpu":
        try:
            return jax.local_devices(backend="gpu")
        except (RuntimeError, AssertionError) as error:
            if kind == "gpu":
                raise InputError(
                    "device=gpu, but JAX finds no GPU. Install geopool's cuda extra, "
                    "or choose from: auto, cpu"
                ) from error
    return jax.local_devices(backend="cpu")


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def running_on(device: jax.Device) -> Iterator[None]:
    """Make `device` this thread's default, with 64-bit types and full-precision products."""
    with jax.enable_x64(True), jax.default_device(device), jax.default_matmul_precision("highest"):
        yield
