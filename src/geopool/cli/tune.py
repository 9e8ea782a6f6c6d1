"""`geopool tune`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from geopool.cli import naming
from geopool.cli.arguments import describe
from geopool.cli.finish import presenting
from geopool.cli.interrupts import stopping_at_once
from geopool.cli.progress import ProgressBar
from geopool.config import Request, from_words
from geopool.results import OccupiedError
from geopool.sweeps.config import Config
from geopool.sweeps.layout import digest
from geopool.tuning.keys import DEFAULTS, REFUSED
from geopool.tuning.result import identity
from geopool.tuning.run import is_finished, resolve_search, run_search


def usage_tune(words: Sequence[str]) -> str:
    """The keys of a search, and then those of the community."""
    config = resolve_search(from_words(words)[0])
    defaults = {**DEFAULTS, "runs": None}
    keys = [
        replace(key, default=defaults.get(name, key.default))
        for name, key in config.keys.items()
        if name not in (*REFUSED, *config.values["parameter"])
    ]
    own = [key.name for key in keys].index("parameter")
    return (
        "usage: geopool tune [FILE.yaml] [key=value ...] [--multirun]\n\n"
        "Finds the value of a parameter that minimises a measure: by default, the c at which\n"
        "EXPL best matches scaled conditionalization. A list such as agents=[5,10,50] gives\n"
        "one optimum for each value. The result goes to out, or else to outputs/.\n"
        "Unset, runs goes from 1,100 for the smallest communities to 110 for the largest.\n\n"
        f"The search:\n{describe(keys[own:])}\n\nThe community:\n{describe(keys[:own])}\n\n"
        "Experiments: best_c, expl_as_scaling"
    )


def run_tune(words: Sequence[str]) -> None:
    """Run a search, and show its optima."""
    with stopping_at_once("Nothing was written for the search that was under way."):
        searches = []
        for request in from_words(words):
            config = resolve_search(request)
            searches.append((config, destination(config, request)))
        naming.refuse_collisions([out for _, out in searches])
        for config, out in searches:
            with presenting(out, config.values["overwrite"]), ProgressBar() as progress:
                run_search(config, out, progress)


def destination(config: Config, request: Request) -> Path:
    """A search's `out`, or else a name in outputs/ that is the same for the same keys."""
    experiment, suffix = request.name, request.suffix
    if config.values["out"] is not None:
        out = naming.with_suffix(config.values["out"], suffix)
    else:
        out = naming.OUTPUTS / f"{experiment or 'tune'}-{digest(identity(config))[:8]}{suffix}.nc"
        if experiment and not request.overridden & config.deciding().keys():
            with suppress(OccupiedError):
                is_finished(config, plain := naming.OUTPUTS / f"{experiment}{suffix}.nc")
                return plain
    is_finished(config, out)
    return out
