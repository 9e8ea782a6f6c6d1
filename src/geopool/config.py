"""What a user asks for: a command line or a call, over the configs that it names, as flat keys.

Hydra and OmegaConf are slow to import, so each is loaded only once a list, a config, a multirun or
an interpolation needs it.
"""

__lazy_modules__ = [
    "geopool.config_files",
    "hydra.core.override_parser.overrides_parser",
    "hydra.core.utils",
    "hydra.errors",
    "omegaconf",
    "yaml",
]

import argparse
import hashlib
import itertools
import json
import math
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import OmegaConf, errors

from geopool.config_files import Repository, find
from geopool.errors import InputError, unknown

MAX_MULTIRUN = 1000

VERBATIM = ("cluster.setup",)
"""Keys that hold shell code, in which `${HOME}` is the shell's."""

_OVERRIDE = re.compile(r"(~|\+{0,2})([A-Za-z_][\w./-]*)(?:=(.*))?", re.DOTALL)
_MISSING = "???"


class Request(NamedTuple):
    """The keys of one sweep or search, and where they came from."""

    keys: dict[str, Any]
    """Text, lists, dicts or the caller's own objects. A `Key` reads each."""
    typed: frozenset[str] = frozenset()
    """The keys that the user set, here or in their own files, and not by a shipped config."""
    overridden: frozenset[str] = frozenset()
    """The keys that were set or deleted on the command line or in Python."""
    name: str | None = None
    """The stem of the user's file, or else the experiment's name."""
    experiment: str | None = None
    """The shipped experiment that it builds on, or else `name`."""
    suffix: str = ""
    """What a multirun adds to the result's name."""


Defaults = Callable[[Request], Mapping[str, Any]]
"""Gives every key's value for a request, so that `${seed}` works where no config sets `seed`."""


def from_python(keys: Mapping[str, Any], defaults: Defaults | None = None) -> Request:
    """A call's keys, over those of its `experiment`. Only a config's values are interpolated."""
    given = {name: _plain(value) for name, value in keys.items()}
    return interpolate(_compose(given, {}), defaults, literal=given)


def from_words(
    words: Sequence[str], cluster: bool = False, defaults: Defaults | None = None
) -> list[Request]:
    """A command line's request, or with --multirun several. `cluster` adds that group's keys."""
    composed = compose_words(words, cluster)
    requests = [interpolate(request, defaults) for request in composed]
    if all(_interpolates(request.keys.get("out")) for request in composed):
        outs = {str(request.keys["out"]) for request in requests}
        if len(outs) == len(requests):
            return [request._replace(suffix="") for request in requests]
    return requests


def shipped(group: str = "experiment") -> list[str]:
    """The names in one of the packaged config groups."""
    files = (resources.files("geopool.conf") / group).iterdir()
    return sorted(Path(file.name).stem for file in files if file.name.endswith(".yaml"))


