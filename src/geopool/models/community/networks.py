"""Who may hear whom: graphs by name, from an edge list or from NetworkX."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.keys import Named
from geopool.models.community.inputs import load_matrix
from geopool.models.community.structure import Circle

SHAPES = {
    "complete": (),
    "ring": ("degree",),
    "star": (),
    "small_world": ("degree", "rewire"),
    "random": ("degree",),
}
"""The named graphs, each with the keys that it reads."""

DENSE = 0.2
"""From this share of all pairs, a mask over every pair is faster than lists of contacts."""


def read_network(given: Any) -> Named | str:
    """A graph's name, or edges as a file, an array of pairs or a NetworkX graph."""
    if isinstance(given, str) and (given in SHAPES or not Path(given).suffix):
        if given not in SHAPES:
            raise unknown("network", given, [*SHAPES, "FILE.csv"])
        return given
    if hasattr(given, "edges"):
        # Everyone hears itself anyway, and the loops make sure that every node is an agent.
        given = [*given.edges(), *((node, node) for node in given)]
    edges = load_matrix("network", given)
    if edges.value.values.shape[1] != 2:
        raise InputError("network must have two columns: the agents that each edge joins")
    return edges


def network_keys(network: Named | str) -> tuple[str, ...]:
    """The keys that this network reads."""
    return ("directed",) if isinstance(network, Named) else SHAPES[network]


def wire(values: Mapping[str, Any], seed: int) -> np.ndarray | tuple[Circle, ...] | None:
    """A job's network, in the form that `World.network` takes."""
    network = values["network"]
    if network == "complete":
        return None
    options = {key: values[key] for key in network_keys(network)}
    return _wire(network, values["agents"], seed, **options)


@lru_cache(maxsize=64)
def _wire(
    network: Named | str, agents: int, seed: int, directed: bool = False, **shape: Any
) -> np.ndarray | tuple[Circle, ...]:
    named = isinstance(network, str)
    edges = _generate(str(network), agents, seed, **shape) if named else _listed(network, agents)
    selves = np.repeat(np.arange(agents)[:, None], 2, axis=1)
    listener, source = np.unique(
        np.concatenate([edges, selves, edges if directed else edges[:, ::-1]]), axis=0
    ).T
    if len(listener) < DENSE * agents**2:
        return _circles(listener, source)
    allowed = np.zeros((agents, agents), bool)
    allowed[source, listener] = True
    return allowed


def _generate(name: str, agents: int, seed: int, degree: int = 0, rewire: float = 0) -> np.ndarray:
    import networkx as nx  # noqa: PLC0415 (slow to import, and most sweeps have no network)

    if degree >= agents:
        raise InputError(f"degree must be below agents ({agents}), not {degree}")
    if degree % 2 and name != "random":
        raise InputError(f"degree must be even for network={name}, not {degree}")
    if name == "star":
        graph = nx.star_graph(agents - 1)
    elif name == "random":
        graph = nx.fast_gnp_random_graph(agents, degree / (agents - 1), seed)
    else:
        graph = nx.watts_strogatz_graph(agents, degree, rewire, seed)
    return np.array(graph.edges, int).reshape(-1, 2)


def _listed(network: Any, agents: int) -> np.ndarray:
    edges = network.value.values
    for row, column in np.argwhere(~np.isin(edges, np.arange(agents)))[:1]:
        raise InputError(
            f"edge {row + 1} of network names agent {edges[row, column]:g}, "
            f"but the {agents} agents are numbered 0 to {agents - 1}"
        )
    return np.asarray(edges, int)


def _circles(listener: np.ndarray, source: np.ndarray) -> tuple[Circle, ...]:
    """Sorted pairs as tables of contacts. A hub gets its own, so the cost follows the edges."""
    _, starts, sizes = np.unique(listener, return_index=True, return_counts=True)
    classes = np.ceil(np.log2(np.maximum(sizes, 8)))
    circles = []
    for size_class in np.unique(classes):
        listeners = np.flatnonzero(classes == size_class)
        place = np.arange(sizes[listeners].max())[:, None]
        real = place < sizes[listeners]
        contacts = np.where(real, source.take(starts[listeners] + place, mode="clip"), listeners)
        circles.append(Circle(listeners.astype(np.int32), contacts.astype(np.int32), real))
    return tuple(circles)
