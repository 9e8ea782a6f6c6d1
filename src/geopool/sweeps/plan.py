"""A config as jobs, each with a kernel. Planning validates every job, and computes nothing."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geopool.errors import InputError
from geopool.imports import code_digest
from geopool.keys import Key, Named, label_of
from geopool.models import BUILT_IN, Job, Kernel, Output
from geopool.platforms import PLATFORMS
from geopool.results import CODE, USUAL_PROBLEM, provenance
from geopool.sweeps.config import Config, dimension_rank
from geopool.sweeps.design import POINT, Cells, as_labels
from geopool.sweeps.manifest import JobInfo, Manifest, cells_by_job, content, digest

MAX_JOBS = 10_000
"""The most combinations of choices in one study."""

_UNUSED = "with the keys that you have chosen"


class Built(NamedTuple):
    """A job and its kernel."""

    job: Job
    kernel: Kernel

    @property
    def lane_bytes(self) -> int:
        """The memory of one run in a batch, on the device or on its way to the result."""
        coords, outputs = self.kernel.coords, self.kernel.outputs.values()
        stored = sum(math.prod(len(coords[dim]) for dim in x.dims) for x in outputs)
        return max(self.kernel.lane_bytes, 24 * stored)

    @property
    def lanes(self) -> int:
        """The runs, over all points, in a full batch."""
        room = PLATFORMS[self.job.platform].batch_bytes // self.lane_bytes
        return max(min(self.kernel.lanes, room), 1)


class Plan:
    """The jobs of a study on one platform.

    A search passes its own `build`. Each of its cells is then a job, whose points it chooses.
    """

    def __init__(
        self, config: Config, platform: str, build: Callable[[Job], Built] | None = None
    ) -> None:
        self.config = config
        self.platform = platform
        self.kind = "sweep" if build is None else "tune"
        self.design = design = config.design(batched=build is None)
        build = build or (lambda job: Built(job, config.model.build(job)))
        if (count := math.prod(map(len, design.groups.values()))) > MAX_JOBS:
            names = " × ".join(dim for dim, groups in design.groups.items() if len(groups) > 1)
            raise InputError(f"{names} has {count:,} combinations, but the limit is {MAX_JOBS:,}")

        self.source = code_digest(config.model_source, config.model.build)
        self._choices = {
            name: list({label_of(value): value for value in axis}.values())
            for name, axis in config.axes.items()
            if config.keys[name].role != "number"
        }
        jobs = [self._job(cells) for _, cells in design.combinations()]
        each = [build(job) for job in jobs]
        self._ids = [self._id(job, built.kernel) for job, built in zip(jobs, each, strict=True)]
        self.built = dict(zip(self._ids, each, strict=True))
        """The distinct jobs, by id."""
        if POINT in design.sizes and len(self.built) < len(each):
            # Rows that differ in an ignored choice share a job, which must know all their numbers.
            cells = cells_by_job(design, self._ids)
            self.built = {job: build(self._job(cells[job])) for job in self.built}
        self.ignored = self._refuse_unused([built.kernel for built in each])
        """The keys that make no difference to any job."""

    def manifest(self, device: str = "cpu") -> Manifest:
        """The description of the result, if this kind of device makes it."""
        config, kernels = self.config, [built.kernel for built in self.built.values()]
        random = any(kernel.random for kernel in kernels)
        runs = config.values["runs"] if random else 1
        outputs = {name: output for kernel in kernels for name, output in kernel.outputs.items()}
        keys = sorted((x for x in config.keys.values() if x.role != "setting"), key=dimension_rank)
        described: list[tuple[str, Key | Output]] = [*config.keys.items(), *outputs.items()]
        attrs = provenance(self.kind, config.recipe(self.ignored)) | {
            "device": device,
            "platform": self.platform,
            "model": config.model.name,
            "model_version": config.model.version,
            "experiment": config.values["experiment"] or "",
            "measures": " ".join(outputs),
            "runs": runs,
            "problem": " ".join(
                n for n, x in config.keys.items() if x.problem or n in USUAL_PROBLEM
            ),
            "keys": json.dumps({key.name: key.name not in self.ignored for key in keys}),
            "ignored": json.dumps(self._ignored_in_part()),
            "axis_labels": json.dumps({name: x.label for name, x in described if x.label}),
            "identity": json.dumps(self._identity()),
        }
        infos = {job: self._info(job) for job in self.built}
        usual = {name: config.keys[name].read(None) for name in self.design.batched}
        return Manifest(
            self.design,
            [infos[job] for job in self._ids],
            outputs,
            union_of_labels([own_labels(kernel) for kernel in kernels]),
            attrs,
            runs,
            random,
            random and not config.keeps_runs,
            {name: x for name, x in usual.items() if isinstance(x, int | float)},
        )

    def _job(self, cells: Cells) -> Job:
        config, design = self.config, self.design
        values = dict(config.values)
        values |= {name: axis[cells[design.along[name]][0]] for name, axis in config.axes.items()}
        for name, key in config.keys.items():
            if key.role == "number" and not isinstance(values[name], str | None):
                values[name] = design.numbers(name, cells)
        lengths = {dim: len(cells[dim]) if dim == POINT else n for dim, n in design.sizes.items()}
        lengths |= {"run": values["runs"]}
        dtype = np.dtype(values["precision"])
        job = Job(
            values, values["seed"], dtype, self.platform, lengths, design.along, self._choices
        )
        return replace(job, sampled=POINT in config.keys)

    def _id(self, job: Job, kernel: Kernel) -> str:
        """A digest of what decides a job's results, apart from a sweep's runs and numbers."""
        config, facts = self.config, {}
        for name in config.deciding():
            key, value = config.keys[name], job.values[name]
            if name in _ignores(kernel) or (name == "runs" and self.kind == "sweep"):
                value = key.read(None)
            elif name in self.design.batched and isinstance(value, np.ndarray):
                value = key.read(None) if isinstance(key.read(None), int | float) else "a number"
            facts[name] = value
        summarised = kernel.random and not config.keeps_runs
        code = kernel.variant or self.source
        return digest([sorted(self._facts(facts).items()), code, summarised])

    def _facts(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values as JSON can store them. Files count by what they hold, and not by where they are.

        A built-in model's defaults are left out, so that it can gain keys and keep its results.
        """
        model, keys = self.config.model, self.config.keys
        facts = {name: value_content(value) for name, value in values.items()}
        if self.config.model_source in BUILT_IN:
            facts = {n: x for n, x in facts.items() if x != value_content(keys[n].read(None))}
        return {"model": model.name, "model version": model.version} | facts

    def _identity(self) -> dict[str, str]:
        config = self.config
        left_out = {*self.ignored, *["runs"] * (self.kind == "sweep")}
        facts = self._facts({n: x for n, x in config.deciding().items() if n not in left_out})
        facts[CODE] = sorted({x.kernel.variant or self.source for x in self.built.values()})
        facts |= {"points": config.tabled} if config.tabled else {}
        facts |= {} if config.keeps_runs else {"keep_runs": False}
        return {name: digest(fact) for name, fact in facts.items()}

    def _info(self, job_id: str) -> JobInfo:
        job, kernel = built = self.built[job_id]
        reads = [x for x in self.design.batched if x in job.numbers and x not in kernel.ignores]
        return JobInfo(job_id, reads, kernel.cycle, built.lanes, kernel.skips_padding)

    def _refuse_unused(self, kernels: Sequence[Kernel]) -> frozenset[str]:
        config, reasons = self.config, [_ignores(kernel) for kernel in kernels]
        ignored = [name for name in config.deciding() if all(name in each for each in reasons)]
        if POINT in config.keys:  # The seed draws the samples, whatever the model does with it.
            ignored = [name for name in ignored if name not in ("seed", POINT)]
        for name in ignored:
            why = reasons[0][name] if all(x[name] == reasons[0][name] for x in reasons) else _UNUSED
            if name in config.axes:
                in_table = "sampled" if self.design.sampled else "a column of points"
                what = in_table if name in config.tabled else "an axis"
                raise InputError(f"{name} cannot be {what}: it has no effect {why}")
            if name in config.typed and not _is_idle(config.keys[name], config.values[name]):
                raise InputError(f"{name} has no effect {why}: leave it out")
        return frozenset(ignored)

    def _ignored_in_part(self) -> list[dict[str, Any]]:
        """For each combination of choices that ignores keys which vary: its labels, and those."""
        design, found = self.design, []
        choices = [name for name in design.along if name in self._choices]
        for number, cells in design.combinations():
            job, kernel = self.built[self._ids[number]]
            if keys := [name for name in design.along if name in kernel.ignores]:
                words = [name for name in design.along if isinstance(job.values[name], str)]
                places = {name: cells[design.along[name]][:1] for name in (*choices, *words)}
                where = {n: design.coords[n][x].item() for n, x in places.items() if n not in keys}
                found.append({"where": where, "keys": keys})
        return list({json.dumps(entry): entry for entry in found}.values())


