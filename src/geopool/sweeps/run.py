"""Units computed on this machine's cores or GPUs, with the self-check, within its memory."""

import ctypes
import itertools
import json
import math
import queue
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from types import TracebackType
from typing import Self

import jax
import numpy as np
import psutil

from geopool.devices import cores, running_on
from geopool.errors import GeopoolError
from geopool.models.contract import SAMPLE, Agreement, Batch, Kernel
from geopool.sweeps.capacity import fitting
from geopool.sweeps.checkpoint import Chunk
from geopool.sweeps.design import mesh_shape
from geopool.sweeps.plan import Built, own_labels
from geopool.sweeps.store import Shape, Unit
from geopool.sweeps.summaries import summarise

AHEAD = 3
"""The units under way or waiting, for each worker."""

WAKE_SECONDS = 0.25
"""A signal that lands on another thread is handled only when the main one next wakes."""

PROGRAM_BYTES = 2**30
"""How far the process may grow before it forgets its compiled programs."""

_OUT_OF_MEMORY = ("resource_exhausted", "out of memory")


class Runner:
    """One process's workers, which any thread may give units.

    Workers are threads, since compiled code does not hold Python's lock. They share each
    compilation, and they cannot outlive the process.
    """

    def __init__(
        self, built: Mapping[str, Built], devices: Sequence[jax.Device], summarised: bool = False
    ) -> None:
        run_bytes = max(each.lane_bytes for each in built.values())
        self.workers, self.batch_bytes = fitting(run_bytes, workers_for(devices))
        self._built = built
        self._summarised = summarised
        self._lanes = {job: max(self.batch_bytes // x.lane_bytes, 1) for job, x in built.items()}
        """By job, the most runs that there is known to be room for at once."""
        self._checks: list[Future[Agreement]] = []
        self._begun: set[str] = set()
        self._resident: int | None = None
        self._idle: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
        for device in self.workers:
            self._idle.put(device)
        self._pool = ThreadPoolExecutor(len(self.workers), "geopool")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: object, __: TracebackType | None
    ) -> None:
        # An interruption does not wait for the units that are under way.
        self._pool.shutdown(wait=kind is None or issubclass(kind, Exception), cancel_futures=True)

    @property
    def self_check(self) -> str:
        """As JSON, what the self-checks have found."""
        return json.dumps([check.result()._asdict() for check in self._checks if check.done()])

    def check(self, unit: Unit) -> None:
        """Begin the self-check on a unit. `run` gives nothing more until it has passed."""
        self._checks.append(self.submit(self._check, unit))

    def submit[T](self, work: Callable[[Unit], T], unit: Unit) -> Future[T]:
        """Have the next idle worker do something with a unit."""

        def on_device() -> T:
            device = self._idle.get()
            try:
                with running_on(device):
                    return work(unit)
            finally:
                self._idle.put(device)

        if unit.job not in self._begun:
            self._begun.add(unit.job)
            self._limit_programs()
        return self._pool.submit(on_device)

    def run(self, units: Iterable[Unit], ordered: bool = False) -> Iterator[Chunk]:
        """The chunks of some units, in their order or else as they finish."""
        futures = (self.submit(self.compute, unit) for unit in units)
        running = list(itertools.islice(futures, max(AHEAD * len(self.workers), 1)))
        while running:
            for check in list(self._checks):
                first_done([check]).result()
            finished = first_done(running[:1] if ordered else running)
            running.remove(finished)
            yield finished.result()
            running += itertools.islice(futures, 1)

    def compute(self, unit: Unit) -> Chunk:
        """Compute a unit on this thread's device."""
        kernel, batch = self._built[unit.job].kernel, self.batch(unit)
        results = self._fitted(unit.job, batch, lambda shape: _in_parts(kernel, batch, shape))
        points, dtype = unit.size // len(unit.runs), self._built[unit.job].job.dtype
        arrays = {
            name: np.ascontiguousarray(x[:points, : len(unit.runs)], dtype)
            for name, x in results.items()
        }
        if self._summarised:
            arrays = {name: summarise(x, kernel.outputs[name].blanks) for name, x in arrays.items()}
        return Chunk(unit.job, unit.points, unit.runs, arrays | own_labels(kernel))

    def batch(self, unit: Unit) -> Batch:
        """A unit's inputs, padded to its shape with copies of its last point and run."""
        job, shape = self._built[unit.job].job, mesh_shape(unit.points)
        points, runs = (np.arange(length) for length in unit.shape)
        ignored = {name: x[:1] for name, x in job.numbers.items()}
        read = {name: np.broadcast_to(x, shape).ravel() for name, x in unit.points.items()}
        numbers = {name: x.take(points, mode="clip") for name, x in (ignored | read).items()}
        live = np.outer(points < math.prod(shape), runs < len(unit.runs))
        runs = np.minimum(unit.runs[0] + runs, unit.runs[-1]).astype("u4")
        return Batch(numbers, runs, live, _reversed_bits(numbers[SAMPLE]) if job.sampled else None)

    def _check(self, unit: Unit) -> Agreement:
        check, batch = self._built[unit.job].kernel.check, self.batch(unit)
        assert check is not None
        found = self._fitted(unit.job, batch, lambda shape: check(next(_parts(batch, shape))[1]))
        if not found.passed:
            self.compute(unit)  # A rule that gives NaN has a better error of its own.
            raise GeopoolError(
                f"the self-check failed: {found.differing} of {found.runs} runs differ from "
                f"{found.method}. Try precision=float64, or another version of JAX"
            )
        return found

    def _fitted[T](self, job: str, batch: Batch, work: Callable[[Shape], T]) -> T:
        """Try `work` on smaller and smaller parts of a batch, until memory does not run out."""
        while True:
            points, runs = batch.live.shape
            while points * runs > self._lanes[job]:
                points, runs = (points, -(-runs // 2)) if runs > 1 else (-(-points // 2), 1)
            try:
                return work((points, runs))
            except (MemoryError, RuntimeError, ValueError) as error:
                said = any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)
                if not (said or isinstance(error, MemoryError)):
                    raise
                if points * runs == 1:
                    raise GeopoolError("the device ran out of memory on a single run") from error
                self._lanes[job] = min(self._lanes[job], points * runs - 1)

    def _limit_programs(self) -> None:
        """Each job may compile programs of its own, and thousands would fill the memory."""
        if self._resident is None:
            self._resident = _resident()
        elif _resident() > self._resident + PROGRAM_BYTES:
            release_freed()
            if _resident() > self._resident + PROGRAM_BYTES:
                jax.clear_caches()
                self._resident, self._begun = _resident(), set()


def workers_for(devices: Sequence[jax.Device]) -> list[jax.Device]:
    """The device of each worker: one per core, or two per GPU to hide their work on the host."""
    count = max(cores(), len(devices)) if devices[0].platform == "cpu" else 2 * len(devices)
    return list(itertools.islice(itertools.cycle(devices), count))


def first_done[T](futures: Sequence[Future[T]]) -> Future[T]:
    """The first of these futures to have finished, once one has."""
    while not (done := [future for future in futures if future.done()]):
        wait(futures, WAKE_SECONDS, FIRST_COMPLETED)
    return done[0]


def release_freed() -> None:
    """Hand back what glibc keeps of each compilation's memory: some hundreds of megabytes."""
    if psutil.LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _resident() -> int:
    return int(psutil.Process().memory_info().rss)


def _reversed_bits(samples: np.ndarray) -> np.ndarray:
    """Runs count up from the lowest bit and samples down from the highest, so both can grow."""
    bits = np.unpackbits(samples.astype(">u4").view(np.uint8))
    return np.packbits(bits, bitorder="little").view("<u4")


def _in_parts(kernel: Kernel, batch: Batch, shape: Shape) -> dict[str, np.ndarray]:
    whole: dict[str, np.ndarray] = {}
    for index, part in _parts(batch, shape):
        arrays = kernel.results(part)
        if shape == batch.live.shape:
            return arrays
        for name, x in arrays.items():
            if name not in whole:
                whole[name] = np.zeros(batch.live.shape + x.shape[2:], x.dtype)
            view = whole[name][index]
            view[...] = x[: view.shape[0], : view.shape[1]]
    return whole


def _parts(batch: Batch, shape: Shape) -> Iterator[tuple[tuple[slice, ...], Batch]]:
    """Each part of a batch that has live runs, padded to `shape`, and where it lies."""
    if shape == batch.live.shape:
        yield (), batch
        return
    starts = (range(0, n, piece) for n, piece in zip(batch.live.shape, shape, strict=True))
    for point, run in itertools.product(*starts):
        index = slice(point, point + shape[0]), slice(run, run + shape[1])
        if (live := batch.live[index]).any():
            points, runs = ((0, want - n) for want, n in zip(shape, live.shape, strict=True))
            pad = partial(np.take, indices=point + np.arange(shape[0]), mode="clip")
            numbers = {name: pad(x) for name, x in batch.numbers.items()}
            padded = np.pad(batch.runs[index[1]], runs, "edge")
            own = jax.tree.map(pad, batch.starts)
            yield index, Batch(numbers, padded, np.pad(live, (points, runs)), own)
