"""Waiting for a bus that may have stopped running.

From section 10 of DeDeo's *Bayesian Reasoning for Intelligent People*. If buses run every s
minutes, you are still waiting after t minutes with chance (s − t)/s. Every result is a ratio of
the means of (s − t)^k/s over the prior on s, which is a mixture of uniform pieces.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool.errors import InputError
from geopool.keys import Key, Number
from geopool.models.columns import column, frames_as_columns, prior_column, table_key
from geopool.models.contract import Job, Kernel, Model, Output
from geopool.models.simple import simple_kernel
from geopool.rules.logspace import log

_minutes = Number(0, 10**9)
_gap = Number(0, 10**9, above=True)

KEYS = (
    Key(
        "wait", 5, _minutes, "minutes waited so far", "number", problem=True, label="minutes waited"
    ),
    Key(
        "stopped",
        0.1,
        Number(0, 1),
        "the prior that the buses have stopped",
        "number",
        label="prior that buses stopped",
    ),
    Key(
        "gap_min",
        3,
        _minutes,
        "the shortest that the gap between buses may be",
        "number",
        label="shortest gap",
    ),
    Key("gap_max", 9, _gap, "the longest that it may be", "number", label="longest gap"),
    Key(
        "within",
        2,
        _minutes,
        "the next few minutes, for p_soon",
        "number",
        problem=True,
        label="minutes ahead",
    ),
    table_key("gaps", "a table of your own prior on the gap: gap, prior"),
)

OUTPUTS = {
    "p_stopped": Output(
        "probability that the buses have stopped", label="chance that buses stopped"
    ),
    "p_running": Output("probability that they still run", label="chance that buses run"),
    "p_soon": Output("chance of a bus in the next few minutes", label="chance of a bus soon"),
    "p_soon_if_running": Output(
        "chance of a bus in the next few minutes, if they run",
        label="chance of a bus soon, if they run",
    ),
    "further_wait": Output(
        "expected further wait in minutes, if they run", label="further wait in minutes"
    ),
    "expected_gap": Output("expected gap in minutes, if they run", label="expected gap in minutes"),
}


def bus(
    wait: Array, stopped: Array, within: Array, gap_min: Array, gap_max: Array, weights: Array
) -> dict[str, Array]:
    """Beliefs after waiting, when each piece from `gap_min` to `gap_max` has its prior weight.

    A piece whose ends are equal is an exact gap. What depends on the buses still running is NaN
    once the wait has outlasted every gap.
    """

    def means(above: Array, up_to: Array | float) -> list[Array]:
        return [jnp.sum(weights * x) for x in _moments(wait, above, up_to, gap_min, gap_max)]

    _, waiting, squared = means(wait, jnp.inf)
    # Shorter gaps must bring a bus in time, and a longer one does with chance within/s.
    arriving = means(wait, wait + within)[1] + within * means(wait + within, jnp.inf)[0]
    soon = jnp.minimum(arriving / waiting, 1)
    log_odds = log(stopped) - jnp.log1p(-stopped) - log(waiting)
    running = 1 / (1 + jnp.exp(log_odds))
    return {
        "p_stopped": 1 / (1 + jnp.exp(-log_odds)),
        "p_running": running,
        "p_soon": running * jnp.where(waiting > 0, soon, 0),
        "p_soon_if_running": soon,
        "further_wait": squared / waiting / 2,
        "expected_gap": wait + squared / waiting,
    }


def _moments(
    wait: Array, above: Array, up_to: Array | float, gap_min: Array, gap_max: Array
) -> list[Array]:
    """For k = 0, 1, 2: the mean of (s − wait)^k/s over a piece, counting above < s ≤ up_to.

    Every term is positive, so no digits cancel as the wait nears the longest gap.
    """
    low = jnp.maximum(gap_min, above)
    width = jnp.maximum(jnp.minimum(gap_max, up_to) - low, 0)
    exact = gap_min == gap_max
    counted = (above < gap_max) & (gap_max <= up_to)
    share = jnp.where(exact, counted, width / jnp.where(exact, 1, gap_max - gap_min))
    spare = low - wait
    low = jnp.maximum(low, gap_max * jnp.finfo(low.dtype).eps ** 2)
    j0, j1, j2 = _integrals(width / low)
    terms = j0, spare * j0 + width * j1, spare**2 * j0 + 2 * spare * width * j1 + width**2 * j2
    return [share * (term / low) for term in terms]


def _integrals(x: Array) -> list[Array]:
    """The integrals of v^k/(1 + x·v) over v from 0 to 1, for k = 0, 1, 2.

    Each is 1/(k + 1) less x times the next. That is stable downwards for small x, else upwards.
    """
    small = x < 0.125
    downwards = [jnp.zeros_like(x)]
    for k in reversed(range(20)):
        downwards.insert(0, 1 / (k + 1) - jnp.where(small, x, 0) * downwards[0])
    large = jnp.where(small, 1, x)
    upwards = [jnp.log1p(large) / large]
    for k in range(2):
        upwards.append((1 / (k + 1) - upwards[k]) / large)
    return [jnp.where(small, downwards[k], upwards[k]) for k in range(3)]


def build(job: Job) -> Kernel:
    """The kernel for a uniform prior on the gap, or for a table of the user's."""
    if job.values["gaps"] is None:
        if (excess := job.largest(gap_min=1, gap_max=-1)) > 0:
            raise InputError(f"gap_min is above gap_max by {excess:g}: it may be at most equal")
        return simple_kernel(bus, job, OUTPUTS, given={"weights": 1.0})

    ignores = dict.fromkeys(["gap_min", "gap_max"], "with gaps")
    table = job.values["gaps"].value
    if table.has("gap_min") or table.has("gap_max"):
        low, high = column(table, "gap_min", _minutes), column(table, "gap_max", _gap)
    else:
        low = high = column(table, "gap", _gap)
    for row in np.flatnonzero(low > high)[:1]:
        raise table.error(row, "gap_min", f"{low[row]:g} is above gap_max, {high[row]:g}")
    given = {"gap_min": low, "gap_max": high, "weights": prior_column(table)}
    return simple_kernel(
        bus, job, OUTPUTS, given=given, ignores=ignores, lane_bytes=1024 + 256 * len(table)
    )


MODEL = Model(
    name="bus",
    help="wait for a bus, and come to believe that the last one has gone",
    keys=KEYS,
    build=build,
    prepare=frames_as_columns,
)
