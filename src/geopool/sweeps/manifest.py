"""All that is needed to find a study's stored work and assemble it, without its model or JAX."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from geopool.keys import coordinate
from geopool.models.contract import Output
from geopool.sweeps.design import POINT, Cells, Design, Points

Arrays = Mapping[str, np.ndarray]

RUNS_USED = "runs_used"
"""In a result whose cells stopped early, each one's count. Its later runs are NaN."""


class Shard(NamedTuple):
    """One of `of` equal shares of a study's units, which are dealt out in turn."""

    number: int = 1
    """From 1."""
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


WHOLE = Shard()


class JobInfo(NamedTuple):
    """What is recorded of a job."""

    id: str
    """A digest of all that decides its results, apart from its numbers."""
    reads: Sequence[str]
    """The keys whose numbers make its points."""
    cycle: int = 1
    lanes: int = 1
    """The most runs, over all points, in one of its units."""
    skips_padding: bool = False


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
class Manifest:
    """A result without its numbers, and the jobs that will fill it."""

    design: Design
    jobs: Sequence[JobInfo]
    """For each of the design's combinations of choices. Two may have the same job."""
    outputs: Mapping[str, Output]
    labels: Arrays
    """Along each of the outputs' own axes."""
    attrs: Mapping[str, Any]
    runs: int
    random: bool
    summarised: bool
    """Whether the runs are dropped, and only their summaries are kept."""
    defaults: Mapping[str, float] = field(default_factory=dict)
    """The numbers that stored work had for any key that it does not name."""
    shards: int = 1
    replaces: str = ""
    """The stamp of the file at `out` that the user has asked to overwrite."""
    absorbs: Sequence[str] = ()
    """The fingerprints of earlier studies in the checkpoint, whose points are all among these."""
    discards: Sequence[str] = ()
    """The fingerprints of those whose work is to be discarded."""
    migrated: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By fingerprint, the `outline` of work that is stored in format 1, which has none."""

    @cached_property
    def identity(self) -> dict[str, str]:
        """A digest of each thing that decides the results, apart from a sweep's number of runs."""
        return dict(json.loads(self.attrs["identity"]))

    @cached_property
    def fingerprint(self) -> str:
        """One digest of the identity."""
        return fingerprint_of(self.identity)

    @cached_property
    def job(self) -> dict[str, JobInfo]:
        """The distinct jobs, by id."""
        return {job.id: job for job in self.jobs}

    @cached_property
    def cells(self) -> dict[str, Cells]:
        """By job, the cells that it fills."""
        return cells_by_job(self.design, [job.id for job in self.jobs])

    @cached_property
    def points(self) -> dict[str, Points]:
        """By job, its points."""
        return {n: self.design.points(job.reads, self.cells[n]) for n, job in self.job.items()}

    def locate(
        self, box: Mapping[str, slice] | None = None
    ) -> Iterator[tuple[str, Cells, np.ndarray]]:
        """Each combination of choices in a box: its job, its cells, and their points' numbers."""
        for number, cells in self.design.combinations(box):
            job, reads, *_ = self.jobs[number]
            yield job, cells, self.points[job].find(self.design.mesh(reads, cells), {})

    @property
    def cycle(self) -> int:
        """The fewest runs that end a cycle of every job."""
        return math.lcm(*(job.cycle for job in self.jobs))

    @property
    def stops(self) -> bool:
        """Whether cells may stop before they have all their runs."""
        return "stopping" in self.attrs

    @property
    def total(self) -> int:
        """The runs over all points."""
        return sum(points.size for points in self.points.values()) * self.runs

    @property
    def counts(self) -> str:
        """What `total` counts. A search stores each cell's findings as one run of one point."""
        if self.attrs["geopool_kind"] != "sweep":
            return "searches"
        return "possible runs" if self.stops else "runs"

    @cached_property
    def width(self) -> int:
        """How many numbers one run gives."""
        return sum(math.prod(self.own_sizes(name).values()) for name in self.outputs)

    def own_sizes(self, output: str) -> dict[str, int]:
        """The lengths of an output's own axes."""
        return {dim: len(self.labels[dim]) for dim in self.outputs[output].dims}

    def contains(self, other: "Manifest") -> bool:
        """Whether every point of another study is one of this study's, and stops no sooner."""
        return self._outlasts(other) and all(
            job in self.points
            and self.points[job].holds(points.take(range(points.size)), self.defaults)
            for job, points in other.points.items()
        )

    def _outlasts(self, other: "Manifest") -> bool:
        mine, theirs = (json.loads(x.attrs.get("stopping", "{}")) for x in (self, other))
        alike = all(mine[x] == theirs.get(x, ...) for x in mine.keys() - {"looks", "sem"})
        return alike and (mine.get("sem") or 0) <= (theirs.get("sem") or 0)

    def has_cells_of(self, other: "Manifest") -> bool:
        """Whether another study has the very cells of this one, in the same places."""
        mine, theirs = self.design, other.design
        return (
            mine.along == theirs.along
            and all(_same(mine.coords[key], theirs.coords[key]) for key in mine.along)
            and self.job.keys() == other.job.keys()
            and self.contains(other)
            and other._outlasts(self)
        )

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """A sweep's arrays: each output, and its summaries if runs differ."""
        cells, run = self.design.sizes, {"run": self.runs} if self.random else {}
        variables = {}
        for name, output in self.outputs.items():
            own, about = self.own_sizes(name), output_attrs(output)
            if not self.summarised:
                dtype = np.dtype(self.attrs["precision"])
                variables[name] = Variable(cells | run | own, dtype, about)
            if self.random:
                summaries = {"mean": about, "sem": {"long_name": f"standard error of {name}_mean"}}
                if output.blanks:
                    summaries["runs"] = {"long_name": f"runs in which {name} has a value"}
                for part, attrs in summaries.items():
                    variables[f"{name}_{part}"] = Variable(cells | own, np.dtype(float), attrs)
        if self.stops:
            about = {"long_name": "the runs that each cell was given"}
            variables[RUNS_USED] = Variable(cells, np.dtype(int), about)
        return variables

    @property
    def result_bytes(self) -> int:
        """The size of a sweep's arrays."""
        return sum(math.prod(x.shape) * x.dtype.itemsize for x in self.variables.values())

    def coords(self) -> dict[str, Any]:
        """The result's coordinates, apart from `run`, as xarray takes them."""
        design = self.design
        rows = {POINT: np.arange(design.sizes[POINT])} if POINT in design.sizes else {}
        varying = {key: (dim, design.coords[key]) for key, dim in design.along.items()}
        fixed = {key: x for key, x in design.coords.items() if key not in design.along}
        return {**rows, **varying, **self.labels, **fixed}

    def outline(self) -> dict[str, Any]:
        """What a result records of its jobs, so that a later sweep can build on it."""
        design = self.design
        return {
            "along": design.along,
            "fixed": {key: x.item() for key, x in design.coords.items() if key not in design.along},
            "batched": [*design.batched],
            "jobs": self.jobs,
            "cells": cells_digest(design),
        }

    def encode(self) -> tuple[dict[str, Any], list[np.ndarray]]:
        """The manifest as a header that JSON can store, and arrays."""
        header = {field.name: getattr(self, field.name) for field in fields(self)}
        del header["jobs"]
        varying = {key: self.design.coords[key] for key in self.design.along}
        header |= {"design": self.outline(), "labels": [*self.labels]}
        header |= {"outputs": {name: asdict(output) for name, output in self.outputs.items()}}
        return header, [*varying.values(), *self.labels.values()]

    @classmethod
    def decode(cls, header: Mapping[str, Any], arrays: Sequence[np.ndarray]) -> Self:
        """Undo `encode`."""
        outline = header["design"]
        named = dict(zip([*outline["along"], *header["labels"]], arrays, strict=True))
        decoded = read_outline(outline, named) | {
            "outputs": read_outputs(header["outputs"]),
            "labels": {dim: named[dim] for dim in header["labels"]},
        }
        return cls(**{**header, **decoded})


