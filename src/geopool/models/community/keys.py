"""The community's keys: reading them, filling in what they imply, and upgrading old ones."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from geopool.errors import InputError, unknown
from geopool.imports import absolute, reference_to
from geopool.keys import Key, Named, Number, flag, list_of, text
from geopool.models import kinds, networks
from geopool.models.columns import load_matrix, load_probabilities
from geopool.models.community import voices
from geopool.models.community.histories import experiment
from geopool.models.community.measures import MEASURES
from geopool.models.edges import WEIGHT
from geopool.rules import Rule, rule
from geopool.rules.custom import find_rule

MAX_NUMBER = 1e9
"""The largest c, scale, alpha or steepness. Past it, a logarithm could overflow in one round."""

OWN = "own"
"""The value of a parameter for which each rule keeps its own default."""

_RESULTS = (
    "stuck",
    "speed_missed",
    "truth_ruled_out",
    "run",
    "round",
    "kind",
    "agent",
    "hypothesis",
)
_SUFFIXES = ("_mean", "_sem", "_runs", "_by_kind", "_by_round", "_by_round_kind", "_by_agent")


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
    return score.label if score.value.built_in else score


def _read_measures(given: Any) -> tuple[Named | str, ...]:
    measures = list_of(_read_measure)(given)
    scores = {x.value: x.label for x in measures if isinstance(x, Named)}
    for function, name in scores.items():
        others = {*MEASURES, *BY_NAME, *_RESULTS, *(x for f, x in scores.items() if f != function)}
        if name in others or any(name.removesuffix(end) in others for end in _SUFFIXES):
            raise InputError(f"measures has a function called {name!r}: that name is taken")
    return measures


def _read_chances(given: Any) -> Named | str:
    """A finite experiment: a row per hypothesis and a column per outcome."""
    if isinstance(given, str) and given in ("coin", "die"):
        return given
    table = load_probabilities("chances", given, labelled=True)
    if min(table.value.values.shape) < 2 or table.value.values.shape[1] > 256:
        raise InputError("chances needs at least 2 hypotheses, and from 2 to 256 outcomes")
    if (labels := table.value.labels) and len(set(labels)) < len(labels):
        raise InputError("chances gives two hypotheses the same name")
    return table


def _read_prior(given: Any) -> Named | str:
    """A prior: a column per hypothesis, in one row or in a row per agent."""
    if isinstance(given, str) and given in ("beta", "random"):
        return given
    return load_probabilities("prior", given)


def _count(most: int, least: int = 1) -> Number:
    return Number(least, most, whole=True)


def _parameter(low: float = 0, high: float = MAX_NUMBER, above: bool = False) -> Number:
    return Number(low, high, above=above, words=(OWN,))


_problem = partial(Key, problem=True)
_number = partial(Key, role="number")
_setting = partial(Key, role="setting")
_drawn = partial(Key, role="number", leading=True)
"""A number that a run's draws read. Cells that agree on all of these share their evidence."""

KEYS = (
    _problem("agents", 50, _count(networks.MAX_AGENTS), "agents in the community"),
    _problem("rounds", 500, _count(10_000_000), "rounds of flipping, updating and pooling"),
    _problem("hypotheses", 11, _count(10_001, 2), "candidate biases, evenly spaced from 0 to 1"),
    _problem("chances", "coin", _read_chances, "coin, die, or a table", tabular=True),
    _drawn(
        "bias",
        0.3,
        Number(0, 1, words=("prior", "even")),
        "the true bias",
        problem=True,
        label="true bias",
    ),
    _setting("off_grid", False, flag, "allow a bias that is not a hypothesis"),
    _problem(
        "truth",
        "prior",
        text,
        "the true hypothesis of a die or table, by name",
        label="true hypothesis",
    ),
    _setting("flips", None, partial(load_matrix, "flips"), "recorded flips to replay"),
    _problem("flips_per_round", 1, _count(voices.MAX_FLIPS), "flips that an agent sees in a round"),
    _drawn(
        "misread",
        0,
        Number(0, 1),
        "chance of reading a flip as another outcome",
        problem=True,
        label="chance of misreading",
    ),
    _drawn(
        "drift",
        0,
        Number(0, 1),
        "chance in a round that the truth is redrawn",
        problem=True,
        label="chance of drift",
    ),
    Key("prior", "beta", _read_prior, "beta, random, or a table", tabular=True),
    _drawn(
        "prior_a",
        1,
        Number(1, MAX_NUMBER),
        "the Beta prior's a: 1 more than its heads",
        label="prior's a",
    ),
    _drawn(
        "prior_b",
        1,
        Number(1, MAX_NUMBER),
        "the Beta prior's b: 1 more than its tails",
        label="prior's b",
    ),
    *networks.KEYS,
    kinds.KEY,
    Key("update", "expl", partial(_read_rule, rule.update), "the update rule", label="update rule"),
    Key("pool", "geometric", partial(_read_rule, rule.pool), "the pool"),
    Key("distance", "l1", partial(_read_rule, rule.distance), "the distance between credences"),
    Key(
        "pool_every",
        1,
        _count(10_000_000),
        "pool in every round that this divides",
        label="rounds per pooling",
    ),
    _number("c", 0.1, _parameter(), "the bonus of EXPL and its rivals", label="bonus c"),
    _number(
        "scale",
        None,
        _parameter(),
        "the power of scaled's likelihood; unset is agents",
        label="likelihood's power",
    ),
    _number("steepness", 8, _parameter(), "the factor on g² in good"),
    _number("alpha", 1, _parameter(above=True), "multiplicative's power", label="pool's power α"),
    _number(
        "epsilon",
        0.5,
        Number(0, MAX_NUMBER),
        "the farthest neighbour; 0 for none",
        label="radius ε",
    ),
    _number(
        "self_weight",
        1,
        WEIGHT,
        "the weight that an agent gives its own credence",
        label="weight on oneself",
    ),
    _setting("measures", "brier", _read_measures, "what to record besides brier"),
    _setting("by_agent", False, flag, "also record each agent's own scores"),
    _setting("record_every", None, _count(10_000_000), "also record every so many rounds"),
    _number(
        "threshold",
        0.9,
        _parameter(0, 1),
        "the credence that speed waits for",
        problem=True,
        label="credence threshold",
    ),
    _number("camp_width", 0.01, _parameter(1e-4, 2), "the L1 radius of a camp", problem=True),
)
BY_NAME = {key.name: key for key in KEYS}


