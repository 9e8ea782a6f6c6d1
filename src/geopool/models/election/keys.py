"""The election model's keys."""

from typing import Any

from geopool.keys import Key, Number, list_of, one_of, text
from geopool.models.columns import frames_as_columns, table_key
from geopool.models.election.states import MAX_VOTES, forecasters_of, is_polls

_TABLE = table_key("table", "the states: state, votes, then chances, or polls' margin and error")
_FORECASTERS = Key(
    "forecasters", None, list_of(text), "the columns of chances; unset finds them", "setting"
)
_votes = Number(1, MAX_VOTES, whole=True)
_method = one_of("exact", "monte_carlo", "enumeration")

KEYS = (
    _TABLE,
    Key("forecast", None, text, "a column, or a pool such as linear; unset is each column"),
    _FORECASTERS,
    Key(
        "alpha",
        1,
        Number(0, above=True),
        "the exponent of forecast=multiplicative",
        label="pool's power α",
    ),
    Key("clip", 0, Number(0, 0.5), "keep forecasters' chances this far from 0 and 1"),
    Key("correlation", 0, Number(0, 1), "the share of each state's error that is shared", "number"),
    Key(
        "shared_error",
        0,
        Number(0, 100),
        "with polls, the shared error in points",
        "number",
        label="shared error in points",
    ),
    Key(
        "shift",
        0,
        Number(-200, 200),
        "with polls, points added to every margin",
        "number",
        label="shift in points",
    ),
    Key(
        "needed",
        None,
        _votes,
        "the votes that win; unset is a majority",
        "number",
        problem=True,
        label="votes needed",
    ),
    Key("method", "exact", _method, "exact, monte_carlo or enumeration"),
    Key("draws", 10_000, Number(1, 10**7, whole=True), "elections in each run of monte_carlo"),
)


def prepare(given: dict[str, Any]) -> tuple[dict[str, Any], tuple[Key, ...]]:
    """With no `forecast`, take each of the table's forecasters in turn."""
    given, _ = frames_as_columns(given)
    if str(given.get("forecast")) in ("None", "null"):
        table = _TABLE.read_all(given.get("table"))[0]
        if table is not None and not is_polls(table.value):
            names = forecasters_of(table.value, _FORECASTERS.read(given.get("forecasters")))
            given = given | {"forecast": names if len(names) > 1 else names[0]}
    return given, ()
