"""Agents hold a number, and move to the mean of the opinions near their own.

After Hegselmann and Krause, with the campaigners of Douven and Hegselmann.
"""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.keys import Key, Named, Number, is_unset, label_of, list_of, one_of
from geopool.models import kinds
from geopool.models.columns import load_matrix
from geopool.models.contract import Job, Kernel, Model, Output, Range, Replay, Search
from geopool.models.opinions.averaging import SORTED, Averaging
from geopool.models.stopping import kernel
from geopool.models.stopping.kernel import Cost, Drawn, Population

OUTPUTS = {
    "clusters": Output("clusters of opinion at the end", better="low"),
    "converted": Output(
        "agents who end at the campaigners' opinion", better="low", label="agents converted"
    ),
    "error": Output(
        "mean squared distance from the truth, at the end", better="low", label="squared error"
    ),
    "summed_error": Output(
        "mean squared distance from the truth, summed over the rounds played",
        label="summed squared error",
    ),
}
BY_KIND = {
    "error_by_kind": Output(OUTPUTS["error"].help, ("kind",), "low", blanks=True),
    "converted_by_kind": Output(OUTPUTS["converted"].help, ("kind",), "low"),
    "agents_by_kind": Output("agents of each kind", ("kind",)),
}
OPINIONS = Output("opinion", ("agent",))
KIND_OF = Output("each agent's kind, by its place in kinds from 0", ("agent",))

_OPINION = Number(-(10**9), 10**9)
_WIDTH = Number(0, 10**10)
_COUNT = Number(0, 10**9, whole=True)
_number = partial(Key, role="number")


def _read_start(given: Any) -> Named | str:
    """A way to start, or a row or a column of opinions."""
    if isinstance(given, str) and not Path(given).suffix:
        if given not in ("random", "even"):
            raise unknown("start", given, ["random", "even", "FILE.csv"])
        return given
    table = load_matrix("start", given)
    if min(shape := table.value.values.shape) != 1:
        raise InputError(
            f"start must be one column or row of opinions, not {shape[0]} by {shape[1]}"
        )
    for opinion in table.value.values[~_OPINION.allows(table.value.values)][:1]:
        raise InputError(f"start has the opinion {opinion:g}, and each must be {_OPINION}")
    return table


START = Key("start", "random", _read_start, "random, even, or a table", tabular=True)
MEASURES = Key(
    "measures",
    None,
    list_of(one_of("opinions", *OUTPUTS, *kernel.OUTPUTS)),
    "opinions, to store each agent's last one too",
    "setting",
)
OWN = (
    _number("epsilon", 0.2, _WIDTH, "the farthest opinion that an agent heeds", label="radius ε"),
    _number(
        "pull", 0, Number(0, 1), "the weight of the truth in each round", label="pull of the truth"
    ),
)
"""The keys that a kind may set for itself."""

KEYS = (
    *kernel.shared_keys(50, 10_000),
    START,
    _number("start_low", 0, _OPINION, "the lowest start", label="lowest start"),
    _number("start_high", 1, _OPINION, "the highest start", label="highest start"),
    kinds.KEY,
    *OWN,
    _number("truth", 0.7, _OPINION, "the true value"),
    _number("noise", 0, _WIDTH, "the most by which a sight of the truth errs", problem=True),
    _number("campaigners", 0, _COUNT, "further agents, who never move", problem=True),
    _number(
        "campaign",
        1,
        _OPINION,
        "the campaigners' opinion",
        problem=True,
        label="campaigners' opinion",
    ),
    _number("tolerance", 1e-5, _WIDTH, "a run stops once nobody moves more than this"),
    _number("cluster_width", 1e-3, _WIDTH, "opinions this close count as one", problem=True),
    MEASURES,
)

RANGES = {
    "campaign": Range((0, 1)),
    "epsilon": Range((0, 0.5)),
    "noise": Range((0, 0.5)),
    "pull": Range((0, 1)),
    "rewire": Range((0, 1)),
    "share": Range((0, 1)),
}


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """Take the number of agents from a table of starts or of edges, and add the keys of kinds."""
    tables = [x for x in START.read_all(given.get("start")) if isinstance(x, Named)]
    if tables and is_unset(given.get("agents")):
        given = given | {"agents": tables[0].value.values.size}
    return kernel.prepare(given, OWN)


def build(job: Job) -> Kernel:
    """The kernel of one job."""
    values, start, agents = job.values, job.values["start"], job.values["agents"]
    # Even starts rise with the agents' numbers, which must not decide their kinds as well.
    population = Population(job, [key.name for key in OWN], shuffled=start == "even")
    ignores, starts = {}, None
    if isinstance(start, Named):
        starts = start.value.values.ravel()
        if len(starts) != agents:
            raise InputError(
                f"start={start.label} has {len(starts)} opinions, but agents is {agents}"
            )
        ignores = dict.fromkeys(["start_low", "start_high"], f"with start={label_of(start)}")
    elif (excess := job.largest(start_low=1, start_high=-1)) > 0:
        raise InputError(f"start_low is above start_high by {excess:g}: it may be at most equal")
    pulled = any(values[key].any() for key in kinds.sources(values, "pull"))
    noisy = bool(values["noise"].any())
    if noisy and not pulled:
        raise InputError("noise has no effect unless pull is above 0: it blurs the truth")

    first = "error" if pulled else "converted" if values["campaigners"].any() else "clusters"
    outputs = {first: OUTPUTS[first]} | OUTPUTS | (BY_KIND if values["kinds"] else {})
    if "opinions" in (values["measures"] or ()):
        outputs |= {"opinions": OPINIONS} | ({"kind_of": KIND_OF} if values["kinds"] else {})

    def inputs(numbers: dict[str, np.ndarray], drawn: Drawn) -> tuple[Any, Any, Any]:
        read = (key.name for key in KEYS if key.role == "number")
        return {name: numbers[name].astype(float) for name in read}, drawn, starts

    complete = population.graphs.form == "complete"
    pairs = min(agents, SORTED) * agents if complete else 3 * population.graphs.pairs
    rounds = math.inf if noisy else 20 if complete else 500
    names = values["kinds"] or ()
    return kernel.stopping_kernel(
        population,
        Averaging(
            agents,
            "table" if isinstance(start, Named) else start,
            noisy,
            len(names) or 1,
            (*outputs,),
        ),
        inputs,
        outputs,
        {"opinions": OPINIONS},
        Cost(3e-10 * (pairs + 10 * agents), rounds, 56 * agents),
        {"kind": np.array(names, object)},
        ignores,
        random=start == "random" or noisy,
    )


def _recording(keys: Mapping[str, Any], every: int) -> dict[str, Any]:
    return {**kernel.REPLAY.keys(keys, every), "measures": "opinions"}


MODEL = Model(
    name="opinions",
    help="agents hold a number, and move to the mean of the opinions near their own",
    keys=KEYS,
    build=build,
    prepare=prepare,
    search=Search(
        defaults=lambda given: {"parameter": "epsilon", "objective": "error"} | dict(given),
        range=lambda name, _: RANGES.get(name.rpartition("_")[2], Range()),
    ),
    replay=Replay(_recording, lasting=kernel.REPLAY.lasting),
)
