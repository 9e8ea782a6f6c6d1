"""Running a search from start to finish."""

import json
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import xarray as xr

from geopool.devices import find_devices, running_on
from geopool.errors import InputError
from geopool.results import check_writable, differences, occupied, open_result, replacing
from geopool.sweeps.config import Config
from geopool.sweeps.destination import result_path
from geopool.sweeps.execute import execute, workers_for
from geopool.sweeps.memory import Tidier
from geopool.tuning.cell import search_cell
from geopool.tuning.config import count_cells as count_parts
from geopool.tuning.config import problem_of, resolve_search
from geopool.tuning.landscape import Landscape
from geopool.tuning.result import identity, join_parts

__all__ = ["count_parts", "join_parts", "resolve_search", "run_part", "run_search", "tune"]

Progress = Callable[[int, int], None]
"""Told the runs done so far, and an estimate of the runs in all."""

MOST_AT_ONCE = 16
"""The most cells under way, each of which needs some hundreds of megabytes to compile."""

CHECKED_CELLS = 8
"""One cell in this many has a self-check, since each costs a compilation."""


def tune(**keys: Any) -> xr.Dataset:
    """Find the value of `parameter` that minimises `objective`: by default, EXPL's best c.

    It takes the keys of a sweep. Each key that is given a list gets one optimum for each value.

    >>> ds = tune(agents=4, rounds=25, runs=44, update="scaled", parameter="scale")
    >>> round(float(ds.scale_opt), 1)
    4.0
    """
    config = resolve_search(keys)
    out = config.values["out"]
    return run_search(config, None if out is None else result_path(out))


def run_search(
    config: Config, out: Path | None, progress: Progress = lambda *_: None
) -> xr.Dataset:
    """Search every cell and write `out`, unless that holds this very result already."""
    if out is not None and is_finished(config, out):
        with open_result(out) as result:
            return result.load()
    result = join_parts(config, _search_all(config, progress))
    if out is not None and not is_finished(config, out):  # Another process may have come first.
        with replacing(out) as path:
            result.to_netcdf(path, engine="netcdf4")
    return result


def run_part(config: Config, cell: int) -> xr.Dataset:
    """The search of one cell, for `join_parts`."""
    workers = workers_for(find_devices(config.values["device"]))
    with running_on(workers[0]):
        return _search(config, cell, workers, 1, lambda _: None)


def is_finished(config: Config, out: Path) -> bool:
    """Whether `out` holds this search's result. Anything else there is refused."""
    check_writable(out)
    if config.values["overwrite"] or not out.exists():
        return False
    try:
        with open_result(out) as old:
            attrs = old.attrs
    except InputError:
        raise occupied(out, "a file that is not a readable result") from None
    if attrs["geopool_kind"] != "tune":
        raise occupied(out, "a different kind of result")
    if changed := differences(json.loads(attrs["identity"]), identity(config)):
        raise occupied(out, f"a different result ({changed})")
    return True


def _search(
    config: Config, cell: int, workers: list[jax.Device], at_once: int, tick: Callable[[int], None]
) -> xr.Dataset:
    """One of several cells that go at once. It takes twice its share, to fill their pauses."""
    first = cell * len(workers) // at_once % len(workers)
    share = [*workers[first:], *workers[:first]][: 2 * len(workers) // at_once]
    landscape = Landscape(problem_of(config, cell, workers[0].platform), share, tick)
    return search_cell(landscape, cell % CHECKED_CELLS == 0, len(workers) // at_once)


def _search_all(config: Config, progress: Progress) -> list[xr.Dataset]:
    """Several cells go at once, so that one compiles while another computes."""
    workers = workers_for(find_devices(config.values["device"]))
    cells = range(count_parts(config))
    at_once = min(len(cells), len(workers), MOST_AT_ONCE)
    tally = _Tally([problem_of(config, cell, "cpu").expected_runs for cell in cells], progress)

    tidy = Tidier()

    def task(cell: int) -> tuple[int, xr.Dataset]:
        part = _search(config, cell, workers, at_once, partial(tally.add, cell))
        tally.add(cell, 0, finished=True)
        tidy()
        return cell, part

    def stopping_others(cell: int) -> tuple[int, xr.Dataset] | None:
        try:
            return task(cell)
        except _StoppedError:
            return None
        except Exception:
            tally.stopped = True
            raise

    # Lists tend to rise, and the costliest cell should not be left to run alone at the end.
    tasks = (partial(stopping_others, cell) for cell in reversed(cells))
    try:
        parts = dict(filter(None, execute(tasks, workers[:at_once])))
    finally:
        tally.stopped = True
    return [parts[cell] for cell in cells]


class _StoppedError(Exception):
    """Another cell has failed, or the search was interrupted."""


class _Tally:
    """Counts the cells' runs for the progress report, and stops the cells if need be."""

    def __init__(self, expected: list[int], progress: Progress) -> None:
        self.stopped = False
        self._expected = expected
        self._done = [0] * len(expected)
        self._progress = progress
        self._lock = threading.Lock()
        progress(0, sum(expected))

    def add(self, cell: int, runs: int, finished: bool = False) -> None:
        if self.stopped:
            raise _StoppedError
        with self._lock:
            done = self._done[cell] = self._done[cell] + runs
            self._expected[cell] = done if finished else max(self._expected[cell], done + runs)
            self._progress(sum(self._done), sum(self._expected))
