"""A whole batch of runs, with each run in the smallest tier that holds it.

Shapes are static, but the number of groups in a run is not. So rounds go a stretch at a time. In
each stretch the tiers take turns, smallest first. A run that overflows plays the stretch again one
tier up. A run's tiers depend on that run alone, and so does every bit of its result.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from geopool import runtime
from geopool.models.community.evidence import Record, begin, observe
from geopool.models.community.store import Store, Stretch, fill, play_tier
from geopool.models.community.structure import Data, Histories, Structure, World
from geopool.rules.folds import AT_ONCE


class Results(NamedTuple):
    """Each measure by [cell, run, audience, ...]: the whole community, and then each kind."""

    totals: dict[str, Data]
    traces: dict[str, Data]
    """With an axis of recorded rounds before the audience."""


def simulate(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    live: Array,
) -> Results:
    """Play the `live` runs of some cells. Numbers are by [kind, cell], or [1, cell] if shared.

    It is a pure function, which `jax.jvp` can differentiate. It needs 64-bit types enabled.
    """
    numbers = {name: values.astype(structure.dtype) for name, values in numbers.items()}

    def one_stretch(index: Array, state: tuple[Record, Store]) -> tuple[Record, Store]:
        record, store = state
        record, evidence = observe(structure, world, record, index)
        stretch = Stretch(index, numbers, histories, evidence)
        for level in range(len(structure.tiers)):
            queue = _queue(structure, index, level, store.turn, jnp)
            store = play_tier(structure, level, store, world, stretch, *queue)
        return record, store

    start = _begin(structure, world, histories, numbers, live)
    _, store = lax.fori_loop(0, -(-world.rounds // structure.stretch), one_stretch, start)
    return _results(structure, Results(store.totals, store.traces), live)


def drive(
    platform: str,
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, np.ndarray],
    live: np.ndarray,
) -> Results:
    """`simulate` with the turns dealt from Python, so that only the tiers in use are compiled."""
    stretches = -(-int(world.rounds) // structure.stretch)
    numbers = {name: values.astype(structure.dtype) for name, values in numbers.items()}
    world, histories, on_device = jax.device_put((world, histories, numbers))
    look = runtime.jit(observe, platform, static=1, rows=_rows(len(world.chances)))
    start = runtime.jit(_begin, platform, static=1, rows="few")
    sizes = [
        max(tier.capacity or len(world.present), len(world.chances)) for tier in structure.tiers
    ]
    plays = [runtime.jit(play_tier, platform, 2, spent=1, rows=_rows(size)) for size in sizes]

    record, store = start(structure, world, histories, on_device, live)
    for index in range(stretches):
        record, evidence = look(structure, world, record, index)
        stretch = Stretch(index, on_device, histories, evidence)
        for level, play in enumerate(plays):
            queue, waiting = _queue(structure, index, level, np.array(store.turn), np)
            if waiting:
                store = play(structure, level, store, world, stretch, queue, waiting)
    return _results(structure, jax.device_get(Results(store.totals, store.traces)), live)


def _begin(
    structure: Structure,
    world: World,
    histories: Histories,
    numbers: Mapping[str, Array],
    live: Array,
) -> tuple[Record, Store]:
    return begin(structure, world, histories), fill(structure, histories, numbers, live)


def _rows(count: int) -> str:
    return "few" if count <= AT_ONCE else "many"


def _queue(structure: Structure, index: Data, level: int, turn: Data, xp: Any) -> tuple[Data, Data]:
    """The lanes whose turn it is, padded to whole blocks, and how many they are."""
    due = xp.pad(turn == index * len(structure.tiers) + level, (0, structure.tiers[level].block))
    order = xp.argsort(~due, stable=True)
    return xp.where(due[order], order, len(turn)).astype(np.int32), due.sum(dtype=np.int32)


def _results(structure: Structure, by_lane: Results, live: Data) -> Results:
    return jax.tree.map(
        lambda x: x.reshape(*live.shape, *x.shape[1:]).astype(structure.dtype), by_lane
    )
