"""The contract between a model and the sweep: parameters and a seed in, named measures out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from geopool.keys import Key


@dataclass(frozen=True)
class Output:
    """One result of a model, with any axes that it has besides cell and run."""

    help: str
    dims: tuple[str, ...] = ()
    better: Literal["low", "high"] | None = None


@dataclass(frozen=True)
class Job:
    """One block of a sweep: every choice is fixed, and the numbers may vary."""

    values: Mapping[str, Any]
    """Each key's value. A `number` is an array of every value that it takes, or None if unset."""
    seed: int
    dtype: np.dtype[Any]
    platform: str
    """`cpu` or `gpu`."""
    lengths: Mapping[str, int]
    """The length of each axis of the sweep, `run` included: a guide to what compiling can pay."""


class Batch(NamedTuple):
    """Some cells and runs of a block, padded to the one shape that all its batches have."""

    numbers: dict[str, np.ndarray]
    """Each set `number` key's value, by cell."""
    runs: np.ndarray
    """The run indices, as uint32."""
    live: np.ndarray
    """By cell and run: False for padding, whose results are dropped."""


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

    It is called from several threads at once, each under `runtime.running_on`.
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
    ignores: frozenset[str] = frozenset()
    """The keys that make no difference to this job."""
    variant: str = ""
    """A digest of any users' code that it runs, so that an edit invalidates checkpoints."""
    check: Callable[[Batch], Agreement] | None = None
    """Recomputes a sample of a batch another way."""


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
    """From the keys as given: those keys with any that they imply, and any further `Key`s."""
