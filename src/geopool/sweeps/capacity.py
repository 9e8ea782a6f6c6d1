"""What a sweep needs of memory and disk, what the machine has, and the limits past either."""

__lazy_modules__ = ["geopool.platforms"]  # Reading a result needs no JAX.

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from geopool.errors import InputError
from geopool.keys import MAX_AXIS
from geopool.platforms import PLATFORMS
from geopool.results import nearest_folder
from geopool.sweeps.design import POINT
from geopool.sweeps.manifest import Manifest
from geopool.sweeps.stopping import stopping_of
from geopool.sweeps.store import count_units

MAX_UNITS = 5_000_000
"""The most units in one sweep. A checkpoint's index takes about 300 bytes of memory for each."""

_RECORD_BYTES = 128
"""What each part of a chunk takes besides its numbers."""


def refuse_past_limits(manifest: Manifest) -> None:
    """Refuse a sweep that is too large for any machine."""
    if (units := count_units(manifest)[0]) > MAX_UNITS:
        raise InputError(
            f"{manifest.design.size:,} cells of {manifest.runs:,} runs make {units:,} units of "
            f"work, but the limit is {MAX_UNITS:,}: use a coarser grid or fewer runs"
        )
    if manifest.design.sampled and manifest.random:
        samples = manifest.design.sizes[POINT]
        if manifest.runs > (most := 2**32 >> (samples - 1).bit_length()):
            raise InputError(f"runs may be at most {most:,} for {samples:,} sampled points")
    if manifest.runs > MAX_AXIS and not manifest.summarised:
        raise InputError(f"runs may be at most {MAX_AXIS:,} if each is kept: set keep_runs=false")


def fitting(run: int, workers: Sequence[Any]) -> tuple[Sequence[Any], int]:
    """The workers that there is room for if a run takes so many bytes, and each batch's bytes."""
    on_host = workers[0].platform == "cpu"
    memory = host_memory() if on_host else min(map(_device_memory, workers))
    if run > memory:
        raise InputError(f"one run needs {amount(run)} of memory, but there is {amount(memory)}")
    share = int(memory * PLATFORMS[workers[0].platform].share)
    memories = 1 if on_host else len({*map(id, workers)})
    workers = workers[: memories * max(share // run, 1)]
    return workers, share * memories // len(workers)


def refuse_past_memory(manifest: Manifest, remedy: str | None = None) -> None:
    """Refuse a result that cannot be held in memory."""
    free = min(psutil.virtual_memory().available, host_memory())
    if manifest.result_bytes > free:
        remedy = (remedy or "give out=FILE.nc") + _or_summaries(manifest)
        raise InputError(
            f"the result needs {amount(manifest.result_bytes)} of memory, "
            f"but {amount(free)} is free: {remedy}"
        )


def refuse_past_disk(out: Path, manifest: Manifest, unsaved: int) -> None:
    """Refuse a result that, with so many more runs in its checkpoint, cannot fit on the disk."""
    free = shutil.disk_usage(nearest_folder(out)).free
    manifest = certain(manifest)
    unsaved = min(unsaved, manifest.total)
    needed = manifest.result_bytes + checkpoint_bytes(manifest) * unsaved // manifest.total
    if needed > free:
        remedy = "choose another out" + _or_summaries(manifest)
        raise InputError(
            f"out={out} needs {amount(needed)} of disk, but {amount(free)} is free: {remedy}"
        )


def certain(manifest: Manifest) -> Manifest:
    """A sweep with the runs that it is sure to take: if cells stop, those of the first look."""
    rule = stopping_of(manifest.attrs)
    return replace(manifest, runs=rule.looks[0]) if rule else manifest


def checkpoint_bytes(manifest: Manifest) -> int:
    """The size of a checkpoint that holds every run."""
    units, points = count_units(manifest)
    frames = units * _RECORD_BYTES * (2 + len(manifest.outputs) + len(manifest.labels))
    if manifest.summarised:
        return frames + points * manifest.width * 24
    return frames + manifest.total * manifest.width * np.dtype(manifest.attrs["precision"]).itemsize


def host_memory() -> int:
    """The memory of the machine, or of the container or job if that is less."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def amount(size: float) -> str:
    """A number of bytes, as people say it.

    >>> amount(1_234_567), amount(12)
    ('1.2 MB', '12 bytes')
    """
    for unit, scale in {"PB": 1e15, "TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3}.items():
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size:.0f} bytes"


def _device_memory(device: Any) -> int:
    """Some of JAX's allocators keep no count, and then running out is the only guide."""
    return (device.memory_stats() or {}).get("bytes_limit") or host_memory()


def _or_summaries(manifest: Manifest) -> str:
    return ", or set keep_runs=false" * (manifest.runs > 1 and not manifest.summarised)


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, on Linux."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
            own = Path(group.lstrip("/"))
            for folder in [own, *own.parents] if name else []:
                with suppress(OSError, ValueError):
                    yield int(Path("/sys/fs/cgroup", controllers, folder, str(name)).read_text())
