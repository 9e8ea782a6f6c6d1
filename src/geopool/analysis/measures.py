"""One measure of a result: its means, their standard errors and, where they were kept, its runs."""

import itertools
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from geopool import intervals
from geopool.analysis.cells import Block, all_keys, blocks, read, unpicked
from geopool.errors import InputError, unknown
from geopool.keys import Key, list_of, one_of, text
from geopool.results import FORMAT_VERSION
from geopool.sweeps.design import POINT
from geopool.sweeps.manifest import RUNS_USED, JobInfo
from geopool.sweeps.stopping import Stopping, stopping_of

MEASURE = Key("measure", None, list_of(text), "the measure; unset is the result's first", "setting")
BETTER = Key("better", None, list_of(one_of("low", "high")), "low or high", "setting")

_RECORDED = (
    "config",
    "versions",
    "precision",
    "model",
    "experiment",
    "problem",
    "device",
    "axis_labels",
)


class Contrast(NamedTuple):
    """The means of pairs of cells, and the spread of their differences."""

    first: np.ndarray
    second: np.ndarray
    spread: intervals.Spread


@dataclass(frozen=True)
class Estimates:
    """A measure over the cells of a result. Nothing is read until it is asked for.

    Where the runs were kept, everything comes from them. The stored means and errors would be
    stale if a user had changed, chosen or joined runs.
    """

    ds: xr.Dataset
    name: str

    @cached_property
    def per_run(self) -> xr.DataArray | None:
        """Its value in each run, if the result kept those."""
        kept = self.name in self.ds and "run" in self.ds[self.name].dims
        return self.ds[self.name] if kept else None

    @cached_property
    def template(self) -> xr.DataArray:
        """An array with the dimensions and coordinates of its cells, and unread values."""
        if self.per_run is not None:
            return self.per_run.isel(run=0, drop=True)
        return self.ds[f"{self.name}_mean" if f"{self.name}_mean" in self.ds else self.name]

    @property
    def sizes(self) -> dict[Hashable, int]:
        """Its cells' dimensions, with their lengths."""
        return dict(self.template.sizes)

    @property
    def keys(self) -> list[Hashable]:
        """What tells its cells apart: their dimensions, and any keys along those."""
        return all_keys(self.ds, self.sizes)

    @cached_property
    def own_dims(self) -> list[Hashable]:
        """The dimensions of the output itself, such as time, which no key of the sweep made."""
        keys = {*json.loads(self.ds.attrs.get("config", "{}")), POINT, "run"}
        keys.update(self.ds[POINT].dims if POINT in self.ds.coords else ())
        stored = self.template.dims if self.per_run is None else self.per_run.dims
        last = [*itertools.takewhile(lambda dim: dim not in keys, reversed(stored))]
        others = [values.dims for values in self.ds.data_vars.variables.values()]
        unshared = [dim for dim in self.sizes if not all(dim in dims for dims in others)]
        return [dim for dim in self.sizes if dim in last or (dim in unshared and dim not in keys)]

    @property
    def mean(self) -> xr.DataArray:
        """Its mean over runs, or its value if the model is not random."""
        return self.template if self.per_run is None else self._moments[0]

    @property
    def sem(self) -> xr.DataArray | None:
        """The standard errors of the means, if the model is random."""
        return self.ds.get(self._sem_name) if self.per_run is None else self._moments[1]

    @property
    def counts(self) -> xr.DataArray:
        """How many runs each mean has: fewer than `runs` if it stopped early, or can be blank."""
        if not self.has_blanks:
            return self.used.broadcast_like(self.template) if self.used.dims else self.used
        return self.ds[f"{self.name}_runs"] if self.per_run is None else self._moments[2]

    @property
    def stopped_early(self) -> bool:
        """Whether its cells may have unequal runs. Otherwise `runs_used` could be any output."""
        derived = self.ds.attrs.get("geopool_kind") == "compare"
        return RUNS_USED in self.ds and (derived or "stopping" in self.ds.attrs)

    @cached_property
    def used(self) -> xr.DataArray:
        """How many of the result's runs each cell was given."""
        if not self.stopped_early:
            return xr.DataArray(self.runs)
        used = self.ds[RUNS_USED].compute()
        if self.per_run is None:
            return used
        return used.copy(data=np.searchsorted(np.sort(self.ds["run"].values), used.values))

    @cached_property
    def stopping(self) -> Stopping | None:
        """The rule by which its cells stopped, if they did so for how they differ from others.

        They are then compared on the runs that they share, and with allowance for every look.
        """
        rule = stopping_of(self.ds.attrs)
        return rule if rule and rule.compares else None

    @property
    def looks(self) -> int:
        """How often its cells may have been compared, this time included."""
        return len(self.stopping.looks) if self.stopping else 1

    @property
    def sampling(self) -> str:
        """Its number of runs, in words."""
        least, most = int(self.used.min()), int(self.used.max())
        return f"{least:,} to {most:,}" if least < most else f"{most:,}"

    @property
    def has_blanks(self) -> bool:
        """Whether NaN is a run with no value, to pass over. If not, it makes the mean NaN."""
        return f"{self.name}_runs" in self.ds

    @property
    def runs(self) -> int:
        """How many runs there are."""
        kept = self.per_run is not None
        return self.ds.sizes["run"] if kept else int(self.ds.attrs.get("runs", 1))

    @property
    def values_per_cell(self) -> int:
        """The size of a cell's `evidence`."""
        return self.runs if self.method == "paired" else 2

    @cached_property
    def method(self) -> str:
        """How cells can be compared: `paired`, `unpaired`, `one run`, or `exact` with no chance."""
        if self.per_run is None and self._sem_name not in self.ds:
            return "exact"
        return "one run" if self.runs < 2 else "unpaired" if self.per_run is None else "paired"

    @property
    def has_errors(self) -> bool:
        """Whether its means have standard errors."""
        return self.method in ("paired", "unpaired")

    @cached_property
    def attrs(self) -> dict[Hashable, Any]:
        """What the model says of it. Arithmetic on its runs may have dropped their own copy."""
        return {**self.ds.get(f"{self.name}_mean", self.template).attrs, **self.template.attrs}

    @property
    def better(self) -> str | None:
        """`low` or `high`, if the model says which is better."""
        return self.attrs.get("better")

    @property
    def about(self) -> str:
        """What it measures."""
        return str(self.attrs.get("long_name", self.name))

    @property
    def rounding(self) -> float:
        """The relative difference that arithmetic alone could make."""
        return intervals.rounding(self.ds.attrs.get("precision", "float64"))

    def sign(self, better: str | None = None) -> int:
        """The factor that makes lower values better."""
        if (better := better or self.better) is None:
            raise InputError(f"{self.name} has no better end: set better=low or better=high")
        return 1 if better == "low" else -1

    def evidence(self, block: Block) -> np.ndarray:
        """What a block's intervals come from, by cell: its runs, or else its errors and counts."""
        if self.method == "paired":
            return read(self.ds[self.name], block)
        sem = xr.DataArray(0.0) if self.sem is None else self.sem
        return np.stack([read(sem, block), read(self.counts, block)], axis=-1)

    def spread(self, first: np.ndarray, second: np.ndarray) -> intervals.Spread:
        """The spread of the differences between the cells that have this `evidence`."""
        if self.method == "paired":
            return intervals.paired(first, second, self.rounding)
        fewer = np.minimum(first[:, 1], second[:, 1])
        return intervals.unpaired(first[:, 0], second[:, 0], fewer)

    def versus(self, first: np.ndarray, second: np.ndarray, means: Sequence[Any]) -> Contrast:
        """How the cells compare that have this `evidence` and these means."""
        if not self.stopping or self.method != "paired":
            return Contrast(means[0], means[1], self.spread(first, second))
        # The cells of a run share their luck, so a cell that stopped early has its own baseline.
        shared = intervals.on_shared_runs(first, second)
        pairs = zip(shared, means, strict=True)
        one, other = (np.where(np.isnan(m), np.nan, intervals.moments(x)[0]) for x, m in pairs)
        return Contrast(one, other, self.spread(*shared))

    def margin(self, tail: float) -> xr.DataArray:
        """The error that each mean exceeds, in one given direction, with the chance `tail`."""
        if self.sem is None or not self.has_errors:
            return xr.zeros_like(self.template, float)
        freedom = np.maximum(self.counts.values - 1, 1)
        spread = intervals.Spread(self.sem.values, freedom, np.array(0))
        return self.sem.copy(data=intervals.margin(spread, tail))

    def summary(self) -> xr.Dataset:
        """Its means and any errors and counts, named as in a result."""
        if self.sem is None:
            return xr.Dataset({self.name: self.mean})
        parts = {"mean": self.mean, "sem": self.sem}
        parts |= {"runs": self.counts} if self.has_blanks else {}
        return xr.Dataset({f"{self.name}_{part}": values for part, values in parts.items()})

    def record(self, kind: str) -> dict[str, Any]:
        """The attributes of a result of some kind that is made from this measure."""
        attrs = {name: self.ds.attrs[name] for name in _RECORDED if name in self.ds.attrs}
        jobs = json.loads(self.ds.attrs.get("jobs", "{}")).get("jobs", ())
        cycle = max((JobInfo(*job).cycle for job in jobs), default=self.ds.attrs.get("cycle", 1))
        return {**attrs, "geopool_format": FORMAT_VERSION, "geopool_kind": kind, "cycle": cycle}

    @property
    def is_difference(self) -> bool:
        """Whether it is what `compare` found."""
        return self.ds.attrs.get("geopool_kind") == "compare" and self.name == "difference"

    @property
    def _sem_name(self) -> str:
        return "sem" if self.is_difference else f"{self.name}_sem"

    @cached_property
    def _moments(self) -> list[xr.DataArray]:
        kinds = [float, float, *[int] * self.has_blanks]
        whole: list[np.ndarray] = [np.empty(self.template.size, kind) for kind in kinds]
        start = 0
        for block in blocks(self.sizes, self.runs):
            mean, sem, count = intervals.moments(read(self.ds[self.name], block))
            if not self.has_blanks:
                spoilt = count < read(self.used, block)
                mean[spoilt] = sem[spoilt] = np.nan
            for values, part in zip(whole, (mean, sem, count), strict=False):
                values[start : start + len(part)] = part
            start += len(mean)
        like = self.template
        means, *rest = (xr.DataArray(x.reshape(like.shape), like.coords, like.dims) for x in whole)
        return [means.assign_attrs(self.attrs), *rest]


