"""Experiments: sets of keys in YAML, shipped with geopool or written by its users."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from geopool.errors import InputError, unknown


def shipped(group: str = "experiment") -> list[str]:
    """The names in one of the packaged Hydra config groups."""
    files = (resources.files("geopool.conf") / group).iterdir()
    return sorted(Path(file.name).stem for file in files if file.name.endswith(".yaml"))


def load(name: str | Path, group: str = "experiment") -> dict[str, Any]:
    """The keys of a shipped member of a config group, or of a user's own YAML file."""
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return _read(Path(name))
    if name not in shipped(group):
        raise unknown(group, name, [*shipped(group), "FILE.yaml"])

    from hydra import compose, initialize_config_module  # noqa: PLC0415 (slow to import)
    from omegaconf import OmegaConf  # noqa: PLC0415

    with initialize_config_module("geopool.conf", version_base=None):
        config = compose(overrides=[f"+{group}={name}"])
    return dict(OmegaConf.to_container(config[group]))  # type: ignore[arg-type]


def with_experiment(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given keys over those of the experiment that they name, if they name one."""
    keys = dict(given)
    name = keys.pop("experiment", None)
    if name is None:
        return keys
    if not isinstance(name, str | Path):
        raise InputError(f"experiment must be one name or file, not {name}")
    own = load(name)
    # A user's file may build on a shipped experiment.
    if (base := own.pop("experiment", None)) is not None:
        name, own = base, load(str(base)) | own
    return own | keys | {"experiment": Path(name).stem}


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, as a shell does: to YAML, 010 is 8 and 1:30 is 90."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [name.value for name, _ in node.value]
        for name, _ in node.value:
            if names.count(name.value) > 1:
                raise yaml.MarkedYAMLError(
                    None, None, f"{name.value} is set twice", name.start_mark
                )
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, Any]:
    try:
        keys = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{path}{where}: {cause}") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} must hold lines like `agents: 50`")
    return {name: None if value in ("", "~") else value for name, value in keys.items()}
