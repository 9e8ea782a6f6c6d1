"""A search as a study: each cell is one unit of work, which asks the core for its points."""

import json
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from geopool.config import Request
from geopool.devices import running_on
from geopool.errors import InputError
from geopool.imports import trusting
from geopool.keys import Named
from geopool.models import Job
from geopool.results import checkpoint_folder, occupied, open_result
from geopool.sweeps.checkpoint import Chunk, read_record
from geopool.sweeps.config import Config
from geopool.sweeps.destination import stamp
from geopool.sweeps.manifest import JobInfo, Manifest, fingerprint_of
from geopool.sweeps.plan import Built, Plan
from geopool.sweeps.run import Runner, first_done, release_freed
from geopool.sweeps.store import Store, Unit
from geopool.sweeps.stored import joint_attributes
from geopool.sweeps.study import JOBS_PER_CHECK, Keep, Progress, Study, silent
from geopool.tuning.findings import search_cell
from geopool.tuning.front import search_front
from geopool.tuning.landscape import Landscape, jobs_of
from geopool.tuning.problem import Problem, make_problem, resolve_search
from geopool.tuning.result import (
    Finding,
    as_chunk,
    cells_of,
    findings_in,
    reported_name,
    search_result,
    write_search,
)
from geopool.tuning.spans import all_starts

MOST_AT_ONCE = 16
"""The most cells under way, each of which needs some hundreds of megabytes to compile."""


def tune(**keys: Any) -> xr.Dataset:
    """Find the value of `parameter` that optimises `objective`: by default, EXPL's best c.

    It takes the keys of a sweep. Each key that is given a list gets one optimum for each value.
    Two objectives give their Pareto front.

    >>> ds = tune(agents=4, rounds=25, runs=44, update="scaled", parameter="scale")
    >>> round(float(ds.scale_opt), 1)
    4.0
    """
    return Search(resolve_search(keys)).result()


