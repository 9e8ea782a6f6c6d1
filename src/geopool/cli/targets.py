"""The results that `status`, `cancel` and `merge` are told to act on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geopool.cli.arguments import parse_words
from geopool.errors import InputError, unknown
from geopool.keys import Key
from geopool.results import checkpoint_folder


def read_targets(
    words: Sequence[str], keys: Sequence[Key] = ()
) -> tuple[list[Path], dict[str, Any]]:
    """The results that are named, as FILE.nc, out=FILE.nc or their checkpoints, and the keys."""
    # A result of --multirun has = in its name, and is no key.
    named = [word for word in words if _is_result(word) and not word.startswith("out=")]
    bare, given = parse_words([word for word in words if word not in named])
    names = [*named, *bare, *([str(given.pop("out"))] if "out" in given else [])]
    for name in given.keys() - {key.name for key in keys}:
        raise unknown("key", name, ["out", *(key.name for key in keys)])
    if not all(names):
        raise InputError("name a result, such as outputs/figure5.nc")
    paths = [Path(name.rstrip("/").removesuffix(".checkpoint")).expanduser() for name in names]
    for path in paths:
        try:
            checkpoint_folder(path).exists()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
    return list(dict.fromkeys(paths)), {key.name: key.read(given.get(key.name)) for key in keys}


def _is_result(word: str) -> bool:
    return word.rstrip("/").removesuffix(".checkpoint").lower().endswith((".nc", ".nc4"))
