"""A whole batch of runs as one program, with each run in the smallest tier that holds it.

Shapes are static, but the number of groups in a run is not. So rounds go a stretch at a time. In
each stretch, the runs due in a tier are gathered into blocks of that tier's shape. A run that
overflows plays the stretch again one tier up. A run's tiers depend on that run alone, and so
does every bit of its result.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.models.community import bitsets
from geopool.models.community.evidence import Evidence, Record, begin, observe
from geopool.models.community.round import Opinion
from geopool.models.community.stretch import Block, Tally, play_grouped, play_plain
from geopool.models.community.structure import Structure, World
from geopool.rules.folds import settle

T = TypeVar("T")

FIRST_NEED = 8
"""The groups to allow for at first, when agents share a prior."""


class Store(NamedTuple):
    """The runs between stretches. A lane is one run of one cell, and lanes come first."""

    opinion: Opinion
    """By [lane, camp or agent, ...]."""
    camps: Array | None
    totals: dict[str, Array]
    traces: dict[str, Array]
    tier: Array
    """Where the lane plays next."""
    due: Array
    """Whether it has yet to play the current stretch."""


class Results(NamedTuple):
    """Each measure by [cell, run, audience, ...]: the whole community, and then each kind."""

    totals: dict[str, Array]
    traces: dict[str, Array]
    """With an axis of recorded rounds before the audience."""


def simulate(
    structure: Structure, world: World, numbers: Mapping[str, Array], runs: Array, live: Array
) -> Results:
    """Play the `live` runs of some cells. Numbers are by [kind, cell], or [1, cell] if shared.

    It is a pure function, which `jax.jvp` can differentiate. It needs 64-bit types enabled.
    """
    numbers = {name: values.astype(structure.dtype) for name, values in numbers.items()}

    def one_stretch(index: Array, state: tuple[Record, Store]) -> tuple[Record, Store]:
        record, store = state
        start = index * structure.stretch
        record, evidence = observe(structure, world, record, start)
        store = store._replace(due=live.ravel())
        for level in range(len(structure.tiers)):
            store = _play_tier(structure, level, world, numbers, record, evidence, start, store)
        return record, store

    start = begin(structure, world, runs), _fill(structure, world, numbers, len(runs))
    _, store = lax.fori_loop(0, -(-world.rounds // structure.stretch), one_stretch, start)
    return jax.tree.map(
        lambda x: x.reshape(*live.shape, *x.shape[1:]).astype(structure.dtype),
        Results(store.totals, store.traces),
    )


def _fill(structure: Structure, world: World, numbers: Mapping[str, Array], runs: int) -> Store:
    """The store before the first round."""
    hypotheses, priors = world.log_prior.shape
    agents, kinds = len(world.kind), len(structure.updates)
    lanes = numbers["epsilon"].shape[1] * runs

    tier = jnp.broadcast_to(_tier_for(structure, jnp.array([max(2 * priors, FIRST_NEED)])), lanes)
    alone = jnp.zeros(lanes, bool)
    if structure.tiers[-1].hearing == "none":
        alone = jnp.repeat((numbers["epsilon"] == 0).all(axis=0), runs)
        tier = jnp.where(alone, len(structure.tiers) - 1, tier)

    by_agent = alone[:, None] | (not structure.grouped)
    prior = jnp.where(by_agent, world.prior[None], jnp.arange(agents)[None] % priors)
    log_p = world.log_prior.T[prior]
    neighbours = jnp.ones((lanes, agents, 1)) if structure.reads("neighbours") else None
    opinion = jax.tree.map(lambda x: x.astype(structure.dtype), Opinion(log_p, neighbours))

    camps = None
    if structure.grouped:
        sets = bitsets.pack(bitsets.digits(world.prior, (agents - 1).bit_length()))
        camps = jnp.broadcast_to(sets[None], (lanes, *sets.shape))

    audiences = 1 + kinds * (kinds > 1)
    shapes = {
        measure.name: (1, agents, hypotheses) if measure.dims else (audiences,)
        for measure in structure.measures
    }
    totals = {name: jnp.zeros((lanes, *shape)) for name, shape in shapes.items()}
    traces = {name: jnp.zeros((lanes, structure.records, *shape)) for name, shape in shapes.items()}
    return Store(opinion, camps, totals, traces if structure.records else {}, tier, tier < 0)


def _tier_for(structure: Structure, need: Array) -> Array:
    """The first tier that holds this many groups."""
    capacities = np.array([tier.capacity for tier in structure.tiers if tier.capacity], np.int32)
    return (need[None] > capacities[:, None]).sum(axis=0, dtype=jnp.int32)


def _play_tier(
    structure: Structure,
    level: int,
    world: World,
    numbers: Mapping[str, Array],
    record: Record,
    evidence: Evidence,
    start: Array,
    store: Store,
) -> Store:
    """Play this stretch of every lane that is due in one tier."""
    tier, lanes, runs = structure.tiers[level], len(store.tier), len(record.truth)
    waiting = store.due & (store.tier == level)
    place = jnp.cumsum(waiting, dtype=jnp.int32)
    queue = jnp.full(lanes + tier.block, lanes, jnp.int32)
    queue = _put(queue, jnp.where(waiting, place - 1, len(queue)), jnp.arange(lanes))

    def one_block(index: Array, store: Store) -> Store:
        # Past the end of the queue are lanes that do not exist. Reading one gives the last lane,
        # and writing one does nothing.
        lane = lax.dynamic_slice_in_dim(queue, index * tier.block, tier.block)
        cell, run = lane // runs, lane % runs
        truth = (
            jnp.arange(len(world.chances))[:, None, None] == _columns(record.truth, run)[None, None]
        )
        block = settle(Block(_columns(numbers, cell), truth, _columns(evidence, run), start))

        opinion = jax.tree.map(lambda x: _rows(x, lane, tier.capacity).T, store.opinion)
        camps = None if tier.hearing == "none" else _lanes_last(store.camps, lane)
        totals = _lanes_last(store.totals, lane)
        readings = {
            name: jnp.zeros((structure.stretch, *totals[name].shape)) for name in store.traces
        }
        play = play_grouped if tier.capacity else play_plain
        outcome = play(structure, tier, world, block, opinion, camps, Tally(totals, readings))

        done = jnp.where(outcome.overflow, lanes, lane)
        next_tier, row = jnp.int32(level), jnp.arange(opinion.log_p.shape[1])[:, None]
        if outcome.camps is not None:
            next_tier, row = _tier_for(structure, outcome.camps.need), outcome.camps.row
            store = store._replace(camps=_put(store.camps, done, outcome.camps.agents))
        rounds = start + 1 + jnp.arange(structure.stretch)[:, None]
        kept = (rounds % world.record_every == 0) & (rounds <= world.rounds)
        slot = jnp.where(kept, rounds // world.record_every - 1, structure.records)
        readings = {name: jnp.moveaxis(x, 0, -2) for name, x in outcome.tally.readings.items()}
        return store._replace(
            opinion=_put(store.opinion, (done[None], row), outcome.opinion),
            totals=_put(store.totals, done, outcome.tally.totals),
            traces=_put(store.traces, (done[None], slot), readings),
            tier=_put(store.tier, lane, jnp.where(outcome.overflow, level + 1, next_tier)),
            due=_put(store.due, lane, outcome.overflow),
        )

    return lax.fori_loop(0, -(-place[-1] // tier.block), one_block, store)


def _columns(arrays: T, index: Array) -> T:
    return jax.tree.map(lambda x: jnp.take(x, index, axis=-1, mode="clip"), arrays)


def _lanes_last(arrays: T, lane: Array) -> T:
    return jax.tree.map(lambda x: jnp.moveaxis(jnp.take(x, lane, 0, mode="clip"), 0, -1), arrays)


def _rows(values: Array, lane: Array, count: int | None) -> Array:
    """The first rows of some lanes, without a copy of every lane's first rows."""
    sizes = (1, count or values.shape[1], values.shape[2])
    numbering = lax.GatherDimensionNumbers((1, 2), (0,), (0,))
    return lax.gather(values, lane[:, None], numbering, sizes, mode="clip")


def _put(stored: T, index: Array | tuple[Array, Array], values: object) -> T:
    """Store values whose indexed axes come last. An index past the end stores nothing."""
    indexed = len(index) if isinstance(index, tuple) else 1

    def put(old: Array, new: Array) -> Array:
        new = jnp.moveaxis(new, range(-indexed, 0), range(indexed)).astype(old.dtype)
        return old.at[index].set(new, mode="drop", wrap_negative_indices=False)

    return jax.tree.map(put, stored, values)
