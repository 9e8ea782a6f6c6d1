"""Agents on a network choose between a known arm and a new one, and share their results.

After Bala and Goyal; Zollman; Rosenstock, Bruner and O'Connor; and O'Connor and Weatherall.
"""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Number, label_of, one_of
from geopool.models import contacts
from geopool.models.bandit import binomial
from geopool.models.bandit.beliefs import Counting, Mistrusting, Trusting
from geopool.models.contract import Job, Kernel, Model, Output, Range, Search
from geopool.models.stopping import kernel
from geopool.models.stopping.kernel import Cost, Drawn, Population
from geopool.models.stopping.lanes import Make
from geopool.platforms import PLATFORMS

ROUNDS = {"two": 100_000, "beta": 10_000}

MAX_HEARD = 2**31 - 1
"""The most trials that an agent may hear of in one round."""

MAX_REPORTS = 100_000_000
"""With mistrust: the most pairs of listener and reporter."""

_ADVANTAGE = Number(1e-9, 0.4999)
_TRIALS = Number(1, binomial.MAX_TRIALS, whole=True)

KEYS = (
    *kernel.shared_keys(10, None, "; unset is 100,000, or 10,000 with beta"),
    Key("beliefs", "two", one_of(*ROUNDS), "two hypotheses, or beta", problem=True),
    Key("order", "in_turn", one_of("in_turn", "together"), "mistrust's: in_turn or together"),
    Key(
        "advantage",
        0.001,
        _ADVANTAGE,
        "the better arm's extra chance",
        "number",
        problem=True,
        label="better arm's advantage",
    ),
    Key(
        "trials",
        1000,
        _TRIALS,
        "an agent's trials in a round",
        "number",
        problem=True,
        label="trials per round",
    ),
    Key(
        "threshold",
        0.99,
        Number(0.5, 1),
        "the credence that counts as sure",
        "number",
        label="credence threshold",
    ),
    Key("mistrust", None, Number(0, 10**9), "the discount for each unit of disagreement", "number"),
    Key(
        "max_prior",
        4,
        Number(1e-9, 10**9),
        "the largest of beta's first a and b",
        "number",
        label="largest prior count",
    ),
)

OUTPUTS = {
    "true_consensus": Output(
        "1 if everyone settled on the better arm", better="high", label="chance of true consensus"
    ),
    "false_consensus": Output(
        "1 if everyone settled on the worse arm", better="low", label="chance of false consensus"
    ),
    "polarized": Output(
        "1 if two sides ended too far apart to listen", better="low", label="chance of polarization"
    ),
}

PATHS = {
    "two": {"credences": Output("credence that the new arm is better", ("agent",))},
    "beta": {
        "lead": Output("estimated lead of the better arm", ("agent",), label="estimated lead")
    },
}

RANGES = {
    "advantage": Range((0.001, 0.2)),
    "max_prior": Range((1, 10_000)),
    "mistrust": Range((0, 3)),
    "rewire": Range((0, 1)),
    "threshold": Range((0.5, 0.999), log=False),
}


def build(job: Job) -> Kernel:
    """The kernel of one job."""
    beliefs = job.values["beliefs"]
    job = replace(job, values={**job.values, "rounds": job.values["rounds"] or ROUNDS[beliefs]})
    population, values, beta = Population(job), job.values, beliefs == "beta"
    mistrusting = values["mistrust"] is not None and not beta
    _check(population, mistrusting)

    make: Make
    if beta:
        make = Counting(values["agents"])
        ignores = dict.fromkeys(["threshold", "mistrust", "order"], "with beliefs=beta")
    elif mistrusting:
        make = Mistrusting(values["agents"], values["order"] == "together")
        ignores = {"max_prior": "with beliefs=two"}
    else:
        make = Trusting(values["agents"])
        ignores = {"max_prior": "with beliefs=two", "order": "without mistrust"}

    # Tables of one size serve all trials up to the default, and so share its compilation.
    slots = (1 + beta) * int(binomial.slots(max(values["trials"].max(), 1000)))
    settings = len(values["advantage"]) * len(values["trials"])

    def inputs(numbers: dict[str, np.ndarray], drawn: Drawn) -> tuple[Any, Any, Any]:
        advantage, trials, threshold = (numbers[x] for x in ("advantage", "trials", "threshold"))
        chances = np.stack([0.5 + 0 * advantage, 0.5 - advantage] if beta else [0.5 + advantage])
        room = slots * (len(trials) if job.tuned else min(len(trials), settings))
        arms, entries = binomial.tables(np.tile(trials, len(chances)), chances.ravel(), room)
        read = {
            "arms": jax.tree.map(lambda x: x.reshape(chances.shape), arms),
            "trials": trials.astype(np.int32),
            "weight": 2 * np.arctanh(2 * advantage),
            "sure_odds": np.log(threshold / (1 - threshold)),
            "sure_doubt": 1 - threshold,
            "max_prior": numbers["max_prior"].astype(float),
            "mistrust": numbers["mistrust"] if mistrusting else None,
        }
        return read, contacts.in_turn(drawn.network) if mistrusting else drawn.network, entries

    outputs = ({"polarized": OUTPUTS["polarized"]} if mistrusting else {}) | OUTPUTS
    cost = _cost(population, mistrusting)
    if 64 * slots * settings > PLATFORMS[job.platform].batch_bytes:
        cost = cost._replace(bytes=cost.bytes + 64 * slots)
    return kernel.stopping_kernel(
        population, make, inputs, outputs, PATHS[beliefs], cost, ignores=ignores
    )


def _check(population: Population, mistrusting: bool) -> None:
    values, graphs = population.job.values, population.graphs
    if graphs.weighted:
        raise InputError(
            f"network={label_of(values['network'])} has weights, but a report is either heard or "
            "not: set edge_weights=false"
        )
    if values["threshold"].max() == 1:
        raise InputError("threshold must be below 1: no credence is above that")
    if (most := int(graphs.widths.max() * values["trials"].max())) > MAX_HEARD:
        raise InputError(
            f"an agent would hear of {most:,} trials in a round, but the limit is {MAX_HEARD:,}"
        )
    if mistrusting and graphs.pairs > MAX_REPORTS:
        raise InputError(
            f"mistrust would weigh {graphs.pairs:,} reports in a round, but the limit is "
            f"{MAX_REPORTS:,}: use fewer agents or a sparser network"
        )


def _cost(population: Population, mistrusting: bool) -> Cost:
    values, graphs = population.job.values, population.graphs
    agents = values["agents"]
    pairs = agents if graphs.form == "complete" and not mistrusting else graphs.pairs
    seconds = 1e-9 * (agents + pairs * (1 if mistrusting else 0.2))
    if values["beliefs"] == "beta":
        return Cost(3 * seconds, math.inf, 200 * agents)
    # The weight of a round's evidence goes with trials × advantage².
    rounds = 5 + 0.5 / (values["trials"].min() * values["advantage"].min() ** 2)
    return Cost(seconds, rounds, 24 * agents)


MODEL = Model(
    name="bandit",
    help="agents on a network try a new arm, and share their results",
    keys=KEYS,
    build=build,
    precision="float32",
    prepare=kernel.prepare,
    search=Search(
        defaults=lambda given: {"objective": given.get("objective", "true_consensus")},
        runs=lambda values: 1000 if values["beliefs"] == "beta" else 10_000,
        range=lambda name, _: RANGES.get(name, Range()),
    ),
    replay=kernel.REPLAY,
)
