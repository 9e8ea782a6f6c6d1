"""Models made from a function that says how one run starts, steps and stops."""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool.errors import InputError
from geopool.keys import Key
from geopool.models import kinds, networks, simple
from geopool.models.contacts import heard
from geopool.models.contract import Batch, Job, Kernel, Model, Output
from geopool.models.simple import jax_key
from geopool.models.stopping import kernel
from geopool.models.stopping.kernel import Cost, Drawn, Population, by_agent
from geopool.models.stopping.lanes import Given, Process, State

Where = Callable[[Array, Array], Array]


class Dynamics(NamedTuple):
    """One run. Its state is an array, or a dict of arrays, and a replay draws each of them."""

    start: Callable[[Array], State]
    """From a random key: the first state."""
    step: Callable[[Array, State], State]
    """From a new key and the state: the state after one more round."""
    finished: Callable[[State], Array]
    """Whether the run stops. It is asked before each round, and after the last."""
    measures: Callable[[State], Mapping[str, Any]]
    """From the last state: the run's results."""


@dataclass(frozen=True)
class Contacts:
    """One run's network. Each agent hears itself too, and an edge counts by its weight."""

    network: networks.Network

    def total(self, values: Array, where: Where | None = None) -> Array:
        """For each agent, the sum of the values that it hears, or of those `where(own, theirs)`."""
        return self._sum(values, lambda theirs: theirs, where)

    def mean(self, values: Array, where: Where | None = None) -> Array:
        """The mean of the same values."""
        return self.total(values, where) / self._sum(values, jnp.ones_like, where)

    def _sum(self, values: Array, term: Callable[[Array], Array], where: Where | None) -> Array:
        if (values := jnp.asarray(values)).ndim != 1:
            raise TypeError(f"a network takes one value for each agent, not shape {values.shape}")
        column = values[:, None].astype(int if values.dtype == bool else values.dtype)
        if where is None:
            return jnp.broadcast_to(heard(self.network, column, term)[:, 0], values.shape)

        def if_heeded(theirs: Array, own: Array) -> Array:
            return jnp.where(where(own, theirs), term(theirs), 0)

        return jnp.broadcast_to(heard(self.network, column, if_heeded, column)[:, 0], values.shape)


def stopping_model(
    function: Callable[..., Dynamics],
    *keys: Key,
    by_kind: Collection[str] = (),
    outputs: Mapping[str, Output] | None = None,
    coords: Mapping[str, Any] | None = None,
) -> Model:
    """A model whose runs follow the `Dynamics` that `function` gives. This is also a decorator.

    Arguments become keys, as for `simple_model`. `agents` and `rounds` are the shared keys,
    `network` gets the run's `Contacts`, and `kind` each agent's kind. Each float argument that
    is named in `by_kind` may differ among kinds, and is an array by agent.

    >>> from geopool import sweep
    >>> @stopping_model
    ... def halving(low=0.1):
    ...     start, step = (lambda key: 1.0), (lambda key, x: x / 2)
    ...     return Dynamics(start, step, lambda x: x < low, lambda x: {"last": x})
    >>> sweep(model=halving, low=[0.3, 0.1], runs=1).rounds_taken_mean.values.tolist()
    [2.0, 4.0]
    """
    arguments = inspect.signature(function).parameters
    name, summary = simple.introduce(function, keys)
    known = {key.name: key for key in kernel.shared_keys(10, 10_000)}
    for argument in (x for x in arguments.values() if x.name in (*known, "kinds")):
        if argument.name not in ("agents", "rounds", "network"):
            raise InputError(f"{name} has an argument whose name is taken: {argument.name}")
        if argument.default is not argument.empty:
            known[argument.name] = replace(known[argument.name], default=argument.default)
    known |= {key.name: key for key in keys}
    known |= {n: simple.key_for(name, x) for n, x in arguments.items() if n not in (*known, "kind")}
    for stray in (x for x in by_kind if x not in arguments or known[x].role != "number"):
        raise InputError(f"by_kind names {stray}, which is no float argument of {name}")
    if mixed := bool(by_kind) or "kind" in arguments:
        known["kinds"] = kinds.KEY

    def build(job: Job) -> Kernel:
        population = Population(job, by_kind)
        read = {n: job.values[n] for n in arguments if n not in ("network", "kind")}
        numbers = [n for n, x in read.items() if isinstance(x, np.ndarray) or n in by_kind]
        fixed = tuple((n, x) for n, x in read.items() if n not in numbers)
        make = _Mapped(function, fixed, job.values["agents"], job.dtype)

        def inputs(given: dict[str, np.ndarray], drawn: Drawn) -> tuple[Any, Any, Any]:
            return {n: given[n] for n in numbers}, drawn, None

        shapes, digest, jaxpr = _traced(name, make, population, inputs)
        described, paths, labels = _described(shapes, outputs or {}, coords or {}, job)
        stored = sum(x.size for x in shapes.values())
        cost = Cost(2e-10 * simple.work_of(jaxpr, guess=3), 100, 32 * stored)
        return kernel.stopping_kernel(
            population,
            replace(make, digest=digest),
            inputs,
            described,
            paths,
            cost,
            labels,
            _unread(arguments, mixed),
            checked=False,
            variant=digest,
        )

    own = [known[x] for x in by_kind] if mixed else None
    prepare = partial(kernel.prepare, own=own)
    return Model(name, summary, tuple(known.values()), build, prepare=prepare, replay=kernel.REPLAY)


