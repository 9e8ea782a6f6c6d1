"""The shapes to compile for a community, and the size of a good batch."""

from geopool import runtime
from geopool.models.community.structure import Hearing, Tier, World

STRETCH = 25

PATCH = {"cpu": 2**12, "gpu": 2**24}

CAPACITIES = (4, 8, 16, 32, 64, 104, 200, 400)

WORTH_GROUPING = 4.0
"""The seconds of work on every agent from which the grouped tiers repay their compilation."""


def plain_seconds(world: World) -> float:
    """Roughly what one core takes for one run with every agent simulated."""
    agents, hypotheses = len(world.kind), len(world.chances)
    return float(world.rounds) * hypotheses * (0.07 * _pairs(world) + 2 * agents) * 1e-9


def choose_tiers(world: World, runs: int, platform: str) -> tuple[Tier, ...]:
    """The tiers for a community, given how many runs will share their compilation."""
    agents = len(world.kind)
    plain, alone = make_tier(world, None, platform), make_tier(world, None, platform, "none")
    if runs * plain_seconds(world) < WORTH_GROUPING:
        return (plain,)
    # On a network an agent's place sets it apart, so no two agents are interchangeable.
    if world.network is not None:
        return plain, alone
    grouped = [make_tier(world, size, platform) for size in CAPACITIES if size <= 0.45 * agents]
    return (*grouped, plain, alone) if grouped else (plain,)


def make_tier(world: World, capacity: int | None, platform: str, hearing: Hearing = "near") -> Tier:
    """A tier with blocks that fit a core's cache, or that fill a large card."""
    rows = capacity or len(world.kind)
    pairs = rows if hearing != "near" else capacity**2 if capacity else _pairs(world)
    if platform == "gpu":
        size = pairs + 8 * rows * len(world.chances)
        return Tier(capacity, _power_of_two(2**26 // size, 2**15), hearing, pairs=2**28)
    sparse = isinstance(world.network, tuple)
    block = 32 if rows <= 128 or sparse else 1
    if rows <= 8 and not runtime.FUSES_LOOPS:
        block = 64 if capacity else 128
    return Tier(capacity, block, hearing)


def batch_lanes(world: World, tiers: tuple[Tier, ...], platform: str, half: int) -> int:
    """The runs in a good batch: enough to fill blocks, and few enough to end within seconds.

    On cores it is at most `half` of the job, unless that is too little to be worth sharing out.
    """
    seconds = plain_seconds(world)
    if tiers[0].capacity:
        # Agents who share a prior mostly stay in a few groups, however many they are.
        rows = len(world.kind) + 10 * world.log_prior.shape[1]
        seconds = min(seconds / 8, 0.6e-9 * float(world.rounds) * rows * len(world.chances))
    if platform == "gpu":
        return max(min(int(200 / seconds), 2**18), 1)
    usual = min(int(1.2 / seconds), 2**16)
    return max(min(usual, half), usual // 4, tiers[0].block)


def _pairs(world: World) -> int:
    if isinstance(world.network, tuple):
        return 4 * sum(circle.contacts.size for circle in world.network)
    return len(world.kind) ** 2


def _power_of_two(size: int, most: int) -> int:
    return min(1 << max(size, 1).bit_length() - 1, most)