def every(given: Mapping[str, Any], name: str) -> list[Any]:
    """All the values that a key was given, or its default. A kind's key must have been given."""
    return replace(BY_NAME[voices.shared_key(given, name)], name=name).read_all(given.get(name))


def those_set(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that have a value, with `kinds` read."""
    found = {
        k: x for k, x in given.items() if not isinstance(x, str | None) or x not in (None, "null")
    }
    return found | {"kinds": BY_NAME["kinds"].read(given.get("kinds"))}


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """Take sizes from flips and graphs, and add the keys of kinds and of users' own rules."""
    chosen = those_set(given)
    implied = _from_flips(chosen)
    from_graphs, for_graphs = networks.prepare(chosen)
    implied = from_graphs | implied
    if "precision" not in chosen and any(x.value.compounds for x in every(chosen, "pool")):
        implied["precision"] = "float64"
    changed = _priors_as_problem(chosen)
    own = (key for name, key in (BY_NAME | changed).items() if name in voices.PER_KIND)
    extra = kinds.kind_keys(chosen["kinds"] or (), (*voices.KEYS, *own))
    tuned = dict.fromkeys(list_of(str)(chosen.get("parameter", ())), 1)
    defaults, added = _parameters(tuned | chosen, BY_NAME | {key.name: key for key in extra})
    unclaimed = {*given, *tuned} - {key.name for key in added}
    kinds.refuse_strangers(sorted(unclaimed), chosen["kinds"] or (), [x.name for x in voices.KEYS])
    return given | implied | defaults, (*for_graphs, *changed.values(), *extra, *added)


def _priors_as_problem(given: Mapping[str, Any]) -> dict[str, Key]:
    """Where the truth is drawn from the prior, cells with different priors are no rivals."""
    truths = {"bias" if x == "coin" else "truth" for x in every(given, "chances")}
    drawn = any(isinstance(x, str) and x == "prior" for key in truths for x in every(given, key))
    if not (drawn or any(every(given, "drift"))):
        return {}
    return {name: replace(BY_NAME[name], problem=True) for name in ("prior", "prior_a", "prior_b")}


def _from_flips(given: Mapping[str, Any]) -> dict[str, Any]:
    if "flips" not in given:
        return {}
    if "bias" not in given and "coin" in every(given, "chances"):
        raise InputError("flips needs bias: the true bias to score the agents against")
    rounds, agents = BY_NAME["flips"].read(given["flips"]).value.values.shape
    sizes = {"rounds": rounds, "agents": agents, "flips_per_round": 1}
    for name, size in sizes.items():
        if str(given.get(name, size)) != str(size):
            raise InputError(f"flips sets {name} to {size}, not {given[name]}: leave {name} out")
    return {"runs": given.get("runs", 1)} | sizes


def numbers_read(values: Mapping[str, Any], measures: Iterable[Named | str]) -> list[str]:
    """The keys that one job's rules and these measures read, and those that pooling does."""
    rules = (name for name, _ in _readers(values, lambda key: [values[key]], measures))
    radii = voices.of_listeners(values, "epsilon")
    return list(dict.fromkeys([*rules, *radii, *voices.weight_keys(values)]))


def _readers(
    given: Mapping[str, Any], rules: Callable[[str], list[Named]], measures: Iterable[Named | str]
) -> Iterator[tuple[str, Rule | None]]:
    """Each number that is read, with the rule that reads it, or None for a built-in measure."""
    for kind, source in enumerate(kinds.sources(given, "update")):
        for update in rules(source):
            for name in update.value.parameters:
                yield (
                    kinds.sources(given, name)[kind] if name in voices.PER_KIND else name,
                    update.value,
                )
    for chosen in (*rules("pool"), *rules("distance"), *measures):
        if isinstance(chosen, Named):
            yield from ((name, chosen.value) for name in chosen.value.parameters)
        else:
            yield from ((name, None) for measure in MEASURES[chosen] for name in measure.parameters)


def _parameters(
    given: Mapping[str, Any], known: Mapping[str, Key]
) -> tuple[dict[str, Any], list[Key]]:
    """The defaults that users' rules give to keys, and a key for each parameter that has none."""
    wanted: dict[str, set[Any]] = {}
    abouts = {}
    for name, user in _readers(given, partial(every, given), every(given, "measures")[0]):
        default = None
        if user is not None and not user.built_in:
            abouts[name] = f"{user.family.name} {user.name!r}"
            default = _own_default(user, abouts[name], name, given, known)
        usual = known[name].default if name in known else None
        wanted.setdefault(name, set()).add(usual if default is None else default)

    defaults, added = {}, []
    for name, about in abouts.items():
        default = OWN if len(wanted[name]) > 1 else wanted[name].pop()
        if name not in known:
            added.append(_number(name, default, Number(words=(OWN,)), f"a parameter of {about}"))
        elif name not in given and default != known[name].default:
            defaults[name] = default
    return defaults, added


def _own_default(
    user: Rule, about: str, name: str, given: Mapping[str, Any], known: Mapping[str, Key]
) -> Any:
    """The default in a user's function for the argument that this key gives, if it may give it."""
    argument = name if name in user.parameters else voices.shared_key(given, name)
    default, key = user.parameters[argument], known.get(argument)
    readable = key and key.role == "number" and not key.leading and argument in BY_NAME
    if key and (not readable or argument == "self_weight"):
        raise InputError(f"{about} cannot read {argument}: give its argument another name")
    if not isinstance(default, Real | None):
        raise InputError(f"{about} needs a number as the default of {argument}, not {default!r}")
    if argument == "epsilon" and default is not None:
        raise InputError(
            f"{about} has a default for epsilon, which is the pooling radius: "
            "rename the argument, or drop the default to read the radius"
        )
    if not key and default is None and name not in given:
        offered = ", ".join(user.family.inputs)
        raise InputError(f"{about} reads {name}: give it a value, or read {offered}")
    return default


def upgrade(keys: dict[str, Any], version: int) -> dict[str, Any] | None:
    """The keys that give the numbers of version 1, which drew once for all runs."""
    given = those_set(keys)
    if version != 1 or _may_have_saturated(given):
        return None
    implied: dict[str, Any] = {"redraw": False, "isolates": True}
    if "even" in (*every(given, "bias"), *every(given, "truth")):
        lengths = {
            len(experiment(chances, hypotheses)[1])
            for chances in every(given, "chances")
            for hypotheses in every(given, "hypotheses")
        }
        if "runs" in given:
            implied["runs"] = max(n * math.ceil(given["runs"] / n) for n in lengths)
    # Every rule took an unset scale to be the number of agents. One that cannot load cannot run.
    with suppress(InputError):
        if "scale" in prepare(keys)[0] and "scale" not in given:
            implied["scale"], *others = every(given, "agents")
            if others:
                return None
    return keys | implied


def _may_have_saturated(given: Mapping[str, Any]) -> bool:
    """Whether a result of version 1 may depend on the floor that it put under logarithms."""

    def words(name: str) -> set[str]:
        return set(list_of(str)(given.get(name, BY_NAME[name].default)))

    def most(name: str) -> float:
        return max(x or 0 for k in kinds.sources(given, name) for x in every(given, k))

    if "multiplicative" not in words("pool") or not most("epsilon"):
        return False
    agents, rounds = every(given, "agents"), most("rounds")
    growth = most("alpha") * (most("degree") + 1 if words("network") == {"ring"} else max(agents))
    if growth <= 1:
        return False
    # A round adds at most `step` to a logarithm, and each pooling multiplies it by `growth`.
    step = 1000 * most("flips_per_round") * max(most("scale"), *agents)
    step *= max(most("prior_a"), most("prior_b"))
    floor = 1e19 if given.get("precision") == "float32" else 1e154
    poolings = math.log(floor / step / rounds, growth)
    if rounds // min(every(given, "pool_every")) < poolings:
        return False

    # Conditionalizers who hold one opinion leave it only when a flip refutes it outright.
    # That is harmless if any such flip is all but sure to come before the floor does.
    allowed = {
        "network": {"complete"},
        "distance": set(rule.distance.rules),
        "update": {"bayes", "scaled"},
        "measures": set(MEASURES) - {"log_score"},
        "chances": {"coin", "die"},
        "off_grid": {"False"},
        "kinds": {"None"},
        "flips": {"None"},
    }
    plain = all(words(name) <= values for name, values in allowed.items()) and not most("misread")
    as_one = all(epsilon == 0 or epsilon >= 2 for epsilon in every(given, "epsilon"))
    return not (plain and as_one and poolings * min(agents) / most("hypotheses") > 30)