def measure_names(ds: xr.Dataset) -> list[str]:
    """The names of a result's measures, with the main one first and any that a user added last."""
    variables = [str(name) for name, values in ds.data_vars.items() if values.dtype.kind in "fiub"]
    names = ds.attrs.get("measures", "").split()
    if not names or ds.attrs.get("geopool_kind") in ("sweep", "compare"):
        names += [name.removesuffix("_mean") for name in variables if name not in names]
        summaries = {f"{name}_{part}" for name in names for part in ("sem", "runs")}
        names = [name for name in names if name not in summaries]
    return [name for name in dict.fromkeys(names) if {name, f"{name}_mean"} & {*variables}]


def find_measures(ds: xr.Dataset, given: Any, counts: Sequence[int] = ()) -> list[Estimates]:
    """The measures that a user named, or the result's first. `counts` says how many will do."""
    if not (known := measure_names(ds)):
        raise InputError("that result has none of its measures left")
    if "run" in ds.coords and "run" not in ds.dims and f"{known[0]}_mean" in ds:
        raise InputError("one run has no mean: choose a list or range of runs, or replay that run")
    lacks = {str(name).removesuffix("_mean"): dim for name, dim in unpicked(ds).items()}
    fitting = [name for name in known if name not in lacks]
    names = [
        name if name in known else name.removesuffix("_mean")
        for name in MEASURE.read(given) or (fitting or known)[:1]
    ]
    for name in names:
        if name not in known:
            raise unknown("measure", name, known)
        if name in ds and f"{name}_mean" in ds and "run" not in ds[name].dims:
            raise InputError(f"{name} has lost its runs: drop either it or {name}_mean and _sem")
    if not names or len(set(names)) < len(names) or (counts and len(names) not in counts):
        wanted = " or ".join(map(str, counts)) or "some"
        raise InputError(f"measure must name {wanted} of: {', '.join(known)}")
    if fitting and lacks.keys() >= {*names}:
        advice = f"leave that out, or give measure={fitting[0]}"
        raise InputError(f"{names[0]} has no {lacks[names[0]]} to pick: {advice}")
    return [Estimates(ds, name) for name in names]


def find_measure(ds: xr.Dataset, given: Any) -> Estimates:
    """The one measure that a user named, or the result's first."""
    return find_measures(ds, given, [1])[0]


def read_better(given: Any, count: int) -> tuple[str | None, ...]:
    """The better end of each of `count` measures, or None where the result is to say."""
    ends = BETTER.read(given) or (None,)
    if len(ends) not in (1, count):
        raise InputError(f"better has {len(ends)} values, but measure has {count}")
    return ends * (count // len(ends))


def refuse_large(measure: Estimates, most: int, what: str) -> None:
    """Refuse a measure with more cells than something can hold."""
    if measure.template.size > most:
        sizes = " × ".join(f"{n:,} {dim}" for dim, n in measure.sizes.items())
        raise InputError(
            f"{measure.name} has {sizes}, but {what} holds {most:,} cells: pick some of them"
        )
