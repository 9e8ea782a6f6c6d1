"""Lists of edges: from a file, an array or a NetworkX graph, with or without weights."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Named, Number
from geopool.models.columns import load_matrix, named_matrix
from geopool.tables import Matrix, name_key
from geopool.tables.files import read_cells
from geopool.tables.numerals import NUMERAL, has_decimal_comma, has_number, read_number

WEIGHT = Number(0, 1e9)
"""What one agent's credence may count for in another's pool."""

_NODE = Number(0, whole=True)
_NODES = "agents are names, or whole numbers from 0"
_COLUMNS = "network must have two columns, the agents that each edge joins, and may add its weight"
_HEADERS = (("source", "target"), ("from", "to"), ("listener", "source"))
_IGNORE = "To ignore the weights, set edge_weights=false"


def read_edges(given: Any) -> Named:
    """A matrix with a row per edge: two agents by number, and perhaps a weight."""
    if hasattr(given, "edges"):
        given = _graph_rows(given)
    elif isinstance(given, str | PathLike) and (named := _named_edges(given)) is not None:
        return named_matrix(given, named)
    edges = load_matrix("network", given)
    values = edges.value.values
    if values.shape[1] not in (2, 3):
        raise InputError(_COLUMNS)
    for row, column in np.argwhere(~_NODE.allows(values[:, :2]))[:1]:
        raise InputError(f"edge {row + 1} of network names agent {values[row, column]:g}: {_NODES}")
    return edges


def without_weights(graph: Any) -> Any:
    """A copy of a NetworkX graph, with its nodes and edges in their order."""
    bare = graph.copy()
    for *_, attributes in bare.edges(data=True):
        attributes.pop("weight", None)
    return bare


def _graph_rows(graph: Any) -> list[tuple[float, ...]]:
    """A NetworkX graph's edges, with weights if any is not 1. Those of parallel edges add up."""
    numbered = all(isinstance(node, int | np.integer) and node >= 0 for node in graph)
    number = {node: node if numbered else place for place, node in enumerate(graph)}
    # Everyone hears itself anyway, and the loops make sure that every node is an agent.
    edges = [*graph.edges(data="weight", default=1), *((node, node, 1) for node in graph)]
    if all(weight == 1 for a, b, weight in edges if a != b):
        return [(number[a], number[b]) for a, b, _ in edges]
    summed: dict[tuple[int, int], float] = defaultdict(float)
    for a, b, weight in edges:
        if not (isinstance(weight, Real) and WEIGHT.allows(float(weight))):
            raise InputError(_bad_weight(f"the edge {a},{b}", weight))
        summed[number[a], number[b]] += float(weight)
    return [(*ends, weight) for ends, weight in summed.items()]


def _named_edges(path: str | PathLike[str]) -> Matrix | None:
    """A file's edges, with agents numbered as they appear, unless they are numbers already."""
    cells = read_cells(Path(path).expanduser())
    rows = [[x for x in cells.row(row) if x] for row in range(len(cells.bounds) - 1)]
    rows = [row for row in rows if row]
    if not rows or all(map(NUMERAL.fullmatch, rows[-1])):
        return None
    if tuple(map(name_key, rows[0][:2])) in _HEADERS:
        rows = rows[1:]
    elif len(rows) > 1 and not has_number(rows[0][2:]) and not {*rows[0]} & {*chain(*rows[1:])}:
        raise InputError(f"{path} may or may not have a header: start it with source,target")
    if {len(row) for row in rows} not in ({2}, {3}):
        raise InputError(_COLUMNS)
    number: dict[str, int] = {}
    edges: list[list[float]] = [[number.setdefault(x, len(number)) for x in r[:2]] for r in rows]
    decimal_comma = has_decimal_comma(cell for row in rows for cell in row[2:])
    for edge, (a, b, *weight) in zip(edges, rows, strict=True):
        try:
            edge += [read_number(cell, decimal_comma) for cell in weight]
        except ValueError as error:
            raise InputError(f"{path}: the weight of {a},{b} {error}") from None
    return Matrix(np.array(edges, float), None)


def nodes(network: Named) -> np.ndarray:
    """The agents that the edges name, in order."""
    return np.unique(network.value.values[:, :2])


def has_weights(network: Named | str) -> bool:
    """Whether a network is a list of edges with a third column."""
    return isinstance(network, Named) and network.value.values.shape[1] == 3


def is_weighted(values: Mapping[str, Any]) -> bool:
    """Whether a job's network has weights, and they are to be used."""
    return has_weights(values["network"]) and values["edge_weights"]


def contacts(
    network: Named, agents: int, directed: bool, weighted: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Listeners and the others whom they hear, by [2, pair], and each pair's positive weight."""
    values, named = network.value.values, nodes(network)
    ends = values[:, :2].T
    ends = np.searchsorted(named, ends) if len(named) == agents else ends.astype(int)
    weights, edge = values[:, 2] if weighted else np.ones(len(values)), np.arange(len(values))
    for row in np.flatnonzero(~WEIGHT.allows(weights))[:1]:
        raise InputError(_bad_weight(f"edge {row + 1}", f"{weights[row]:g}"))
    if not directed:
        ends, edge = both_ways(ends), np.tile(edge, 2)
    ends, edge = ends[:, ends[0] != ends[1]], edge[ends[0] != ends[1]]
    pairs, first, pair = np.unique(ends, axis=1, return_index=True, return_inverse=True)
    earlier = edge[first][pair.ravel()]
    for at in np.flatnonzero(weights[edge] != weights[earlier])[:1]:
        one, other = sorted([edge[at] + 1, earlier[at] + 1])
        raise InputError(
            f"edges {one} and {other} of network join the same agents with different weights: "
            f"list each edge once{', or set directed=true' * (not directed)}"
        )
    weights = weights[edge[first]]
    return pairs[:, weights > 0], weights[weights > 0]


def both_ways(edges: np.ndarray) -> np.ndarray:
    """Edges by [2, edge], and then each of them reversed."""
    return np.concatenate([edges, edges[::-1]], axis=1)


def _bad_weight(edge: str, weight: Any) -> str:
    return f"{edge} of network has the weight {weight}, but a weight must be {WEIGHT}. {_IGNORE}"
