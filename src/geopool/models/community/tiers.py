"""The shapes to compile for a community, and the size of a good batch."""

from geopool import runtime
from geopool.models.community.structure import Hearing, Size, Tier

STRETCH = 25

PATCH = {"cpu": 2**12, "gpu": 2**24}

CAPACITIES = (4, 8, 16, 32, 64, 104, 200, 400)

WORTH_GROUPING = 4.0
"""The seconds of work on every agent from which the grouped tiers repay their compilation."""


def plain_seconds(size: Size) -> float:
    """Roughly what one core takes for one run with every agent simulated."""
    return size.rounds * size.hypotheses * (0.07 * _pairs(size) + 2 * size.agents) * 1e-9


def choose_tiers(size: Size, runs: int, platform: str) -> tuple[Tier, ...]:
    """The tiers for a community, given how many runs will share their compilation."""
    agents = size.agents
    plain, alone = make_tier(size, None, platform), make_tier(size, None, platform, "none")
    if runs * plain_seconds(size) < WORTH_GROUPING:
        return (plain,)
    # On a network an agent's place sets it apart, so no two agents are interchangeable.
    if size.network != "complete":
        return plain, alone
    grouped = [make_tier(size, rows, platform) for rows in CAPACITIES if rows <= 0.45 * agents]
    return (*grouped, plain, alone) if grouped else (plain,)


def make_tier(size: Size, capacity: int | None, platform: str, hearing: Hearing = "near") -> Tier:
    """A tier with blocks that fit a core's cache, or that fill a large card."""
    rows = capacity or size.agents
    pairs = rows if hearing != "near" else capacity**2 if capacity else _pairs(size)
    if platform == "gpu":
        numbers = pairs + 8 * rows * size.hypotheses
        return Tier(capacity, _power_of_two(2**26 // numbers, 2**15), hearing, pairs=2**28)
    sparse = size.network == "sparse"
    block = 32 if rows <= 128 or sparse else 1
    if rows <= 8 and not runtime.FUSES_LOOPS:
        block = 64 if capacity else 128
    return Tier(capacity, block, hearing)


def batch_lanes(size: Size, tiers: tuple[Tier, ...], platform: str, half: int) -> int:
    """The runs in a good batch: enough to fill blocks, and few enough to end within seconds.

    On cores it is at most `half` of the job, unless that is too little to be worth sharing out.
    """
    seconds = plain_seconds(size)
    if tiers[0].capacity:
        # Agents who share a prior mostly stay in a few groups, however many they are.
        rows = size.agents + 10 * size.priors
        seconds = min(seconds / 8, 0.6e-9 * size.rounds * rows * size.hypotheses)
    if platform == "gpu":
        return max(min(int(200 / seconds), 2**18), 1)
    usual = min(int(1.2 / seconds), 2**16)
    return max(min(usual, half), usual // 4, tiers[0].block)


def _pairs(size: Size) -> int:
    if size.network == "sparse":
        return 4 * size.pairs
    return size.agents**2


def _power_of_two(size: int, most: int) -> int:
    return min(1 << max(size, 1).bit_length() - 1, most)
