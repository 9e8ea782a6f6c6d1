"""A batch of runs between stretches, and its passage through one tier, a block at a time."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool.models.community import bitsets
from geopool.models.community.evidence import Evidence
from geopool.models.community.round import Opinion
from geopool.models.community.stretch import Block, Tally, play_grouped, play_plain
from geopool.models.community.structure import Data, Histories, Structure, World
from geopool.rules.folds import settle

T = TypeVar("T")

FIRST_NEED = 16
"""The groups to allow for at first, when agents share a prior."""


class Store(NamedTuple):
    """A lane is one run of one cell, and lanes come first."""

    opinion: Opinion
    """By [lane, camp or agent, ...]."""
    camps: Array | None
    totals: dict[str, Array]
    traces: dict[str, Array]
    turn: Array
    """When the lane plays next, if every stretch gives each tier a turn. Padding never plays."""


class Stretch(NamedTuple):
    """What every tier is given for one stretch."""

    index: Data
    numbers: Mapping[str, Array]
    """By [kind, cell]."""
    histories: Histories
    evidence: Evidence


def fill(
    structure: Structure, histories: Histories, numbers: Mapping[str, Array], live: Array
) -> Store:
    """The store before the first round."""
    hypotheses, priors, _ = histories.log_prior.shape
    agents, kinds = len(histories.kind), len(structure.updates)
    history = histories.index.ravel()
    own = _columns(histories.prior, history)
    lanes, runs = live.size, live.shape[1]

    tier = jnp.broadcast_to(_tier_for(structure, jnp.array([max(2 * priors, FIRST_NEED)])), lanes)
    alone = jnp.zeros(lanes, bool)
    if structure.tiers[-1].hearing == "none":
        alone = jnp.repeat((numbers["epsilon"] == 0).all(axis=0), runs)
        tier = jnp.where(alone, len(structure.tiers) - 1, tier)

    by_agent = alone[:, None] | (not structure.grouped)
    prior = jnp.where(by_agent, own.T, jnp.arange(agents)[None] % priors)
    log_p = histories.log_prior.T.at[history[:, None], prior].get(mode="clip")
    neighbours = jnp.ones((lanes, agents, 1)) if structure.reads("neighbours") else None
    order = jnp.zeros_like(log_p) if structure.pool.compounds else None
    opinion = jax.tree.map(lambda x: x.astype(structure.dtype), Opinion(log_p, neighbours, order))

    camps = None
    if structure.grouped:
        sets = bitsets.pack(bitsets.digits(histories.prior, (agents - 1).bit_length()))
        camps = jnp.moveaxis(_columns(sets, history), -1, 0)

    audiences = 1 + kinds * (kinds > 1)
    shapes = {
        measure.name: (1, agents, hypotheses) if measure.dims else (audiences,)
        for measure in structure.measures
    }
    totals = {name: jnp.zeros((lanes, *shape)) for name, shape in shapes.items()}
    traces = {name: jnp.zeros((lanes, structure.records, *shape)) for name, shape in shapes.items()}
    turn = jnp.where(live.ravel(), tier, -1)
    return Store(opinion, camps, totals, traces if structure.records else {}, turn)


def _tier_for(structure: Structure, need: Array) -> Array:
    """The first tier that holds this many groups."""
    capacities = np.array([tier.capacity for tier in structure.tiers if tier.capacity], np.int32)
    return (need[None] > capacities[:, None]).sum(axis=0, dtype=jnp.int32)


def play_tier(
    structure: Structure,
    level: int,
    store: Store,
    world: World,
    stretch: Stretch,
    queue: Array,
    waiting: Array,
) -> Store:
    """Play a stretch of the lanes whose turn it is: the first `waiting` of the queue.

    The rest of the queue names a lane past the last. Reading it gives the last lane, and writing
    it does nothing.
    """
    tier, tiers = structure.tiers[level], len(structure.tiers)
    histories = stretch.histories
    lanes, runs = len(store.turn), histories.index.shape[1]
    start = stretch.index * structure.stretch

    def one_block(index: Array, store: Store) -> Store:
        lane = lax.dynamic_slice_in_dim(queue, index * tier.block, tier.block)
        cell, run = lane // runs, _columns(histories.index.ravel(), lane)
        hypotheses = jnp.arange(len(world.chances))[:, None, None]
        truth = hypotheses == _columns(histories.truth, run)[None, None]
        numbers, evidence = _columns(stretch.numbers, cell), _columns(stretch.evidence, run)
        network = jax.tree.map(
            lambda x: x if x.shape[-1] == 1 else _columns(x, run), histories.network
        )
        block = settle(Block(numbers, truth, evidence, network, start))

        opinion = jax.tree.map(lambda x: _in_order(_rows(x, lane, tier.capacity).T), store.opinion)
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
        turn = stretch.index * tiers + jnp.where(outcome.overflow, level + 1, tiers + next_tier)
        rounds = start + 1 + jnp.arange(structure.stretch)[:, None]
        kept = (rounds % world.record_every == 0) & (rounds <= world.rounds)
        slot = jnp.where(kept, rounds // world.record_every - 1, structure.records)
        readings = {name: jnp.moveaxis(x, 0, -2) for name, x in outcome.tally.readings.items()}
        return store._replace(
            opinion=_put(store.opinion, (done[None], row), outcome.opinion),
            totals=_put(store.totals, done, outcome.tally.totals),
            traces=_put(store.traces, (done[None], slot), readings),
            turn=_put(store.turn, lane, turn),
        )

    return lax.fori_loop(0, -(-waiting // tier.block), one_block, store)


def _columns(arrays: T, index: Array) -> T:
    return jax.tree.map(lambda x: jnp.take(x, index, axis=-1, mode="clip"), arrays)


def _lanes_last(arrays: T, lane: Array) -> T:
    return jax.tree.map(lambda x: jnp.moveaxis(jnp.take(x, lane, 0, mode="clip"), 0, -1), arrays)


def _rows(values: Array, lane: Array, count: int | None) -> Array:
    """The first rows of some lanes, without a copy of every lane's first rows."""
    sizes = (1, count or values.shape[1], values.shape[2])
    numbering = lax.GatherDimensionNumbers((1, 2), (0,), (0,))
    return lax.gather(values, lane[:, None], numbering, sizes, mode="clip")


def _in_order(values: Array) -> Array:
    """The same array, really laid out in the order of its axes: XLA would keep the store's."""
    return settle(values.ravel()).reshape(values.shape)


def _put(stored: T, index: Array | tuple[Array, Array], values: object) -> T:
    """Store values whose indexed axes come last. An index past the end stores nothing."""
    indexed = len(index) if isinstance(index, tuple) else 1

    def put(old: Array, new: Array) -> Array:
        new = jnp.moveaxis(new, range(-indexed, 0), range(indexed)).astype(old.dtype)
        return old.at[index].set(new, mode="drop", wrap_negative_indices=False)

    return jax.tree.map(put, stored, values)
