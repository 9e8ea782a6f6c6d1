"""A whole batch of runs, with each run in the smallest tier that holds it.

Shapes are static, but the number of groups in a run is not. So rounds go a stretch at a time. In
each stretch the tiers take turns, smallest first, and each plays its runs a block at a time. A run
that overflows plays the stretch again one tier up. A run's tiers depend on that run alone, and so
does every bit of its result.

A lane is one run of one cell. Numbers are by [kind, cell], or by [1, cell] if kinds share them.
"""

import math
from collections.abc import Mapping
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool import runtime
from geopool.models.community.engine import groups
from geopool.models.community.engine.evidence import (
    Memory,
    Stretch,
    no_memory,
    observe,
    stretch_length,
    stretches,
)
from geopool.models.community.engine.round import first_opinion
from geopool.models.community.engine.stretch import Block, State, play_agents, play_groups
from geopool.models.community.engine.structure import Data, Histories, Structure, Tier, World
from geopool.models.community.engine.tiers import WORTH_COPYING, fitted
from geopool.models.community.measures import FARTHEST
from geopool.platforms import IN_BOUNDS, PLATFORMS, Rows, fence, in_order, put


class Results(NamedTuple):
    """Each measure by [cell, run, audience, ...]: the whole community, and then each kind."""

    totals: dict[str, Data]
    traces: dict[str, Data]
    """With an axis of recorded rounds before the audience."""


class Lanes(NamedTuple):
    """A batch between stretches, by lane first. Spare lanes at the end take what is discarded."""

    state: State
    turn: Array
    """When the lane plays next: its round times the number of tiers, plus its tier. -1 is never."""


def play(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, np.ndarray],
    live: np.ndarray,
) -> Results:
    """Play the `live` runs of some cells. Only the tiers that they need are compiled."""
    structure = fitted(structure, *live.shape)
    numbers = {name: values.astype(structure.dtype) for name, values in numbers.items()}
    given = jax.device_put((world, histories, numbers))
    nan_free = not any(measure.watches for measure in structure.measures)
    claims = _claims(structure, live.shape, len(world.present))

    def line_up(tier: Tier, turn: Array, now: int) -> tuple[Data, Data]:
        if PLATFORMS[structure.platform].serial:  # NumPy is ten times as quick at it.
            return _line_up(live.shape, tier.bunch, np.asarray(turn), now)
        program = runtime.jit(_line_up, structure.platform, static=2)
        return program(live.shape, tier.bunch, turn, np.int32(now))

    def take_turn(level: int, lanes: Lanes, *turn: Any) -> Lanes:
        terms = max(structure.tiers[level].capacity or len(world.present), len(world.chances))
        play_tier = runtime.jit(
            _play_tier, structure.platform, static=2, spent=1, terms=terms, nan_free=nan_free
        )
        lanes = play_tier(structure, level, lanes, *given, *turn)
        claims[level] = None
        return lanes

    lanes = runtime.jit(_begin, structure.platform, static=1, terms=1)(structure, *given, live)
    levels = range(len(structure.tiers))
    likely = [
        x for x in levels if structure.tiers[x].hearing != "none" or not numbers["epsilon"].all()
    ]
    for stretch in stretches(structure.sight, *given[:2]):
        for level in levels:
            now = stretch.start * len(levels) + level
            queue, waiting = line_up(structure.tiers[level], lanes.turn, now)
            if not int(waiting):
                continue
            # While another thread compiles this tier, compile others by giving them no lanes.
            if claims[level] and not _claim(claims, level):
                for other in (x for x in likely if claims[level] and _claim(claims, x)):
                    lanes = take_turn(other, lanes, stretch, queue, waiting * 0)
            lanes = take_turn(level, lanes, stretch, queue, waiting)
    return _results(structure, jax.device_get(Results(*lanes.state[2:])), live)


