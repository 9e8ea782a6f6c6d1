"""Finite populations from one generation to the next: selection, and then mutation.

Arrays are by [population, agent]. A lineage is the agents of a kind who have the same traits.
Selection sees each agent's score and never its kind, so it favours neither the rare nor the common.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from geopool.models import kinds


class Trait(NamedTuple):
    """A kind's key whose value is inherited, and mutates."""

    name: str
    kind: int
    start: str
    """The key that gives its first value."""
    low: float
    high: float
    log: bool

    def moved(self, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Values after steps, which are differences of logarithms or shares of the range."""
        moved = values * np.exp(steps) if self.log else values + steps * (self.high - self.low)
        return np.clip(moved, self.low, self.high)


class Populations:
    """Some populations of one size. Each has a generator of its own, and so ignores the others."""

    def __init__(
        self,
        generators: Sequence[np.random.Generator],
        sizes: np.ndarray,
        kind_of: np.ndarray,
        traits: Sequence[Trait],
        numbers: Mapping[str, np.ndarray],
        games: int,
    ) -> None:
        """`sizes` has the agents due, by [kind, population]. Lineage k must be of kind k."""
        self.generators, self.kind_of, self.numbers = generators, kind_of, numbers
        self._kinds, self.agents = len(sizes), round(sizes[:, 0].sum())
        # One offset rounds every boundary, which gives each kind its share on average.
        due: np.ndarray = sizes.cumsum(axis=0).round(9)[:-1]
        offset = self._uniform()[None]
        ends = np.floor(due + offset)
        self.lineage = (np.arange(self.agents)[None, None] >= ends[:, :, None]).sum(axis=0)
        """Each agent's lineage, in rising order."""
        self.traits = {x: numbers[x.start][:, None].repeat(len(kind_of), 1) * 1.0 for x in traits}
        """Each trait's value, by [population, lineage]."""
        self._chief = np.tile(np.arange(self._kinds), (len(generators), 1))
        """By [population, kind]: its largest lineage, when it last had any agents."""
        self._games = games
        self._deal()

    @property
    def counts(self) -> np.ndarray:
        """The agents by [population, lineage]."""
        return kinds.counts(self.lineage.T, len(self.kind_of)).T

    @property
    def mixed(self) -> np.ndarray:
        """Which populations have more than one lineage."""
        return np.asarray(self.lineage[:, 0] != self.lineage[:, -1])

    def shares(self) -> np.ndarray:
        """By [population, kind]."""
        return kinds.counts(self.kind_of[self.lineage].T, self._kinds).T / self.agents

    def mean(self, trait: Trait) -> np.ndarray:
        """A trait's mean among the agents who have it, or NaN where there are none."""
        counts = np.where(self.kind_of == trait.kind, self.counts, 0)
        with np.errstate(invalid="ignore"):
            return np.asarray((counts * self.traits[trait]).sum(axis=1) / counts.sum(axis=1))

    def select(self, losses: np.ndarray, selection: str) -> None:
        """Replace the agents by the children of those with low losses."""
        counts = self.counts
        for kind in range(self._kinds):
            own = np.where(self.kind_of == kind, counts, 0)
            self._chief[:, kind] = np.where(own.any(axis=1), own.argmax(1), self._chief[:, kind])
        chance = self._uniform(self.agents)
        if selection == "truncation":
            parents = truncation(losses, chance, self.numbers["survivors"])
        else:
            parents = proportional(losses, chance)
        self.lineage = np.take_along_axis(self.lineage, parents, axis=1)

    def mutate(self) -> None:
        """Turn some children into other kinds, and change the traits of some."""
        chance, choice = self._uniform(self.agents), self._uniform(self.agents)
        other = self.kind_of[self.lineage] + 1 + (choice * (self._kinds - 1)).astype(int)
        joined = np.take_along_axis(self._chief, other % self._kinds, axis=1)
        mutates = chance < self.numbers["mutation"][:, None]
        self.lineage = np.where(mutates, joined, self.lineage)
        if self.traits:
            self._mutate_traits()
        self.lineage.sort(axis=1)
        self._deal()

    def _deal(self) -> None:
        self.starts = self._draw(lambda rng: rng.integers(2**32, dtype=np.uint32))
        """Where the draws of this generation's games begin."""
        self.seats = self._uniform(self._games, self.agents)
        """By [population, game, place]: numbers that shuffle the places of each lineage."""

    def _mutate_traits(self) -> None:
        """Each mutant founds a lineage, as long as its kind has an empty one."""
        chance, counts = self._uniform(self.agents), self.counts
        steps = self._draw(lambda rng: rng.standard_normal((len(self.traits), len(self.kind_of))))
        steps *= self.numbers["trait_step"][:, None, None]
        for lineage, kind in enumerate(self.kind_of):
            if not any(trait.kind == kind for trait in self.traits):
                continue
            own = np.where(self.kind_of[self.lineage] == kind, chance, 1)
            mutates = own.min(axis=1) < self.numbers["trait_mutation"]
            rows = np.flatnonzero(mutates & (counts[:, lineage] == 0))
            mutant = own[rows].argmin(axis=1)
            parent = self.lineage[rows, mutant]
            for n, (trait, values) in enumerate(self.traits.items()):
                values[rows, lineage] = trait.moved(values[rows, parent], steps[rows, n, lineage])
            self.lineage[rows, mutant], chance[rows, mutant] = lineage, 1

    def _uniform(self, *shape: int) -> np.ndarray:
        return self._draw(lambda rng: rng.random(shape))

    def _draw(self, draw: Callable[[np.random.Generator], object]) -> np.ndarray:
        return np.array([draw(rng) for rng in self.generators])


def truncation(losses: np.ndarray, chance: np.ndarray, survivors: np.ndarray) -> np.ndarray:
    """Each child's parent: the survivors in turn, best first. `chance` breaks ties.

    >>> truncation(np.array([[3, 1, 2, 2]]), np.array([[0, 0, 0.9, 0.1]]), np.array([0.5]))
    array([[1, 3, 1, 3]])
    """
    agents = losses.shape[1]
    kept = np.maximum(np.floor(survivors * agents + 0.5), 1).astype(int)
    turns = np.arange(agents)[None] % kept[:, None]
    return np.take_along_axis(np.lexsort([chance, losses]), turns, axis=1)


def proportional(losses: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Each child's parent, drawn in proportion to its lead over the worst agent.

    >>> proportional(np.array([[0, 3, 4, 4]]), np.array([[0.1, 0.7, 0.9, 0.99]]))
    array([[0, 0, 1, 1]])
    """
    finite, best = np.isfinite(losses), losses.min(axis=1, keepdims=True)
    worst = np.where(finite, losses, -np.inf).max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        ahead = np.isfinite(best) & (worst > best)
        weights = np.where(ahead, np.where(finite, worst - losses, 0), losses == best)
    ends = weights.cumsum(axis=1)
    return np.array([x.searchsorted(u * x[-1], "right") for x, u in zip(ends, chance, strict=True)])


def without_rounding(scores: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Scores to two thirds of their precision, so that arithmetic alone breaks no tie."""
    (fraction, exponent), bits = np.frexp(scores), np.finfo(dtype).nmant * 2 // 3
    return np.ldexp(np.round(fraction * 2.0**bits), exponent - bits)
