"""The search of one cell for the Pareto front of two objectives, and its check on fresh draws.

Targets are spread evenly between the front's ends. Each takes the point of the front that comes
nearest to it, and tries that point's neighbours at a radius which halves when none is nearer. All
targets choose among all candidates, so one profits from another's steps.
"""

import itertools
from collections.abc import Collection, Iterator

import numpy as np
import xarray as xr

from geopool.analysis.best import pareto_front
from geopool.analysis.findings import ALONG
from geopool.errors import InputError
from geopool.results import FORMAT_VERSION
from geopool.tuning.descent import FIRST_RADIUS
from geopool.tuning.findings import measures, outcome
from geopool.tuning.landscape import Landscape
from geopool.tuning.problem import Problem
from geopool.tuning.result import Finding
from geopool.tuning.spans import all_starts, moved

FINE = 0.25
"""A target is done once no neighbour differs by this share of the gap between two targets."""


def search_front(landscape: Landscape, yardsticks: Collection[str]) -> list[Finding]:
    """Find some points that span the front, and report on them."""
    problem = landscape.problem
    tried, chosen, converged = _explore(landscape)
    losses = landscape.means(tried)
    chosen = np.unique(chosen)
    order = np.argsort(losses[chosen, 0])
    best = tried[chosen[order]]
    report = landscape.report(best)
    fresh = [sign * report[x] for sign, x in zip(problem.signs, problem.objectives, strict=True)]
    marks = _standings(problem, np.stack(fresh, axis=1))
    about = "on fresh draws: 1 if no other point dominates it"
    return [
        *_values(problem, "{}_opt", best, ALONG),
        *measures(problem, report, yardsticks, [ALONG]),
        Finding("on_front", 1.0 * marks["front"].values, about, [ALONG]),
        Finding("tied", 1.0 * marks["tied"].values, f"{about} beyond doubt", [ALONG]),
        *outcome(landscape, best, converged),
        *_scores(problem, "search_{}", landscape.means(best), ALONG),
        *_values(problem, "candidate_{}", tried, "candidate"),
        *_scores(problem, "candidate_{}", losses, "candidate"),
    ]


def _explore(landscape: Landscape) -> tuple[np.ndarray, np.ndarray, bool]:
    """All the candidates, the one that each target chose, and whether every target is done."""
    problem, tried = landscape.problem, all_starts(landscape.problem.spans)
    count = problem.settings["front"]
    ways = np.array([x for x in itertools.product((0, -1, 1), repeat=tried.shape[1]) if any(x)])
    radius = np.full(count, FIRST_RADIUS)
    chosen, extent = _choose(problem, landscape.means(tried))
    for _ in range(problem.settings["max_steps"]):
        if not len(going := np.flatnonzero(radius)):
            break
        centres = tried[chosen[going]]
        around = moved(problem.spans, centres[:, None], radius[going, None, None] * ways[None])
        near = landscape.means(np.concatenate(around)).reshape(len(going), -1, 2)
        change = abs(near - landscape.means(centres)[:, None]).max(axis=1)
        fine = (change <= FINE / (count - 1) * extent[None]).all(axis=1)
        fine |= radius[going] <= problem.shortest

        tried = np.array([*dict.fromkeys(map(tuple, [*tried, *np.concatenate(around)]))])
        before, (chosen, extent) = chosen, _choose(problem, landscape.means(tried))
        stayed = (chosen == before)[going]
        radius[going[stayed]] = np.where(fine, 0, radius[going] / 2)[stayed]
    return tried, chosen, not radius.any()


def _choose(problem: Problem, losses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each target's point, which is low in both losses and in line with it, and the extents."""
    finite = np.flatnonzero(np.isfinite(losses).all(axis=1))
    if not len(finite):
        raise InputError(f"{' or '.join(problem.objectives)} is infinite at every start")
    front = finite[_standings(problem, losses[finite, :, None])["front"].values]
    least, extent = losses[front].min(axis=0), np.ptp(losses[front], axis=0)
    x, y = ((losses[front] - least[None]) / np.where(extent > 0, extent, 1)[None]).T
    count = problem.settings["front"]
    aside = (x - y)[None] - np.linspace(-1, 1, count)[1:-1, None]
    # Chebyshev's distance has a crease, along which steps in fixed directions would stall.
    inner = ((x + y)[None] + (count - 1) * aside**2).argmin(axis=1)
    return front[[x.argmin(), *inner, y.argmin()]], extent


def _standings(problem: Problem, losses: np.ndarray) -> xr.Dataset:
    """What `geopool best` would say of candidates with these losses by [candidate, 2, run]."""
    runs = xr.DataArray(losses, dims=("candidate", "objective", "run"))
    runs = runs.squeeze("run") if losses.shape[2] == 1 else runs
    attrs = {"geopool_format": FORMAT_VERSION, "precision": problem.built.job.dtype.name}
    ds = xr.Dataset({"x": runs.isel(objective=0), "y": runs.isel(objective=1)}, attrs=attrs)
    return pareto_front(ds, ["x", "y"], by=[], better="low")


def _values(problem: Problem, name: str, positions: np.ndarray, dim: str) -> Iterator[Finding]:
    for span, at in zip(problem.spans, positions.T, strict=True):
        yield Finding(name.format(span.name), span.value(at), span.name, [dim])


def _scores(problem: Problem, name: str, losses: np.ndarray, dim: str) -> Iterator[Finding]:
    for objective, sign, loss in zip(problem.objectives, problem.signs, losses.T, strict=True):
        about = f"{objective} on the search's own draws"
        yield Finding(name.format(objective), sign * loss, about, [dim])
