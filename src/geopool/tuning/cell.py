"""The search of one cell, from its starts to its findings on fresh flips."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geopool.errors import GeopoolError, InputError
from geopool.models.community.check import check
from geopool.models.community.measures import Measure
from geopool.models.contract import Agreement
from geopool.sweeps.execute import execute
from geopool.sweeps.memory import release_freed
from geopool.tuning.descent import NoSlopeError, Path, basins, descend
from geopool.tuning.landscape import WIDTH, Landscape
from geopool.tuning.problem import ALWAYS_MEASURED, Problem
from geopool.tuning.profile import spread_of_best, standard_error, trace_profile
from geopool.tuning.result import padded
from geopool.tuning.spans import all_starts


class Finding(NamedTuple):
    """One variable of a result, for one cell."""

    name: str
    value: Any
    about: str
    dims: tuple[str, ...] = ()


def search_cell(landscape: Landscape, checked: bool, cores: int) -> xr.Dataset:
    """Find the best position, and report on it. So many `cores` are free to compile for it."""
    problem = landscape.problem
    starts = all_starts(problem.spans)
    # Each of these compiles a program of its own, so they go side by side.
    tasks: list[Callable[[], Any]] = [partial(landscape.losses, starts)]
    tasks += [landscape.compile_slopes] * problem.exact
    tasks += [partial(_self_check, landscape, starts)] * checked
    agreements = []
    for done in execute(tasks, [landscape.workers[0]] * cores):
        agreements += [done._asdict()] if isinstance(done, Agreement) else []
        release_freed()

    findings = _findings(landscape, starts)
    headline = (name for name, _ in _reported(problem) if name != "stuck_opt")
    attrs = {
        "device": landscape.workers[0].device_kind,
        "platform": problem.program.platform,
        "measures": " ".join(headline),
        "self_check": json.dumps(agreements),
    }
    variables = {x.name: (x.dims, np.asarray(x.value), {"long_name": x.about}) for x in findings}
    return xr.Dataset(variables, attrs=attrs)


def _self_check(landscape: Landscape, starts: np.ndarray) -> Agreement:
    batch = landscape.first_batch(starts[:: -(-len(starts) // WIDTH)])
    agreement = check(landscape.problem.program, batch)
    if not agreement.passed:
        landscape.losses(starts)  # A rule that gives NaN has a better error of its own.
        raise GeopoolError(
            f"the self-check failed on {agreement.differing} of {agreement.runs} runs, against "
            f"{agreement.method}. Try precision=float64"
        )
    return agreement


def _findings(landscape: Landscape, starts: np.ndarray) -> list[Finding]:
    problem, losses = landscape.problem, landscape.losses(starts)
    if not np.isfinite(losses).any():
        raise InputError(f"{problem.values['objective']} is infinite at every start")

    chosen = basins(problem.spans, losses, problem.values["descents"])
    paths, exact = _descend(landscape, starts[chosen])
    winner = min(paths, key=lambda path: path.losses[-1])
    best = winner.positions[-1]
    at_bound = any(span.on_bound(x) for span, x in zip(problem.spans, best, strict=True))
    return [
        *(found for axis in range(len(best)) for found in _parameter(landscape, best, axis)),
        *_measures(landscape, best),
        Finding("converged", all(x.ending != "max_steps" for x in paths), "whether it converged"),
        Finding("at_bound", at_bound, "whether the best lies on a bound"),
        Finding("gradient", "exact" if exact else "differences", "where slopes came from"),
        Finding("runs_used", problem.runs, "runs of the search, and of the report"),
        Finding("evaluations", landscape.evaluations, "candidates that the search simulated"),
        Finding("search_loss", winner.losses[-1], "the best loss on the search's own flips"),
        *_history(problem, starts, losses, paths),
    ]


def _descend(landscape: Landscape, starts: np.ndarray) -> tuple[list[Path], bool]:
    """The descents, and whether their slopes were exact."""
    problem = landscape.problem
    try:
        return descend(landscape, starts, problem.exact), problem.exact
    except NoSlopeError:
        if problem.values["gradient"] == "exact":
            raise InputError("the exact gradient is not finite: use gradient=auto") from None
        return descend(landscape, starts, exact=False), False


def _parameter(landscape: Landscape, best: np.ndarray, axis: int) -> list[Finding]:
    span, profile = landscape.problem.spans[axis], trace_profile(landscape, best, axis)
    name, along = span.name, (f"{span.name}_point",)
    losses, errors = profile.losses.mean(axis=1), standard_error(profile.losses)
    return [
        Finding(f"{name}_opt", span.value(best[axis]), f"the best {name}"),
        Finding(f"{name}_opt_sem", spread_of_best(profile), "standard error"),
        Finding(f"{name}_low", profile.low, "where the range that ties with the best begins"),
        Finding(f"{name}_high", profile.high, "where the range that ties with the best ends"),
        Finding(f"profile_{name}", profile.values, name, along),
        Finding(f"profile_{name}_loss", losses, "the loss on fresh flips", along),
        Finding(f"profile_{name}_loss_sem", errors, "standard error", along),
        Finding(f"profile_{name}_tied", 1.0 * profile.tied, "1 if it ties with the best", along),
    ]


def _reported(problem: Problem) -> list[tuple[str, Measure]]:
    """Each measure with its name in the result, the gap first."""
    measures = [measure for measure in problem.program.structure.measures if not measure.watches]
    measures.sort(key=lambda measure: measure.name != "gap")
    return [(m.name if m.name in ALWAYS_MEASURED else f"{m.name}_opt", m) for m in measures]


def _measures(landscape: Landscape, best: np.ndarray) -> Iterator[Finding]:
    readings = landscape.measure(best[None], fresh=True)
    for name, measure in _reported(landscape.problem):
        everyone, *by_kind = readings[measure.name][0]
        parts = [(name, everyone, ())] + [(f"{name}_by_kind", by_kind, ("kind",))] * bool(by_kind)
        for title, runs, dims in parts:
            about = f"{measure.help}, at the optimum on fresh flips"
            yield Finding(title, np.mean(runs, axis=-1), about, dims)
            yield Finding(f"{title}_sem", standard_error(np.array(runs)), "standard error", dims)


def _history(
    problem: Problem, starts: np.ndarray, losses: np.ndarray, paths: Sequence[Path]
) -> Iterator[Finding]:
    steps = ("descent", "step")
    for axis, span in enumerate(problem.spans):
        visited = padded(span.value(np.array(path.positions)[:, axis]) for path in paths)
        yield Finding(f"start_{span.name}", span.value(starts[:, axis]), span.name, ("start",))
        yield Finding(f"path_{span.name}", visited, span.name, steps)
    about = "the loss on the search's own flips"
    yield Finding("start_loss", losses, about, ("start",))
    yield Finding("path_loss", padded(path.losses for path in paths), about, steps)
    yield Finding("path_ending", [path.ending for path in paths], "why it stopped", steps[:1])
