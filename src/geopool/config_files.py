"""YAML configs, put in order by Hydra's defaults list.

Hydra's `compose` is no use here. It needs the global instance that a user's own app holds, prefers
packaged configs to a user's, and reads 010 as 8 and 1:30 as 90. So Hydra is handed a repository
that does none of that, through its internals, which is why pyproject.toml pins its minor version.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import Overrides, _create_defaults_list
from hydra.core.default_element import ConfigDefault, GroupDefault, InputDefault, ResultDefault
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from geopool.errors import InputError, unknown

SHIPPED = Path(str(resources.files("geopool.conf")))

GROUPS = ("experiment", "cluster")
"""The shipped groups. Each also takes a file, and a config may choose from it in a plain line."""

SUFFIXES = (".yaml", ".yml")

_ROOT = "<root>"
_ROOT_CONFIG = SHIPPED / "config.yaml"
_DEFAULT_CLUSTER = SHIPPED / "cluster" / "cpu.yaml"


class Layer(NamedTuple):
    """One config's own keys."""

    path: Path
    keys: dict[str, Any]
    group: str
    """The group that it is from, if any."""

    @property
    def shipped(self) -> bool:
        """Whether it comes with geopool."""
        return self.path.is_relative_to(SHIPPED)


class Repository(ConfigRepository):
    """The configs beside a user's files, then in their config folders, and then the shipped."""

    def __init__(self, folders: Sequence[Path] = (), cluster: bool = False) -> None:
        self.sources = []
        self.folders = [*_own(folders), SHIPPED]
        self.cluster = cluster
        self.files: dict[str, Path] = {}
        """Files by a stand-in name, since Hydra would read a path as groups and packages."""
        self.configs: dict[str, ConfigResult] = {}
        self.keys: dict[str, dict[str, Any]] = {}

    def compose(
        self, file: Path | None, given: Mapping[str, Any]
    ) -> tuple[list[Layer], frozenset[str]]:
        """The configs in the order of merging, and the given names that turn out to be groups.

        A group that is given as None is deleted.
        """
        try:
            defaults, groups = self._compose(file or find("config", self.folders[:-1]), given)
        except MissingConfigException as error:
            group, _, name = (error.missing_cfg_file or "").rpartition("/")
            if group.partition("/")[0] in GROUPS and not self.group_exists(group):
                group, _, name = f"{group}/{name}".partition("/")  # The name is a path.
            options = self.get_group_options(group) + ["FILE.yaml"] * (group in GROUPS)
            raise unknown(group or "config", name, options) from None
        except InputError:
            raise
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            said = re.sub(r"<\d+>", lambda name: str(self.files[name[0]]), str(error))
            raise InputError(" ".join(said.split())) from None
        except RecursionError:
            raise InputError("the configs build on each other in a circle") from None
        layers = [self._layer(x) for x in defaults if x.config_path != _ROOT]
        if self.cluster:  # What the chosen one leaves out comes from the default.
            keys = {f"cluster.{name}": x for name, x in read(_DEFAULT_CLUSTER)[0].items()}
            layers.insert(0, Layer(_DEFAULT_CLUSTER, keys, "cluster"))
        return layers, groups

    def groups(self) -> list[str]:
        """The groups in the config folders and the shipped ones."""
        inner = (path for folder in self.folders for path in folder.iterdir())
        return sorted({path.name for path in inner if options_in(path)})

    def get_group_options(self, group_name: str, results_filter: Any = None) -> list[str]:  # noqa: ARG002
        """The names of a group's configs."""
        return sorted({name for folder in self._path() for name in options_in(folder / group_name)})

    def group_exists(self, config_path: str) -> bool:
        """Whether a folder of this name holds configs."""
        return bool(self.get_group_options(config_path))

    def config_exists(self, config_path: str) -> bool:
        """Whether there is such a config."""
        return self.load_config(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult | None:
        """A config's header and defaults list. Its keys are kept from OmegaConf, which is slow."""
        if config_path not in self.configs and (path := self._find(config_path)):
            keys, header = read(path)
            if not keys and path in self.files.values():
                raise InputError(f"{path} must hold lines like `agents: 50`")
            group = config_path.rpartition("/")[0]
            # Keys are flat, so a config needs no header to put them at the top.
            package = header or ("cluster" if group == "cluster" else "_global_")
            self.configs[config_path] = _config(self._defaults(path, group, keys), package)
            self.keys[config_path] = keys
        return self.configs.get(config_path)

    def _compose(
        self, file: Path | None, given: Mapping[str, Any]
    ) -> tuple[list[ResultDefault], frozenset[str]]:
        own: list[InputDefault] = [ConfigDefault(path=self._name(file))] if file else []
        choices = {name: self._choice(name, x) for name, x in given.items() if _is_choice(name, x)}
        # A user's file may list a shipped group itself, to say where its keys are merged.
        listed = _listed(self._expand(own, choices)[1])
        root = self._defaults(_ROOT_CONFIG, "", read(_ROOT_CONFIG)[0])
        entries = [x for x in root if getattr(x, "group", None) not in listed] + own
        while True:
            listed = _listed(self._expand(entries, choices)[1])
            # Any folder beside a user's file might hold YAML, so only a config folder adds groups.
            added = (
                name
                for name, choice in choices.items()
                if name not in listed and choice and any(options_in(x / name) for x in self.folders)
            )
            if (name := next(added, None)) is None:
                break
            entries.append(GroupDefault(group=name, value=None))
        chosen = {name: choice for name, choice in choices.items() if name in listed}
        defaults, overrides = self._expand(entries, chosen, complete=True)
        overrides.ensure_overrides_used()
        overrides.ensure_deletions_used()
        return defaults, frozenset(chosen)

    def _expand(
        self, entries: list[InputDefault], choices: Mapping[str, Any], complete: bool = False
    ) -> tuple[list[ResultDefault], Overrides]:
        """Hydra's defaults list for a root config with these entries."""
        self.configs[_ROOT] = _config(_with_self(entries), "_global_")
        kinds = {False: OverrideType.CHANGE, True: OverrideType.DEL}
        words = [
            Override(kinds[x is None], name, ValueType.ELEMENT, x) for name, x in choices.items()
        ]
        overrides = Overrides(self, words)
        return _create_defaults_list(self, _ROOT, overrides, False, not complete)[0], overrides

    def _defaults(self, path: Path, group: str, keys: dict[str, Any]) -> list[InputDefault]:
        """Take the defaults list out of a config's keys, with lines like `experiment: figure6`."""
        items = keys.pop("defaults", None) or []
        if not isinstance(items, list):
            raise InputError(f"{path}: defaults must be a list, like [base, _self_]")
        try:
            entries = self._create_defaults_list(str(path), OmegaConf.create(items))
        except (ValueError, OmegaConfBaseException):
            raise InputError(f"{path}: write each of the defaults as NAME or GROUP: NAME") from None
        for entry in entries:
            if isinstance(entry, GroupDefault):
                unwanted = path == _ROOT_CONFIG and entry.group == "cluster" and not self.cluster
                choice = None if unwanted else entry.value
                entry.value = self._choice(str(entry.group).lstrip("/"), choice)
        for name in GROUPS:
            if name not in keys or (name == "cluster" and isinstance(keys[name], dict)):
                continue
            if any(str(getattr(x, "group", "")).lstrip("/") == name for x in entries):
                raise InputError(f"{path}: {name} is set twice")
            if name == group and keys[name] == path.stem:  # It builds on its shipped namesake.
                keys[name] = find(f"{name}/{path.stem}", [SHIPPED]) or path
            if (choice := self._choice(name, keys.pop(name))) is None:
                continue
            if name == group:
                entries.insert(0, ConfigDefault(path=choice))
            elif name == "experiment" and choice in self.files:
                entries.insert(0, ConfigDefault(path=f"/{choice}"))
            else:
                entries.append(GroupDefault(group=f"/{name}", value=choice, override=True))
        return _with_self(entries)

    def _choice(self, group: str, given: Any) -> Any:
        if given is None or (isinstance(given, str) and given in ("null", "", "~")):
            return None
        if group not in GROUPS:
            return [str(x) for x in given] if isinstance(given, list) else given
        if not isinstance(given, str | Path):
            raise InputError(f"{group} must be one name or file, not {given}")
        return self._name(Path(given)) if str(given).lower().endswith(SUFFIXES) else str(given)

    def _name(self, file: Path) -> str:
        name = next((name for name, x in self.files.items() if x == file), f"<{len(self.files)}>")
        self.files[name] = file
        return name

    def _path(self) -> list[Path]:
        beside = (file.parent for file in self.files.values() if not file.is_relative_to(SHIPPED))
        return [*_own(beside), *self.folders]

    def _find(self, config_path: str) -> Path | None:
        return self.files.get(config_path.rpartition("/")[2]) or find(config_path, self._path())

    def _layer(self, default: ResultDefault) -> Layer:
        name = str(default.config_path)
        path, keys = self._find(name), dict(self.keys[name])
        assert path is not None
        if default.package:
            keys = {f"{default.package}.{key}": value for key, value in keys.items()}
        for key, value in keys.pop("cluster", {}).items():
            if keys.setdefault(f"cluster.{key}", value) is not value:
                raise InputError(f"{path}: cluster.{key} is set twice")
        # A resource that is left blank keeps its default.
        blank = [key for key in keys if key.startswith("cluster.") and keys[key] in (None, "", "~")]
        kept = {key: value for key, value in keys.items() if key not in blank}
        return Layer(path, kept, name.rpartition("/")[0])


def find(name: str, folders: Sequence[Path]) -> Path | None:
    """The first config of this name in these folders."""
    endings = [""] if name.lower().endswith(SUFFIXES) else SUFFIXES
    paths = (folder / f"{name}{ending}" for folder in folders for ending in endings)
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def read(path: Path) -> tuple[dict[str, Any], str | None]:
    """A file's keys, and the package that its header names."""
    try:
        data = path.read_bytes()
        keys = yaml.load(data, _Loader) or {}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{path}{where}: {cause}") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} must hold lines like `agents: 50`")
    lines = data.decode(yaml.reader.Reader(data).encoding).lstrip("\ufeff").splitlines()
    top = takewhile(lambda line: not line.strip() or line.lstrip().startswith("#"), lines)
    header = ConfigSource._get_header_dict("\n".join(line for line in top if "@package" in line))
    return {name: None if x in ("", "~") else x for name, x in keys.items()}, header["package"]


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, as a shell does: to YAML, 010 is 8 and 1:30 is 90."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        counts = Counter(str(name.value) for name, _ in node.value)
        for name, _ in node.value:
            if counts[str(name.value)] > 1:
                raise yaml.MarkedYAMLError(
                    None, None, f"{name.value} is set twice", name.start_mark
                )
        return super().construct_mapping(node, deep)


