"""Who may hear whom: graphs by name, from an edge list or from NetworkX."""

__lazy_modules__ = ["networkx", "scipy.special"]

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import networkx as nx
import numpy as np
from scipy.special import pdtrc

from geopool.errors import InputError, unknown
from geopool.keys import Key, Named, Number, flag, is_unset, label_of
from geopool.models.contract import Job
from geopool.models.edges import (
    both_ways,
    contacts,
    has_weights,
    is_weighted,
    nodes,
    read_edges,
    without_weights,
)

SHAPES = {
    "complete": (),
    "ring": ("degree",),
    "cycle": (),
    "star": (),
    "wheel": (),
    "small_world": ("degree", "rewire"),
    "random": ("degree",),
}
"""The named graphs, each with the keys that it reads."""

RANDOM = ("small_world", "random")

MAX_AGENTS = 100_000

MAX_CONTACTS = 20_000_000
"""The most that agents × degree may be."""

MISFIT = 1e-9
"""About the chance that a random graph has more contacts than there are places for."""

FEW_REWIRED = 0.125
"""Up to this `rewire`, a small world needs hardly more places than a ring."""

DENSE = 0.2
"""From this share of all pairs, a mask over every pair is faster than lists of contacts."""


class Circle(NamedTuple):
    """Listeners with about as many contacts each, in a sparse network."""

    listeners: Any
    """By listener and graph. Each agent is in one circle."""
    contacts: Any
    """By place, listener and graph, the listener included. Spare places repeat the listener."""
    weights: Any
    """By place, listener and graph: 0 or False for spare places."""


class Circles(NamedTuple):
    """A sparse network."""

    circles: tuple[Circle, ...]
    place: Any
    """By agent and graph: where it comes among the listeners of all the circles."""


Network = Any | Circles | None
"""Weights by source, listener and graph, or as circles. None if everyone hears everyone.

They are booleans unless the edges have weights. An agent's weight for itself is 1.
"""

Form = Literal["complete", "dense", "sparse"]


def read_network(given: Any) -> Named | str:
    """A graph's name, or edges as a file, an array or a NetworkX graph."""
    if isinstance(given, str) and (given in SHAPES or not Path(given).suffix):
        if given not in SHAPES:
            raise unknown("network", given, [*SHAPES, "FILE.csv"])
        return given
    return read_edges(given)


_NETWORK = Key("network", "complete", read_network, "who may hear whom", tabular=True)
_DIRECTED = Key("directed", False, flag, "an edge a,b lets a hear b, but not b hear a")
_WEIGHTED = Key("edge_weights", True, flag, "use the weights of a network's edges")
_REWIRE = "chance that a small world's edge is rewired"

KEYS = (
    _NETWORK,
    Key("degree", 4, Number(1, MAX_AGENTS, whole=True), "contacts of each agent, on average"),
    Key("rewire", 0.1, Number(0, 1), _REWIRE, "number", leading=True, label="chance of rewiring"),
    _DIRECTED,
    _WEIGHTED,
    Key("isolates", False, flag, "allow more agents than a list of edges names", "setting"),
    Key("redraw", True, flag, "draw graphs, priors and kinds afresh for each run"),
)
"""The keys that `Graphs` reads, besides `agents`."""


