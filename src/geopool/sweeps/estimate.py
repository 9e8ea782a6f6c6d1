"""A dry run: what a sweep will take, from timing a few of its units."""

import math
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import psutil

from geopool.sweeps.capacity import checkpoint_bytes
from geopool.sweeps.crew import Crew
from geopool.sweeps.execute import execute
from geopool.sweeps.grid import Box
from geopool.sweeps.layout import Layout

SAMPLES = 8
BUDGET_SECONDS = 8
"""The time after which no further unit is tried."""


class Estimate(NamedTuple):
    """What a sweep will take on this machine."""

    cells: int
    runs: int
    """Over all cells."""
    runs_left: int
    units: int
    workers: int
    memory_bytes: int
    result_bytes: int
    checkpoint_bytes: int
    seconds: float


def estimate(crew: Crew, layout: Layout, left: int, on_disk: bool) -> Estimate:
    """Measure a sweep that has so many runs left."""
    plan, grid = crew.plan, layout.grid
    workers = min(len(crew.workers), grid.units)
    compiling, per_run = _measure(crew) if left else (0.0, 0.0)
    batch = max(plan.lane_bytes(x.kernel) * math.prod(x.tile) * x.runs for x in plan.blocks)
    memory = psutil.Process().memory_info().rss + workers * min(batch, crew.batch_bytes)
    return Estimate(
        cells=grid.cells,
        runs=layout.total,
        runs_left=left,
        units=grid.units,
        workers=workers,
        memory_bytes=memory + (0 if on_disk else layout.result_bytes),
        result_bytes=layout.result_bytes,
        checkpoint_bytes=checkpoint_bytes(layout) * (on_disk and plan.config.values["checkpoint"]),
        seconds=compiling + per_run * left / workers,
    )


def _measure(crew: Crew) -> tuple[float, float]:
    """The seconds of all compiling, and of one worker for one run."""
    grid, began = crew.plan.grid, time.monotonic()
    compiling: dict[int, float] = {}
    seconds = runs = 0.0
    # Steps of the golden ratio cover the units evenly, wherever they stop.
    places = (0.5 + np.arange(SAMPLES) * 0.618034) % 1
    for box in map(grid.unit, dict.fromkeys(int(x * grid.units) for x in places)):
        first = None if box.block in compiling else _timed(crew, box, 1)
        # Workers slow each other down, so all of them are timed together.
        again = _timed(crew, box, min(len(crew.workers), grid.units))
        if first is not None:
            compiling[box.block] = max(first - again, 0)
        seconds, runs = seconds + again, runs + grid.size(box)
        if time.monotonic() - began > BUDGET_SECONDS:
            break
    once, *later = compiling.values()
    return once + sum(later) / max(len(later), 1) * (len(grid.tilings) - 1), seconds / runs


def _timed(crew: Crew, box: Box, copies: int) -> float:
    began = time.monotonic()
    for _ in execute([partial(crew.piece, box)] * copies, crew.workers):
        pass
    return time.monotonic() - began
