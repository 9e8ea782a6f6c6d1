"""The agreement model's keys, and the partitions and events that users write."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Named, Number
from geopool.models.columns import load_probabilities

MAX_AGENTS = 64
MAX_WORLDS = 4096

_world = Number(0, MAX_WORLDS, whole=True)


class Partitions(NamedTuple):
    """The cell of each agent and world, and the first world's number: 0 or 1."""

    labels: np.ndarray
    first: int


def _items(given: Any, problem: str) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(problem)
    return list(given)


def _worlds(given: Any, problem: str) -> list[int]:
    try:
        return sorted(map(_world, _items(given, problem)))
    except ValueError:
        raise InputError(f"{problem}, with worlds numbered up to {MAX_WORLDS:,}") from None


def _named(kind: str, source: Any, value: Any) -> Named:
    written = str(source).replace(" ", "")
    digest = hashlib.sha256(written.encode()).hexdigest()
    return Named(written if len(written) <= 60 else f"{kind}-{digest[:6]}", source, value, digest)


def _read_partitions(given: Any) -> Named | str:
    if isinstance(given, str) and given == "random":
        return given
    form = "partitions must be random, or each agent's cells like [[[1,2],[3]],[[1],[2,3]]]"
    agents = [[_worlds(x, form) for x in _items(cells, form)] for cells in _items(given, form)]
    if not 2 <= len(agents) <= MAX_AGENTS:
        raise InputError(f"partitions must be of 2 to {MAX_AGENTS} agents, not {len(agents)}")
    counts = [Counter(world for cell in cells for world in cell) for cells in agents]
    first = 0 if any(0 in count for count in counts) else 1
    worlds = range(first, max(max(count, default=1) for count in counts) + 1)
    labels = np.zeros((len(agents), len(worlds)), int)
    for agent, (cells, count) in enumerate(zip(agents, counts, strict=True)):
        for world in worlds:
            if count[world] != 1:
                fault = "overlap in" if count[world] else "miss"
                raise InputError(
                    f"partitions: the cells of agent {agent + 1} {fault} world {world}. Each of "
                    f"the worlds {first} to {worlds[-1]} must be in exactly one cell"
                )
        for label, cell in enumerate(filter(None, cells)):
            labels[agent, np.array(cell) - first] = label
    return _named("partitions", agents, Partitions(labels, first))


def _read_event(given: Any) -> Named | str:
    if isinstance(given, str) and given == "random":
        return given
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    worlds = sorted(set(_worlds(listed, "event must be random, or a list of worlds like [1,4]")))
    return _named("event", worlds, worlds)


def _read_prior(given: Any) -> Named | str:
    if isinstance(given, str) and given in ("uniform", "random"):
        return given
    if isinstance(given, str) and not Path(given).suffix:
        raise InputError(f"prior must be uniform, random or a table, not {given}")
    return load_probabilities("prior", given)


KEYS = (
    Key("agents", 2, Number(2, MAX_AGENTS, whole=True), "agents, who speak in turn", problem=True),
    Key("worlds", 12, Number(1, MAX_WORLDS, whole=True), "possible worlds", problem=True),
    Key(
        "cells",
        4,
        Number(1, MAX_WORLDS, whole=True),
        "the most cells of a random partition",
        problem=True,
    ),
    Key("partitions", "random", _read_partitions, "random, or each agent's cells", "setting"),
    Key("event", "random", _read_event, "random, or a list of worlds", "setting"),
    Key("prior", "uniform", _read_prior, "uniform, random, or a table", tabular=True),
    Key(
        "spread",
        0,
        Number(0, 20),
        "how far agents' log priors stray; 0 for not at all",
        "number",
        label="spread of the priors",
    ),
    Key(
        "world",
        None,
        _world,
        "the actual world; unset draws it from the prior",
        "number",
        problem=True,
    ),
)
_BY_NAME = {key.name: key for key in KEYS}


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """Take the numbers of agents and worlds from the user's own partitions or prior."""
    sizes: dict[str, int] = {}
    partitions = _BY_NAME["partitions"].read(given.get("partitions"))
    prior = _BY_NAME["prior"].read_all(given.get("prior"))[0]
    if isinstance(prior, Named):
        rows, sizes["worlds"] = prior.value.values.shape
        sizes |= {"agents": rows} if rows > 1 else {}
    if isinstance(partitions, Named):
        sizes["agents"], sizes["worlds"] = partitions.value.labels.shape
    return sizes | given, ()
