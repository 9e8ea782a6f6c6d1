"""The community model's keys."""

from functools import partial
from typing import Any

from geopool.errors import InputError, unknown
from geopool.imports import absolute, reference_to
from geopool.keys import Key, Named, Number, flag, list_of, text
from geopool.models.community import inputs, kinds
from geopool.models.community.measures import MEASURES
from geopool.models.community.networks import read_network
from geopool.rules import multiplicative, rule
from geopool.rules.custom import find_rule

MAX_AGENTS = 100_000
MAX_NUMBER = 1e9
"""The largest c, scale, alpha or steepness. Past it, a saturated logarithm could overflow."""


def _read_rule(family: rule.Family, given: Any) -> Named:
    found = find_rule(family, given)
    if found.built_in:
        return Named(found.name, found.name, found)
    source = absolute(given) if isinstance(given, str) else reference_to(given)
    return Named(found.name, source, found)


def _read_measure(given: Any) -> Named | str:
    if isinstance(given, str) and ":" not in given:
        if given not in MEASURES:
            raise unknown("measure", given, [*MEASURES, "FILE.py:FUNCTION"])
        return given
    score = _read_rule(rule.score, given)
    if score.value.built_in:
        return score.label
    if score.label in MEASURES or score.label in (key.name for key in KEYS):
        raise InputError(f"measures has a function called {score.label!r}: that name is taken")
    return score


_chance = Number(0, 1)
_amount = Number(0, MAX_NUMBER)


def _count(most: int, least: int = 1) -> Number:
    return Number(least, most, whole=True)


def _drawn(name: str, default: float, parse: Number, about: str) -> Key:
    """A number that a run's draws read. Cells that agree on all of these share their evidence."""
    return Key(name, default, parse, about, "number", leading=True)


KEYS = (
    Key("agents", 50, _count(MAX_AGENTS), "agents in the community"),
    Key("rounds", 500, _count(10_000_000), "rounds of flipping, updating and pooling"),
    Key("hypotheses", 11, _count(10_001, 2), "candidate biases, evenly spaced from 0 to 1"),
    Key("chances", "coin", inputs.read_chances, "coin, die, or a table", tabular=True),
    _drawn("bias", 0.3, Number(0, 1, words=("prior", "even")), "the coin's true bias"),
    Key("off_grid", False, flag, "allow a bias that is not a hypothesis", "setting"),
    Key("truth", "prior", text, "the true hypothesis of a die or table, by name"),
    Key("flips", None, inputs.read_flips, "recorded flips to replay", "setting"),
    Key("flips_per_round", 1, _count(1000), "flips that each agent sees in a round"),
    _drawn("misread", 0, _chance, "chance of reading a flip as another outcome"),
    Key("prior", "beta", inputs.read_prior, "beta, random, or a table", tabular=True),
    _drawn("prior_a", 1, Number(1, MAX_NUMBER), "the Beta prior's a: 1 more than its heads"),
    _drawn("prior_b", 1, Number(1, MAX_NUMBER), "the Beta prior's b: 1 more than its tails"),
    Key("network", "complete", read_network, "who may hear whom", tabular=True),
    Key("degree", 4, _count(MAX_AGENTS), "contacts of each agent, on average"),
    _drawn("rewire", 0.1, _chance, "chance that a small world's edge is rewired"),
    Key("directed", False, flag, "an edge a,b lets a hear b, but not b hear a"),
    Key("redraw", True, flag, "draw graphs, priors and kinds afresh for each run"),
    Key("kinds", None, kinds.read_kinds, "names of the kinds in a mixed community", "setting"),
    Key("update", "expl", partial(_read_rule, rule.update), "the update rule"),
    Key("pool", "geometric", partial(_read_rule, rule.pool), "the pool"),
    Key("distance", "l1", partial(_read_rule, rule.distance), "the distance between credences"),
    Key("pool_every", 1, _count(10_000_000), "pool in every round that this divides"),
    Key("c", 0.1, _amount, "the bonus of EXPL and its rivals", "number"),
    Key("scale", None, _amount, "the power of scaled's likelihood; unset is agents", "number"),
    Key("steepness", 8, _amount, "the factor on g² in good", "number"),
    Key("alpha", 1, Number(0, MAX_NUMBER, above=True), "multiplicative's power", "number"),
    Key("epsilon", 0.5, _amount, "the farthest that a neighbour may be; 0 for none", "number"),
    Key("measures", "brier", list_of(_read_measure), "what to record besides brier", "setting"),
    Key("record_every", None, _count(10_000_000), "also record every so many rounds", "setting"),
    Key("threshold", 0.9, _chance, "the credence in the truth that speed waits for", "number"),
    Key("camp_width", 0.01, Number(1e-4, 2), "the L1 radius of a camp", "number"),
)
_BY_NAME = {key.name: key for key in KEYS}


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """Take sizes from recorded flips, and add the keys of kinds and of users' own rules."""
    _refuse_misplaced_truth(given)
    names = _BY_NAME["kinds"].read(given.get("kinds")) or ()
    extra = kinds.kind_keys(names, KEYS)
    given = _precise_enough(_sized_by_flips(given))
    return given, (*extra, *_parameter_keys(given, (*KEYS, *extra)))