def own_labels(kernel: Kernel) -> dict[str, np.ndarray]:
    """The labels along the axes that a kernel's outputs have."""
    dims = (dim for output in kernel.outputs.values() for dim in output.dims)
    return {dim: as_labels(np.asarray(kernel.coords[dim])) for dim in dims}


def union_of_labels(several: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Along each axis, every label that occurs: numbers in order, and words as they come."""
    union: dict[str, np.ndarray] = {}
    for labels in several:
        for dim, own in labels.items():
            known = union.setdefault(dim, own)
            if not np.array_equal(known, own):
                both = dict.fromkeys([*known.tolist(), *own.tolist()])
                if known.dtype.kind in "iuf" and own.dtype.kind in "iuf":
                    union[dim] = np.array(sorted(both))
                else:
                    union[dim] = np.array([*dict.fromkeys(map(str, both))], object)
    return union


def _ignores(kernel: Kernel) -> dict[str, str]:
    """The keys that make no difference to a kernel, each with the reason."""
    certain = {} if kernel.random else dict.fromkeys(["runs", "seed"], "where nothing is random")
    return kernel.reasons(_UNUSED) | certain


def _is_idle(key: Key, value: Any) -> bool:
    """Whether a value asks for nothing that its key's default would not do."""
    return value_content(value) == value_content(key.read(None)) or (key.name, value) == ("runs", 1)


def value_content(value: Any) -> Any:
    """A key's value or axis as JSON can store it, with a file's contents in place of its path."""
    if isinstance(value, np.ndarray):
        return content(value)
    if isinstance(value, list | tuple):
        return [value_content(item) for item in value]
    return [value.label, value.digest] if isinstance(value, Named) else value
