"""A block of runs through one stretch of rounds, in one tier."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from geopool.models.community import bitsets, groups
from geopool.models.community.evidence import Evidence
from geopool.models.community.measures import Measure, Scene, add_reading
from geopool.models.community.round import Opinion, play_round
from geopool.models.community.structure import Network, Structure, Tier, World, shared_numbers
from geopool.models.community.traits import Facts, read
from geopool.rules.folds import settle

RECENT = 10
"""A run's next tier must hold the most groups that it had in this many last rounds."""


class Block(NamedTuple):
    """What a block of runs is given for a stretch. Runs lie along the last axis."""

    numbers: Mapping[str, Array]
    truth: Array
    """By [hypothesis, 1, run]."""
    evidence: Evidence
    network: Network
    start: Array


class Tally(NamedTuple):
    """Each measure, by [..., run]."""

    totals: dict[str, Array]
    readings: dict[str, Array]
    """By round of the stretch first. It is empty unless rounds are recorded."""


class Camps(NamedTuple):
    """How a block's agents stand at the end of a stretch."""

    agents: Array
    """The agents' camp numbers, by [digit, word, run]."""
    row: Array
    """The camp whose opinion each row holds, or a number past the last camp."""
    need: Array
    """By run: the capacity that the next stretch is likely to need."""


class Outcome(NamedTuple):
    """A block after a stretch. The runs that overflowed hold nothing of use."""

    opinion: Opinion
    camps: Camps | None
    tally: Tally
    overflow: Array


def play_grouped(
    structure: Structure,
    tier: Tier,
    world: World,
    block: Block,
    opinion: Opinion,
    camps: Array | None,
    tally: Tally,
) -> Outcome:
    """Play a stretch on groups of identical agents. `opinion` has a row per camp."""
    assert camps is not None
    capacity, agents = opinion.log_p.shape[1], len(world.present)
    places = (capacity - 1).bit_length()
    everyone = bitsets.pack(world.present[None, :, None])[0, :, 0]

    class State(NamedTuple):
        opinion: Opinion
        camps: Array
        members: Array
        first: Array
        need: Array
        overflow: Array
        tally: Tally

    def one_round(step: Array, state: State) -> State:
        found = groups.split(state.camps, block.evidence.traits[step], everyone, capacity)
        weights = settle(bitsets.size(found.members).astype(structure.dtype))

        def by_agent(values: Array) -> Array:
            group = bitsets.unpack(found.members, agents).argmax(axis=0)
            return jnp.take_along_axis(values, group[None], axis=1)

        opinion = groups.inherit(state.opinion, found.camp)
        opinion, tally = _play(
            structure,
            tier,
            world,
            block,
            step,
            opinion,
            found.traits,
            weights,
            by_agent,
            state.tally,
        )
        first = groups.merge(opinion)
        count = (weights > 0).sum(axis=0, dtype=jnp.int32)
        need = jnp.where(step > structure.stretch - RECENT, jnp.maximum(state.need, count), count)
        camps = groups.number_agents(found.members, first, places)
        overflow = state.overflow | found.overflow
        return State(opinion, camps, found.members, first, need, overflow, tally)

    runs = camps.shape[-1]
    members = jnp.zeros((capacity, *camps.shape[1:]), camps.dtype)
    first = jnp.zeros((capacity, runs), jnp.int32)
    start = State(opinion, camps[:places], members, first, first[0], jnp.zeros(runs, bool), tally)
    end = lax.fori_loop(0, structure.stretch, one_round, start)
    heads, camp = groups.renumber(end.first)
    numbered = groups.number_agents(end.members, camp, len(camps))
    standing = Camps(numbered, jnp.where(heads, camp, agents), end.need)
    return Outcome(end.opinion, standing, end.tally, end.overflow)


def play_plain(
    structure: Structure,
    tier: Tier,
    world: World,
    block: Block,
    opinion: Opinion,
    camps: Array | None,
    tally: Tally,
) -> Outcome:
    """Play a stretch on every agent. `opinion` has a row per camp, or per agent without camps."""
    agents, runs = opinion.log_p.shape[1:]
    weights = jnp.broadcast_to(world.present[:, None], (agents, runs)).astype(structure.dtype)

    def one_round(step: Array, state: tuple[Opinion, Tally]) -> tuple[Opinion, Tally]:
        traits = settle(bitsets.unpack(block.evidence.traits[step], agents))
        opinion, tally = state
        return _play(
            structure, tier, world, block, step, opinion, traits, weights, lambda x: x, tally
        )

    if camps is not None:
        opinion = groups.inherit(opinion, bitsets.number(bitsets.unpack(camps, agents)))
    opinion, tally = lax.fori_loop(0, structure.stretch, one_round, (opinion, tally))
    standing = None
    if camps is not None:
        heads, camp = groups.renumber(jnp.where(world.present[:, None], groups.merge(opinion), 0))
        numbered = bitsets.pack(bitsets.digits(camp, len(camps)))
        # Each camp will split by its flips, and a few of them by more.
        need = 2 * heads.sum(axis=0, dtype=jnp.int32) + 2
        standing = Camps(numbered, jnp.where(heads, camp, agents), need)
    return Outcome(opinion, standing, tally, jnp.zeros(runs, bool))


def _play(
    structure: Structure,
    tier: Tier,
    world: World,
    block: Block,
    step: Array,
    opinion: Opinion,
    traits: Array,
    weights: Array,
    by_agent: Callable[[Array], Array],
    tally: Tally,
) -> tuple[Opinion, Tally]:
    """Play one round of the stretch, and measure it."""
    now = block.start + step
    facts = read(structure, world, traits)
    opinion, played = play_round(
        structure, tier, world, block.network, block.numbers, opinion, facts, weights, now
    )
    ideal = jax.tree.map(lambda x: x[step][:, None], block.evidence.ideal)
    scene = Scene(*played, block.truth, ideal, shared_numbers(block.numbers), by_agent)
    wanted = (now + 1 == world.rounds) | ((now + 1) % world.record_every == 0)

    totals, readings = {}, {}
    for measure in structure.measures:
        so_far = tally.totals[measure.name]
        reading = _read(measure, scene, facts, weights, wanted, so_far)
        added = add_reading(measure, so_far, reading, now)
        # The last stretch is as long as any other: a GPU would have to ask the host otherwise.
        totals[measure.name] = jnp.where(now < world.rounds, added, so_far)
        if measure.name in tally.readings:
            readings[measure.name] = tally.readings[measure.name].at[step].set(reading)
    return opinion, Tally(totals, readings)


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
