"""A study from its keys to its file. A sweep is one kind, and a search is another."""

import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import xarray as xr

from geopool.devices import find_devices
from geopool.errors import GeopoolError, InputError, briefly
from geopool.progress import ProgressBar, in_notebook
from geopool.results import check_writable
from geopool.sweeps import capacity
from geopool.sweeps.assemble import Assembly, write_sweep
from geopool.sweeps.checkpoint import Chunk, DamagedError
from geopool.sweeps.config import PROGRESS, Config, resolve
from geopool.sweeps.destination import Destination, Write, fit, handed_over, result_path
from geopool.sweeps.manifest import WHOLE, Manifest, Shard
from geopool.sweeps.plan import Plan
from geopool.sweeps.run import Runner
from geopool.sweeps.sequential import store_for
from geopool.sweeps.stopping import with_stopping
from geopool.sweeps.store import Compute, Store, Unit
from geopool.sweeps.stored import joint_attributes
from geopool.sweeps.upgrade import with_format_1

Progress = Callable[[int, int], None]
"""Told the runs done so far, and the runs in all."""

Keep = Callable[[Chunk], None]

ATTEMPTS = 3
"""How often a study computes what is missing, if chunks keep being damaged before the merge."""

FALSE_START_SECONDS = 30
"""A study whose keys or code prove bad within this time leaves nothing behind."""

JOBS_PER_CHECK, MOST_CHECKS = 8, 3
"""Each self-check costs a compilation."""

SAMPLES, SAMPLING_SECONDS = 8, 8
"""A dry run times so many units, unless that takes longer than this."""

_RESUMES = "The finished work is kept: the same call resumes it."
_LOST = 'Nothing is kept. With out="FILE.nc" and its checkpoint, the same call would resume.'


def sweep(**keys: Any) -> xr.Dataset:
    """Run a model over a grid. Each key that is given a list or a range becomes a dimension.

    With `out`, the sweep keeps checkpoints and streams to that file. With `dry_run` or `shard`
    there is no result, and the dataset holds only the estimate or the count of runs.

    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> ds.brier.dims
    ('c', 'epsilon', 'run')
    """
    return Sweep(resolve(keys)).result()


def silent(*_: Any) -> None:
    """Do nothing."""


