"""What a job costs, and so which shapes to compile for it and how large to make its batches."""

import math
from dataclasses import replace

import numpy as np

from geopool.models.community.engine.structure import Hearing, Size, Structure, Tier
from geopool.models.community.measures import FARTHEST
from geopool.models.contract import Job
from geopool.platforms import PLATFORMS

COMPILED_IN = ("agents", "hypotheses", "chances", "flips_per_round", "network", "pool", "distance")
"""Besides the updates, the keys whose values each need a compilation."""

COMPILING = 1.0
"""Roughly the seconds that one tier takes to compile."""

EVIDENCE = 1e-8
"""Roughly the seconds to work out what one agent sees in one round. A run's cells share that."""

WORTH_GROUPING = 4.0
"""The seconds of work on every agent from which the grouped tiers repay their compilation."""

CAPACITIES = {3: 100, 6: 1, 9: 100, 12: 1, 18: 100, 24: 1, 36: 20, 48: 1, 64: 100, 96: 1, 200: 1}
"""The most groups in each tier, with the multiple of `WORTH_GROUPING` that repays that tier."""

COMPOUNDING = 5
"""How many times as long a round takes with logarithms of extended range."""

WORTH_COPYING = 5
"""The values of epsilon from which copying repays working out the evidence twice."""

VECTORS = 32
"""The runs in a block on a core: two vectors of float32."""

BUNCH = 8
"""On a core, gathering this many runs of an agent takes as long as gathering one or two."""

FEWEST_BYTES = 2**22
"""The working memory below which a block is not worth making smaller."""


def plain_seconds(size: Size) -> float:
    """Roughly what one core takes for one run with every agent simulated."""
    pairs = 4 * size.pairs if size.network == "sparse" else size.agents**2
    return size.rounds * size.hypotheses * (0.07 * pairs + 1.5 * size.agents) * 1e-9


def _grouped_seconds(size: Size) -> float:
    """The same in groups. Agents who share a prior mostly stay in a few, however many they are."""
    rows = size.agents / 5 + size.hypotheses + 10 * size.priors
    return 0.6e-9 * size.rounds * rows * size.hypotheses


