"""When a cell has had enough runs: once its mean, the best cell or a sign is known.

Cells are looked at whenever their runs have grown by half. Each look at a difference spends an
equal part of the chance of error, so stopping early makes no conclusion less sure.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geopool import intervals
from geopool.errors import InputError, unknown
from geopool.keys import label_of
from geopool.sweeps.config import SEM, STOP_ON, UNTIL, Config
from geopool.sweeps.design import POINT
from geopool.sweeps.manifest import RUNS_USED, Manifest, digest

FIRST_LOOK = {"sem": 100, "until": 32}
"""Fewer runs often miss a score's long tail. The margin of a difference allows for that."""

GROWTH = 1.5

DOUBT = 5
"""Over √runs: twice the relative error of a standard deviation, for long tails of kurtosis 26."""


class Stopping(NamedTuple):
    """A sweep's rule, as its result records it."""

    measure: str
    looks: list[int]
    """The runs after which cells may stop. The last is `runs`."""
    sem: float | None = None
    best: bool = False
    first: dict[str, Any] | None = None
    second: dict[str, Any] | None = None
    """With `first`, the labels of two settings, if it is their difference that must be known."""

    @property
    def stages(self) -> list[range]:
        """The runs that come before each look, and after the one before."""
        return [*map(range, [0, *self.looks], self.looks)]

    @property
    def compares(self) -> bool:
        """Whether cells stop for how they differ from others, on the runs that they share."""
        return self.best or self.first is not None


def stopping_of(attrs: Mapping[Any, Any]) -> Stopping | None:
    """The rule in a result's or a manifest's attributes."""
    return Stopping(**json.loads(attrs["stopping"])) if "stopping" in attrs else None


def with_stopping(manifest: Manifest, config: Config) -> Manifest:
    """A sweep's manifest, with the rule that its keys ask for."""
    sem, until, measure = map(config.setting, (SEM, UNTIL, STOP_ON))
    if sem is None and until is None:
        if measure:
            raise InputError("stop_on has no effect without sem or until: leave it out")
        return manifest
    asked = "sem" if until is None else "until"
    if not manifest.random:
        raise InputError(f"{asked} has no effect where nothing is random: leave it out")
    if until and manifest.summarised:
        raise InputError("until compares cells run by run, so it needs keep_runs=true")
    if RUNS_USED in manifest.outputs:
        raise InputError(f"{asked} needs the name {RUNS_USED}, which is an output of the model")
    single = [name for name, output in manifest.outputs.items() if not output.dims]
    if (measure := measure or next(iter(single or manifest.outputs))) not in single:
        raise unknown("measure with one value a run for stop_on", measure, single)

    cycle = manifest.cycle
    looks = [cycle * math.ceil(FIRST_LOOK[asked] / cycle)]
    if manifest.runs <= looks[0]:
        raise InputError(f"{asked} first looks after {looks[0]} runs: set runs, the most, higher")
    while looks[-1] < manifest.runs:
        looks.append(min(cycle * math.ceil(GROWTH * looks[-1] / cycle), manifest.runs))

    rule = Stopping(measure, looks, sem, best=until == "best")
    if rule.best:
        _check_rivals(manifest, measure)
    elif until:
        first, second = _settings(until, config)
        rule = rule._replace(first=first, second=second)
    identity = manifest.identity | {
        key.name: digest(x) for key in (SEM, UNTIL, STOP_ON) if (x := config.setting(key))
    }
    attrs = {"stopping": json.dumps(rule._asdict()), "identity": json.dumps(identity)}
    return replace(manifest, attrs={**manifest.attrs, **attrs})


def is_precise(rule: Stopping, summary: np.ndarray, runs: int) -> np.ndarray:
    """From summaries by [cell, part]: which means have a small enough standard error.

    A sample that has missed its long tail has both a low mean and a low error, so the error must
    be small with room to spare. One whose runs all gave 0, or all 1, may be of a rare event.
    """
    assert rule.sem is not None
    count, mean, sem = summary.T
    with np.errstate(all="ignore"):
        bound = sem * (1 + DOUBT / np.sqrt(count))
        bound = np.where((sem == 0) & np.isin(mean, (0, 1)), 1 / count, bound)
    # More runs cannot mend a mean that is NaN or infinite, but may give values to a blank one.
    return ((bound <= rule.sem) & (count >= rule.looks[0])) | ((count == runs) & ~np.isfinite(mean))


def judge(
    rule: Stopping, ours: np.ndarray, theirs: np.ndarray, tail: np.ndarray | float, rounding: float
) -> tuple[np.ndarray, np.ndarray]:
    """From the runs of pairs of cells: which pairs surely differ, and which are known to `sem`."""
    ours, theirs = intervals.on_shared_runs(ours, theirs)
    one, other = (intervals.moments(x)[0] for x in (ours, theirs))
    spread = intervals.paired(ours, theirs, rounding)
    margin = intervals.margin(spread, tail / len(rule.looks))
    _, differ = intervals.gaps(np.maximum(one, other), np.minimum(one, other), margin, rounding)
    known = np.fmax(spread.sem, spread.unseen) <= (rule.sem or -1)
    return differ, known


def _check_rivals(manifest: Manifest, measure: str) -> None:
    if manifest.outputs[measure].better is None:
        raise InputError(f"until=best needs a measure with a better end, and {measure} has none")
    varying, problem = manifest.design.along, manifest.attrs["problem"].split()
    drawn = manifest.design.sampled and any(varying.get(x) == POINT for x in problem)
    if all(key in problem or (drawn and dim == POINT) for key, dim in varying.items()):
        why = f": they differ in {' and '.join(x for x in varying if x in problem)}" * bool(varying)
        raise InputError(f"until=best needs cells that compete, and none do{why}")


def _settings(until: str, config: Config) -> list[dict[str, Any]]:
    """Two settings as labels. The second takes from the first whatever it does not change."""
    axes = [name for name in config.axes if name not in config.tabled]
    sides = []
    for side in until.split(" vs "):
        labels = {}
        for name, _, given in (word.partition("=") for word in side.split()):
            if name not in axes:
                raise unknown("axis in until", name, axes)
            known = {str(label_of(x)): x for x in config.axes[name]}
            word = given if given in known else str(label_of(config.keys[name].read(given)))
            if word not in known:
                raise InputError(f"until has {name}={given}, which is not on that axis")
            labels[name] = config.design().coords[name].tolist()[[*known].index(word)]
        sides.append(labels)
    first, second = sides
    for name in second.keys() - first.keys():
        raise InputError(f"only the second setting of until gives {name}: give it in the first too")
    if first | second == first:
        raise InputError("the two settings of until are the same")
    return [first, first | second]
