"""What the agents see. All the cells of a history share it, so it is worked out once for them.

It reaches the round as traits: the yes-or-no facts that tell agents of one credence apart. They
are the digits of this round's counts, the marks of each statistic that an update reads, and the
agent's kind. Arrays of them are by [trait, agent or group, run].
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool import runtime
from geopool.models.community.engine import groups, truth
from geopool.models.community.engine.flips import due, flip
from geopool.models.community.engine.structure import Data, Histories, Sight, World
from geopool.models.community.measures import Ideal
from geopool.platforms import AT_ONCE, PLATFORMS, fence, total
from geopool.rules import statistics
from geopool.rules.logspace import log
from geopool.runtime import hashed

VECTOR = 16


class Stretch(NamedTuple):
    """Some consecutive rounds, and their evidence by round first and by history last."""

    start: Data
    length: Data
    traits: Array
    """For each trait, the set of agents who have it."""
    ideal: Ideal | None
    """By round, hypothesis and history, if a measure reads it."""
    truth: Array | None
    """The true hypothesis, if it may drift."""


class Memory(NamedTuple):
    """What the evidence of later rounds needs of earlier ones."""

    counts: Data
    """Each agent's count of each outcome, in the layout of `observe`."""
    past: truth.Past | None


class Facts(NamedTuple):
    """Traits as the updates read them."""

    inputs: dict[str, Array]
    kind: Array | None
    """Marks by kind, if there is more than one."""
    idle: Array | None
    """Marks on those who saw no flip, if any may not have."""


def stretches(sight: Sight, world: World, histories: Histories) -> Iterator[Stretch]:
    """The evidence of all rounds, each stretch worked out when it is asked for."""
    look = runtime.jit(observe, sight.platform, static=1, spent=1, terms=world.chances.shape[1])
    memory = jax.device_put(no_memory(sight, world, histories, np))
    start, rounds = 0, int(world.rounds)
    while start < rounds:
        span = np.int32(start), stretch_length(sight, rounds, start, np)
        memory, stretch = look(sight, memory, world, histories, *span)
        yield stretch._replace(start=span[0], length=span[1])
        start += int(span[1])