@dataclass(frozen=True)
class _Mapped:
    """A user's function, applied to each lane of a block."""

    function: Callable[..., Dynamics]
    fixed: tuple[tuple[str, Any], ...]
    agents: int
    dtype: np.dtype[Any]
    digest: str = ""
    """So that a function whose globals have changed is compiled again."""

    def __call__(self, given: Given) -> Process:
        def over_lanes(use: Callable[..., Any], *states: Any) -> Any:
            # What all lanes share is not mapped, and so is worked on only once.
            inputs = given.numbers, given.drawn
            axes = jax.tree.map(lambda x: -1 if x.shape[-1] > 1 else None, inputs)
            inputs = jax.tree.map(lambda x: x if x.shape[-1] > 1 else x[..., 0], inputs)

            def one(inputs: Any, key: Array, *states: Any) -> Any:
                return jax.tree.map(self.cast, use(self.dynamics(*inputs), key, *states))

            words = jnp.stack([given.key >> 32, given.key]).astype(jnp.uint32)
            return jax.vmap(one, (axes, *[-1] * (1 + len(states))), -1)(inputs, words, *states)

        def step(dynamics: Dynamics, words: Array, state: State, played: Array) -> State:
            return jax.tree.map(_like, dynamics.step(jax_key(words, played + 1), state), state)

        def finished(dynamics: Dynamics, _: Array, state: State) -> Array:
            if (verdict := jnp.asarray(dynamics.finished(state))).ndim:
                raise TypeError(f"finished must give one true or false, not shape {verdict.shape}")
            return verdict.astype(bool)

        def measures(state: State) -> Mapping[str, Array]:
            def in_order(dynamics: Dynamics, _: Array, state: State) -> Mapping[str, Any]:
                if not isinstance(found := dynamics.measures(state), Mapping):
                    raise TypeError('measures must return a dict, like {"score": 0.5}')
                return OrderedDict(found)  # JAX would sort the keys of a plain dict.

            return over_lanes(in_order, state)

        def paths(state: State) -> dict[str, Array]:
            leaves = jax.tree.leaves_with_path(state)
            return {
                jax.tree_util.keystr(p, simple=True, separator="_") or "state": x for p, x in leaves
            }

        return Process(
            lambda: over_lanes(lambda dynamics, words: dynamics.start(jax_key(words, 0))),
            partial(over_lanes, step),
            lambda state, _: over_lanes(finished, state),
            measures,
            paths,
        )

    def dynamics(self, numbers: Mapping[str, Array], drawn: Drawn) -> Dynamics:
        """The function's answer for one run."""
        kind = jnp.broadcast_to(drawn.kind, self.agents)
        own = {
            name: jnp.broadcast_to(by_agent(x, kind), self.agents) if x.ndim else x
            for name, x in numbers.items()
        }
        shared = {
            "network": Contacts(jax.tree.map(lambda x: x[..., None], drawn.network)),
            "kind": kind,
        }
        wanted = inspect.signature(self.function).parameters
        found = self.function(
            **own, **dict(self.fixed), **{n: x for n, x in shared.items() if n in wanted}
        )
        if not isinstance(found, Dynamics):
            raise TypeError("it must return Dynamics(start, step, finished, measures)")
        return found

    def cast(self, value: Any) -> Array:
        """A value as an array, which has the sweep's precision if it is a float."""
        value = jnp.asarray(value)
        return value.astype(self.dtype if value.dtype.kind == "f" else value.dtype)