class Study(ABC):
    """Work that has been checked and planned for this machine's devices, or for a `platform`."""

    plan: Plan
    manifest: Manifest
    write: Write

    def __init__(self, config: Config, platform: str | None = None) -> None:
        self.config = config
        self.shard: Shard = config.values["shard"] or WHOLE
        self.devices = find_devices("cpu" if platform else config.values["device"])
        self.platform = platform or self.devices[0].platform
        self.destination: Destination | None = None
        """What is done already, once the study has been aimed at a file."""

    @abstractmethod
    def runner(self) -> Runner:
        """Workers for this study's jobs."""

    @abstractmethod
    def work(self, runner: Runner, store: Store, keep: Keep, progress: Progress) -> None:
        """Compute what this study's shard lacks, and give each chunk to `keep`."""

    @abstractmethod
    def in_memory(self, progress: Progress = silent) -> xr.Dataset:
        """The result, with no file and no checkpoint."""

    @abstractmethod
    def upgraded(self, out: Path) -> Manifest:
        """The manifest, with any work at `out` that it takes over from an earlier release."""

    def aim(self, out: Path) -> Destination:
        """Choose the file to write, or refuse it. Nothing is written yet."""
        if not os.path.isfile(out):  # noqa: PTH113 (a Path would raise on a name that cannot be)
            check_writable(out)
        values = self.config.values
        manifest = fit(out, self.upgraded(out), values["overwrite"], self.shard != WHOLE)
        there = Destination(out, manifest, verify=self.shard)
        if not there.finished:
            check_writable(out)
            unsaved = there.store.left() if values.get("checkpoint", True) else 0
            capacity.refuse_past_disk(out, manifest, unsaved)
        self.destination = there
        return there

    def progress_bar(self, usually: bool = True) -> ProgressBar:
        """A bar that shows as the key `progress` says, or else as it `usually` does."""
        wanted = self.config.setting(PROGRESS)
        return ProgressBar(shown=usually if wanted is None else wanted)

    def result(self) -> xr.Dataset:
        """Do as the keys say, and give the result."""
        values = self.config.values
        if values["out"] is None and values["shard"]:
            raise InputError("shard needs out=FILE.nc, the same for every shard")
        try:
            with self.progress_bar(usually=in_notebook()) as progress:
                if values["out"] is None:
                    return self.in_memory(progress)
                there = self.aim(result_path(values["out"]))
                self.run(progress)
        except KeyboardInterrupt as interruption:
            kept = values["out"] is not None and values.get("checkpoint", True)
            raise briefly(interruption, f"Interrupted. {_RESUMES if kept else _LOST}") from None
        if values["shard"]:
            with closing(there.reread()) as now:
                return xr.Dataset({"runs_left": 0 if now.finished else now.store.left()})
        return handed_over(there.out)

    def run(self, progress: Progress = silent) -> None:
        """Compute what the file lacks, and write it. A shard only adds to its checkpoint."""
        there = self.destination
        assert there is not None
        for _ in range(ATTEMPTS):
            if not there.finished:
                self._add_to_checkpoint(there, progress)
            if self.config.values["shard"]:
                return there.close()
            # Once there is a damaged chunk, it must not be taken for its replacement.
            damaged = any(note.get("damaged") for note in there.notes.values())
            there = there.reread(WHOLE if damaged else None)
            with suppress(DamagedError):
                if not there.finished and not there.store.left():
                    there.publish(self.write)
                if there.finished:
                    return there.clear()
            there = there.reread(WHOLE)
        raise GeopoolError(f"chunks in {there.checkpoint.folder} keep being damaged or removed")

    def maker(self, runner: Runner) -> dict[str, Any]:
        """What this process adds to the record of a result's making."""
        attrs = {name: self.manifest.attrs[name] for name in ("device", "platform", "versions")}
        return attrs | {"self_check": runner.self_check}

    def _add_to_checkpoint(self, there: Destination, progress: Progress) -> None:
        began, said = time.monotonic(), dict[str, Any]()
        try:
            there.begin(self.shard.of)
            log = there.checkpoint.new_log(there.manifest, shard=str(self.shard))
        except GeopoolError:
            # Another process that finishes this study removes the folder.
            if there.reread().finished:
                return
            raise

        def keep(chunk: Chunk) -> None:
            if (maker := self.maker(runner)) != said:
                log.note(**maker)
                said.update(maker)
            log.add(chunk)

        try:
            with closing(log), self.runner() as runner:
                self.work(runner, there.store, keep, progress)
        except Exception as error:
            soon = time.monotonic() - began < FALSE_START_SECONDS
            if isinstance(error, InputError) and soon and self.shard == WHOLE and not there.notes:
                there.clear()
            else:
                log.fail(error)
            raise


class Estimate(NamedTuple):
    """What a sweep will take on this machine."""

    cells: int
    runs: int
    """Over all distinct points."""
    runs_left: int
    units: int
    workers: int
    memory_bytes: int
    result_bytes: int
    checkpoint_bytes: int
    seconds: float