def play_or_copy(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, np.ndarray],
    live: np.ndarray,
    keys: Mapping[str, np.ndarray],
) -> Results:
    """`play`, but copying any run that went just the same under the widest epsilon.

    If no two agents of a run were ever farther apart than d, then everyone heard everyone in it
    under any epsilon from d up. `keys` holds each key's number by cell.
    """
    epsilon, widest = keys["epsilon"][:, None], _widest(keys)
    ends = np.unique(widest)
    if FARTHEST not in structure.measures or len(live) < WORTH_COPYING * len(ends):
        return play(structure, world, histories, numbers, live)
    leads = np.zeros_like(live)
    for end in ends:
        leads[end] = live[(widest == end) & (keys["epsilon"] > 0)].any(axis=0)
    first = play(structure, world, histories, numbers, leads)
    same = (first.totals[FARTHEST.name][widest, :, 0] <= epsilon) & (epsilon > 0)
    own = live & ~leads & ~same

    def choose(led: np.ndarray, played: np.ndarray) -> np.ndarray:
        return np.where(own.reshape(own.shape + (1,) * (led.ndim - 2)), played, led[widest])

    return jax.tree.map(choose, first, play(structure, world, histories, numbers, own))


def simulate(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    live: Array,
) -> Results:
    """`play` as one pure function, which `jax.jvp` can differentiate. It needs 64-bit types."""
    structure = fitted(structure, *live.shape)
    given = world, histories, {name: x.astype(structure.dtype) for name, x in numbers.items()}

    def one_stretch(so_far: tuple[Array, Lanes, Memory]) -> tuple[Array, Lanes, Memory]:
        start, lanes, memory = so_far
        length = stretch_length(structure.sight, world.rounds, start, jnp)
        memory, stretch = observe(structure.sight, memory, world, histories, start, length)
        for level, tier in enumerate(structure.tiers):
            queue = _line_up(
                live.shape, tier.bunch, lanes.turn, start * len(structure.tiers) + level
            )
            lanes = _play_tier(structure, level, lanes, *given, stretch, *queue)
        return start + length, lanes, memory

    first = (
        jnp.int32(0),
        _begin(structure, *given, live),
        no_memory(structure.sight, world, histories, jnp),
    )
    _, lanes, _ = lax.while_loop(lambda so_far: so_far[0] < world.rounds, one_stretch, first)
    return _results(structure, Results(*lanes.state[2:]), live)


@cache
def _claims(structure: Structure, *_: Any) -> list[Any]:
    """For each tier of a program of some shape: a lock, or None once it has been compiled."""
    return [Lock() for _ in structure.tiers]


def _claim(claims: list[Any], level: int) -> bool:
    """Whether this thread is the first to want a tier compiled."""
    return (lock := claims[level]) is not None and lock.acquire(blocking=False)


