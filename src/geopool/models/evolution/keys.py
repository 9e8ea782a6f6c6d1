"""Evolution's keys, and those of the model that plays each generation."""

from contextlib import suppress
from typing import Any

from geopool.errors import InputError
from geopool.imports import absolute, code_digest
from geopool.keys import Key, Named, Number, flag, is_unset, list_of, one_of, text
from geopool.models import DEFAULT, Model, find_model

BY_AGENT = "by_agent"
"""The flag that makes a model give `m_by_agent` for its measures, and `kind_by_agent`."""


def _read_base(given: Any) -> Named:
    model = find_model(given)
    if not {"agents", "kinds", BY_AGENT} <= {key.name for key in model.keys}:
        raise InputError(f"base={model.name} cannot evolve: it needs agents, kinds and {BY_AGENT}")
    source = absolute(given) if isinstance(given, str) else model.name
    return Named(model.name, source, model, code_digest(source, model.build))


def _read_traits(given: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(list_of(text)(given)))


BASE = Key("base", DEFAULT, _read_base, "the model that plays each generation", "setting")
FITNESS = Key("fitness", "brier", text, "the score that agents are selected on", problem=True)

KEYS = (
    BASE,
    Key("generations", 100, Number(1, 100_000, whole=True), "rounds of selection", problem=True),
    FITNESS,
    Key("games", 1, Number(1, 1000, whole=True), "games that a generation's scores average"),
    Key("selection", "truncation", one_of("truncation", "proportional"), "or proportional"),
    Key(
        "survivors",
        0.5,
        Number(0, 1, above=True),
        "the share that truncation keeps",
        "number",
        label="share that survives",
    ),
    Key(
        "mutation",
        0,
        Number(0, 1),
        "chance that a child is of another kind",
        "number",
        label="chance of mutation",
    ),
    Key("traits", None, _read_traits, "kinds' keys that mutate, such as [a_c]", "setting"),
    Key(
        "trait_mutation",
        0.05,
        Number(0, 1),
        "chance that a child's traits mutate",
        "number",
        label="chance that traits mutate",
    ),
    Key("trait_step", 0.3, Number(0, 10, above=True), "the size of such a mutation", "number"),
    Key("record", False, flag, "also store the measures of each generation", "setting"),
)


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """Add the base model's keys, and have it record the fitness."""
    if "populations" in given:
        raise InputError(f"each run is one population: write runs={given['populations']}")
    base: Model = BASE.read(given.get("base")).value
    own = {key.name: key for key in base.keys if key.name != BY_AGENT}
    if "measures" in own:
        if is_unset(given.get("record")):
            given = given | {"record": not is_unset(given.get("measures"))}
        given = given | {"measures": _with_fitness(own["measures"], given)}
    keys, added = base.prepare(given)
    own |= {key.name: key for key in added}
    for name in own.keys() & {key.name for key in KEYS}:
        raise InputError(f"evolution uses the name {name}: give your argument another")
    if is_unset(keys.get("precision")):
        keys = keys | {"precision": base.precision}
    return keys, tuple(own.values())


def _with_fitness(key: Key, given: dict[str, Any]) -> list[Any]:
    """The measures to record. A fitness that names none may be a user's score among them."""
    wanted = FITNESS.read_all(given.get("fitness"))
    if is_unset(given.get(key.name)):
        return wanted
    measures = list(list_of(lambda measure: measure)(given[key.name]))
    for name in (name for name in wanted if name not in measures):
        with suppress(InputError):
            key.read(name)
            measures.append(name)
    return measures
