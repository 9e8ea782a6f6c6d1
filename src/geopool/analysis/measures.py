"""One measure of a result: its means, their standard errors and, where they were kept, its runs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import InputError, unknown
from geopool.keys import Key, list_of, one_of, text

CIRCUMSTANCES = frozenset(
    {"agents", "bias", "chances", "flips_per_round", "hypotheses", "misread", "rounds", "truth"}
    | {"camp_width", "threshold", "round", "kind", "agent", "hypothesis"}
)
"""Dimensions that set the problem or the yardstick. Cells compete only where these are equal."""

MEASURE = Key("measure", None, list_of(text), "the measure; unset is the result's first", "setting")
BY = Key("by", None, list_of(text), "find the best for each value of these dimensions", "setting")
BETTER = Key("better", None, list_of(one_of("low", "high")), "low or high", "setting")


@dataclass(frozen=True)
class Estimates:
    """A measure over the cells of a result. Nothing is read until it is asked for."""

    ds: xr.Dataset
    name: str

    @cached_property
    def mean(self) -> xr.DataArray:
        """Its mean over runs, or its value if the model is not random."""
        if self._some_runs_dropped:
            return self.ds[self.name].astype(float).mean("run", skipna=False, keep_attrs=True)
        return self.ds[f"{self.name}_mean" if f"{self.name}_mean" in self.ds else self.name]

    @cached_property
    def sem(self) -> xr.DataArray | None:
        """The standard errors of the means, if the model is random."""
        if self._some_runs_dropped:
            spread = self.ds[self.name].astype(float).std("run", skipna=False)
            return spread / (self.runs - 1 or np.nan) ** 0.5
        return self.ds.get(f"{self.name}_sem")

    @property
    def per_run(self) -> xr.DataArray | None:
        """Its value in each run, if the result kept those."""
        kept = self.name in self.ds and "run" in self.ds[self.name].dims
        return self.ds[self.name] if kept else None

    @property
    def runs(self) -> int:
        """How many runs each mean has."""
        return self.ds.sizes.get("run", 0) if self.per_run is not None else self._runs_made

    @property
    def method(self) -> str:
        """How cells can be compared: `paired`, `unpaired`, `one run`, or `exact` with no chance."""
        if self.sem is None:
            return "exact"
        return "one run" if self.runs < 2 else "unpaired" if self.per_run is None else "paired"

    @property
    def has_errors(self) -> bool:
        """Whether its means have standard errors."""
        return self.method in ("paired", "unpaired")

    @property
    def better(self) -> str | None:
        """`low` or `high`, if the model says which is better."""
        return self.mean.attrs.get("better")

    @property
    def about(self) -> str:
        """What it measures."""
        return str(self.mean.attrs.get("long_name", self.name))

    @property
    def rounding(self) -> float:
        """The relative difference that arithmetic alone could make."""
        return float(np.finfo(self.ds.attrs.get("precision", "float64")).eps) ** (2 / 3)

    def sign(self, better: str | None = None) -> int:
        """The factor that makes lower values better."""
        if (better := better or self.better) is None:
            raise InputError(f"{self.name} has no better end: set better=low or better=high")
        return 1 if better == "low" else -1

    def groups(self, by: Any = None) -> list[Hashable]:
        """The dimensions along which cells do not compete, in the result's order."""
        names = BY.read(by)
        for name in names or ():
            if name not in self.mean.dims:
                raise unknown("dimension", name, map(str, self.mean.dims))
        if names is not None:
            return [dim for dim in self.mean.dims if dim in names]
        shared = [self.ds[name].dims for name in self.ds.data_vars]
        own = [dim for dim in self.mean.dims if not all(dim in dims for dims in shared)]
        return [dim for dim in self.mean.dims if dim in CIRCUMSTANCES or dim in own]

    def grouped_sizes(self, groups: Sequence[Hashable]) -> dict[Hashable, int]:
        """Its dimensions' lengths, with these dimensions first."""
        return {dim: self.mean.sizes[dim] for dim in (*groups, *self.mean.dims)}

    def summary(self) -> xr.Dataset:
        """Its means and standard errors, in memory and named as in a result."""
        if self.sem is None:
            return xr.Dataset({self.name: self.mean}).compute()
        return xr.Dataset({f"{self.name}_mean": self.mean, f"{self.name}_sem": self.sem}).compute()

    @property
    def _runs_made(self) -> int:
        return int(self.ds.attrs.get("runs", 1))

    @property
    def _some_runs_dropped(self) -> bool:
        """Whether a user chose some of the runs, so that the stored means are not theirs."""
        return self.per_run is not None and self.runs != self._runs_made


def measure_names(ds: xr.Dataset) -> list[str]:
    """The names of a result's measures, with the main one first."""
    variables = [str(name) for name, values in ds.data_vars.items() if values.dtype.kind in "fiub"]
    names = ds.attrs.get("measures", "").split() or [
        name.removesuffix("_mean") for name in variables if not name.endswith("_sem")
    ]
    return [name for name in dict.fromkeys(names) if {name, f"{name}_mean"} & {*variables}]


def find_measures(ds: xr.Dataset, given: Any, counts: Sequence[int] = ()) -> list[Estimates]:
    """The measures that a user named, or the result's first. `counts` says how many will do."""
    if not (known := measure_names(ds)):
        raise InputError("that result has none of its measures left")
    if "run" in ds.coords and "run" not in ds.dims and f"{known[0]}_mean" in ds:
        raise InputError("one run has no mean: choose a list or range of runs, or replay that run")
    names = [
        name if name in known else name.removesuffix("_mean")
        for name in MEASURE.read(given) or known[:1]
    ]
    for name in names:
        if name not in known:
            raise unknown("measure", name, known)
    if not names or len(set(names)) < len(names) or (counts and len(names) not in counts):
        wanted = " or ".join(map(str, counts)) or "some"
        raise InputError(f"measure must name {wanted} of: {', '.join(known)}")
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
    if measure.mean.size > most:
        sizes = " × ".join(f"{n:,} {dim}" for dim, n in measure.mean.sizes.items())
        raise InputError(
            f"{measure.name} has {sizes}, but {what} holds {most:,} cells: pick some of them"
        )
