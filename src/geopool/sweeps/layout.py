"""All that is needed to put a sweep's result together, with no need of its model or of JAX."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geopool.errors import InputError
from geopool.models.contract import Output
from geopool.results import FORMAT_VERSION
from geopool.sweeps import records
from geopool.sweeps.grid import Grid, Tiling


class Variable(NamedTuple):
    """One array of the result."""

    sizes: dict[str, int]
    dtype: np.dtype[Any]
    attrs: dict[str, str]

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each dimension."""
        return tuple(self.sizes.values())


@dataclass(frozen=True)
class Layout:
    """A sweep's result without its numbers, and the units that will fill it."""

    identity: Mapping[str, str]
    """A digest of each thing that decides the results, apart from the number of runs."""
    grid: Grid
    outputs: Mapping[str, Output]
    coords: Mapping[str, np.ndarray]
    attrs: Mapping[str, Any]
    random: bool
    summarised: bool
    """Whether the runs are dropped, and only their summaries are kept."""
    shards: int = 1
    replaces: str = ""
    """The stamp of the file at `out` that the user has asked to overwrite."""

    @cached_property
    def fingerprint(self) -> str:
        """One digest of the identity."""
        return digest(sorted(self.identity.items()))

    @cached_property
    def key(self) -> str:
        """What a chunk must bear to belong here: tiles are numbered, so their shapes matter too."""
        return digest([self.fingerprint, [tiling.tile for tiling in self.grid.tilings]])

    @property
    def total(self) -> int:
        """The runs over all cells."""
        return self.grid.cells * self.grid.runs

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The result's arrays: each output, and its summaries if runs differ."""
        axes, precision = {**self.grid.choices, **self.grid.numbers}, self.attrs["precision"]
        run, variables = {"run": self.grid.runs} if self.random else {}, {}
        for name, output in self.outputs.items():
            own = {dim: len(self.coords[dim]) for dim in output.dims}
            about = {"long_name": output.help} | (
                {"better": output.better} if output.better else {}
            )
            if not self.summarised:
                variables[name] = Variable(axes | run | own, np.dtype(precision), about)
            if self.random:
                spread = {"long_name": f"standard error of {name}_mean"}
                variables[f"{name}_mean"] = Variable(axes | own, np.dtype(float), about)
                variables[f"{name}_sem"] = Variable(axes | own, np.dtype(float), spread)
        return variables

    @property
    def result_bytes(self) -> int:
        """The size of the result's arrays."""
        return sum(math.prod(x.shape) * x.dtype.itemsize for x in self.variables.values())

    def encode(self) -> bytes:
        """The layout as one record."""
        header = {field.name: getattr(self, field.name) for field in fields(self)} | {
            "format": FORMAT_VERSION,
            "grid": asdict(self.grid),
            "outputs": {name: asdict(output) for name, output in self.outputs.items()},
            "coords": list(self.coords),
        }
        arrays = (x.astype(str) if x.dtype == object else x for x in self.coords.values())
        return records.encode(header, *arrays)


def read_layout(path: Path) -> Layout | None:
    """The layout in a file, or None if it is missing or damaged."""
    for header, place in records.scan(path):
        if header.pop("format") > FORMAT_VERSION:
            raise InputError(f"{path.parent} needs a newer geopool")
        try:
            arrays = [x.astype(object) if x.dtype.kind == "U" else x for x in place.arrays()]
        except records.DamagedError:
            return None
        grid, outputs = header["grid"], header["outputs"]
        grid["tilings"] = tuple(Tiling(tuple(tile), runs) for tile, runs in grid["tilings"])
        header["grid"] = Grid(**grid)
        header["outputs"] = {
            name: Output(x["help"], tuple(x["dims"]), x["better"]) for name, x in outputs.items()
        }
        header["coords"] = dict(zip(header["coords"], arrays, strict=True))
        return Layout(**header)
    return None


def digest(value: Any) -> str:
    """A short hash of bytes, or of anything that JSON can store."""
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return hashlib.sha256(data).hexdigest()[:16]