def arrange(
    structure: Structure, job: Job, size: Size, radii: np.ndarray
) -> tuple[Structure, Size]:
    """The structure with its tiers, and the size to compile it for.

    `radii` holds every epsilon of every kind, with NaN for one that is tuned.
    """
    platform = PLATFORMS[job.platform]
    if every := job.values["record_every"]:
        longest = platform.stretch[1]
        structure = replace(structure, slots=min((longest - 2) // every + 2, longest))
    if not any(measure.dims for measure in structure.measures):
        size = _padded(job, size)
    bunched = size.network == "sparse" and size.graph_by_run and not size.one_graph
    structure = _with_tiers(replace(structure, bunched=bunched), job, size, radii)

    copies = len(job.values["epsilon"]) >= WORTH_COPYING and structure.tiers[0].hearing == "near"
    copies &= job.along.get("epsilon", "epsilon") == "epsilon"
    copies &= not any("epsilon" in rule.parameters for rule in structure.rules)
    # On a GPU, the widest runs alone fill blocks only in a job that is large enough to group.
    if copies and (platform.serial or structure.grouped):
        structure = replace(structure, measures=(*structure.measures, FARTHEST))
    return structure, size


def _padded(job: Job, size: Size) -> Size:
    """The size to compile for. A smaller community borrows a larger one's, if that is quicker."""
    if size.network != "complete":
        return size

    def with_agents(agents: int) -> Size:
        priors = agents if job.values["prior"] == "random" else size.priors
        return size._replace(agents=agents, pairs=agents**2, priors=priors)

    runs, larger = _runs_compiled_for(job) / PLATFORMS[job.platform].speed, None
    for agents in sorted({size.agents, *job.choices.get("agents", ())}, reverse=True):
        own = with_agents(agents)
        if larger is None or runs * (plain_seconds(larger) - plain_seconds(own)) > COMPILING:
            larger = own
        if agents == size.agents:
            break
    return larger or size


def _with_tiers(structure: Structure, job: Job, size: Size, radii: np.ndarray) -> Structure:
    decides = not ((radii == 0) | (radii >= structure.distance.diameter)).all()
    hearing: Hearing = "near" if decides else "all"
    seconds = _runs_compiled_for(job) * plain_seconds(size) / PLATFORMS[job.platform].speed
    seconds *= COMPOUNDING if structure.pool.compounds else 1
    shapes: list[tuple[int | None, Hearing]] = [(None, hearing)]
    if not radii.any():
        shapes = [(None, "none")]
    elif seconds >= WORTH_GROUPING:
        capacities = _capacities(structure, job, size, seconds, decides)
        shapes = [(rows, hearing) for rows in capacities] + shapes
        shapes += [(None, "none")] * (len(shapes) > 1 or size.network != "complete")
        shapes = shapes[:-1] if job.tuned and shapes[-1][1] == "none" else shapes
    return replace(structure, tiers=tuple(_tier(structure, size, *shape) for shape in shapes))


def fitted(structure: Structure, cells: int, runs: int) -> Structure:
    """The structure with blocks that a batch of this shape can fill."""
    lanes = cells * runs

    def for_core(tier: Tier) -> Tier:
        if 2 * lanes < tier.block and tier.block * tier.lane_bytes > FEWEST_BYTES:
            return replace(tier, block=1)
        bunches = structure.bunched and tier.hearing != "none" and tier.block % BUNCH == 0
        return replace(tier, bunch=BUNCH) if bunches and cells >= BUNCH else tier

    def for_card(tier: Tier) -> Tier:
        wanted = max(math.ceil(lanes / _blocks(structure, tier)), FEWEST_BYTES // tier.lane_bytes)
        count = math.ceil(lanes / min(wanted, tier.block))
        block = math.ceil(lanes / count)
        return replace(tier, block=block + -block % 128 * (block > 1024))

    fit = for_core if PLATFORMS[structure.platform].serial else for_card
    return replace(structure, tiers=tuple(map(fit, structure.tiers)))


def batch_lanes(structure: Structure, job: Job, size: Size) -> int:
    """The runs in a good batch: enough to fill blocks, and few enough to end within seconds."""
    platform, seconds = PLATFORMS[job.platform], plain_seconds(size)
    if structure.grouped:
        seconds = min(seconds / 2, _grouped_seconds(size))
    seconds += EVIDENCE * size.rounds * size.agents / size.sharing
    lanes = max(int(platform.batch_seconds * platform.speed / (seconds + 1e-5)), 1)
    if not platform.serial:
        return lanes
    cells, runs = job.combinations(job.numbers), job.lengths["run"]
    # Each tier leaves its last block partly empty, so slow runs and long jobs take longer batches.
    filling = max(8 * sum(tier.block for tier in structure.tiers), cells * runs // 32)
    lanes = max(lanes, min(4 * lanes, filling))
    # Half a job leaves some for a second core, unless that is too little to be worth sharing out.
    return max(min(lanes, cells * math.ceil(runs / 2)), lanes // 4, structure.tiers[0].block)


def lane_bytes(structure: Structure, size: Size) -> int:
    """The memory for each run of a batch: its state, its results, and its share of the rest."""
    credences, width = size.agents * size.hypotheses, structure.dtype.itemsize
    state = credences * _layers(structure) + size.agents
    results = _readings(structure, size) * (1 + structure.records + structure.slots)
    graph = 0 if size.one_graph else size.pairs * (2 if size.network == "dense" else 40)
    evidence = structure.stretch[1] * (size.agents / 8 + 32) * (size.hypotheses + 4) * 2
    history = graph + evidence + 40 * size.priors * size.hypotheses + 32 * size.agents
    working = max(tier.lane_bytes / _blocks(structure, tier) for tier in structure.tiers)
    shared = history / size.sharing + working * (not PLATFORMS[structure.platform].serial)
    return int(width * (state + 4 * results) + shared) + 128


def _runs_compiled_for(job: Job) -> int:
    """How many runs will share a compilation."""
    if job.tuned:  # A report takes as many runs again.
        return 2 * job.lengths["run"]
    return math.prod(
        length
        for axis, length in job.lengths.items()
        if axis not in COMPILED_IN and not axis.endswith(("update", "announces"))
    )


def _capacities(
    structure: Structure, job: Job, size: Size, seconds: float, decides: bool
) -> list[int]:
    """The most groups in each grouped tier."""
    if size.network != "complete":
        return []  # An agent's place sets it apart, so no two agents are interchangeable.
    if job.tuned and not decides:
        # A search compiles each tier twice, and those who all pool together make few groups.
        few = (8,) if size.agents <= 100 else (16,) if size.agents <= 400 else (16, 64)
        return list(few) if size.agents >= 24 and seconds >= 6 * WORTH_GROUPING else []
    # With many hypotheses, agents seldom agree on the best one, and so make many groups.
    fewest = size.hypotheses / 6 * (structure.reads("best") or structure.reads("nearest"))
    most = (0.75 if size.hypotheses > 30 else 0.55) * size.agents
    # The finer tiers save only a share of the grouped work, which is little in a large community.
    share = min(30 * _grouped_seconds(size) / plain_seconds(size), 1)
    seconds = max(share * seconds, WORTH_GROUPING)
    repaid = (x for x, times in CAPACITIES.items() if seconds >= times * WORTH_GROUPING)
    return [x for x in repaid if min(fewest, 24) <= x <= most]


def _tier(structure: Structure, size: Size, capacity: int | None, hearing: Hearing) -> Tier:
    """A tier with blocks that suit a core's vectors, or that a card has room for."""
    platform, rows = PLATFORMS[structure.platform], capacity or size.agents
    listed = size.network == "sparse" and hearing != "none"
    apart = hearing == "near" or (structure.unequal and hearing == "all")
    pairs = rows**2 if apart or size.network == "dense" else rows
    pairs = size.pairs * (2 * size.hypotheses + 3) // 3 if listed else pairs
    at_once = platform.block_bytes // 4
    numbers = 2 * min(pairs, at_once) * (1 + any(structure.liars))
    numbers += 5 * rows * size.hypotheses * _layers(structure)
    numbers += 2 * _readings(structure, size) * (1 + structure.slots)
    working = numbers * structure.dtype.itemsize + size.agents * (size.hypotheses + 32) // 4
    if not platform.serial:
        block = platform.block_bytes // working
    else:
        # Many rows fill the vectors by themselves, and would not fit the cache for many runs.
        few = listed or rows <= (1024 if hearing == "none" else 64)
        block = min(VECTORS, 2 * platform.batch_bytes // working) if few else 1
    return Tier(capacity, max(block, 1), hearing, at_once, working)


def _blocks(structure: Structure, tier: Tier) -> int:
    """The blocks in a batch on a GPU. Each tier leaves its last one partly empty."""
    seldom = structure.grouped and tier.capacity is None
    return (3 * len(structure.tiers) - 2) * (3 if seldom else 1)


def _layers(structure: Structure) -> int:
    """The numbers that an opinion has for each hypothesis."""
    return 1 + structure.pool.compounds + any(structure.liars)


def _readings(structure: Structure, size: Size) -> int:
    """The numbers that the measures give in one round."""
    by_dims = structure.audiences, size.agents, size.agents * size.hypotheses
    return sum(by_dims[len(measure.dims)] for measure in structure.measures)