def prepare(given: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """For a model's `prepare`: the values that its graphs imply, and any `Key`s that change."""
    implied: dict[str, Any] = {}
    changed: tuple[Key, ...] = ()
    network = given.get("network")
    several: Any = network if isinstance(network, list | tuple) else [network]
    if graphs := [x for x in several if hasattr(x, "edges")]:
        if is_unset(given.get("directed")) and any(graph.is_directed() for graph in graphs):
            implied["directed"] = True
        directed = any(_DIRECTED.read_all({**given, **implied}.get("directed")))
        weighted = any(_WEIGHTED.read_all(given.get("edge_weights")))

        def as_read(graph: Any) -> Any:
            graph = graph.to_directed() if directed else graph
            return graph if weighted else without_weights(graph)

        read = [as_read(x) if hasattr(x, "edges") else x for x in several]
        implied["network"] = read if several is network else read[0]
        if not weighted and len(graphs) == len(several):
            # The graphs have lost their weights, so the sweep is that of their bare edges.
            changed = (replace(_WEIGHTED, default=False),)
    listed = [x for x in _NETWORK.read_all(implied.get("network", network)) if isinstance(x, Named)]
    if is_unset(given.get("agents")) and listed:
        if len(sizes := {len(nodes(x)) for x in listed}) > 1:
            raise InputError(f"network lists graphs of sizes {sorted(sizes)}: sweep them apart")
        implied["agents"] = sizes.pop()
    return implied, changed


def network_keys(network: Named | str) -> tuple[str, ...]:
    """The keys that this network reads."""
    if isinstance(network, Named):
        return ("directed", "edge_weights") if has_weights(network) else ("directed",)
    return SHAPES[network]


class Graphs:
    """A job's graphs, as a `Network`. Making them validates the keys."""

    def __init__(self, job: Job) -> None:
        values = self.values = job.values
        self.seed, self.agents, self.network = job.seed, values["agents"], values["network"]
        self.degree = values["degree"] if "degree" in network_keys(self.network) else 0
        self.weighted = is_weighted(values)
        self._check()
        several = len(values["rewire"]) > 1 or "rewire" in job.tuned
        self.varied = self.network == "small_world" and several
        """Whether cells may differ in their graphs."""
        self.shared = not (self.network in RANDOM and (values["redraw"] or self.varied))
        """Whether one graph serves the whole job."""
        if self.network == "complete":
            self.widths = np.full(self.agents, self.agents)
        elif self.shared:
            self.widths = _widths(self._sizes(self._fixed(values["rewire"][0])))
        else:
            self.widths = _likely_widths(self.agents, *self._typical(job))
        places = int(self.widths.sum())
        sparse = places < DENSE * self.agents**2
        self.form: Form = (
            "sparse" if sparse else "complete" if self.network == "complete" else "dense"
        )
        self.pairs = places if sparse else self.agents**2

    def draw(self, rewire: np.ndarray, draws: np.ndarray) -> Network:
        """The graph of each value of `rewire` with each of its `Batch.draws`, or the only graph."""
        if self.shared:
            return self._only
        redraw = self.values["redraw"]
        wanted = np.stack(np.broadcast_arrays(rewire[:, None], draws * redraw), axis=-1)
        distinct, column = np.unique(wanted.reshape(-1, 2), axis=0, return_inverse=True)
        graphs = [self._fresh(x, int(run)) if redraw else self._fixed(x) for x, run in distinct]
        return jax.tree.map(lambda x: x[..., column], self._arrange(graphs))

    @cached_property
    def _only(self) -> Network:
        if self.form == "complete":
            return None
        return self._arrange([self._fixed(self.values["rewire"][0])])

    @property
    def has_isolates(self) -> bool:
        """Whether the edges leave out some agents, and do not show that by skipping a number."""
        if not isinstance(self.network, Named):
            return False
        named = nodes(self.network)
        return len(named) != self.agents and (named[0], named[-1]) != (0, self.agents - 1)

    @property
    def ignores(self) -> dict[str, str]:
        """Those of `KEYS` that make no difference, and why. `redraw` is the model's to judge."""
        why = f"with network={label_of(self.network)}"
        reasons = dict.fromkeys(["degree", "rewire", "directed"], why)
        reasons["edge_weights"] = "unless the edges have weights"
        if not self.has_isolates:
            reasons["isolates"] = "unless a list of edges leaves agents out"
        return {name: x for name, x in reasons.items() if name not in network_keys(self.network)}

    def _check(self) -> None:
        if self.has_isolates:
            named = nodes(self.network)
            fits = bool(named[-1] < self.agents)
            if not (fits and self.values["isolates"]):
                raise InputError(
                    f"network={self.network.label} sets agents to {len(named)}, not {self.agents}: "
                    f"leave agents out{', or allow agents with no edge by isolates=true' * fits}"
                )
        if self.degree >= self.agents:
            raise InputError(f"degree must be below agents ({self.agents}), not {self.degree}")
        if self.degree % 2 and self.network != "random":
            raise InputError(f"degree must be even for network={self.network}, not {self.degree}")
        if (size := self.agents * self.degree) > MAX_CONTACTS:
            raise InputError(f"agents × degree is {size:,}, but the limit is {MAX_CONTACTS:,}")

    def _typical(self, job: Job) -> tuple[int, float]:
        """A number of contacts, and the mean of a Poisson count that covers any beyond it."""
        if self.network == "random":
            return 1, self.degree
        if "rewire" not in job.tuned and self.values["rewire"].max() <= FEW_REWIRED:
            # Only another agent's moved edge adds to the ring's contacts.
            return 1 + self.degree, self.degree / 2 * FEW_REWIRED
        # An agent never loses the edges that it starts.
        return 1 + self.degree // 2, self.degree / 2

    def _sizes(self, pairs: np.ndarray) -> np.ndarray:
        """How many agents each one may hear, itself included."""
        return 1 + np.bincount(pairs[0], minlength=self.agents)

    def _fixed(self, rewire: float) -> np.ndarray:
        """The graph that every run shares, as its listeners and their sources."""
        if isinstance(self.network, Named):
            return self._listed[0]
        return _fixed(self.network, self.agents, self.degree, rewire, self.seed)

    @property
    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        return _contacts(self.network, self.agents, self.values["directed"], self.weighted)

    def _fresh(self, rewire: float, run: int) -> np.ndarray:
        """One run's own graph."""
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(run,)))
        while True:
            if self.network == "random":
                pairs = both_ways(erdos_renyi(rng, self.agents, self.degree))
            else:
                pairs = both_ways(watts_strogatz(rng, self.agents, self.degree, rewire))
            if self.form == "dense" or (np.sort(self._sizes(pairs)) <= self.widths).all():
                return pairs

    def _arrange(self, graphs: list[np.ndarray]) -> Network:
        """Graphs side by side, as a mask or as tables of contacts."""
        agents, count = self.agents, len(graphs)
        listener, source = np.concatenate(graphs, axis=1)
        graph = np.arange(count).repeat([pairs.shape[1] for pairs in graphs])
        weights = self._listed[1] if self.weighted else np.ones(len(source), bool)
        if self.form == "dense":
            matrix = np.eye(agents, dtype=weights.dtype)[:, :, None].repeat(count, axis=2)
            matrix[source, listener, graph] = weights
            return matrix

        rows = np.arange(count * agents)
        pairs = np.concatenate(
            [(graph * agents + listener) * agents + source, rows * agents + rows % agents]
        )
        if self.weighted:
            weights = np.append(weights, np.ones(agents))[pairs.argsort()]
        row, source = np.divmod(np.sort(pairs), agents)
        heard = np.bincount(row)
        starts, sizes = (x.reshape(count, agents).T for x in (heard.cumsum() - heard, heard))
        narrowest = _width_class(sizes) if self.shared else sizes
        order, circles = np.argsort(narrowest, axis=0, kind="stable"), []
        for width in np.unique(self.widths):
            listeners, place = order[self.widths == width], np.arange(width)[:, None, None]
            start, size = (np.take_along_axis(x, listeners, axis=0) for x in (starts, sizes))
            assert size.max() <= width
            sources = np.where(place < size, source.take(start + place, mode="clip"), listeners)
            own = place < size
            if self.weighted:
                own = own * weights.take(start + place, mode="clip")
            circles.append(Circle(listeners.astype(np.int32), sources.astype(np.int32), own))
        return Circles(tuple(circles), order.argsort(axis=0).astype(np.int32))


