"""A community as the engine sees it: what is compiled in, and what is data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from geopool.models.community.measures import Measure
from geopool.rules import Rule

Hearing = Literal["near", "all", "none"]

Data = Any
"""A NumPy array on the way in, and a JAX array inside the program."""

SHARED = "shared "
"""Before a number's name, it means the community's value, and not each kind's own."""


def shared_numbers(numbers: Mapping[str, Data]) -> dict[str, Data]:
    """The numbers that pools, distances and measures read."""
    return {x.removeprefix(SHARED): values for x, values in numbers.items() if x.startswith(SHARED)}


@dataclass(frozen=True)
class Tier:
    """One compiled shape of the round, through which runs go a block at a time."""

    capacity: int | None
    """The most groups of identical agents that a run may have. None simulates every agent."""
    block: int
    hearing: Hearing = "near"
    """Who is heard: those within epsilon, or everyone or nobody without measuring distances."""
    pairs: int = 2**18
    """The most pairs of listener and source, over the block, that are held at once."""


@dataclass(frozen=True)
class Structure:
    """Everything whose change needs a new compilation, besides the shapes of the data."""

    updates: tuple[Rule, ...]
    """By kind of agent."""
    pool: Rule
    distance: Rule
    measures: tuple[Measure, ...]
    tiers: tuple[Tier, ...]
    """By rising capacity. A tier that hears nobody comes last, for runs with epsilon = 0."""
    dtype: np.dtype[Any]
    stretch: int
    """The rounds that a run spends in one tier before it may move to another."""
    patch: int
    """The most agents, over all runs, whose evidence is worked out at once."""
    flips_per_round: int = 1
    records: int = 0
    """How many rounds' measures are kept."""

    def reads(self, name: str) -> bool:
        """Whether any update reads this input."""
        return any(name in update.arguments for update in self.updates)

    @property
    def grouped(self) -> bool:
        """Whether any tier groups its agents."""
        return self.tiers[0].capacity is not None


class Circle(NamedTuple):
    """Listeners with about as many contacts each, in a sparse network."""

    listeners: Data
    contacts: Data
    """By place and listener. Spare places repeat the listener."""
    real: Data
    """By place and listener: False for spare places."""


class World(NamedTuple):
    """The data that every run of a job shares. New values need no new compilation."""

    seed: Data
    rounds: Data
    pool_every: Data
    record_every: Data
    chances: Data
    """By hypothesis and outcome."""
    true_chances: Data
    """The chances that flips really have, by the hypothesis that counts as true."""
    truth: Data | None
    """The chance that each hypothesis is a run's truth. None takes them in turn."""
    log_prior: Data
    """By hypothesis and distinct prior."""
    prior: Data
    """Each agent's column of `log_prior`."""
    kind: Data
    """By agent."""
    present: Data
    """By agent. The self-check of a large community leaves most of it out."""
    misread: Data
    """By agent: the chance of reading a flip as another outcome."""
    recorded: Data | None
    """Outcomes by round and agent, to use in place of random ones."""
    network: Data | tuple[Circle, ...] | None
    """Who may be heard, by source and listener, or as circles. None if everyone may."""
