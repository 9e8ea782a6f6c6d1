"""What a sweep needs of memory and disk, what the machine has, and the limits past either."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from geopool.errors import InputError
from geopool.keys import MAX_AXIS
from geopool.sweeps.layout import Layout
from geopool.sweeps.plan import Plan

MAX_UNITS = 5_000_000
"""The most units in one sweep. A checkpoint's index takes about 300 bytes of memory for each."""

SHARE = 0.5
"""The share of a device's memory that batches may take between them."""

_RECORD_BYTES = 128
"""What a chunk, and each array in it, takes besides its numbers."""


def refuse_past_limits(plan: Plan) -> None:
    """Refuse a sweep that is too large for any machine."""
    grid = plan.grid
    if grid.units > MAX_UNITS:
        raise InputError(
            f"{grid.cells:,} cells of {grid.runs:,} runs make {grid.units:,} units of work, but "
            f"the limit is {MAX_UNITS:,}: use a coarser grid or fewer runs"
        )
    if grid.runs > MAX_AXIS and plan.config.keep_runs:
        raise InputError(f"runs may be at most {MAX_AXIS:,} if each is kept: set keep_runs=false")


def fitting(plan: Plan, workers: Sequence[Any]) -> tuple[Sequence[Any], int]:
    """The workers that memory has room for, and the bytes that each one's batch may take."""
    on_host = workers[0].platform == "cpu"
    memory = host_memory() if on_host else min(map(_device_memory, workers))
    run = max(plan.lane_bytes(block.kernel) for block in plan.blocks)
    if run > memory:
        raise InputError(f"one run needs {amount(run)} of memory, but there is {amount(memory)}")
    share = int(memory * SHARE)
    if not on_host:
        return workers, share
    workers = workers[: max(share // run, 1)]
    return workers, share // len(workers)


def refuse_past_memory(layout: Layout) -> None:
    """Refuse a result that cannot be held in memory."""
    free = min(psutil.virtual_memory().available, host_memory())
    if layout.result_bytes > free:
        remedy = "give out=FILE.nc" + ", or set keep_runs=false" * _could_summarise(layout)
        raise InputError(
            f"the result needs {amount(layout.result_bytes)} of memory, "
            f"but {amount(free)} is free: {remedy}"
        )


def refuse_past_disk(out: Path, layout: Layout, unsaved: int) -> None:
    """Refuse a result that, with so many more runs in its checkpoint, cannot fit on the disk."""
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    needed = layout.result_bytes + checkpoint_bytes(layout) * unsaved // layout.total
    if needed > free:
        remedy = "choose another out" + ", or set keep_runs=false" * _could_summarise(layout)
        raise InputError(
            f"out={out} needs {amount(needed)} of disk, but {amount(free)} is free: {remedy}"
        )


def checkpoint_bytes(layout: Layout) -> int:
    """The size of a checkpoint that holds every run."""
    grid = layout.grid
    frames = grid.units * _RECORD_BYTES * (1 + len(layout.outputs))
    if not layout.summarised:
        kept = (layout.variables[name] for name in layout.outputs)
        return frames + sum(math.prod(x.shape) * x.dtype.itemsize for x in kept)
    # Each unit stores as much for a cell as the result does.
    steps = sum(-(-grid.runs // tiling.runs) for tiling in grid.tilings)
    return frames + layout.result_bytes * steps // len(grid.tilings)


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


def _could_summarise(layout: Layout) -> bool:
    return layout.grid.runs > 1 and not layout.summarised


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
