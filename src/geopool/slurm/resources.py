"""What to ask Slurm for: the Hydra config group `cluster`, and the keys that override it."""

import math
import re
from collections.abc import Mapping
from typing import Any

from geopool.errors import InputError, unknown
from geopool.keys import Key, Number, list_of, text

MAX_TASKS = 1000
"""Slurm limits an array to 1,001 tasks by default."""

_MANAGED = ("array", "comment", "dependency", "error", "output", "signal", "wrap", "chdir")
_ONE_PROCESS = ("nodes", "ntasks", "ntasks-per-node")
_HAVE_KEYS = {name: name for name in ("partition", "account", "qos", "constraint", "time")} | {
    "cpus-per-task": "cpus",
    "job-name": "name",
    "mem": "memory",
}


def _line(given: Any) -> str:
    """Text that cannot end its line of the job script."""
    value = text(given)
    if not value or not value.isprintable():
        raise ValueError(f"must be one line of text, not {value!r}")
    return value


def _minutes(given: Any) -> int:
    written = text(given).strip().lower()
    minutes = 0.0
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(m|min|h|d|)", written):
        minutes = float(found[1]) * {"h": 60, "d": 1440}.get(found[2], 1)
    elif found := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", written):
        days, hours, whole, seconds = (int(part or 0) for part in found.groups())
        minutes = (days * 24 + hours) * 60 + whole + seconds / 60
    if not 0 < minutes < 1e7:
        raise ValueError(f"must be like 90m, 2h, 3d or 1-12:00:00, not {given}")
    return math.ceil(minutes)


def _megabytes(given: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])I?B?", text(given).strip().upper())
    if not found or not float(found[1]):
        raise ValueError(f"must be like 500M or 16G, not {given}")
    return math.ceil(float(found[1]) * 1024 ** "MGT".index(found[2]))


def _option(given: Any) -> tuple[str, str | bool]:
    name, equals, value = _line(given).removeprefix("--").partition("=")
    if not re.fullmatch(r"[a-z][a-z-]+", name):
        raise ValueError(f"must be long options of sbatch, like mail-type=END, not {given}")
    if name in (*_MANAGED, *_ONE_PROCESS):
        raise ValueError(f"cannot set {name}, which geopool sets itself")
    if name in _HAVE_KEYS:
        raise ValueError(f"cannot set {name}: write cluster.{_HAVE_KEYS[name]}=...")
    name = "clusters" if name == "cluster" else name  # sbatch takes either.
    if name in ("clusters", "gres") and not value:
        raise ValueError(f"needs a value for {name}")
    return name, value if equals else True


def _key(name: str, default: Any, parse: Any, about: str) -> Key:
    return Key(f"cluster.{name}", default, parse, about, "setting")


KEYS = (
    _key("tasks", None, Number(1, MAX_TASKS, whole=True), "tasks in the job array"),
    _key("max_running", None, Number(1, MAX_TASKS, whole=True), "the most tasks that run at once"),
    _key("cpus", None, Number(1, 10_000, whole=True), "cores for each task"),
    _key("gpus", None, Number(0, 1000, whole=True), "GPUs for each task"),
    _key("gpu_type", None, _line, "the kind of GPU, such as a100"),
    _key("memory", None, _megabytes, "memory for each task, such as 16G"),
    _key("time", None, _minutes, "how long a task runs before it requeues, such as 2h"),
    _key("requeues", 100, Number(0, 10_000, whole=True), "how often a task may run out of time"),
    _key("partition", None, _line, "the partition"),
    _key("account", None, _line, "the account to charge"),
    _key("qos", None, _line, "the quality of service"),
    _key("constraint", None, _line, "features that a node must have"),
    _key("name", None, _line, "the jobs' name; unset is the result's"),
    _key("setup", None, list_of(text), "shell lines to run first, such as 'umask 002'"),
    _key(
        "options",
        None,
        list_of(_option),
        "more options of sbatch, such as \"['mail-type=END','nice']\"",
    ),
)


def split_resources(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The resources by their short names, and the keys that are not about resources."""
    own = {name: value for name, value in given.items() if name.partition(".")[0] == "cluster"}
    rest = {name: value for name, value in given.items() if name not in own}
    for name in own.keys() - {key.name for key in KEYS}:
        raise unknown("key", name, [key.name for key in KEYS])
    resources = {key.name.removeprefix("cluster."): key.read(own.get(key.name)) for key in KEYS}
    for name in ("tasks", "cpus", "gpus", "time"):
        if resources[name] is None:
            raise InputError(f"cluster.{name} needs a value")
    if resources["gpu_type"] and not resources["gpus"]:
        raise InputError("cluster.gpu_type needs cluster.gpus=1 or more")
    return resources, rest
