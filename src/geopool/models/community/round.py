"""One round: update, then pool. It serves single agents and weighted groups of them alike.

Arrays are laid out as [hypothesis, agent or group, run], so the runs fill the vector lanes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from geopool.models.community.hearing import hear
from geopool.models.community.structure import Network, Structure, Tier, World, shared_numbers
from geopool.models.community.traits import Facts
from geopool.rules import Rule, extended
from geopool.rules.logspace import Credence


class Opinion(NamedTuple):
    """All that an agent carries from one round to the next, besides its record."""

    log_p: Array
    neighbours: Array | None
    """The size of its last neighbourhood, by [1, agent, run], if an update reads that."""
    order: Array | None
    """If the pool compounds: the exponent that extends the range of each of `log_p`."""


class Played(NamedTuple):
    """What happened in a round."""

    updated: Credence
    pooled: Credence
    stuck: Array
    """How often each agent kept its credence because every hypothesis was ruled out."""
    farthest: Array
    """From each agent, a distance within which it has all its contacts."""
    faults: dict[Rule, Array]
    """Where each of the users' own rules gave NaN."""


def play_round(
    structure: Structure,
    tier: Tier,
    world: World,
    network: Network,
    numbers: Mapping[str, Array],
    opinion: Opinion,
    facts: Facts,
    weights: Array,
    now: Array,
) -> tuple[Opinion, Played]:
    """Play round `now`, counted from 0. Numbers are by [kind, run], or [1, run] if shared."""
    shared = shared_numbers(numbers)
    own = {name: _by_kind(facts, list(values[:, None])) for name, values in numbers.items()}
    neighbours = None if opinion.neighbours is None else opinion.neighbours[0]
    before = extended.Logs(opinion.log_p, opinion.order)
    shown = extended.for_update(before, facts.inputs["log_likelihood"])
    offered = {**own, **facts.inputs, "log_p": shown.log_p, "neighbours": neighbours}

    shape = opinion.log_p.shape
    masses = {rule: jnp.broadcast_to(rule.apply(offered), shape) for rule in structure.updates}
    log_mass = _by_kind(facts, [masses[rule] for rule in structure.updates])
    kept, updated, refuted = extended.normalise(extended.updated(shown, log_mass), before)
    faults = {
        rule: _by_kind(facts, [_broken(masses[rule]) & (x == rule) for x in structure.updates])
        for rule in masses
    }
    stuck = refuted.astype(weights.dtype)
    if tier.hearing == "none":
        played = Played(updated, updated, stuck, jnp.zeros_like(stuck), faults)
        return opinion._replace(**kept._asdict()), played

    heard = hear(structure, tier, network, kept, updated.p, weights, own["epsilon"], shared)
    listens = (own["epsilon"] > 0) & ((now + 1) % world.pool_every == 0)
    pools = listens & (heard.size > 1)
    after, pooled, contradicted = extended.normalise(heard.mass, kept, keep=~pools)
    faults[structure.pool] = pools & _broken(heard.mass.log_p)
    faults[structure.distance] = listens & jnp.isnan(heard.farthest)
    if neighbours is not None:
        neighbours = jnp.where(listens, heard.size, neighbours)[None]
    stuck += (pools & contradicted).astype(weights.dtype)
    played = Played(updated, pooled, stuck, heard.farthest, faults)
    return Opinion(after.log_p, neighbours, after.order), played


def _by_kind(facts: Facts, choices: list[Array]) -> Array:
    """For each agent, the choice of its kind."""
    chosen = choices[0]
    if facts.kind is not None:
        for marks, choice in zip(facts.kind[1:], choices[1:], strict=False):
            chosen = jnp.where(
                marks.reshape((1,) * (choice.ndim - 2) + marks.shape), choice, chosen
            )
    return chosen


def _broken(log_mass: Array) -> Array:
    return ~(log_mass < jnp.inf).all(axis=0)
