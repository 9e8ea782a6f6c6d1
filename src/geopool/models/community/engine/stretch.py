"""A block of runs through one stretch of rounds, in one tier. Runs lie along the last axis."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from geopool.models.community.engine import groups
from geopool.models.community.engine.evidence import Facts, Stretch, each_round, read
from geopool.models.community.engine.round import Opinion, play_round
from geopool.models.community.engine.structure import (
    Structure,
    Tier,
    World,
    shared_numbers,
)
from geopool.models.community.measures import Measure, Scene, add_reading
from geopool.models.networks import Network
from geopool.platforms import IN_BOUNDS, fence, in_order, pick, total

RECENT = 5
"""A run's next tier must hold the most groups that it had in this many last rounds."""


class Block(NamedTuple):
    """What a block of runs is given."""

    numbers: Mapping[str, Array]
    history: Array
    truth: Array
    """By [hypothesis, 1, run]."""
    network: Network


class State(NamedTuple):
    """All that runs carry from one round to the next."""

    opinion: Opinion
    """With a row for each camp, or for each agent if there are no camps."""
    camps: Array | None
    """The agents' camp numbers, by [digit, word, run]."""
    totals: dict[str, Array]
    """Each measure so far: of the whole community, and then of each kind."""
    traces: dict[str, Array]
    """Each measure's last reading in each period of `record_every` rounds, if those are kept."""


def play_groups(
    structure: Structure, tier: Tier, world: World, stretch: Stretch, block: Block, state: State
) -> tuple[State, Array]:
    """Play a stretch on groups of identical agents, and say how many rows each run now needs.

    A run that needs more than the tier's capacity has overflowed, and holds nothing of use.
    """
    assert tier.capacity
    capacity, agents = tier.capacity, len(world.present)
    everyone = groups.pack(world.present[None, :, None])[0, :, 0]

    def one_round(step: Array, so_far: tuple[State, Array]) -> tuple[State, Array]:
        state, need = so_far
        assert state.camps is not None
        found = groups.split(state.camps, _now(stretch.traits, step, block), everyone, capacity)
        weights = fence(groups.size(found.members).astype(structure.dtype))

        def by_agent(values: Array) -> Array:
            group = groups.unpack(found.members, agents).argmax(axis=0)
            return jnp.take_along_axis(values, group[None], axis=1)

        state = state._replace(opinion=jax.tree.map(lambda x: pick(x, found.camp), state.opinion))
        rows = found.traits, weights, by_agent
        state = _play(structure, tier, world, stretch, block, step, state, *rows)
        camp = groups.merge(state.opinion)
        camps = groups.number_agents(found.members, camp, (capacity - 1).bit_length())
        count = total((weights > 0).astype(jnp.int32)) + found.overflow
        counts = (step > stretch.length - RECENT) | (need > capacity)
        return state._replace(camps=camps), jnp.where(counts, jnp.maximum(need, count), count)

    return each_round(
        structure.sight, stretch.length, one_round, (state, jnp.zeros_like(block.history))
    )


def play_agents(
    structure: Structure, tier: Tier, world: World, stretch: Stretch, block: Block, state: State
) -> State:
    """Play a stretch on every agent."""
    agents, runs = state.opinion.log_p.shape[1:]
    weights = jnp.broadcast_to(world.present[:, None], (agents, runs)).astype(structure.dtype)

    def one_round(step: Array, state: State) -> State:
        traits = groups.unpack(_now(stretch.traits, step, block), agents)
        rows = traits, weights, lambda x: x
        return _play(structure, tier, world, stretch, block, step, state, *rows)

    return each_round(structure.sight, stretch.length, one_round, state)


def _now(evidence: Array, step: Array, block: Block) -> Array:
    """One round of evidence, for each of the block's runs."""
    now = lax.dynamic_index_in_dim(evidence, step, keepdims=False, allow_negative_indices=False)
    return in_order(now.at[..., block.history].get(**IN_BOUNDS))


def _play(
    structure: Structure,
    tier: Tier,
    world: World,
    stretch: Stretch,
    block: Block,
    step: Array,
    state: State,
    traits: Array,
    weights: Array,
    by_agent: Callable[[Array], Array],
) -> State:
    """Play one round of the stretch, and measure it."""
    now, facts = stretch.start + step, read(structure.sight, world, traits)
    opinion, played = play_round(
        structure, tier, world, block.network, block.numbers, state.opinion, facts, weights, now
    )
    ideal = jax.tree.map(lambda x: _now(x, step, block)[:, None], stretch.ideal)
    truth = block.truth
    if stretch.truth is not None:
        truth = (
            jnp.arange(len(truth))[:, None, None] == _now(stretch.truth, step, block)[None, None]
        )
    scene = Scene(*played, truth, ideal, shared_numbers(block.numbers), by_agent)
    wanted = (now + 1 == world.rounds) | ((now + 1) % world.record_every == 0)
    slot = now // world.record_every - stretch.start // world.record_every

    totals, traces = {}, {}
    for measure in structure.measures:
        so_far = state.totals[measure.name]
        reading = _read(measure, scene, facts, weights, wanted, so_far)
        added = add_reading(measure, so_far, reading, now)
        totals[measure.name] = jnp.where(now < world.rounds, added, so_far)
        if (trace := state.traces.get(measure.name)) is not None:
            reading = reading.astype(trace.dtype)
            traces[measure.name] = lax.dynamic_update_index_in_dim(trace, reading, slot, 0)
    return State(opinion, state.camps, totals, traces)


def _read(
    measure: Measure, scene: Scene, facts: Facts, weights: Array, wanted: Array, like: Array
) -> Array:
    """A measure of the whole community and then of each kind, along a new leading axis."""

    def reading() -> Array:
        if facts.kind is None or measure.dims:
            return measure.read(scene, weights)[None].astype(like.dtype)
        audiences = jnp.concatenate([weights[None], jnp.where(facts.kind, weights[None], 0)])
        return jax.vmap(lambda some: measure.read(scene, some))(audiences).astype(like.dtype)

    return lax.cond(wanted, reading, lambda: like) if measure.over_rounds == "last" else reading()
