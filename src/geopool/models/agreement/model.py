"""Aumann's agreement theorem as a dialogue: agents announce posteriors in turn, and learn.

From section 5 of DeDeo's *Bayesian Reasoning for Intelligent People*.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool.errors import InputError
from geopool.keys import Named
from geopool.models.agreement.dialogue import converse
from geopool.models.agreement.keys import KEYS, prepare
from geopool.models.contract import Job, Kernel, Model, Output
from geopool.models.simple import simple_kernel

OUTPUTS = {
    "rounds": Output(
        "rounds in which somebody's partition was refined", label="rounds of learning"
    ),
    "rounds_to_settle": Output("the round from which no announcement changes"),
    "disagreement": Output("range of the final posteriors", better="low"),
    "disagreement_before": Output(
        "range of the posteriors before anyone speaks", label="disagreement at first"
    ),
    "shortfall": Output("distance from what sharing all evidence would give", better="low"),
    "posterior": Output("final posterior of the event", ("agent",)),
    "p_shared": Output(
        "posterior of the event on everyone's evidence",
        ("agent",),
        label="posterior on all evidence",
    ),
    "dialogue": Output(
        "announced posterior of the event", ("round", "agent"), label="announced posterior"
    ),
}


def _given(
    priors: Array, partitions: Array, event: Array, world: Array, first: int, longest: int
) -> dict[str, Array]:
    return converse(priors, partitions, event, world - first, longest)


def _drawn(
    key: Array,
    priors: Array | None,
    partitions: Array | None,
    event: Array | None,
    world: Array | None,
    spread: Array,
    agents: int,
    worlds: int,
    cells: int,
    first: int,
    longest: int,
) -> dict[str, Array]:
    """A dialogue in which whatever is None is drawn. More agents change no other's draws."""
    for_prior, for_spread, for_cells, for_event, for_world = jax.random.split(key, 5)

    def by_agent(key: Array, draw: Any, *bounds: int) -> Array:
        def one(agent: Array) -> Array:
            return draw(jax.random.fold_in(key, agent), (worlds,), *bounds)

        return jax.vmap(one)(jnp.arange(agents))

    if priors is None:
        priors = jax.random.exponential(for_prior, (1, worlds))
    if partitions is None:
        partitions = by_agent(for_cells, jax.random.randint, 0, cells)
    if event is None:
        event = jax.random.bernoulli(for_event, 0.5, (worlds,))
    if world is None:
        chances = priors.mean(axis=0) * jnp.all(priors > 0, axis=0)
        world = jax.random.choice(for_world, worlds, p=chances) + first
    priors = priors * jnp.exp(spread * by_agent(for_spread, jax.random.normal))
    return _given(priors, partitions, event, world, first, longest)


def build(job: Job) -> Kernel:
    """The kernel for one setting. It is random unless the user gives every part of it."""
    agents, worlds, world = (job.values[name] for name in ("agents", "worlds", "world"))
    partitions, first, ignores = None, 1, {}
    cells = min(job.values["cells"], worlds)
    splits = agents * (cells - 1)
    if isinstance(job.values["partitions"], Named):
        ignores = {"cells": "with partitions of your own"}
        partitions, first = job.values["partitions"].value
        splits = int(partitions.max(axis=1).sum())
        if partitions.shape != (agents, worlds):
            raise InputError(
                f"partitions has {len(partitions)} agents and {partitions.shape[1]} worlds, "
                f"not agents={agents} and worlds={worlds}: leave those out"
            )

    numbered = np.arange(first, first + worlds)
    event = None
    if isinstance(job.values["event"], Named):
        _require_worlds("event", job.values["event"].value, numbered)
        event = np.isin(numbered, job.values["event"].value)
    priors = _priors(job.values["prior"], agents, worlds)
    if world is not None:
        _require_worlds("world", world, numbered)
    if priors is not None:
        _require_possible(world, numbered[np.all(priors > 0, axis=0)])

    # Every round but the last rules out a whole cell of somebody's first partition.
    longest = min(worlds, splits + 1)
    given = {"priors": priors, "partitions": partitions, "event": event, "cells": cells}
    random = any(x is None for x in (*given.values(), world)) or job.values["spread"].any()
    return simple_kernel(
        _drawn if random else _given,
        # Rounding decides what an announcement reveals, so precision only sets what is stored.
        replace(job, dtype=np.dtype(np.float64)),
        OUTPUTS,
        {"round": np.arange(1, longest + 1), "agent": np.arange(1, agents + 1)},
        given | {"first": first, "longest": longest},
        lanes=50_000 // (agents * worlds),
        lane_bytes=256 * agents * worlds,
        ignores=ignores,
    )


def _priors(prior: Named | str, agents: int, worlds: int) -> np.ndarray | None:
    """Each agent's prior, or None if a common one is drawn."""
    if not isinstance(prior, Named):
        return np.full((agents, worlds), 1 / worlds) if prior == "uniform" else None
    rows, columns = prior.value.values.shape
    if columns != worlds:
        raise InputError(
            f"prior has {columns} worlds, and the partitions have {worlds}: "
            "a partition may miss no world, and every world needs a prior"
        )
    if rows not in (1, agents):
        raise InputError(f"prior has {rows} rows: give one, or one for each of {agents} agents")
    return np.broadcast_to(prior.value.values, (agents, worlds))


def _require_worlds(name: str, given: Any, numbered: np.ndarray) -> None:
    for world in np.setdiff1d(given, numbered)[:1]:
        raise InputError(
            f"{name} names {world}, but the worlds are {numbered[0]} to {numbered[-1]}"
        )


def _require_possible(given: np.ndarray | None, possible: np.ndarray) -> None:
    if not len(possible):
        raise InputError("prior needs a world that every agent thinks possible")
    for world in np.setdiff1d(possible if given is None else given, possible)[:1]:
        raise InputError(f"world={world} cannot be the actual world: an agent's prior for it is 0")


MODEL = Model(
    name="agreement",
    help="agents with private evidence announce their posteriors until nobody learns more",
    keys=KEYS,
    build=build,
    prepare=prepare,
)