def _refuse_misplaced_truth(given: dict[str, Any]) -> None:
    """A truth that the chosen experiment would ignore is a mistake, unless it is a default."""
    if (key := _BY_NAME["chances"]).read_axis(given.get("chances")) is not None:
        return
    coin = key.read(given.get("chances")) == "coin"
    unused, used = (_BY_NAME[x] for x in (("truth", "bias") if coin else ("bias", "truth")))
    if str(given.get(unused.name)) not in (str(unused.default), "None", "null"):
        about = "a die or a table" if coin else "the coin"
        raise InputError(f"{unused.name} is for {about}: set {used.name} instead")


def _precise_enough(given: dict[str, Any]) -> dict[str, Any]:
    """Repeated products saturate float32's logarithms within 15 rounds, and lose their order.

    That decides the result once a flip refutes the one hypothesis that an agent had left.
    """
    key, chosen = _BY_NAME["pool"], given.get("pool")
    pools = key.read_axis(chosen) or [key.read(chosen)]
    if given.get("precision") in (None, "null") and any(x.value is multiplicative for x in pools):
        return given | {"precision": "float64"}
    return given


def _sized_by_flips(given: dict[str, Any]) -> dict[str, Any]:
    flips = _BY_NAME["flips"].read(given.get("flips"))
    if flips is None:
        return given
    rounds, agents = flips.value.values.shape
    sizes = {"rounds": rounds, "agents": agents, "flips_per_round": 1}
    for name, size in sizes.items():
        if str(given.get(name) or size) != str(size):
            raise InputError(f"flips sets {name} to {size}, not {given[name]}: leave {name} out")
    return {"runs": 1} | given | sizes


def _parameter_keys(given: dict[str, Any], keys: tuple[Key, ...]) -> list[Key]:
    """A key for each parameter of the chosen rules that has none yet."""
    known = {key.name: key for key in keys}
    chosen: list[rule.Rule] = []
    for key in keys:
        if not key.name.endswith(("update", "pool", "distance", "measures")):
            continue
        value = given.get(key.name)
        read = key.read_axis(value) or key.read(value)
        items = read if isinstance(read, list | tuple) else [read]
        chosen += [item.value for item in items if isinstance(item, Named)]

    added: dict[str, Key] = {}
    for user in chosen:
        about = f"{user.family.name} {user.name!r}"
        for name, default in user.parameters.items():
            if name in known and known[name].role != "number":
                raise InputError(f"{about} cannot read {name}: give its argument another name")
            if name not in known and default is None and name not in given:
                offered = ", ".join(user.family.inputs)
                raise InputError(f"{about} reads {name}: give it a value, or read {offered}")
            if name not in known:
                added[name] = Key(name, default, Number(), f"a parameter of {about}", "number")
    return list(added.values())
