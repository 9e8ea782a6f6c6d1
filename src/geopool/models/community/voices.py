"""What sets one kind of agent apart from another: its keys, whom it hears and how it is heard."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geopool.errors import InputError
from geopool.keys import Key, Number, flag, one_of
from geopool.models import kinds
from geopool.models.contract import Job
from geopool.models.edges import WEIGHT, is_weighted

MAX_FLIPS = 1000

LIGHTEST = {"float32": 1e-9, "float64": 1e-75}
"""The least weight that still spreads a source's zero: see `logspace.weighted_product`."""

PER_KIND = ("update", "c", "scale", "epsilon", "self_weight", "misread", "prior_a", "prior_b")
"""The community's keys that a kind may set for itself, in the same way."""

_RATE = "flips that each agent sees in a round; 0.25 is one in every fourth round"

KEYS = (
    Key("listens", None, flag, "false for agents who never pool"),
    Key("trust", None, WEIGHT, "a factor on the weight that others give these agents", "number"),
    Key(
        "announces",
        None,
        one_of("credence", "prior"),
        "what others hear: credence or prior",
        label="announcement",
    ),
    Key("flips_per_round", None, Number(0, MAX_FLIPS), _RATE, "number", problem=True, leading=True),
)
"""The other keys that a kind has, besides its share."""


def shared_key(values: Mapping[str, Any], name: str) -> str:
    """A kind's key without the kind's name, or else `name`."""
    return kinds.shared_key(values, name, [*PER_KIND, *(key.name for key in KEYS)])


def by_kind(values: Mapping[str, Any], key: str, unset: float) -> list[str | float]:
    """For each kind, its own key for a number, or the value that it has without one."""
    return [unset if source == key else source for source in kinds.sources(values, key)]


def listening(values: Mapping[str, Any]) -> list[bool]:
    """Whether each kind pools."""
    return [values.get(source) is not False for source in kinds.sources(values, "listens")]


def lying(values: Mapping[str, Any]) -> tuple[bool, ...]:
    """Whether each kind announces its prior."""
    return tuple(values.get(source) == "prior" for source in kinds.sources(values, "announces"))


def of_listeners(values: Mapping[str, Any], key: str) -> list[str]:
    """The keys that give `key` to the kinds that pool."""
    pairs = zip(kinds.sources(values, key), listening(values), strict=True)
    return [source for source, listens in pairs if listens]


def weight_keys(values: Mapping[str, Any]) -> list[str]:
    """The numbers that weigh one voice against another."""
    trusts = [x for x in by_kind(values, "trust", 1) if isinstance(x, str)]
    return of_listeners(values, "self_weight") + trusts * any(listening(values))


def are_unequal(job: Job) -> bool:
    """Whether any weight is not 1, or any agent hears in itself what others do not."""
    values = job.values
    two_faced = (True, True) in zip(lying(values), listening(values), strict=True)
    return (
        two_faced or is_weighted(values) or any((values[x] != 1).any() for x in weight_keys(values))
    )


def most_flips(values: Mapping[str, Any]) -> int:
    """The most flips that any agent sees in a round, or 1 if nobody sees any."""
    rates = (np.max(values[key]) for key in kinds.sources(values, "flips_per_round"))
    return int(np.ceil(max(1, *rates)))


def check_weights(job: Job) -> None:
    """Refuse weights that are too small for the job's precision."""
    values, edges = job.values, np.ones(1)
    if is_weighted(values):
        rows = values["network"].value.values
        edges = rows[rows[:, 0] != rows[:, 1], 2]
    for name, weights in [("network", 1), *((x, values[x]) for x in weight_keys(values))]:
        factors = [weights] if name.endswith("self_weight") else [weights, edges]
        least = np.prod([np.min(x, where=np.greater(x, 0), initial=1.0) for x in factors])
        if least < (limit := LIGHTEST[job.dtype.name]):
            remedy = ": set precision=float64" * bool(least >= LIGHTEST["float64"])
            raise InputError(
                f"{name} gives a voice the weight {least:g}, "
                f"but in {job.dtype} a weight must be 0 or at least {limit:g}{remedy}"
            )
