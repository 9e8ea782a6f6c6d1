"""Result files: what they record of their making, and how they are written and opened."""

__lazy_modules__ = ["psutil", "xarray"]

import json
import os
import platform
import secrets
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from numbers import Integral
from pathlib import Path, PurePath
from typing import Any

import psutil
import xarray as xr

from geopool.errors import GeopoolError, InputError

FORMAT_VERSION = 2

MAX_NAME = 240
"""The most bytes in a file's name, which leaves room to name its checkpoint after it."""

CODE = "the code of a rule or model"
"""The entry in a sweep's identity that changes with users' code, and also with some keys."""

USUAL_PROBLEM = frozenset(
    {"agents", "bias", "camp_width", "chances", "flips_per_round", "hypotheses", "misread"}
    | {"rounds", "threshold", "truth"}
)
"""Keys that set the problem in any model, so that cells compete only where they are equal."""

_PACKAGES = ("geopool", "jax", "jaxlib", "numpy", "optax", "scipy", "xarray", "netCDF4")
_ABANDONED_SECONDS = 86_400
_unfinished: set[Path] = set()


class OccupiedError(InputError):
    """The file to be written holds something that may not be replaced unasked."""


def provenance(kind: str, recipe: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of every result. `recipe` holds the keys that make it again."""
    return {
        "geopool_format": FORMAT_VERSION,
        "geopool_kind": kind,
        "config": json.dumps(recipe),
        "versions": _versions(),
        "precision": recipe["precision"],
    }


@cache
def _versions() -> str:
    return json.dumps({"python": platform.python_version()} | {x: version(x) for x in _PACKAGES})


@contextmanager
def reporting_failure(path: str | Path) -> Iterator[None]:
    """Report a failure to write `path`, such as a full disk, in one line."""
    try:
        yield
    except OSError as error:
        raise GeopoolError(f"cannot write {path}: {error.strerror or error}") from None
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        raise GeopoolError(f"cannot write {path}: is the disk or quota full? ({error})") from None


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    prefix = f".geopool-{_short(target.name)}-"
    writer = f"{_short(platform.node())}-{os.getpid()}-{secrets.token_hex(3)}"
    beside = target.with_name(f"{prefix}{writer}.part{target.suffix}")
    with reporting_failure(path):
        _refuse_special(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        for left in target.parent.glob(f"{prefix}*.part*"):
            _remove_if_abandoned(left)
        _unfinished.add(beside)
        try:
            yield beside
            with beside.open("rb") as file:
                os.fsync(file.fileno())
            beside.replace(target)
        finally:
            beside.unlink(missing_ok=True)
            _unfinished.discard(beside)


def remove_unfinished() -> None:
    """Remove the files that `replacing` has under way, before the process is cut short."""
    for path in list(_unfinished):
        path.unlink(missing_ok=True)


def open_result(result: str | Path | xr.Dataset) -> xr.Dataset:
    """A finished result, opened without loading its data."""
    if isinstance(result, xr.Dataset):
        name, ds = "that dataset", result
    else:
        name, path = str(result), Path(result).expanduser()
        try:
            # In the mode "r", xarray would reuse any open file that once had this name. netCDF
            # takes "rs" to mean the same.
            ds = xr.open_dataset(path, engine="netcdf4", mode="rs")
        except (OSError, ValueError) as error:
            raise InputError(_why_unopened(path, error)) from None
    found = ds.attrs.get("geopool_format")
    if isinstance(found, Integral) and found <= FORMAT_VERSION:
        if found == 1 and "problem" not in ds.attrs:
            ds = ds.copy() if ds is result else ds
            ds.attrs["problem"] = _problem_in_format_1(ds)
        return ds
    if ds is not result:
        ds.close()
    if isinstance(found, Integral):
        raise InputError(f"{name} needs a newer geopool")
    raise InputError(f"{name} is not a geopool result. It holds: {_few(ds.data_vars) or 'nothing'}")


def checkpoint_folder(path: str | Path) -> Path:
    """Where the finished parts of an unfinished result are kept."""
    return Path(f"{Path(path).expanduser()}.checkpoint")


def check_writable(path: str | Path) -> None:
    """Before any work, refuse a path that cannot be written. Nothing is left behind."""
    if len(os.fsencode(Path(path).name)) > MAX_NAME:
        raise InputError(f"out has a file name of more than {MAX_NAME} bytes")
    try:
        _refuse_special(path)
        target = Path(path).resolve()
        if target.suffix.startswith(".nc") and not suits_netcdf(target):
            raise InputError(f"cannot write out={path}: netCDF allows no backslash in a path")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write out={path}: the file is read-only")
        tempfile.TemporaryFile(dir=nearest_folder(target)).close()
    except OSError as error:
        raise InputError(f"cannot write out={path}: {error.strerror}") from None


def nearest_folder(path: Path) -> Path:
    """The folder that a file would lie in, or else the nearest above it that exists."""
    return next(parent for parent in path.resolve().parents if parent.exists())


def suits_netcdf(path: PurePath) -> bool:
    """Whether netCDF, which takes any backslash for a separator, would find an absolute path."""
    return not any("\\" in name for name in path.parts[1:])


def check_destination(path: str | Path, recipe: Mapping[str, Any], overwrite: bool) -> None:
    """Before any work, refuse a path that cannot be written or that holds a different result."""
    check_writable(path)
    if overwrite or not Path(path).exists():
        return
    with open_occupant(path) as old:
        found = json.loads(old.attrs["config"])
    if changed := differences(found, json.loads(json.dumps(recipe))):
        raise occupied(path, f"a different result ({changed})")


def open_occupant(path: str | Path) -> xr.Dataset:
    """The result that lies where another is to be written. Any other file there is refused."""
    try:
        return open_result(path)
    except InputError:
        raise occupied(path, "a file that is not a readable result") from None


def occupied(path: str | Path, what: str) -> OccupiedError:
    """The error for an `out` that holds something else."""
    return OccupiedError(f"out={path} holds {what}: choose another out, or set overwrite=true")


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """A phrase that names the first few keys that differ, or nothing if none does."""
    names = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    if len(names) > 1 and CODE in names:
        names.remove(CODE)
    return f"it differs in {_few(names)}" if names else ""


def _problem_in_format_1(ds: xr.Dataset) -> str:
    """The keys that set the problem, which format 1 did not record."""
    return " ".join(x for x in map(str, ds.coords) if x in USUAL_PROBLEM or x.endswith("_misread"))


def _why_unopened(path: Path, error: Exception) -> str:
    with suppress(OSError):
        if path.is_dir() and path.suffix == ".checkpoint":
            return f"{path} is the checkpoint of an unfinished result: see geopool status"
        if path.is_dir():
            results = _few(sorted(found.name for found in path.glob("*.nc")))
            return f"{path} is a folder, not a result" + f". It holds: {results}" * bool(results)
        if not path.exists() and checkpoint_folder(path).is_dir():
            return f"{path} is not finished: see geopool status"
        with path.open("rb") as file:
            if not file.read(4).startswith((b"\x89HDF", b"CDF")):
                return f"{path} is not a geopool result (it is not a netCDF file)"
    return f"cannot open {path}: {getattr(error, 'strerror', None) or str(error).splitlines()[0]}"


def _few(names: Iterable[Any]) -> str:
    names = list(map(str, names))
    return ", ".join(names[:4] + ["…"] * (len(names) > 4))


def _refuse_special(path: str | Path) -> None:
    if str(path).endswith("/") or (Path(path).exists() and not Path(path).is_file()):
        raise InputError(f"cannot write out={path}: it must name a file, not a folder or device")


def _remove_if_abandoned(part: Path) -> None:
    """Remove what a killed writer left. Of another machine's writer, only the age can be told."""
    with suppress(OSError, ValueError):
        host, pid = part.name.split("-")[2:4]
        dead = host == _short(platform.node()) and not psutil.pid_exists(int(pid))
        if dead or time.time() - part.stat().st_mtime > _ABANDONED_SECONDS:
            part.unlink()


def _short(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"