def options_in(folder: Path) -> list[str]:
    """The names of the configs in a folder, if it is one."""
    try:
        return [path.stem for path in folder.iterdir() if path.suffix in SUFFIXES]
    except OSError:
        return []


def _own(folders: Iterable[Path]) -> list[Path]:
    """The folders but for the shipped one, which a checkout's `conf` is."""
    return [folder for folder in folders if folder.resolve() != SHIPPED.resolve()]


def _is_choice(name: str, given: Any) -> bool:
    """Whether a value could name a group's option, should its key be a group."""
    if isinstance(given, list):
        return name in GROUPS or all(isinstance(x, str) for x in given)
    return name in GROUPS or given is None or isinstance(given, str)


def _listed(overrides: Overrides) -> set[str]:
    """The groups that a defaults list has met."""
    uses: dict[str, Any] = overrides.override_metadata | overrides.deletions
    return {*overrides.known_choices, *(name for name, use in uses.items() if use.used)}


def _with_self(entries: list[InputDefault]) -> list[InputDefault]:
    """A defaults list that says where its own config comes: last, unless it says otherwise."""
    return (
        entries if any(x.is_self() for x in entries) else [*entries, ConfigDefault(path="_self_")]
    )


def _config(defaults: list[InputDefault], package: str) -> ConfigResult:
    return ConfigResult("geopool", "", OmegaConf.create(), {"package": package}, defaults)
