"""An election won by states' votes, from forecasters' chances or from polls.

From section 9 of DeDeo's *Bayesian Reasoning for Intelligent People*.
"""

__lazy_modules__ = ["scipy.optimize"]

from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import brentq

from geopool.errors import InputError
from geopool.models.contract import Batch, Job, Kernel, Model, Output
from geopool.models.election import counting, shared
from geopool.models.election.keys import KEYS, prepare
from geopool.models.election.states import States, from_forecasts, from_polls, is_polls
from geopool.models.simple import simple_kernel
from geopool.platforms import PLATFORMS

MAX_UNCERTAIN = 22
"""The most uncertain states that may be enumerated."""

OUTPUTS = {
    "p_win": Output("chance of winning", label="chance of winning"),
    "p_tie": Output("chance of a tie", label="chance of a tie"),
    "p_lose": Output("chance of losing", label="chance of losing"),
    "expected_votes": Output("expected votes"),
    "distribution": Output(
        "chance of each total of votes", ("votes",), label="chance of the total"
    ),
    "decisive": Output(
        "chance that the win turns on a state", ("state",), label="chance of being decisive"
    ),
    "p_state": Output("chance of winning a state", ("state",), label="chance of winning a state"),
}
_META_MARGIN = Output("meta-margin: the lead, in points, over an even race")


class _Contest(NamedTuple):
    """What is fixed in the compiled code. Forecasters of the same states share it."""

    votes: tuple[int, ...]
    most_needed: int
    independent: bool
    method: str
    uncertain: tuple[int, ...] = ()
    draws: int = 0


def _election(
    contest: _Contest,
    margin: Array,
    error: Array,
    correlation: Array,
    shared_error: Array,
    shift: Array,
    needed: Array | None,
    key: Array,
) -> dict[str, Array]:
    votes = np.array(contest.votes)
    needed = jnp.asarray(contest.most_needed) if needed is None else needed
    # At a correlation of 1, the floor leaves steps that are as sharp as a float can tell.
    own = jnp.sqrt(jnp.maximum(1 - correlation, 1e-28))
    lead = (margin + shift) / error / own
    slope = (shared_error / error + jnp.sqrt(correlation)) / own
    average = partial(shared.at_zero if contest.independent else shared.integrate, lead, slope)
    if contest.method == "exact":
        count = counting.exact(average, votes, needed, contest.most_needed)
    elif contest.method == "enumeration":
        count = counting.enumeration(average, votes, needed, lead, np.array(contest.uncertain, int))
    else:
        count = counting.monte_carlo(key, votes, needed, lead, slope, contest.draws)

    totals = np.arange(votes.sum() + 1)
    wins, ties = totals >= needed, (2 * totals == votes.sum()) & (totals + 1 == needed)
    win, tie, lose = (jnp.sum(count.distribution * x) for x in (wins, ties, ~ties & ~wins))
    whole = win + tie + lose
    distribution = count.distribution / whole
    return {
        "p_win": win / whole,
        "p_tie": tie / whole,
        "p_lose": lose / whole,
        "expected_votes": jnp.sum(distribution * totals),
        "distribution": distribution,
        "decisive": jnp.minimum(count.decisive / whole, 1),
        "p_state": counting.normal_cdf(lead / jnp.hypot(1, slope)),
    }


def build(job: Job) -> Kernel:
    """The kernel for one table, forecast and method."""
    values = job.values
    if values["table"] is None:
        raise InputError("model=election needs table=FILE. For an example, try experiment=election")
    table = values["table"].value
    ignores = (
        {} if values["method"] == "monte_carlo" else {"draws": f"with method={values['method']}"}
    )
    if is_polls(table):
        ignores |= dict.fromkeys(["forecast", "forecasters", "clip", "alpha"], "with polls")
        states = from_polls(table)
        kernel = _with_meta_margin(_kernel(job, states, values["method"]), job, states)
    else:
        ignores |= dict.fromkeys(["shared_error", "shift"], "without polls, which have points")
        if values["forecast"] != "multiplicative":
            ignores["alpha"] = f"with forecast={values['forecast']}"
        if values["forecast"] is None:
            raise InputError("tables of polls and tables of chances need separate sweeps")
        options = (values[name] for name in ("forecast", "forecasters", "clip", "alpha"))
        kernel = _kernel(job, from_forecasts(table, *options), values["method"])
    return replace(kernel, ignores=ignores)