def _widest(keys: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each cell, the cell with the largest epsilon among those that differ in nothing else."""
    others = np.stack([values for name, values in keys.items() if name != "epsilon"])
    order = np.lexsort([keys["epsilon"], *others])
    ends = np.flatnonzero(np.diff(others[:, order], append=np.nan).any(axis=0))
    return np.repeat(order[ends], np.diff(ends, prepend=-1))[np.argsort(order)]


def _begin(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    live: Array,
) -> Lanes:
    """The lanes before the first round."""
    hypotheses, priors, _ = histories.log_prior.shape
    agents = len(world.present)
    spare = max(tier.block for tier in structure.tiers)
    history, lanes = jnp.pad(histories.index.ravel(), (0, spare)), live.size + spare

    # In a short first stretch, agents who share a prior seldom make more groups than this.
    need = max(2 * priors, min(2 * structure.stretch[0] + 2, 24))
    tier = jnp.broadcast_to(_tier_for(structure, jnp.array([need])), live.shape)
    alone = jnp.zeros(live.shape, bool)
    if structure.tiers[-1].hearing == "none":
        alone |= (numbers["epsilon"] == 0).all(axis=0)[:, None]
        tier = jnp.where(alone, len(structure.tiers) - 1, tier)
    turn = jnp.pad(jnp.where(live, tier, -1).ravel(), (0, spare), constant_values=-1)

    prior = _columns(histories.prior, history).T
    camps = None
    if structure.grouped:
        by_agent = jnp.pad(alone.ravel(), (0, spare))[:, None]
        prior = jnp.where(by_agent, prior, jnp.arange(agents, dtype=jnp.int32)[None] % priors)
        camps = jnp.zeros((lanes, (agents - 1).bit_length(), groups.words(agents)), jnp.uint64)
        if priors > 1:
            sets = groups.pack(groups.digits(histories.prior, camps.shape[1]))
            camps = jnp.moveaxis(_columns(sets, history), -1, 0)
    table = histories.log_prior.T.astype(structure.dtype)
    log_p = table.at[history[:, None], prior if priors > 1 else 0].get(mode="clip")
    log_p = jnp.broadcast_to(log_p, (lanes, agents, hypotheses))
    opinion = first_opinion(structure, log_p, 2)

    totals, traces = {}, {}
    for measure in structure.measures:
        own = (agents, hypotheses)[: len(measure.dims)]
        shape = (1, *own) if own else (structure.audiences,)
        adds = measure.over_rounds in ("sum", "first")
        totals[measure.name] = jnp.zeros((lanes, *shape), float if adds else structure.dtype)
        if structure.records:
            periods = structure.records + structure.slots
            traces[measure.name] = jnp.zeros((lanes, periods, *shape), structure.dtype)
    return Lanes(State(opinion, camps, totals, traces), turn)


def _tier_for(structure: Structure, need: Array) -> Array:
    """The first tier that holds this many groups."""
    capacities = [tier.capacity for tier in structure.tiers if tier.capacity]
    return sum(((need > x).astype(jnp.int32) for x in capacities), jnp.zeros_like(need, jnp.int32))


def _line_up(shape: tuple[int, ...], bunch: int, turn: Data, now: Data) -> tuple[Data, Data]:
    """A queue of the lanes whose turn it is, with -1 in its empty places, and its length."""
    xp = turn.__array_namespace__()
    due, lane = turn == now, xp.arange(len(turn), dtype="int32")
    if bunch > 1:
        # The cells of each run come together, with empty places to fill their last bunch.
        due, lane = (x[: math.prod(shape)].reshape(shape) for x in (due, lane))
        fills = xp.arange(len(turn) - lane.size)[:, None] < -due.sum(axis=0)[None] % bunch
        due = xp.concatenate([due, fills]).T.ravel()
        lane = xp.concatenate([lane, xp.full(fills.shape, -1, "int32")]).T.ravel()
    if xp is np:
        return np.append(lane[due], np.full((~due).sum(), -1, "int32")), due.sum(dtype="int32")
    so_far = jnp.cumsum(due, dtype=jnp.int32)
    place = jnp.where(
        due, so_far - 1, len(due) - 1 - jnp.arange(len(due), dtype=jnp.int32) + so_far
    )
    queue = lane.at[place].set(jnp.where(due, lane, -1), unique_indices=True, **IN_BOUNDS)
    return queue, so_far[-1]


def _play_tier(
    structure: Structure,
    level: int,
    lanes: Lanes,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    stretch: Stretch,
    queue: Array,
    waiting: Array,
) -> Lanes:
    """Play a stretch of the first `waiting` lanes of the queue."""
    tier, place = structure.tiers[level], jnp.arange(structure.tiers[level].block, dtype=jnp.int32)
    spare = histories.index.size + place

    def one_block(index: Array, lanes: Lanes) -> Lanes:
        begins = index * tier.block
        lane = lax.dynamic_slice_in_dim(queue, begins, tier.block, allow_negative_indices=False)
        lane = fence(jnp.where(lane < 0, spare, lane))
        given = structure, tier, world, stretch, make_block(tier, world, histories, numbers, lane)
        state = _load(structure, tier, lanes.state, lane)

        kept, later = lane, jnp.full_like(lane, level)
        if tier.capacity:
            state, need = play_groups(*given, state)
            kept, later = jnp.where(need > tier.capacity, spare, lane), _tier_for(structure, need)
        elif (state := play_agents(*given, state)).camps is not None:
            opinion, camps, count = groups.find_camps(state.opinion, world.present)
            state = state._replace(opinion=opinion, camps=camps)
            # Each camp will split by its flips, and a few of them by more.
            later = _tier_for(structure, 2 * count + 2)

        start = stretch.start + jnp.where(kept == lane, stretch.length, 0)
        turn = jnp.where(lane == spare, -1, start * len(structure.tiers) + later)
        return put(lanes, Lanes(_saving(world, stretch, state, kept), Rows(lane, turn)))  # type: ignore[arg-type]

    return lax.fori_loop(0, -(-waiting // tier.block), one_block, lanes)


def _load(structure: Structure, tier: Tier, stored: State, lane: Array) -> State:
    """Some lanes' state, with the lanes last and with the rows that this tier plays on."""
    digits = tier.capacity and (tier.capacity - 1).bit_length()
    camps = None if tier.hearing == "none" else _first_rows(stored.camps, lane, digits)
    camps = jax.tree.map(in_order, camps)
    if camps is None or tier.capacity:
        opinion = _first_rows(stored.opinion, lane, tier.capacity)
    else:
        camp = groups.number(groups.unpack(camps, stored.opinion.log_p.shape[1]))
        opinion = jax.tree.map(
            lambda x: x.at[lane[None], camp].get(mode="clip").swapaxes(1, 2), stored.opinion
        )
    opinion = jax.tree.map(lambda x: in_order(x.swapaxes(0, 1)), opinion)
    totals = _first_rows(stored.totals, lane)
    traces = {
        name: jnp.zeros((structure.slots, *totals[name].shape), structure.dtype)
        for name in stored.traces
    }
    return State(opinion, camps, totals, traces)


def _saving(world: World, stretch: Stretch, state: State, lane: Array) -> Any:
    """What to write for a block's state to be that of these lanes."""
    camps = state.camps
    if camps is not None:
        spare_digits = (len(world.present) - 1).bit_length() - len(camps)
        camps = jnp.pad(camps, [(0, spare_digits), (0, 0), (0, 0)])
    opinion = jax.tree.map(lambda x: x.swapaxes(0, 1), state.opinion)
    rows = jax.tree.map(partial(Rows, lane), State(opinion, camps, state.totals, {}))
    period = stretch.start // world.record_every
    return rows._replace(traces=jax.tree.map(partial(Rows, lane, start=period), state.traces))


def make_block(
    tier: Tier, world: World, histories: Histories, numbers: Mapping[str, Array], lane: Array
) -> Block:
    """What these lanes are given."""
    history = fence(_columns(histories.index.ravel(), lane))
    truth = jnp.arange(len(world.chances))[:, None] == _columns(histories.truth, history)[None]
    network = jax.tree.map(
        lambda x: x if x.shape[-1] == 1 else in_order(_columns(x, history[:: tier.bunch])),
        histories.network,
    )
    cell = lax.div(lane, np.int32(histories.index.shape[1]))
    return fence(Block(_columns(numbers, cell), history, truth[:, None], network))


def _columns[T](arrays: T, index: Array) -> T:
    return jax.tree.map(lambda x: jnp.take(x, index, axis=-1, mode="clip"), arrays)


def _first_rows[T](arrays: T, lane: Array, count: int | None = None) -> T:
    """The first rows of some lanes, with the lanes last."""

    def take(values: Array) -> Array:
        sizes = (1, count or values.shape[1], *values.shape[2:])
        numbering = lax.GatherDimensionNumbers(tuple(range(1, values.ndim)), (0,), (0,))
        rows = lax.gather(values, lane[:, None], numbering, sizes, mode="promise_in_bounds")
        return jnp.moveaxis(rows, 0, -1)

    return jax.tree.map(take, arrays)


def _results(structure: Structure, by_lane: Results, live: Data) -> Results:
    traces = {name: x[:, : structure.records] for name, x in by_lane.traces.items()}
    return jax.tree.map(
        lambda x: x[: live.size].reshape(*live.shape, *x.shape[1:]).astype(structure.dtype),
        Results(by_lane.totals, traces),
    )