# The command line


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_options(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Hydra's options, and the other words."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--multirun", "-m", action="store_true")
    folder = ("--config-dir", "-cd", "--config-path", "-cp")
    parser.add_argument(*folder, action="append", type=Path, default=[])
    parser.add_argument("--config-name", "-cn", action="append", default=[])
    parser.add_argument("--cfg", "-c", choices=["job"])
    parser.add_argument("--resolve", action="store_true")
    options, rest = parser.parse_known_args(words)
    if options.resolve and not options.cfg:
        raise InputError("--resolve goes with --cfg job")
    for path in options.config_dir:
        if not path.is_dir():
            raise InputError(f"--config-dir {path} is not a folder")
    return options, rest


def parse_words(words: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The bare words, and the `key=value` pairs.

    A list is read by Hydra's grammar. Any other value stays text for its key to read, so a path
    needs no second layer of quotes.
    """
    bare, keys = [], {}
    for word in words:
        found = _OVERRIDE.fullmatch(word)
        if found and found[1] != "~" and found[3] is not None and not _is_path(word, found[2]):
            name, value = found[2], found[3]
            if name in keys:
                raise InputError(f"{name} is given twice")
            keys[name] = _parse_list(word, name) if value.startswith("[") else value
        elif word.startswith("-"):
            raise InputError(f"unknown option {word}: write keys as key=value")
        else:
            bare.append(word)
    return bare, keys


def compose_words(words: Sequence[str], cluster: bool = False) -> list[Request]:
    """A command line's requests, with their interpolations left as they were written."""
    options, rest = parse_options(words)
    folders = options.config_dir
    choices = [_alternatives(word, folders) if options.multirun else [word] for word in rest]
    if math.prod(map(len, choices)) > MAX_MULTIRUN:
        raise InputError(
            f"--multirun makes more than {MAX_MULTIRUN:,} sweeps: "
            "write a list like c=[0,0.5,1] to make a key a dimension of one sweep"
        )
    named = [_find_config(name, folders) for name in options.config_name]
    requests = []
    for chosen in itertools.product(*choices):
        bare, given = parse_words(chosen)
        files, deleted = list(named), {}
        for word in bare:
            if _is_file(word):
                files.append(Path(word))
            elif (found := _OVERRIDE.fullmatch(word)) and found[1] == "~":
                if found[2] in given or found[2] in deleted:
                    raise InputError(f"{found[2]} is given twice")
                deleted[found[2]] = found[3]
            else:
                raise InputError(f"cannot read {word!r}: write key=value, with no spaces in a list")
        swept = [word for word, among in zip(chosen, choices, strict=True) if len(among) > 1]
        request = _compose(given, deleted, files, folders, cluster)
        requests.append(request._replace(suffix=_suffix(swept)))
    return requests


def _is_file(given: Any) -> bool:
    return isinstance(given, str | Path) and str(given).lower().endswith((".yaml", ".yml"))


def _is_path(word: str, name: str) -> bool:
    """Whether a word like `outputs/a_seed=1.nc` is a file, and not a nested group's choice."""
    return bool({"/", "-"} & set(name)) and (bool(Path(word).suffix) or Path(word).exists())


def _parse_list(word: str, name: str) -> list[Any]:
    override = _parse_override(word)
    value = override and override.value()
    if override is None:  # Hydra wants quotes around é, = and parentheses, and YAML does not.
        with suppress(yaml.YAMLError):
            value = yaml.load(word.partition("=")[2], yaml.BaseLoader)
    if not isinstance(value, list):
        raise InputError(f"cannot read {word}: write a list like {name}=[0,0.5] or ['a b.csv']")
    return value


def _parse_override(word: str) -> Any:
    try:
        return OverridesParser.create().parse_override(word)
    except HydraException:
        return None


def _find_config(name: str, folders: Sequence[Path]) -> Path:
    if path := find(name, folders or [Path()]):
        return path
    where = ", ".join(map(str, folders)) or "this folder: give its folder with --config-dir"
    raise InputError(f"--config-name {name} is not in {where}")


# Multirun


def _alternatives(word: str, folders: Sequence[Path]) -> list[str]:
    """The words for `a=1,2`, `a=choice(1,2)`, `a=range(1,3)` or `group=glob(*)`."""
    override = _parse_override(word)  # None for a path that Hydra would want quoted.
    if override is None or not override.is_sweep_override() or override.is_delete():
        return [word]
    name, override.config_loader = override.key_or_group, Repository(folders)
    if not override.is_discrete_sweep():
        raise InputError(f"--multirun cannot list the values of {word}: write {name}=1,2,3")
    if name == "out":
        raise InputError("out takes one name, to which --multirun adds the values that differ")
    values = itertools.islice(override.sweep_iterator(), MAX_MULTIRUN + 1)
    words = [f"{name}={as_text(value)}" for value in values]
    if not words or len(set(words)) < len(words):
        raise InputError(f"{word} must list at least one value, and none twice")
    return words


def as_text(value: Any) -> str:
    """A value as it would be typed by itself."""
    if isinstance(value, list):
        items = (x.with_quotes() if hasattr(x, "with_quotes") else as_text(x) for x in value)
        return f"[{','.join(items)}]"
    if isinstance(value, float):
        return f"{value:.15g}"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(getattr(value, "text", value))


def _suffix(swept: Sequence[str]) -> str:
    """The swept values, safe in a file's name. If that loses anything, a digest makes up for it."""
    exact = "".join(f"_{word}" for word in swept)
    safe = re.sub(r"[^a-z0-9_.=+-]", "-", exact.lower())[:80]
    digest = hashlib.sha256(json.dumps(exact).encode()).hexdigest()
    return safe if safe == exact else f"{safe}_{digest[:8]}"


# Composition


def _compose(
    given: Mapping[str, Any],
    deleted: Mapping[str, str | None],
    files: Sequence[Path] = (),
    folders: Sequence[Path] = (),
    cluster: bool = False,
) -> Request:
    """Keys over the configs that they choose, less those that are deleted."""
    given = {name: x for name, x in given.items() if name != "experiment" or x is not None}
    if _is_file(given.get("experiment")):
        files = [*files, Path(given.pop("experiment"))]
    if len(files) > 1:
        raise InputError(
            f"give one config, not {files[0]} and {files[1]}: one may build on another"
        )
    base, groups = Request({}), frozenset[str]()
    if files or folders or cluster or given.keys() & {"experiment", "cluster"}:
        choices = given | dict.fromkeys(deleted.keys() - {"cluster"})
        base, groups = _merge(files[0] if files else None, choices, folders, cluster)
    own = {name: value for name, value in given.items() if name not in groups}
    keys = base.keys | own
    for name, value in deleted.items():
        if name not in groups:
            _delete(keys, name, value)
    for name, value in keys.items():
        if name.startswith("cluster.") and not cluster:
            raise InputError(f"{name} is for geopool submit: to run here, drop it with ~cluster")
        if name not in own and value == _MISSING:
            raise InputError(f"{name} needs a value: give {name}=...")
    typed = frozenset(base.typed.union(own) & keys.keys())
    gone = base.keys.keys() - keys.keys()
    return base._replace(keys=keys, typed=typed, overridden=base.overridden.union(own, gone))


def _merge(
    file: Path | None, choices: Mapping[str, Any], folders: Sequence[Path], cluster: bool
) -> tuple[Request, frozenset[str]]:
    """What the configs ask for, and which of the choices were groups."""
    if "cluster" in choices and not cluster:
        raise InputError("cluster is for geopool submit")
    layers, groups = Repository(folders, cluster).compose(file, choices)
    for group in (name for name in groups if isinstance(choices[name], list)):
        each = [key for layer in layers if layer.group == group for key in layer.keys]
        for key in (key for key in each if each.count(key) > 1):
            raise InputError(
                f"a list merges the configs of {group}, and two of them set {key}: "
                f"to run each, write --multirun {group}={','.join(choices[group])}"
            )
    # A table is one value, so a later config replaces it whole, where OmegaConf would merge it.
    keys = {name: value for layer in layers for name, value in layer.keys.items()}
    source = {name: layer for layer in layers for name in layer.keys}
    experiments = [layer for layer in layers if layer.group == "experiment"]
    name = file.stem if file else experiments[-1].path.stem if experiments else None
    base = next((layer.path.stem for layer in reversed(experiments) if layer.shipped), name)
    typed = frozenset(key for key, layer in source.items() if not layer.shipped)
    # The experiment that names the result does not change it, but any other choice does.
    changing = groups - {"cluster"} - ({"experiment"} if file is None else set())
    overridden = frozenset(key for key, layer in source.items() if layer.group in changing)
    return Request(keys, typed, overridden, name, base), groups


def _delete(keys: dict[str, Any], name: str, expected: str | None) -> None:
    names = [key for key in keys if key == name or key.startswith(f"{name}.")]
    if not keys:
        raise InputError(f"cannot delete {name}: no config sets it")
    if not names:
        raise unknown("key to delete", name, keys)
    if expected is not None and as_text(keys.get(name)) != expected:
        raise InputError(f"cannot delete {name}={expected}: it is {as_text(keys.get(name))}")
    for key in names:
        del keys[key]


# Interpolation


def interpolate(
    request: Request, defaults: Defaults | None = None, literal: Collection[str] = ()
) -> Request:
    """A request with each `${...}` filled in, except in the `literal` keys."""
    fixed = {*literal, *VERBATIM}
    open_ = {name: x for name, x in request.keys.items() if name not in fixed and _interpolates(x)}
    if not open_:
        return request

    if not OmegaConf.has_resolver("now"):
        setup_globals()
    written = set(re.findall(r"[\w-]+", str(open_)))
    known = {name: value for name, value in request.keys.items() if name not in open_}
    filled: dict[str, Any] = {}

    def fill(values: Mapping[str, Any]) -> None:
        config = OmegaConf.create(flags={"allow_objects": True})
        # OmegaConf is slow on a long list, so it gets only the keys that may be referred to.
        near = {name: escape(x) for name, x in values.items() if name.split(".")[-1] in written}
        for name, value in (near | open_).items():
            OmegaConf.update(config, name, value)
        for name in open_:
            filled[name] = _plain(OmegaConf.select(config, name, throw_on_missing=True))

    try:
        try:
            fill({"experiment": request.name} | known)
        except errors.InterpolationKeyError:
            if defaults is None:
                raise
            rest = {name: x for name, x in (known | filled).items() if "." not in name}
            so_far = request._replace(keys=rest, typed=request.typed.intersection(rest))
            fill({**defaults(so_far), "experiment": request.name} | known)
    except errors.OmegaConfBaseException as error:
        raise _unfilled(error) from None
    return request._replace(keys=request.keys | filled)


def _unfilled(error: Any) -> InputError:
    return InputError(f"cannot fill in {error.full_key}: {str(error).splitlines()[0]}")


def escape(value: Any) -> Any:
    r"""A value as a config must write it for `${` to stay text.

    >>> print(escape("a_${b}.csv"))
    a_\${b}.csv
    """
    return _map(value, lambda x: re.sub(r"(\\*)\$\{", r"\1\1\\${", x) if isinstance(x, str) else x)


def _interpolates(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_interpolates, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "${" in value


def _plain(value: Any) -> Any:
    """A value with OmegaConf's lists and dicts as Python's, resolved in their own config."""
    if (omegaconf := sys.modules.get("omegaconf")) is None:
        return value

    def convert(item: Any) -> Any:
        if not isinstance(item, omegaconf.Container):
            return item
        try:
            return omegaconf.OmegaConf.to_container(item, resolve=True, throw_on_missing=True)
        except omegaconf.errors.OmegaConfBaseException as error:
            raise _unfilled(error) from None

    return _map(value, convert)


def _map(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {name: _map(item, change) for name, item in value.items()}
    return [_map(item, change) for item in value] if type(value) is list else change(value)
