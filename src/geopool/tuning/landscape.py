"""The loss of candidates, and its slope, from the sweep's own simulation.

Every candidate sees the same flips. The search uses the first `runs` runs of the seed, and the
report uses the next `runs`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from geopool import runtime
from geopool.errors import InputError
from geopool.models import Batch
from geopool.models.community.engine.schedule import simulate
from geopool.models.community.engine.structure import Structure, World
from geopool.sweeps.execute import execute
from geopool.tuning.problem import Problem

WIDTH = 24
"""The candidates in a batch, which share the work of drawing its flips."""

SLOPE_WIDTH = 3

BATCH_BYTES = 2**26
CPU_RUNS = 96

Readings = dict[str, np.ndarray]


class Landscape:
    """Evaluates candidates, which are positions by [candidate, parameter].

    `tick` is told of the runs in each finished batch, and may raise to stop the search.
    """

    def __init__(
        self,
        problem: Problem,
        workers: Sequence[jax.Device],
        tick: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.problem = problem
        self.workers = workers
        self.evaluations = 0
        """The candidates simulated on the search's flips."""
        self._tick = tick
        self._known: dict[tuple[float, ...], float] = {}
        self._objective = problem.values["objective"]

        program = problem.program
        lane = 4 * program.structure.dtype.itemsize * len(program.world.kind)
        room = BATCH_BYTES // (lane * len(program.world.chances))
        room = 32 * room if program.platform == "gpu" else min(room, WIDTH * CPU_RUNS)
        self._width = min(max(room, 1), WIDTH)
        pieces = math.ceil(problem.runs / max(room // self._width, 1))
        self._runs = math.ceil(problem.runs / pieces)

    def losses(self, positions: np.ndarray) -> np.ndarray:
        """The mean loss on the search's flips."""
        wanted = list(map(tuple, positions))
        new = [position for position in dict.fromkeys(wanted) if position not in self._known]
        for start in range(0, len(new), WIDTH):
            some = new[start : start + WIDTH]
            means = self.measure(np.array(some))[self._objective][:, 0].mean(axis=1)
            self._known.update(zip(some, means, strict=True))
        self.evaluations += len(new)
        return np.array([self._known[position] for position in wanted])

    def slopes(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean loss on the search's flips, and its derivatives by [candidate, parameter]."""
        spans = self.problem.spans
        along = [
            self._gather(partial(self._differentiate, span.name), positions, SLOPE_WIDTH, 0)
            for span in spans
        ]
        self.evaluations += len(positions)
        slopes = np.stack([readings["slope"][:, 0].mean(axis=1) for readings in along], axis=1)
        rates = np.stack([span.rate(x) for span, x in zip(spans, positions.T, strict=True)], 1)
        return along[0][self._objective][:, 0].mean(axis=1), np.where(rates > 0, slopes, 0) * rates

    def measure(self, positions: np.ndarray, fresh: bool = False) -> Readings:
        """Every measure by [candidate, audience, run]: everyone first, then each kind."""
        return self._gather(self._simulate, positions, WIDTH, self.problem.runs * fresh)

    def first_batch(self, positions: np.ndarray, width: int = WIDTH) -> Batch:
        """A batch of the shape that is compiled."""
        return next(self._batches(positions, width, 0))[1]

    def compile_slopes(self) -> None:
        """Compile what `slopes` needs, while other cores are busy with losses."""
        batch = self.first_batch(np.zeros((1, len(self.problem.spans))), SLOPE_WIDTH)
        self._differentiate("", batch._replace(live=np.zeros_like(batch.live)))

    def _batches(
        self, positions: np.ndarray, width: int, first: int
    ) -> Iterator[tuple[Any, Batch]]:
        """Batches of one padded shape, each with its places by [candidate, run]."""
        problem, width = self.problem, min(width, self._width)
        sources = {x for by_kind in problem.program.sources.values() for x in by_kind}
        keys = (source for source in sources if isinstance(source, str))
        numbers = {key: np.full(len(positions), problem.values[key]) for key in keys}
        numbers |= {s.name: s.value(x) for s, x in zip(problem.spans, positions.T, strict=True)}
        for top in range(0, len(positions), width):
            cells = top + np.arange(width)
            padded = {name: x.take(cells, mode="clip").astype(float) for name, x in numbers.items()}
            for left in range(0, problem.runs, self._runs):
                runs = left + np.arange(self._runs)
                live = np.outer(cells < len(positions), runs < problem.runs)
                places = np.s_[top : top + width, left : left + self._runs]
                yield places, Batch(padded, (first + runs).astype(np.uint32), live)

    def _gather(
        self, compute: Callable[[Batch], Readings], positions: np.ndarray, width: int, first: int
    ) -> Readings:
        def task(places: Any, batch: Batch) -> tuple[Any, Readings]:
            readings = compute(batch)
            self._refuse_nan(batch, readings)
            self._tick(int(batch.live.sum()))
            return places, {name: values[batch.live] for name, values in readings.items()}

        tasks = (partial(task, *part) for part in self._batches(positions, width, first))
        whole: Readings = {}
        for places, readings in execute(tasks, self.workers):
            for name, values in readings.items():
                shape = (len(positions), self.problem.runs, values.shape[-1])
                whole.setdefault(name, np.empty(shape))[places].flat = values
        return {
            name: _stratified(x.swapaxes(1, 2), self.problem.cycle) for name, x in whole.items()
        }

    def _simulate(self, batch: Batch) -> Readings:
        return dict(jax.device_get(self.problem.program.run(batch).totals))

    def _differentiate(self, name: str, batch: Batch) -> Readings:
        program, cells = self.problem.program, len(batch.live)
        numbers = program.numbers(batch.numbers, cells)
        tangents = {
            number: np.outer([source == name for source in sources], np.ones(cells))
            for number, sources in program.sources.items()
        }
        compiled = runtime.jit(_with_slope, program.platform, static=2)
        inputs = program.world, numbers, tangents, batch.runs, batch.live
        return dict(jax.device_get(compiled(program.structure, self._objective, *inputs)))

    def _refuse_nan(self, batch: Batch, readings: Readings) -> None:
        """Name the rule that gave NaN, or else the objective."""
        measures = self.problem.program.structure.measures
        faults = {m.name: readings[m.name] > 0 for m in measures if m.watches}
        faults[self._objective] = np.isnan(readings[self._objective])
        for name, faulty in faults.items():
            for cell, run in np.argwhere(faulty[..., 0] & batch.live)[:1]:
                tuned = (f"{s.name}={batch.numbers[s.name][cell]:g}" for s in self.problem.spans)
                where = [*self.problem.place, *tuned]
                raise InputError(f"{name} gave NaN at {' '.join(where)} run={batch.runs[run]}")


def _stratified(values: np.ndarray, cycle: int) -> np.ndarray:
    """Runs with the same mean, less the differences between the truths that they take in turn.

    Those differences are no sampling error, since every truth has just its share of the runs.
    """
    runs, mean = values.shape[-1], values.mean(axis=-1, keepdims=True)
    by_truth = values.reshape(*values.shape[:-1], -1, cycle)
    with np.errstate(invalid="ignore"):
        errors = (by_truth - by_truth.mean(axis=-2, keepdims=True)).reshape(values.shape)
        return np.where(
            np.isinf(mean), mean, mean + errors * math.sqrt((runs - 1) / (runs - cycle))
        )


def _with_slope(
    structure: Structure,
    objective: str,
    world: World,
    numbers: Mapping[str, Array],
    tangents: Mapping[str, Array],
    runs: Array,
    live: Array,
) -> dict[str, Array]:
    """The measures, with the objective's derivative. Forward mode keeps nothing of past rounds."""

    def totals(numbers: Mapping[str, Array]) -> dict[str, Array]:
        return simulate(structure, world, numbers, runs, live).totals

    values, slopes = jax.jvp(totals, (numbers,), (tangents,))
    return {**values, "slope": slopes[objective]}