def _kernel(job: Job, states: States, method: str) -> Kernel:
    values, total = job.values, int(states.votes.sum())
    needed = total // 2 + 1 if values["needed"] is None else int(values["needed"].max())
    if needed > total:
        raise InputError(f"needed={needed} is more than the {total} votes in the table")
    independent = not (values["correlation"].any() or values["shared_error"].any())
    contest = _Contest(tuple(states.votes.tolist()), needed, independent, method)

    # A cell's floats, its work in floats, and how many cells fit in a core's cache together.
    size = len(states.votes) * (total + 64) * (1 if independent else shared.NODES)
    work, at_once = size * (1 if independent else 32), 8 if independent else 1
    if method == "enumeration":
        uncertain = np.flatnonzero(np.isfinite(states.margin)).tolist()
        if len(uncertain) > MAX_UNCERTAIN:
            raise InputError(
                f"method=enumeration takes up to {MAX_UNCERTAIN} uncertain states, and there are "
                f"{len(uncertain)}: use method=exact"
            )
        contest = contest._replace(uncertain=tuple(uncertain))
        size = 2 ** len(uncertain) + counting.AT_ONCE * len(states.votes)
        work, at_once = 16 * 2 ** len(uncertain) * len(states.votes), 1
    elif method == "monte_carlo":
        contest = contest._replace(draws=values["draws"])
        size = counting.AT_ONCE * len(states.votes)
        work, at_once = 32 * max(size, values["draws"] * len(states.votes)), 0

    return simple_kernel(
        _election,
        # Narrow steps in the shared error need float64, so precision only sets what is stored.
        replace(job, dtype=np.dtype(np.float64)),
        OUTPUTS,
        {"votes": np.arange(total + 1), "state": states.names},
        {"contest": contest, "margin": states.margin, "error": states.error},
        random=method == "monte_carlo",
        at_once=at_once,
        lanes=2**27 // work,
        lane_bytes=32 * (total + (0 if at_once and PLATFORMS[job.platform].serial else size))
        + 1024,
    )


def _with_meta_margin(kernel: Kernel, job: Job, states: States) -> Kernel:
    """`kernel` with one more output: the shift against the candidate that evens the race."""
    exact = _kernel(job, states, "exact")
    names = [n for n in ("correlation", "shared_error", "needed") if job.values[n] is not None]
    widest = abs(states.margin).max() + 12 * (states.error.max() + job.values["shared_error"].max())

    def advantage(setting: tuple[float, ...], shift: float) -> float:
        numbers = {
            n: np.array([x]) for n, x in zip([*names, "shift"], [*setting, shift], strict=True)
        }
        results = exact.compute(Batch.single(numbers))
        return (results["p_win"] - results["p_lose"]).item()

    @cache
    def even(*setting: float) -> float:
        return brentq(partial(advantage, setting), -widest, widest, xtol=1e-12, maxiter=500)

    def compute(batch: Batch) -> dict[str, Any]:
        shifts = list(map(even, *(batch.numbers[name].tolist() for name in names)))
        margin = np.broadcast_to((batch.numbers["shift"] - shifts)[:, None], batch.live.shape)
        return {**kernel.compute(batch), "meta_margin": margin}

    return replace(kernel, compute=compute, outputs={**OUTPUTS, "meta_margin": _META_MARGIN})


MODEL = Model(
    name="election",
    help="add up states' chances, with an error that they all share",
    keys=KEYS,
    build=build,
    prepare=prepare,
)