def read_outline(outline: Mapping[str, Any], coords: Arrays) -> dict[str, Any]:
    """A manifest's `design` and `jobs`, from its outline and the labels that vary."""
    fixed = {key: coordinate([x]).reshape(()) for key, x in outline["fixed"].items()}
    varying = {key: coords[key] for key in outline["along"]}
    design = Design(varying | fixed, outline["along"], outline["batched"])
    return {"design": design, "jobs": [JobInfo(*job) for job in outline["jobs"]]}


def cells_by_job(design: Design, ids: Sequence[str]) -> dict[str, Cells]:
    """The cells of each job, given the job of each combination of choices.

    Combinations that share a job differ only in keys that it ignores, so their cells form a box.
    """
    shared = defaultdict(list)
    for number, cells in design.combinations():
        shared[ids[number]].append(cells)
    return {
        job: {dim: _union([cells[dim] for cells in several]) for dim in design.sizes}
        for job, several in shared.items()
    }


def output_attrs(output: Output) -> dict[str, str]:
    """What a result says of an output."""
    attrs = {"long_name": output.help, "better": output.better, "notice": output.notice}
    return {name: text for name, text in attrs.items() if text}


def read_outputs(stored: Mapping[str, Any]) -> dict[str, Output]:
    """Outputs from their fields, as JSON stores them."""
    return {name: Output(**x | {"dims": tuple(x["dims"])}) for name, x in stored.items()}


def fingerprint_of(identity: Mapping[str, str]) -> str:
    """One digest of an identity."""
    return digest(sorted(identity.items()))


def cells_digest(design: Design) -> str:
    """A digest of the labels that vary, which tells a result from a selection of its cells."""
    return digest([content(design.coords[key]) for key in design.along])


def content(labels: np.ndarray) -> Any:
    """Labels in short, as JSON can store them."""
    if labels.dtype.kind in "OU":
        return labels.astype(str).tolist()
    return digest(labels.astype(float).tobytes())


def digest(value: Any) -> str:
    """A short hash of bytes, or of anything that JSON can store."""
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _same(labels: np.ndarray, others: np.ndarray) -> bool:
    return bool(content(labels) == content(others))


def _union(places: Sequence[np.ndarray]) -> np.ndarray:
    return places[0] if len(places) == 1 else np.unique(np.concatenate(places))
