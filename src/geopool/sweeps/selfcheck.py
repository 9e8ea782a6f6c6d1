"""Which runs of a sweep are checked, and what a failed check means."""

from geopool.errors import GeopoolError
from geopool.models.contract import Agreement
from geopool.sweeps.plan import Plan, Unit
from geopool.sweeps.shrink import Shrinking

BLOCKS_PER_CHECK = 8
MOST_CHECKS = 3


def sample_units(plan: Plan) -> list[Unit]:
    """A unit from each of a few evenly spaced blocks. Each check costs a compilation."""
    blocks = [block for block in plan.blocks if block.kernel.check]
    count = min(-(-len(blocks) // BLOCKS_PER_CHECK), MOST_CHECKS)
    units = []
    for block in (blocks[(2 * n + 1) * len(blocks) // (2 * count)] for n in range(count)):
        starts = [
            (n - piece) // 2 for n, piece in zip(plan.numbers.values(), block.tile, strict=True)
        ]
        cells = tuple(slice(at, at + piece) for at, piece in zip(starts, block.tile, strict=True))
        units.append(Unit(block, cells, range(block.runs)))
    return units


def check_unit(plan: Plan, unit: Unit, kernel: Shrinking) -> Agreement:
    """Check a unit, and raise an error if too many of its runs differ."""
    agreement: Agreement = kernel.check(plan.batch(unit))
    if not agreement.passed:
        plan.compute(unit, kernel.compute)  # A rule that gives NaN has a better error of its own.
        raise GeopoolError(
            f"the self-check failed: {agreement.differing} of {agreement.runs} runs differ from "
            f"{agreement.method}. Try precision=float64, or another version of JAX"
        )
    return agreement
