"""The contract between a model and the sweep: parameters and a seed in, named measures out."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from geopool.keys import Key

SAMPLE = "point"
"""In a sampled design, the key that numbers the points which have draws of their own."""


@dataclass(frozen=True)
class Output:
    """One result of a model, with any axes that it has besides cell and run."""

    help: str
    dims: tuple[str, ...] = ()
    better: Literal["low", "high"] | None = None
    notice: str = ""
    """For an output of 0 or 1 that users must hear of: what to print after "In 3 of 50 runs,"."""
    blanks: bool = False
    """Whether NaN means that a run has no value. Summaries then cover the other runs, `m_runs`."""
    label: str = field(default="", compare=False)
    """What a figure's axis calls it. Unset, that is its name, with spaces for underscores."""


@dataclass(frozen=True)
class Job:
    """The points that share a kernel: every choice is fixed, and the numbers may vary."""

    values: Mapping[str, Any]
    """Each key's value. A `number` is an array of all its values, unless it is a word or None."""
    seed: int
    dtype: np.dtype[Any]
    platform: str
    """`cpu` or `gpu`."""
    lengths: Mapping[str, int]
    """The length of each axis of the sweep, `run` included: a guide to what compiling can pay."""
    along: Mapping[str, str] = field(default_factory=dict)
    """The axis of each key that varies. Keys along `point` vary together, row by row."""
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """All the values of each choice that varies, so that kernels can share a compilation."""
    tuned: tuple[str, ...] = ()
    """In a search, the numbers that it moves. Each holds its bounds, and takes values between."""
    objective: str = ""
    """In a search, the output that it optimises."""
    sampled: bool = False
    """Whether batches have `starts`. Those differ where the numbers `values[SAMPLE]` do."""

    @property
    def numbers(self) -> dict[str, np.ndarray]:
        """The values that are arrays of numbers."""
        return {name: x for name, x in self.values.items() if isinstance(x, np.ndarray)}

    def combinations(self, keys: Iterable[str]) -> int:
        """At most how many combinations of these numbers the job has."""
        return math.prod({self.along.get(x, x): len(self.values[x]) for x in keys}.values())

    def largest(self, **factors: float) -> float:
        """The largest value, over the job's points, of a weighted sum of numbers."""
        by_axis: dict[str, Any] = {}
        for name, factor in factors.items():
            axis = self.along.get(name, name)
            by_axis[axis] = by_axis.get(axis, 0) + factor * self.values[name]
        return float(sum(terms.max() for terms in by_axis.values()))


class Batch(NamedTuple):
    """Some cells and runs of a job, padded to the one shape that all its batches have."""

    numbers: dict[str, np.ndarray]
    """Each set `number` key's value, by cell."""
    runs: np.ndarray
    """The run indices, as uint32."""
    live: np.ndarray
    """By cell and run: False for padding, whose results are dropped."""
    starts: np.ndarray | None = None
    """By cell, as uint32, if cells have draws of their own: what each adds to the run indices."""

    @classmethod
    def single(cls, numbers: Mapping[str, np.ndarray]) -> "Batch":
        """Run 0 of one cell, which has the first of each of these numbers."""
        first = {name: x[:1] for name, x in numbers.items()}
        return cls(first, np.zeros(1, np.uint32), np.ones((1, 1), bool))

    @property
    def draws(self) -> np.ndarray:
        """The number that, with the seed, settles a run's chances: by [cell or 1, run]."""
        return self.runs[None] if self.starts is None else self.starts[:, None] + self.runs


class Agreement(NamedTuple):
    """How a sample of runs compares with an independent recomputation."""

    runs: int
    differing: int
    median_error: float
    passed: bool
    method: str