class Sweep(Study):
    """Every cell of a design, for the same runs."""

    write = staticmethod(write_sweep)

    def __init__(self, config: Config, platform: str | None = None) -> None:
        if config.values["shard"] and not config.values["checkpoint"]:
            raise InputError("shard needs checkpoint=true: that is where its work is kept")
        super().__init__(config, platform)
        self.plan = Plan(config, self.platform)
        self.manifest = with_stopping(self.plan.manifest(self.devices[0].device_kind), config)
        capacity.refuse_past_limits(self.manifest)

    def runner(self) -> Runner:
        return Runner(self.plan.built, self.devices, self.manifest.summarised)

    def upgraded(self, out: Path) -> Manifest:
        return with_format_1(out, self.config, self.manifest)

    def work(self, runner: Runner, store: Store, keep: Keep, progress: Progress) -> None:
        count = self._start(runner, store, progress)
        # Only a store that looks at its chunks needs them in order.
        store.fill(self.shard, _counting(runner, count, keep, self.manifest.stops), count)

    def in_memory(self, progress: Progress = silent) -> xr.Dataset:
        capacity.refuse_past_memory(capacity.certain(self.manifest))  # Before any work.
        with self.runner() as runner:
            assembly = Assembly(*self._on_demand(runner, store_for(self.manifest), progress))
            return assembly.in_memory(lambda: joint_attributes([self.maker(runner)]))

    def result(self) -> xr.Dataset:
        if not self.config.values["dry_run"]:
            return super().result()
        if self.config.values["out"] is not None:
            self.aim(result_path(self.config.values["out"]))
        return xr.Dataset(self.estimate()._asdict())

    def run(self, progress: Progress = silent) -> None:
        there = self.destination
        assert there is not None
        if self.config.values["checkpoint"] or there.finished:
            return super().run(progress)
        with self.runner() as runner:
            there.store, compute = self._on_demand(runner, there.store, progress)
            write = partial(write_sweep, compute=compute)
            try:
                there.publish(write, partial(self.maker, runner))
            except DamagedError as error:
                raise GeopoolError(f"{error} changed as it was read: try again") from None
        return there.clear()

    def estimate(self) -> Estimate:
        """Time a few units, and write nothing. No cell is assumed to stop early."""
        there, manifest = self.destination, self.manifest
        store = Store(manifest, *there.store.shelves) if there else Store(manifest)
        left = 0 if there and there.finished else store.left(self.shard)
        with self.runner() as runner:
            workers = min(len(runner.workers), store.units)
            compiling, per_run = _measure(runner, store, workers) if left else (0.0, 0.0)
        sizes = (self.plan.built[x.job].lane_bytes * math.prod(x.shape) for x in store.samples())
        batch = min(max(sizes, default=0), runner.batch_bytes)
        memory = psutil.Process().memory_info().rss + workers * batch
        saved = there is not None and self.config.values["checkpoint"]
        return Estimate(
            cells=manifest.design.size,
            runs=manifest.total,
            runs_left=left,
            units=store.units,
            workers=workers,
            memory_bytes=memory + (0 if there else manifest.result_bytes),
            result_bytes=manifest.result_bytes,
            checkpoint_bytes=capacity.checkpoint_bytes(manifest) * saved,
            seconds=compiling + per_run * left / max(workers, 1),
        )

    def _start(self, runner: Runner, store: Store, progress: Progress) -> Callable[[int], None]:
        """Begin the self-checks, and give a function that counts some runs as done."""
        left = store.left(self.shard)
        total = self.manifest.total if self.shard == WHOLE else store.share(self.shard)
        samples = [x for x in store.samples() if left and self.plan.built[x.job].kernel.check]
        checks = min(math.ceil(len(samples) / JOBS_PER_CHECK), MOST_CHECKS)
        for n in range(checks):
            runner.check(samples[(2 * n + 1) * len(samples) // (2 * checks)])
        progress(total - left, total)

        def count(runs: int) -> None:
            nonlocal left
            left = max(left - runs, 0)
            progress(total - left, total)

        return count

    def _on_demand(
        self, runner: Runner, store: Store, progress: Progress
    ) -> tuple[Store, Compute | None]:
        """A store, and what computes the rest as the result asks for it, with no checkpoint."""
        if self.manifest.stops:  # The result's size is known only once all have stopped.
            chunks: list[Chunk] = []
            self.work(runner, store, chunks.append, progress)
            return store.with_chunks(chunks), None
        return store, _counting(runner, self._start(runner, store, progress), silent, ordered=True)


def _counting(runner: Runner, count: Callable[[int], None], keep: Keep, ordered: bool) -> Compute:
    """What computes units, and keeps and counts each chunk as it comes."""

    def compute(units: Iterable[Unit]) -> Iterator[Chunk]:
        for chunk in runner.run(units, ordered):
            keep(chunk)
            count(chunk.size)
            yield chunk

    return compute


def _measure(runner: Runner, store: Store, workers: int) -> tuple[float, float]:
    """The seconds of all compiling, and of one worker for one run."""

    def timed(unit: Unit, copies: int) -> float:
        start = time.monotonic()
        list(runner.run([unit] * copies))
        return time.monotonic() - start

    compiling: dict[str, float] = {}
    seconds, runs, began = 0.0, 0, time.monotonic()
    # Steps of the golden ratio cover the work evenly, wherever they stop.
    for unit in store.spread((0.5 + np.arange(SAMPLES) * 0.618034) % 1):
        first = None if unit.job in compiling else timed(unit, 1)
        again = timed(unit, workers)  # Workers slow each other down, so all are timed together.
        if first is not None:
            compiling[unit.job] = max(first - again, 0)
        seconds, runs = seconds + again, runs + unit.size
        if time.monotonic() - began > SAMPLING_SECONDS:
            break
    once, *later = compiling.values()
    return once + sum(later) / max(len(later), 1) * (len(store.samples()) - 1), seconds / runs