class Search(Study):
    """An optimum for each cell of a design.

    A search is deterministic, so one that is begun again retraces its steps from the checkpoint.
    """

    write = staticmethod(write_search)

    def __init__(self, config: Config, platform: str | None = None) -> None:
        super().__init__(config, platform)
        problems: dict[int, Problem] = {}

        def build(job: Job) -> Built:
            problem = make_problem(config, job)
            problems[id(problem.built)] = problem
            return problem.built

        self.plan = Plan(config, self.platform, build)
        self.problems = {cell: problems[id(built)] for cell, built in self.plan.built.items()}
        swept = self.plan.manifest(self.devices[0].device_kind)
        jobs = [JobInfo(job.id, ()) for job in swept.jobs]
        attrs = {**swept.attrs, **self._headline(swept)}
        self.manifest = replace(swept, jobs=jobs, attrs=attrs, runs=1, random=False)
        self._inherited: dict[str, Callable[[], list[Finding] | None]] = {}
        """By cell, what reads its findings from an earlier result or a checkpoint of format 1."""
        self._makers: list[Mapping[str, Any]] = []

    def runner(self) -> Runner:
        jobs = (jobs_of(cell, problem) for cell, problem in self.problems.items())
        return Runner({name: built for each in jobs for name, built in each.items()}, self.devices)

    def work(self, runner: Runner, store: Store, keep: Keep, progress: Progress) -> None:
        # Lists tend to rise, and the costliest cell should not be left to run alone at the end.
        cells = [unit.job for unit in store.missing(self.shard)][::-1]
        counter = _Counter({cell: self.problems[cell].expected_runs for cell in cells}, progress)

        def search(number: int, cell: str) -> None:
            def compute(units: Iterable[Unit]) -> Iterator[Chunk]:
                for chunk in runner.run(units, ordered=True):
                    keep(chunk)
                    counter.add(cell, chunk.size)
                    yield chunk

            findings = self._inherited[cell]() if cell in self._inherited else None
            if findings is None:
                landscape = Landscape(cell, self.problems[cell], store, compute)
                _warm_up(runner, landscape, checked=number % JOBS_PER_CHECK == 0)
                with running_on(runner.workers[0]):
                    find = search_front if landscape.problem.objectives[1:] else search_cell
                    findings = find(landscape, self.config.model.search.yardsticks)
            keep(as_chunk(cell, findings))
            counter.add(cell, 0, finished=True)
            release_freed()

        # Several cells go at once, so that one compiles while another computes.
        pool = ThreadPoolExecutor(min(len(runner.workers), MOST_AT_ONCE), "geopool-search")
        try:
            searches = [pool.submit(search, *numbered) for numbered in enumerate(cells)]
            while searches:
                searches.remove(finished := first_done(searches))
                finished.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def in_memory(self, progress: Progress = silent) -> xr.Dataset:
        found = {}

        def keep(chunk: Chunk) -> None:
            if chunk.job in self.problems:
                found[chunk.job] = chunk.arrays

        with self.runner() as runner:
            self.work(runner, Store(self.manifest), keep, progress)
        return search_result(self.manifest, found, joint_attributes([self.maker(runner)]))

    def maker(self, runner: Runner) -> dict[str, Any]:
        return joint_attributes([*self._makers, super().maker(runner)])

    def upgraded(self, out: Path) -> Manifest:
        migrated: dict[str, dict[str, Any]] = {}
        self._inherited, self._makers, replaces = {}, [], ""
        with suppress(InputError), open_result(out) as ds:
            old = ds.attrs["geopool_format"] == 1 and ds.attrs["geopool_kind"] == "tune"
            if old and self._repeats(json.loads(ds.attrs["config"])):
                migrated[fingerprint_of(json.loads(ds.attrs["identity"]))] = {}
            elif (cells := cells_of(ds)) and cells.keys() < self.problems.keys():
                self._inherited = {x: partial(findings_in, cell) for x, cell in cells.items()}
                self._makers, replaces = [ds.attrs], stamp(out)

        folder, discards = checkpoint_folder(out), []
        if begun := read_record(folder / "search"):
            header = begun[0]
            paths = [folder / f"{header['signature']}-{n}.search" for n in range(header["count"])]
            if self._repeats({**header["keys"], "experiment": None}):
                for job, path in zip(self.manifest.jobs, paths, strict=True):
                    self._inherited[job.id] = partial(_read_part, path)
                migrated[header["signature"]] = {}
            elif self.config.values["overwrite"]:
                discards = [header["signature"]]
            elif any(map(Path.exists, paths)):
                raise occupied(out, "the unfinished work of a different search, from geopool 0.1")
        return replace(self.manifest, migrated=migrated, discards=discards, replaces=replaces)

    def _repeats(self, recipe: Mapping[str, Any]) -> bool:
        """Whether keys stored in format 1 make this search, and name no file that could change."""
        model, runs = self.config.model, recipe.get("runs")
        keys = model.upgrade({**recipe, "runs": runs or 1}, 1) if model.version > 1 else recipe
        if keys is None or recipe["model"] != self.config.model_source:
            return False
        with suppress(InputError), trusting(False):
            config = resolve_search(Request({**keys, "runs": runs}))
            values = (*config.values.values(), *(x for axis in config.axes.values() for x in axis))
            if not any(isinstance(value, Named) and value.digest for value in values):
                return Search(config, "cpu").manifest.has_cells_of(self.manifest)
        return False

    def _headline(self, swept: Manifest) -> dict[str, str]:
        """The attributes that say what was tuned, and which measures to print."""
        yardsticks = self.config.model.search.yardsticks
        objectives = next(iter(self.problems.values())).objectives
        single = [name for name, output in swept.outputs.items() if not output.dims]
        judged = [name for name in single if swept.outputs[name].better or name in yardsticks]
        shown = dict.fromkeys([*objectives, *(judged or single)])
        return {
            "parameters": " ".join(self.config.values["parameter"]),
            "objective": " ".join(objectives),
            "better": " ".join(swept.outputs[name].better or "low" for name in objectives),
            "measures": " ".join(reported_name(name, yardsticks) for name in shown),
        }


class _Counter:
    """Counts the cells' runs for the progress report, against an estimate of how many they need."""

    def __init__(self, expected: dict[str, int], progress: Progress) -> None:
        self._expected = expected
        self._done = dict.fromkeys(expected, 0)
        self._progress = progress
        self._lock = threading.Lock()
        progress(0, sum(expected.values()))

    def add(self, cell: str, runs: int, finished: bool = False) -> None:
        with self._lock:
            done = self._done[cell] = self._done[cell] + runs
            self._expected[cell] = done if finished else max(self._expected[cell], done + runs)
            self._progress(sum(self._done.values()), sum(self._expected.values()))


def _warm_up(runner: Runner, landscape: Landscape, checked: bool) -> None:
    """Begin the other compilations that a cell needs, so that they go beside that of its losses."""
    problem, starts = landscape.problem, all_starts(landscape.problem.spans)
    if problem.exact:
        runner.submit(
            runner.compute, landscape.first_unit("slopes", starts)._replace(runs=range(1))
        )
    if checked and problem.built.kernel.check:
        runner.check(landscape.first_unit("losses", starts))


def _read_part(path: Path) -> list[Finding] | None:
    """A cell's findings in format 1, which are a netCDF file within a record."""
    if not (part := read_record(path)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "part.nc")).write_bytes(part[1][0].tobytes())
        return findings_in(xr.load_dataset(file, engine="netcdf4"))