def _like(new: Any, old: Array) -> Array:
    """A part of the state after a step, which must keep its shape and its kind of number."""
    new = jnp.asarray(new)
    if new.shape != old.shape or not np.can_cast(new.dtype, old.dtype, "same_kind"):
        was, now = (f"{x.dtype}{list(x.shape)}" for x in (old, new))
        raise TypeError(f"start gives {was}, but step gives {now}")
    return new.astype(old.dtype)


def _traced(
    name: str, make: _Mapped, population: Population, inputs: kernel.Inputs
) -> tuple[dict[str, Any], str, Any]:
    """`simple.trace_model` of one round of one run: its measures, and then its paths."""
    job = population.job
    with jax.enable_x64(True):
        batch = Batch.single(job.numbers)
        given = inputs(population.numbers(batch), population.draw(batch))

    def one_round(key: Array) -> dict[str, Array]:
        # Traced values stand in for the data, which is no part of what the function computes.
        word, played = jax.random.bits(key, (1,), jnp.uint64), jnp.zeros(1, jnp.int32)
        numbers, drawn, _ = jax.tree.map(
            lambda x: make.cast(jnp.full(x.shape, word[0], x.dtype)), given
        )
        process = make(Given(word, numbers, drawn, None, played))
        state = process.step(process.start(), played)
        measures = process.measures(state)
        for taken in measures.keys() & kernel.OUTPUTS.keys():
            raise TypeError(f"{taken} is measured already")
        found = {**measures, "unfinished": ~process.finished(state, played)}
        found |= {f"{name}_by_round": x for name, x in process.paths(state).items()}
        return {name: x[..., 0] for name, x in found.items()}

    return simple.trace_model(name, one_round, (), job)


def _described(
    shapes: Mapping[str, Any], outputs: Mapping[str, Output], coords: Mapping[str, Any], job: Job
) -> tuple[dict[str, Output], dict[str, Output], dict[str, np.ndarray]]:
    """The measures, the paths and their labels. A first axis as long as the agents is theirs."""

    def with_dims(name: str, shape: tuple[int, ...]) -> Output:
        output, stem = outputs.get(name, Output(name)), name.removesuffix("_by_round")
        dims = [f"{stem}_{axis}" for axis in range(len(shape))]
        dims[:1] = ["agent"] if shape[:1] == (job.values["agents"],) else dims[:1]
        return replace(output, dims=output.dims or tuple(dims))

    usual = {name: with_dims(name, x.shape) for name, x in shapes.items()}
    described, labels = simple.describe(shapes, {**outputs, **usual}, coords, job)
    recorded = [name for name in described if name.endswith("_by_round")]
    paths = {name.removesuffix("_by_round"): described.pop(name) for name in recorded}
    return described, {name: replace(x, help=name) for name, x in paths.items()}, labels


def _unread(arguments: Collection[str], mixed: bool) -> dict[str, str]:
    """The shared keys that a function has no way to read."""
    if "network" in arguments:
        return {}
    if mixed:
        names = [key.name for key in networks.KEYS if key.name != "redraw"]
    else:
        names = ["agents", *(key.name for key in networks.KEYS)]
    return dict.fromkeys({*names} - {*arguments}, "unless the model has an argument that reads it")
