"""Evolution as a model, in which one run is one population through all its generations."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from geopool.errors import InputError
from geopool.models.contract import Agreement, Batch, Job, Kernel, Model, Output
from geopool.models.evolution.games import Games
from geopool.models.evolution.keys import KEYS, prepare
from geopool.models.evolution.populations import Populations
from geopool.platforms import PLATFORMS

BATCHES = 2
"""A unit of work takes about as long as so many of the base model's."""

FEWEST = 32
"""The games that fill a core's vectors."""

_UNDECIDED = "no kind had taken over by the last generation"

_BY_KIND = {
    "takeover": Output(
        "1 if the whole last generation has parents of this kind",
        ("kind",),
        label="chance of takeover",
    ),
    "final_share": Output("share of the last generation", ("kind",)),
    "share": Output("share of the agents", ("generation", "kind")),
}
_OVERALL = {
    "undecided": Output(f"1 if {_UNDECIDED}", notice=_UNDECIDED, label="chance of no takeover"),
    "takeover_time": Output(
        "the generation from which one kind has taken over",
        blanks=True,
        label="generations to takeover",
    ),
}


def build(job: Job) -> Kernel:
    """The kernel of one job."""
    values = job.values
    if values["kinds"] is None:
        raise InputError("evolution needs kinds, such as kinds=[a,b]: try experiment=selection")
    if job.tuned:
        raise InputError("evolution cannot be tuned: give the key a list, or make it a trait")
    games = Games(job)
    # One number for each run is what `sem` and `until` can stop on.
    each = {
        f"{kind}_takeover": Output(f"1 if {kind} took over", label=f"chance of takeover ({kind})")
        for kind in values["kinds"]
    }
    outputs = _BY_KIND | each | _OVERALL
    for name, output in games.recorded.items():
        outputs[f"{name}_by_generation"] = replace(output, dims=("generation",), notice="")
    for trait in games.traits:
        about = f"mean {trait.name} of the agents who have it"
        outputs[f"{trait.name}_by_generation"] = Output(about, ("generation",), blanks=True)

    ignores = games.ignores
    if values["selection"] != "truncation":
        ignores["survivors"] = f"with selection={values['selection']}"
    if not games.traits:
        ignores |= dict.fromkeys(["trait_mutation", "trait_step"], "without traits")

    def check(batch: Batch) -> Agreement:
        assert games.kernel.check is not None
        everyone = np.arange(batch.live.sum())
        return games.kernel.check(games.batch(games.found(batch), everyone, batch.live.size))

    def compute(batch: Batch) -> dict[str, np.ndarray]:
        row = np.maximum(batch.live.cumsum().reshape(batch.live.shape) - 1, 0)
        found = _evolve(games, games.found(batch), batch.live.size)
        found |= dict(zip(each, found["takeover"].T, strict=True))
        return {name: x[row] for name, x in found.items()}

    return Kernel(
        compute=compute,
        outputs=outputs,
        coords={
            "generation": np.arange(values["generations"] + 1),
            "kind": np.array(values["kinds"], object),
        },
        random=True,
        lanes=_lanes(job, games),
        lane_bytes=values["games"] * (games.kernel.lane_bytes + 64 * values["agents"]),
        ignores=ignores,
        variant=f"{values['base'].value.version} {games.kernel.variant}",
        check=check if games.kernel.check else None,
        reads_draws=True,
        skips_padding=games.kernel.skips_padding,
    )


def _lanes(job: Job, games: Games) -> int:
    """The populations in a unit: enough to fill a batch, and few enough to end soon."""
    most, each = games.kernel.lanes, job.values["games"]
    lanes = most * BATCHES // (job.values["generations"] * each)
    if PLATFORMS[job.platform].serial:  # Half a job leaves some for a second core.
        lanes = min(lanes, math.ceil(games.populations / 2))
    return min(max(lanes, min(most, FEWEST) // each, 1), games.room)


def _evolve(games: Games, populations: Populations, width: int) -> dict[str, np.ndarray]:
    """Every output by population. Batches are padded to `width` populations."""
    values, seen = games.job.values, defaultdict(list)
    parents = [populations.shares()]
    for generation in range(values["generations"] + 1):
        last = generation == values["generations"]
        # Scores make no difference to the children of a single lineage.
        playing = np.flatnonzero(values["record"] | (populations.mixed & (not last)))
        losses, measures = games.play(populations, playing, width)
        measures |= {trait.name: populations.mean(trait) for trait in games.traits}
        for name, x in measures.items():
            seen[f"{name}_by_generation"].append(x)
        seen["share"].append(populations.shares())
        if not last:
            populations.select(losses, values["selection"])
            parents.append(populations.shares())
            populations.mutate()
    found = {name: np.stack(x, axis=1) for name, x in seen.items()}
    return found | {"final_share": seen["share"][-1], **_takeovers(np.stack(parents, axis=1))}


def _takeovers(parents: np.ndarray) -> Mapping[str, np.ndarray]:
    """Who took over and when, from the shares before mutation by [population, generation, kind]."""
    ever_since = np.logical_and.accumulate(parents[:, ::-1] == 1, axis=1)
    held = ever_since.sum(axis=(1, 2))
    time = np.where(held > 0, parents.shape[1] - held, np.nan)
    return {"takeover": ever_since[:, 0], "takeover_time": time, "undecided": held == 0}


MODEL = Model(
    name="evolution",
    help="kinds of agent play, and those who score well have more children",
    keys=KEYS,
    build=build,
    prepare=prepare,
)
