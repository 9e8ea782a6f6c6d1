"""`geopool sweep`."""

from collections.abc import Sequence
from typing import Any

from geopool.cli.arguments import describe, parse_words
from geopool.cli.progress import ProgressBar
from geopool.errors import InputError
from geopool.experiments import shipped
from geopool.models import BUILT_IN
from geopool.sweeps.config import resolve
from geopool.sweeps.run import run_sweep


def usage(words: Sequence[str]) -> str:
    """The keys of the chosen model."""
    config = resolve(read_keys(words))
    return (
        "usage: geopool sweep [FILE.yaml] [key=value ...]\n\n"
        "A list such as c=[0,0.5,1] or a range such as c=0..1:0.1 makes a key a dimension.\n\n"
        f"model={config.model.name}: {config.model.help}\n{describe(config.keys.values())}\n\n"
        f"Models: {', '.join(BUILT_IN)}\nExperiments: {', '.join(shipped())}"
    )


def read_keys(words: Sequence[str]) -> dict[str, Any]:
    """The keys of a command line, on which a bare YAML file is the experiment."""
    bare, keys = parse_words(words)
    for word in bare:
        if "experiment" in keys or not word.lower().endswith((".yaml", ".yml")):
            raise InputError(f"cannot read {word!r}: write key=value, with no spaces in a list")
        keys["experiment"] = word
    return keys


def run(words: Sequence[str]) -> None:
    """Run a sweep, and show its best cells."""
    keys = read_keys(words) or {"experiment": "small"}
    with ProgressBar() as progress:
        result = run_sweep(resolve(keys), progress)
    print(result)
