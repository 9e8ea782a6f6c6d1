"""The workers of one process, which turn boxes into pieces."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from geopool.models.contract import Agreement
from geopool.sweeps.capacity import fitting
from geopool.sweeps.execute import execute, workers_for
from geopool.sweeps.grid import Box
from geopool.sweeps.memory import Tidier
from geopool.sweeps.pieces import Moments, Piece
from geopool.sweeps.plan import Plan, Unit
from geopool.sweeps.selfcheck import check_unit, sample_units
from geopool.sweeps.shrink import Shrinking


class Crew:
    """Computes a plan's boxes on some devices."""

    def __init__(self, plan: Plan, devices: Sequence[jax.Device]) -> None:
        self.plan = plan
        self.workers, self.batch_bytes = fitting(plan, workers_for(devices))
        self.self_check = "[]"
        """As JSON, the agreements that `pieces` has found."""
        self._kernels = {
            block.index: Shrinking(block.kernel, self.batch_bytes // plan.lane_bytes(block.kernel))
            for block in plan.blocks
        }

    def pieces(self, boxes: Iterable[Box]) -> Iterator[Piece]:
        """The pieces for these boxes as they finish, but none before the self-check passes."""
        boxes = iter(boxes)
        first = list(itertools.islice(boxes, 1))
        sample = sample_units(self.plan) if first else []
        checks = [partial(check_unit, self.plan, x, self._kernels[x.block.index]) for x in sample]
        tasks: Iterable[Callable[[], Any]]
        tasks = itertools.chain(checks, self._tasks(itertools.chain(first, boxes)))
        agreements, waiting = [], []
        for result in execute(tasks, self.workers):
            if isinstance(result, Agreement):
                agreements.append(result._asdict())
                self.self_check = json.dumps(agreements)
            else:
                waiting.append(result)
            while waiting and len(agreements) == len(checks):
                yield waiting.pop(0)

    def piece(self, box: Box) -> Piece:
        """Compute a box, on this thread's device."""
        plan, unit = self.plan, self.plan.unit(box)
        results = plan.compute(unit, self._kernels[unit.block.index].compute)
        arrays = [self._spread(unit, name, results.get(name)) for name in plan.outputs]
        if plan.random and not plan.config.keep_runs:
            arrays = [Moments.of(x, len(unit.cells)).stacked() for x in arrays]
        return Piece(box, arrays)

    def _tasks(self, boxes: Iterable[Box]) -> Iterator[Callable[[], Piece]]:
        tidy = Tidier()
        for _, block in itertools.groupby(boxes, lambda box: box.block):
            tidy()
            yield from (partial(self.piece, box) for box in block)

    def _spread(self, unit: Unit, name: str, values: np.ndarray | None) -> np.ndarray:
        """An output along the labels of the whole sweep, with NaN where its block has none."""
        dims, dtype = self.plan.outputs[name].dims, unit.block.job.dtype
        labels, own = self.plan.labels, unit.block.kernel.coords
        if values is not None and all(np.array_equal(own[dim], labels[dim]) for dim in dims):
            return np.ascontiguousarray(values, dtype)
        spread = np.full((*unit.shape, *(len(labels[dim]) for dim in dims)), np.nan, dtype)
        if values is not None:
            places: Any = (..., *np.ix_(*(_places(own[dim], labels[dim]) for dim in dims)))
            spread[places] = values
        return spread


def _places(some: Any, labels: np.ndarray) -> np.ndarray:
    """Where some labels are among all of them."""
    kind = str if labels.dtype.kind in "OU" else labels.dtype
    order = np.argsort(labels.astype(kind))
    return order[np.searchsorted(labels.astype(kind), np.asarray(some).astype(kind), sorter=order)]