def stretch_length(sight: Sight, rounds: Data, start: Data, xp: Any) -> Data:
    """The rounds in a stretch, by NumPy or by JAX. Groups come and go fastest at the start."""
    fewest, most = sight.stretch
    return xp.minimum(xp.maximum(start // 3, fewest), xp.minimum(rounds - start, most)).astype(
        "int32"
    )


def no_memory(sight: Sight, world: World, histories: Histories, xp: Any) -> Memory:
    """The memory before the first round."""
    rows, agents, columns, runs = _layout(sight, world, histories)
    counts = xp.zeros((columns * rows, world.chances.shape[1], agents, runs), np.int32)
    return Memory(counts, truth.no_past(world, histories, xp))


def observe(
    sight: Sight,
    memory: Memory,
    world: World,
    histories: Histories,
    start: Array,
    length: Array,
) -> tuple[Memory, Stretch]:
    """A stretch of evidence, and the memory after it. It goes a few agents and runs at a time."""
    rows, agents, columns, runs = _layout(sight, world, histories)
    outcomes, words = world.chances.shape[1], groups.words(agents)
    counts, past = memory
    redrawn = None if past is None else truth.redraws(sight, world, histories, past, start)

    def one_piece(piece: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        column, row = jnp.divmod(piece, rows)
        agent = row * agents + jnp.arange(agents, dtype=jnp.int32)
        history = column * runs + jnp.arange(runs, dtype=jnp.int32)
        streams = 1 + np.arange(sight.flips_per_round)[:, None]
        keys = fence(hashed(world.seed, histories.run.take(history, mode="clip")[None], streams))
        chances = histories.true_chances.take(history, axis=1, mode="clip")
        kind = histories.kind.at[agent[:, None], history[None]].get(mode="clip")
        misread = histories.misread.at[kind, history[None]].get(mode="clip")
        present = world.present.at[agent].get(mode="fill", fill_value=False)[None, :, None]

        def one_round(step: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, ...]:
            counts, sets, everyone = so_far
            now, real = start + step, chances
            if redrawn is not None:
                true = redrawn[step].take(history, mode="clip")
                real = jnp.where(true[None] == truth.FIRST, chances, world.chances[true].T)
            seen = flip(world, keys, real, misread, agent, now)
            if histories.rate is not None:
                own = due(histories.rate, now).at[kind, history[None]].get(mode="clip")
                seen = jnp.where(streams[:, None] <= own[None], seen, -1)
            names = jnp.arange(outcomes, dtype=jnp.int32)[None, :, None, None]
            fresh = fence(total((seen[:, None] == names).astype(jnp.int32)))
            counts += fresh
            marks = groups.pack(_traits(sight, world, kind, fresh, counts, now))
            sets = _write(sets, marks, step, 0, row * words, column * runs)
            if sight.ideal:
                summed = jnp.where(present, counts, 0).sum(axis=1, keepdims=True)
                everyone = _write(everyone, summed, step, 0, row, column * runs)
            return counts, sets, everyone

        counts, *rest = so_far
        own, sets, everyone = each_round(sight, length, one_round, (counts[piece], *rest))
        return _write(counts, own, piece, 0, 0, 0), sets, everyone

    longest = sight.stretch[1]
    sets = jnp.zeros((longest, _ends(sight, world)[-1], rows * words, columns * runs), "uint64")
    everyone = jnp.zeros((longest * sight.ideal, outcomes, rows, columns * runs), jnp.int64)
    pieces = rows * (-(-histories.count // runs) if columns > 1 else 1)
    counts, sets, everyone = lax.fori_loop(0, pieces, one_piece, (counts, sets, everyone))
    ideal, log_p, true = None, None, None
    if sight.ideal:
        everyone = everyone.sum(axis=2)[..., : len(histories.run)]
        ideal, log_p = truth.ideal(sight, world, histories, everyone, past, start)
    if past is not None and redrawn is not None:
        true = jnp.where(redrawn == truth.FIRST, histories.truth[None], redrawn)
        past = past._replace(redrawn=redrawn[length - 1])
        if log_p is not None:
            past = past._replace(counts=everyone[length - 1], log_p=log_p[length - 1])
    sets = sets[:, :, : groups.words(len(world.present))]
    return Memory(counts, past), Stretch(start, length, sets, ideal, true)


def each_round(sight: Sight, length: Array, one_round: Data, start: Data) -> Data:
    """Loop over a stretch. If all stretches have one length, the last runs past the end."""
    fewest, most = sight.stretch
    steps = length if fewest < most else np.int32(most)
    return lax.fori_loop(np.int32(0), steps, one_round, start)


def read(sight: Sight, world: World, traits: Array) -> Facts:
    """What the updates are offered, from an array of traits."""
    outcomes, flips = world.chances.shape[1], sight.flips_per_round
    seen, *marks, kind = fence(jnp.split(traits, _ends(sight, world)[:-1]))
    log_chances = log(world.chances).astype(sight.dtype)
    idle = ~seen.any(axis=0) if sight.own_rates else None
    if flips == 1 and outcomes <= AT_ONCE and not sight.own_rates:
        log_likelihood, *others = log_chances.T[:, :, None, None]
        for mark, other in zip(seen, others, strict=True):
            log_likelihood = jnp.where(mark[None], other, log_likelihood)
    else:
        counts = groups.number(seen.reshape(flips.bit_length(), -1, *traits.shape[1:]))
        if not sight.own_rates:
            rest = flips - counts.sum(axis=0, keepdims=True, dtype=counts.dtype)
            counts = jnp.concatenate([rest, counts])
        counts = fence(counts.astype(sight.dtype))
        log_likelihood = statistics.log_likelihood(counts, log_chances)
    inputs = dict(zip(sight.statistics, marks, strict=True))
    return Facts(inputs | {"log_likelihood": log_likelihood}, kind if len(kind) else None, idle)


def _traits(
    sight: Sight, world: World, kind: Array, fresh: Array, counts: Array, now: Array
) -> Array:
    """The traits of agents with these counts of each outcome, in this round and so far."""
    # Where all see as many flips, the count of the first outcome follows from the others.
    told = fresh if sight.own_rates else fresh[1:]
    flips = groups.digits(told, sight.flips_per_round.bit_length())
    marks = [flips.reshape(-1, *fresh.shape[1:])]
    for name in sight.statistics:
        seen, rounds = (fresh, 1) if name == "best_now" else (counts, now + 1)
        if sight.coin and not sight.own_rates:
            of_coin = statistics.nearest_bias if name == "nearest" else statistics.likeliest_bias
            so_many = jnp.float64(rounds) * sight.flips_per_round
            marks.append(of_coin(seen[1], so_many, world.chances))
        else:
            statistic = statistics.nearest if name == "nearest" else statistics.likeliest
            marks.append(statistic(fence(seen.astype(jnp.float64)), world.chances))
    if sight.kinds > 1:
        marks.append(kind[None] == jnp.arange(sight.kinds, dtype=jnp.int32)[:, None, None])
    return fence(jnp.concatenate(fence(marks)))


def _ends(sight: Sight, world: World) -> list[int]:
    """Where the traits of the flips, of each statistic and of the kinds end."""
    (hypotheses, outcomes), kinds = world.chances.shape, sight.kinds
    flips = (outcomes - 1 + sight.own_rates) * sight.flips_per_round.bit_length()
    sizes = [flips, *[hypotheses] * len(sight.statistics), kinds * (kinds > 1)]
    return np.cumsum(sizes).tolist()


def _layout(sight: Sight, world: World, histories: Histories) -> tuple[int, int, int, int]:
    """How many pieces the agents make and their size, and then the same of the histories."""

    def cut(length: int, most: int, unit: int) -> tuple[int, int]:
        count = math.ceil(length / max(most, unit))
        return count, unit * math.ceil(length / count / unit)

    agents, runs = len(world.present), len(histories.run)
    each = 16 * len(world.chances) + 80 * sight.flips_per_round
    at_once, word = PLATFORMS[sight.platform].block_bytes // each, min(agents, groups.WORD)
    columns, width = cut(runs, at_once // word, VECTOR if runs > 2 else 1)
    return *cut(agents, at_once // width, word), columns, width


def _write(whole: Array, part: Array, *at: Data) -> Array:
    place = [jnp.int32(x) for x in at]
    return lax.dynamic_update_slice(whole, part[None], place, allow_negative_indices=False)