def erdos_renyi(rng: np.random.Generator, agents: int, degree: int) -> np.ndarray:
    """The edges of G(n, p), found by skipping over the pairs that are left out."""
    pairs, mean = agents * (agents - 1) // 2, agents * degree / 2
    draws = rng.random(int(mean + 10 * math.sqrt(mean)) + 30)
    with np.errstate(divide="ignore"):
        chosen = np.cumsum(np.floor(np.log1p(-draws) / np.log1p(-mean / pairs)) + 1) - 1
    return _pair(chosen[chosen < pairs].astype(int), agents)


def watts_strogatz(rng: np.random.Generator, agents: int, degree: int, rewire: float) -> np.ndarray:
    """The edges of a ring, each moved in turn, with chance `rewire`, to an agent not yet joined."""
    edges = _pair(np.arange(agents * degree // 2), agents)
    chance, aim = rng.random(edges.shape)
    moved = np.flatnonzero(chance < rewire)
    changed: set[tuple[int, int]] = set()
    degrees, ends = [degree] * agents, []

    def joined(a: int, b: int) -> bool:
        return (min(abs(a - b), agents - abs(a - b)) <= degree // 2) != ((a, b) in changed)

    for start, old, new in np.vstack([edges[:, moved], aim[moved] * agents]).astype(int).T.tolist():
        end = old
        if degrees[start] < agents - 1:
            end = new
            while joined(start, end):
                end = int(rng.random() * agents)
            changed ^= {(start, old), (old, start), (start, end), (end, start)}
            degrees[old] -= 1
            degrees[end] += 1
        ends.append(end)
    edges[1, moved] = ends
    return edges


def _pair(number: np.ndarray, agents: int) -> np.ndarray:
    """Pairs of agents by number: first those one step apart on a ring, then two, and so on."""
    return np.stack([number % agents, (number + number // agents + 1) % agents])


_contacts = lru_cache(maxsize=64)(contacts)


@lru_cache(maxsize=64)
def _fixed(network: str, agents: int, degree: int, rewire: float, seed: int) -> np.ndarray:
    spokes = np.stack([np.zeros(agents - 1, int), np.arange(1, agents)])
    if network == "star":
        return both_ways(spokes)
    if network == "wheel":
        return both_ways(np.hstack([spokes, 1 + _cycle(agents - 1)]))
    if network == "cycle":
        return both_ways(_cycle(agents))
    if network == "ring":
        return both_ways(_pair(np.arange(agents * degree // 2), agents))

    if network == "random":
        graph = nx.fast_gnp_random_graph(agents, degree / (agents - 1), seed)
    else:
        graph = nx.watts_strogatz_graph(agents, degree, rewire, seed)
    return both_ways(np.array(graph.edges, int).reshape(-1, 2).T)


def _cycle(agents: int) -> np.ndarray:
    """The edges of a cycle. Two agents have just one."""
    return _pair(np.arange(agents if agents > 2 else agents // 2), agents)


def _width_class(sizes: np.ndarray) -> np.ndarray:
    return np.ceil(np.log2(np.maximum(sizes, 8)))


def _widths(sizes: np.ndarray) -> np.ndarray:
    """Rising places for listeners of these sizes. A hub gets its own, so cost follows the edges."""
    sizes = np.sort(sizes)
    return sizes[np.searchsorted(_width_class(sizes), _width_class(sizes), "right") - 1]


def _likely_widths(agents: int, certain: int, mean: float) -> np.ndarray:
    """`_widths` for almost any graph whose sizes are `certain` plus a Poisson count at most.

    Compiled shapes then do not depend on the draw. A graph that does not fit is drawn again.
    """

    def exceeded(mean: float, chance: float) -> int:
        """The least count that a Poisson variable exceeds with at most this chance."""
        return int(np.argmax(pdtrc(np.arange(2 * mean + 100), mean) <= chance))

    widest = min(certain + exceeded(mean, MISFIT / agents), agents)
    width = min(certain + exceeded(mean, 0.25), widest)
    widths = np.full(agents, width)
    while width < widest:
        # An edge widens two agents at once, so their count has a tail like a Poisson's root.
        wider = exceeded(agents * pdtrc(width - certain, mean), MISFIT**2)
        width = min(3 * width - 2 * certain + 2, widest)
        widths[max(agents - wider, 0) :] = width
    return widths