@dataclass(frozen=True)
class Kernel:
    """A model made ready for one job. Building one validates the job, and compiles nothing."""

    compute: Callable[[Batch], Mapping[str, Any]]
    """Each output as [cell, run, *dims]. A run's result must not depend on the rest of its batch.

    It is called from several threads at once, each under `devices.running_on`.
    """
    outputs: Mapping[str, Output]
    coords: Mapping[str, Any] = field(default_factory=dict)
    """The labels along each of the outputs' own axes."""
    random: bool = False
    """Whether runs differ. If not, a batch has one run and the result has no `run` dimension."""
    lanes: int = 65_536
    """The runs, over all cells, that make a good batch: a second or so of work at most."""
    lane_bytes: int = 1024
    """The working memory of one run in a batch."""
    ignores: Collection[str] = frozenset()
    """The keys that make no difference to this job. A mapping also says why, as in "with gaps".

    Cells that differ only in these are computed once. A key that every job ignores is refused.
    """
    variant: str = ""
    """A digest of any users' code that it runs, so that an edit invalidates checkpoints."""
    check: Callable[[Batch], Agreement] | None = None
    """Recomputes a sample of a batch another way."""
    cycle: int = 1
    """How many cases the runs take in turn. Only a last, partial cycle may depend on `runs`."""
    slopes: Callable[[Batch, str], tuple[Any, Any]] | None = None
    """In a search: the objective and its derivative along one tuned key, each as [cell, run]."""
    smooth: bool = False
    """In a search: whether the objective is known to have no jumps, which `slopes` would miss."""
    reads_draws: bool = False
    """Whether `compute` reads `Batch.draws`, and not `runs`. If not, samples go one at a time."""
    skips_padding: bool = False
    """Whether lanes that are not `live` cost next to nothing, so one shape serves any work."""

    def reasons(self, otherwise: str = "here") -> dict[str, str]:
        """Each key that it ignores, with why."""
        own = self.ignores
        return dict(own) if isinstance(own, Mapping) else dict.fromkeys(own, otherwise)

    def results(self, batch: Batch) -> dict[str, np.ndarray]:
        """Each output of any batch, on the host."""
        if batch.starts is None or self.reads_draws:
            found = self.compute(batch)
            return {name: np.asarray(found[name]) for name in self.outputs}
        cells = np.flatnonzero(batch.live.any(axis=1))
        parts = [
            self.results(Batch({n: x[[cell]] for n, x in batch.numbers.items()}, runs, live[None]))
            for cell, runs, live in zip(cells, batch.draws[cells], batch.live[cells], strict=True)
        ]
        nearest = np.searchsorted(cells, np.arange(len(batch.live))).clip(max=len(cells) - 1)
        return {name: np.concatenate([x[name] for x in parts])[nearest] for name in self.outputs}


class Range(NamedTuple):
    """Where a search looks for a key's best value, unless the user gives bounds."""

    bounds: tuple[float, float] | None = None
    log: bool | None = None
    """Whether starts are spaced logarithmically. Unset, they are if the lower bound is positive."""

    def is_logarithmic(self, low: float) -> bool:
        """Whether values from this lower bound up are spaced logarithmically."""
        return low > 0 if self.log is None else self.log and low >= 0


@dataclass(frozen=True)
class Search:
    """What `geopool tune` assumes of a model."""

    defaults: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda _: {}
    """From the keys as given: the keys to set, such as `parameter`, and any to add to."""
    runs: Callable[[Mapping[str, Any]], int] = lambda _: 1000
    """From one cell's values: the default `runs`."""
    range: Callable[[str, Mapping[str, Any]], Range] = lambda *_: Range()
    """From a key's name and one cell's values, in which the tuned keys are None."""
    yardsticks: tuple[str, ...] = ()
    """The outputs that are reported under their own names. Any other `m` is `m_opt`."""


@dataclass(frozen=True)
class Replay:
    """What `geopool replay` records of one run, besides the sweep's own outputs."""

    keys: Callable[[Mapping[str, Any], int], Mapping[str, Any]] = lambda *_: {}
    """From a sweep's keys and `every`: the keys that make the model show its working."""
    checked: tuple[str, ...] = ()
    """The outputs that must equal the stored ones. Unset, all must."""
    lasting: tuple[str, str] | None = None
    """If runs stop by themselves: the output that says when, and the key that ends a recording."""


Prepare = Callable[[dict[str, Any]], tuple[dict[str, Any], tuple[Key, ...]]]


@dataclass(frozen=True)
class Model:
    """A model that `geopool sweep model=NAME` can run."""

    name: str
    help: str
    keys: tuple[Key, ...]
    build: Callable[[Job], Kernel]
    precision: str = "float64"
    version: int = 1
    """Raise it whenever results change, so that old checkpoints are not mixed in."""
    prepare: Prepare = lambda given: (given, ())
    """From the keys as given: those with any that they imply, and further or changed `Key`s."""
    upgrade: Callable[[dict[str, Any], int], dict[str, Any] | None] = lambda *_: None
    """From the keys and `version` of an older result: keys that give its numbers, if any do."""
    search: Search = Search()
    replay: Replay = Replay()
