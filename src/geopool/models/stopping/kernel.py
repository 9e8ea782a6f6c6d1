"""What models that stop by themselves share: keys, networks and kinds, recording and the check."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool import runtime
from geopool.errors import InputError
from geopool.keys import Key, Number
from geopool.models import kinds, networks
from geopool.models.contract import Agreement, Batch, Job, Kernel, Output, Replay
from geopool.models.simple import cast
from geopool.models.stopping.lanes import FEWEST, Make, Work, play, play_plainly
from geopool.platforms import PLATFORMS

ROUNDS = Number(1, 10_000_000, whole=True)

MOST_LANES = 200_000
"""The most runs in a core's batch."""

CHECKED_RUNS, CHECKED_ROUNDS, CHECKED_SECONDS = 1024, 30, 0.02
"""The self-check plays so many runs and rounds, or as many runs as a core does in that time."""

TIES = 0.25
"""The share of the checked runs, or of one run's state, that rounding may tip another way."""

OUTPUTS = {
    "unfinished": Output(
        "1 if the run had not stopped after all its rounds",
        better="low",
        notice="the agents had not settled by the limit of rounds",
        label="chance of not stopping",
    ),
    "rounds_taken": Output("rounds played", better="low"),
}

REPLAY = Replay(
    lambda _, every: {"record_every": every, "record_until": None},
    lasting=("rounds_taken", "record_until"),
)


def shared_keys(agents: int, rounds: int | None, about: str = "") -> tuple[Key, ...]:
    """The keys of every such model, with its own defaults."""
    count = Number(1, networks.MAX_AGENTS, whole=True)
    return (
        Key("agents", agents, count, "agents in the community"),
        Key("rounds", rounds, ROUNDS, f"the most rounds of a run{about}"),
        *networks.KEYS,
        Key("record_every", None, ROUNDS, "record each agent every so many rounds", "setting"),
        Key("record_until", None, replace(ROUNDS, low=0), "the last round to record", "setting"),
    )


def prepare(
    given: dict[str, Any], own: Sequence[Key] | None = None
) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """A model's `prepare`. If it has kinds, each may have its `own` value of some keys."""
    implied, changed = networks.prepare(given)
    if own is not None:
        names = kinds.KEY.read(given.get("kinds")) or ()
        kinds.refuse_strangers(given, names, ())
        changed += kinds.kind_keys(names, own)
    return given | implied, changed


class Drawn(NamedTuple):
    """What is drawn for each run before it starts."""

    network: Any
    kind: Any
    """By agent."""


def by_agent(values: Array, kind: Array) -> Array:
    """From a number by [kind, lane], each agent's own. With no kinds, one row serves them all."""
    own = values[:1]
    for number in range(1, len(values)):
        own = jnp.where(kind == number, values[number : number + 1], own)
    return own


class Population:
    """A job's agents: their network and their kinds. Making it validates the keys."""

    def __init__(self, job: Job, own: Collection[str] = (), shuffled: bool = False) -> None:
        self.job = job = replace(job, values={"kinds": None, **job.values})
        self.own, self.shuffled = own, shuffled
        kinds.check_shares(job)
        self.graphs = networks.Graphs(job)
        self.random_graph = job.values["network"] in networks.RANDOM
        self.random_kinds = kinds.are_drawn(job, shuffled)

    @property
    def random(self) -> bool:
        """Whether the seed makes a difference."""
        values = self.job.values
        redrawn = self.random_kinds and values["redraw"]
        return self.random_graph or redrawn or bool(values.get(kinds.UNPLACED))

    @property
    def ignores(self) -> dict[str, str]:
        """Those of the shared keys that make no difference, and why."""
        values, reasons = self.job.values, self.graphs.ignores
        if not (self.random_graph or self.random_kinds):
            reasons["redraw"] = "without a random graph, or kinds to round or place"
        if values["record_every"] is None:
            reasons["record_until"] = "without record_every"
        unread = (name for name in self.own if name not in kinds.sources(values, name))
        return reasons | dict.fromkeys(unread, "when every kind has its own")

    def numbers(self, batch: Batch) -> dict[str, np.ndarray]:
        """A batch's numbers by cell, or by kind and cell for those that kinds may have."""
        sources = {name: kinds.sources(self.job.values, name) for name in self.own}
        own = {name: np.stack([batch.numbers[x] for x in keys]) for name, keys in sources.items()}
        return batch.numbers | own

    def draw(self, batch: Batch) -> Drawn:
        """The networks and kinds of a batch's runs."""
        network = self.graphs.draw(batch.numbers["rewire"], batch.draws)
        return Drawn(network, kinds.draw(self.job, batch.numbers, batch.draws, self.shuffled))


class Cost(NamedTuple):
    """About what one run takes on a core."""

    round_seconds: float
    rounds: float
    bytes: int
    """Of its state and its measures."""


Inputs = Callable[[dict[str, np.ndarray], Drawn], tuple[Any, Any, Any]]
"""From a batch's numbers and draws: `Given.numbers`, `Given.drawn` and `Given.shared`."""


