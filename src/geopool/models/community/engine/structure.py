"""A community as the engine sees it: what is compiled in, and what is data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from geopool.models.community.measures import Measure
from geopool.models.kinds import PLACES
from geopool.models.networks import Form, Network
from geopool.platforms import PLATFORMS
from geopool.rules import Rule

Hearing = Literal["near", "all", "none"]

Data = Any
"""A NumPy array on the way in, and a JAX array inside the program."""

PRIORS, TURNS, DRIFTS = range(PLACES + 1, PLACES + 4)
"""Streams of random words. Stream 0 settles the truth and the shares, and flips take the next."""

TRUST, SELF_WEIGHT = "given trust", "given self_weight"
"""The names of two numbers, which no argument of a user's rule can have."""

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
    """The runs that are played together."""
    hearing: Hearing = "near"
    """Who is heard: those within epsilon, or everyone or nobody without measuring distances."""
    pairs: int = 2**18
    """The most pairs of listener and source, over the block, that are held at once."""
    lane_bytes: int = 1
    """The working memory of each run in a block."""
    bunch: int = 1
    """How many consecutive runs of a block are cells of one run, and so share its graph."""


class Sight(NamedTuple):
    """The part of a `Structure` that shapes the evidence. Many share one, and its compilation."""

    flips_per_round: int
    coin: bool
    own_rates: bool
    statistics: tuple[str, ...]
    """Those that some update reads."""
    kinds: int
    ideal: bool
    """Whether some measure reads the ideal credence."""
    dtype: np.dtype[Any]
    platform: str
    stretch: tuple[int, int]


@dataclass(frozen=True)
class Structure:
    """Everything whose change needs a new compilation, besides the shapes of the data."""

    updates: tuple[Rule, ...]
    """By kind of agent."""
    pool: Rule
    distance: Rule
    measures: tuple[Measure, ...]
    dtype: np.dtype[Any]
    platform: str
    tiers: tuple[Tier, ...] = ()
    """By rising capacity. A tier that hears nobody comes last, for runs with epsilon = 0."""
    flips_per_round: int = 1
    """The most that any agent sees."""
    coin: bool = False
    """Whether the hypotheses are a coin's biases in rising order, with some between 0 and 1."""
    own_rates: bool = False
    """Whether some kind has its own rate of flips."""
    unequal: bool = False
    """Whether voices have weights, or liars listen. Each listener then has a pool of its own."""
    liars: tuple[bool, ...] = (False,)
    """By kind: whether it announces its prior."""
    records: int = 0
    """How many rounds' measures are kept."""
    slots: int = 0
    """The most periods of `record_every` rounds that one stretch can touch."""
    bunched: bool = False
    """Whether each run has a sparse graph of its own, which all its cells share."""

    @property
    def stretch(self) -> tuple[int, int]:
        """The fewest and the most rounds that a run spends in a tier before it may move."""
        return PLATFORMS[self.platform].stretch

    @property
    def sight(self) -> Sight:
        """What shapes the evidence."""
        return Sight(
            self.flips_per_round,
            self.coin,
            self.own_rates,
            tuple(filter(self.reads, ("best", "best_now", "nearest"))),
            len(self.updates),
            any(measure.reads_ideal for measure in self.measures),
            self.dtype,
            self.platform,
            self.stretch,
        )

    @property
    def audiences(self) -> int:
        """Whom each measure is read of: the whole community, and then each kind if it has any."""
        return 1 + len(self.updates) * (len(self.updates) > 1)

    @property
    def rules(self) -> list[Rule]:
        """Every update, pool, distance and score that is used."""
        scores = (measure.rule for measure in self.measures if measure.rule)
        return [*self.updates, self.pool, self.distance, *scores]

    def reads(self, name: str) -> bool:
        """Whether any update reads this input."""
        return any(name in update.arguments for update in self.updates)

    @property
    def grouped(self) -> bool:
        """Whether any tier groups its agents."""
        return self.tiers[0].capacity is not None


class Size(NamedTuple):
    """What the cost of a job's runs follows."""

    agents: int
    hypotheses: int
    rounds: int
    priors: int
    """The most distinct priors in a run."""
    network: Form
    pairs: int
    """The pairs of listener and source in a round, spare places included."""
    one_graph: bool
    """Whether all histories share their network."""
    graph_by_run: bool
    """Whether the histories of one run do."""
    sharing: float
    """How many cells share a history."""


class World(NamedTuple):
    """The data that every run of a job shares. New values need no new compilation."""

    seed: Data
    rounds: Data
    pool_every: Data
    record_every: Data
    chances: Data
    """By hypothesis and outcome."""
    present: Data
    """By agent. The self-check of a large community leaves most of it out."""
    recorded: Data | None
    """Outcomes by round and agent, to use in place of random ones."""


class Drift(NamedTuple):
    """How the truth changes, by [..., history]."""

    chance: Data
    """That it is drawn again before a round's flips."""
    prior: Data
    """By hypothesis: the agents' mean prior, from which it is drawn."""


class Histories(NamedTuple):
    """What was drawn for a batch. A history is one run of the cells that share their evidence.

    Histories lie along the last axis. For `kind`, `log_prior`, `prior` and `network`, that axis
    has length 1 if all histories are alike.
    """

    index: Data
    """The history of each lane, by cell and run."""
    count: Data
    """The histories from this one on are padding, which no lane reads."""
    run: Data
    """The run, whose flips these are."""
    truth: Data
    """The hypothesis that counts as true, until it drifts."""
    true_chances: Data
    """By outcome: the chances that flips really have."""
    kind: Data
    """By agent."""
    misread: Data
    """By kind: the chance of reading a flip as another outcome."""
    log_prior: Data
    """By hypothesis and prior. There are no more priors than agents, and some may be nobody's."""
    prior: Data
    """By agent: its place in `log_prior`."""
    network: Network
    rate: Data | None
    """By kind: its flips per round, if any kind has its own."""
    drift: Drift | None