def stopping_kernel(
    population: Population,
    make: Make,
    inputs: Inputs,
    outputs: Mapping[str, Output],
    paths: Mapping[str, Output],
    cost: Cost,
    coords: Mapping[str, Any] | None = None,
    ignores: Mapping[str, str] | None = None,
    random: bool = True,
    checked: bool = True,
    variant: str = "",
) -> Kernel:
    """The kernel that plays the processes of `make`, whose measures and paths are described."""
    job, graphs = population.job, population.graphs
    values, platform = job.values, PLATFORMS[job.platform]
    when = _recorded_rounds(values)
    labels = {"agent": np.arange(values["agents"]), "round": when, **(coords or {})}
    outputs = {**outputs, **OUTPUTS}
    for name, path in paths.items() if len(when) else ():
        about = f"{path.help}, in each recorded round"
        outputs[f"{name}_by_round"] = Output(about, ("round", *path.dims))
    dims = {dim: labels[dim] for output in outputs.values() for dim in output.dims}
    stored = sum(np.prod([len(dims[d]) for d in x.dims], dtype=int) for x in outputs.values())
    random = random or population.random
    player = _Player(population, make, inputs, tuple(outputs), when, random)
    seconds = cost.round_seconds * min(cost.rounds, values["rounds"])
    seconds += 0 if graphs.shared else 1e-4 + 1e-7 * graphs.pairs
    lanes = min(int(platform.batch_seconds / seconds), MOST_LANES) * platform.speed
    sample = int(np.clip(CHECKED_SECONDS / CHECKED_ROUNDS / cost.round_seconds, 1, CHECKED_RUNS))
    # The numbers that the host draws for each run, padding included.
    drawn = graphs.pairs * (not graphs.shared) + values["agents"] * bool(values["kinds"])
    return Kernel(
        compute=player.compute,
        outputs=outputs,
        coords=dims,
        random=random,
        lanes=max(lanes, FEWEST),
        lane_bytes=128 + cost.bytes + 64 * drawn + 24 * int(stored),
        ignores=population.ignores | dict(ignores or {}),
        variant=variant,
        check=(lambda batch: player.check(batch, sample)) if checked and not len(when) else None,
        reads_draws=True,
        skips_padding=not drawn,
    )


def _recorded_rounds(values: Mapping[str, Any]) -> np.ndarray:
    """The start, every so many rounds after it, and the last round to be recorded."""
    if (every := values["record_every"]) is None:
        return np.arange(0)
    last = values["rounds"] if values["record_until"] is None else values["record_until"]
    if last > values["rounds"]:
        raise InputError(f"record_until must be at most rounds ({values['rounds']:,}), not {last}")
    return np.append(np.arange(0, last, every), last)


@dataclass(frozen=True)
class _Player:
    """Takes a job's batches to the compiled programs."""

    population: Population
    make: Make
    inputs: Inputs
    outputs: tuple[str, ...]
    when: np.ndarray
    random: bool

    def compute(self, batch: Batch) -> dict[str, np.ndarray]:
        """Each output by cell and run."""
        job, shape, batch = self.population.job, batch.live.shape, self._distinct(batch)
        work, results = self._work(batch), {}
        if len(self.when):
            plainly = runtime.jit(play_plainly, job.platform, static=2, terms=100)
            found, _ = plainly(self.make, len(self.when), work, self.when)
        else:
            found, _ = self._play(work)
        for name in self.outputs:
            x = np.asarray(found[name])[: batch.live.size]
            if not batch.live.all():
                queued, x = x, np.zeros_like(x)
                x[batch.live.ravel()] = queued[: work.count]
            x = x.reshape(*batch.live.shape, *x.shape[1:]).astype(job.dtype, copy=False)
            results[name] = np.broadcast_to(x, shape + x.shape[2:])
        return results

    def check(self, batch: Batch, sample: int) -> Agreement:
        """Compare the early rounds of some runs, from the sweep's own program, with plain ones."""
        work = self._work(self._distinct(batch))
        sample = min(sample, work.count)
        queue = work.queue.copy()
        queue[:sample] = np.random.default_rng(0).choice(queue[: work.count], sample, replace=False)
        work = work._replace(
            queue=queue, count=np.int32(sample), rounds=np.minimum(work.rounds, CHECKED_ROUNDS)
        )
        # The plain runs come first, while another worker compiles the sweep's own program.
        plainly = runtime.jit(play_plainly, "gpu", static=2)
        _, expected = plainly(self.make, 0, work._replace(queue=queue[:sample]), self.when)
        found, expected = (
            np.hstack([np.asarray(x)[:sample].reshape(sample, -1) for x in jax.tree.leaves(state)])
            for state in (self._play(work)[1], expected)
        )
        # Among many agents, rounding is all but sure to tip a few.
        errors = np.quantile(abs(found - expected) / (abs(expected) + 0.01), 1 - TIES, axis=1)
        differing = int((~(errors <= 1e-3)).sum())
        passed = differing <= max(TIES * sample, 1) and differing < max(sample, 2)
        method = "plain runs, each in a lane of its own"
        return Agreement(int(sample), differing, float(np.median(errors)), bool(passed), method)

    def _play(self, work: Work) -> Any:
        job = self.population.job
        return runtime.jit(play, job.platform, 1, terms=job.values["agents"])(self.make, work)

    def _distinct(self, batch: Batch) -> Batch:
        if self.random:
            return batch
        return Batch(batch.numbers, batch.runs[:1], batch.live.any(axis=1, keepdims=True))

    def _work(self, batch: Batch) -> Work:
        job = self.population.job
        given = self.inputs(self.population.numbers(batch), self.population.draw(batch))
        live = np.flatnonzero(batch.live).astype(np.int32)
        queue, seed = np.pad(live, (0, batch.live.size - len(live))), runtime.seed_words(job.seed)
        numbers, drawn, shared = jax.tree.map(lambda x: cast(x, job.dtype), given)
        rounds = np.int32(job.values["rounds"])
        return Work(queue, np.int32(len(live)), seed, batch.draws, numbers, drawn, shared, rounds)
