"""A result's file and its checkpoint: what they hold of a study, and making one from the other."""

__lazy_modules__ = ["geopool.sweeps.assemble", "xarray"]

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geopool.errors import GeopoolError, InputError
from geopool.results import (
    OccupiedError,
    check_writable,
    differences,
    occupied,
    open_occupant,
    open_result,
    replacing,
)
from geopool.sweeps import format1
from geopool.sweeps.assemble import so_far_as_result
from geopool.sweeps.checkpoint import Checkpoint, DamagedError
from geopool.sweeps.design import POINT
from geopool.sweeps.holdings import Shelf
from geopool.sweeps.manifest import WHOLE, Manifest, Shard, fingerprint_of
from geopool.sweeps.sampling import SAMPLES, drawn_by
from geopool.sweeps.sequential import store_for
from geopool.sweeps.store import Store
from geopool.sweeps.stored import joint_attributes, log_shelves, manifest_of, result_shelves

LOAD_BYTES = 2**28
"""The size up to which a result in a file is handed over in memory, and the file closed."""

Write = Callable[[Store, Path, Callable[[], Mapping[str, Any]]], None]
"""Writes a store's result to a path, with the attributes that are known only at the end."""


class Destination:
    """What there is of a study at `out`. A result that it cannot build on is refused.

    The chunks of the shard `verify` are read through, and left out if damaged.
    """

    def __init__(self, out: Path, manifest: Manifest, verify: Shard | None = None) -> None:
        self.out = out
        self.manifest = manifest
        self.checkpoint = Checkpoint(out)
        self._result, earlier = earlier_result(out, manifest)
        self.finished = self._result is not None and is_whole(earlier, manifest)
        self._makers: list[Mapping[str, Any]] = []
        held: list[Shelf] = []
        if earlier and not self.finished and format1.is_usable(earlier, manifest):
            assert self._result is not None
            self._makers.append(self._result.attrs)
            held += result_shelves(self._result, earlier, format1.runs_in_view(earlier))
        else:
            self.close()
        since, self.notes = format1.log_shelves(self.checkpoint, manifest)
        """By log, what its process said of itself."""
        for path in self.checkpoint.logs(manifest.fingerprint, *manifest.absorbs):
            shelves, self.notes[path] = log_shelves(path, manifest.job, verify)
            since += shelves
        self.store = store_for(manifest, held, since)

    def close(self) -> None:
        """Let go of the earlier result."""
        if self._result is not None:
            self._result.close()

    def reread(self, verify: Shard | None = None) -> "Destination":
        """The destination as it is now."""
        self.close()
        return Destination(self.out, self.manifest, verify)

    def missing_shards(self) -> list[int]:
        """The shards that have work left. One that was dealt no work must still have been run."""
        shards = self.manifest.shards
        seen = {note.get("shard") for note in self.notes.values()}
        idle = (n for n in range(self.store.units + 1, shards + 1) if f"{n}/{shards}" not in seen)
        return sorted({*self.store.busy_shards(shards), *idle})

    def attributes(self, *more: Mapping[str, Any]) -> dict[str, str]:
        """The `joint_attributes` of each process that has a share in the result, and of `more`."""
        notes = sorted((x for x in self.notes.values() if "device" in x), key=lambda x: x["at"])
        return joint_attributes([*self._makers, *notes, *more])

    def begin(self, shards: int) -> None:
        """Make the checkpoint this study's, and discard any work that it was told to overwrite."""
        if self.manifest.discards:
            for path in {*self.checkpoint.folder.glob("*")} & self._discarded():
                path.unlink(missing_ok=True)
        self.checkpoint.begin(replace(self.manifest, shards=shards, discards=()))

    def publish(self, write: Write, *makers: Callable[[], Mapping[str, Any]]) -> None:
        """Write the result, unless something else has come to be at `out` in the meantime."""
        with replacing(self.out) as path:
            write(self.store, path, lambda: self.attributes(*(maker() for maker in makers)))
            self.close()
            if now := earlier_result(self.out, self.manifest)[0]:
                now.close()
        self.finished = True

    def clear(self) -> None:
        """Once the result is whole, remove the work that it holds, and then the folder if empty."""
        manifest, stored = self.manifest, stored_manifest(self.out)
        ours = stored is None or stored.fingerprint in (manifest.fingerprint, *manifest.absorbs)
        runs = manifest.runs
        # Another process may have begun on more runs, and have none to show yet.
        growing = ours and stored is not None and stored.runs > runs and not manifest.discards
        if growing or any(note["reach"] > runs for note in self.notes.values()):
            return
        logs = self.checkpoint.logs(manifest.fingerprint, *manifest.absorbs)
        own = [self.checkpoint.manifest_path, *self.checkpoint.folder.glob(".geopool-*.part")]
        earlier = format1.files(self.checkpoint, manifest.migrated)
        with suppress(OSError):
            for path in [*logs, *earlier, *self._discarded(), *own * ours]:
                path.unlink(missing_ok=True)
            self.checkpoint.folder.rmdir()

    def _discarded(self) -> set[Path]:
        discards = self.manifest.discards
        return {*self.checkpoint.logs(*discards), *format1.files(self.checkpoint, discards)}


def is_result_name(name: str) -> bool:
    """Whether a file's name ends as a result's does."""
    return name.lower().endswith((".nc", ".nc4"))


def result_path(out: str) -> Path:
    """The path that `out` names."""
    if not is_result_name(out):
        raise InputError(f"out must name a netCDF file, ending in .nc, not {out!r}")
    return Path(out).expanduser()


def handed_over(out: Path) -> xr.Dataset:
    """A finished result: in memory, or opened lazily if it is large."""
    result = open_result(out)
    if result.nbytes <= LOAD_BYTES:
        result.load().close()
    return result


def stored_manifest(out: Path) -> Manifest | None:
    """The manifest of the study that last began at `out`."""
    checkpoint = Checkpoint(out)
    return checkpoint.manifest() or format1.manifest(checkpoint)


def refuse_unreadable(out: Path) -> None:
    """Explain a checkpoint that holds files, and no manifest."""
    folder = Checkpoint(out).folder
    if (folder / "search").exists():
        raise GeopoolError(f"{out} is a search that geopool 0.1 began: give its command again")
    if any(folder.glob("[!.]*")):
        raise GeopoolError(f"{folder} is damaged: give its command again, or that of any shard")


def earlier_result(out: Path, manifest: Manifest) -> tuple[xr.Dataset | None, Manifest | None]:
    """The result at `out`, open, with its manifest if it is a sweep's. Anything else is refused."""
    if stamp(out) in ("", manifest.replaces):
        return None, None
    ds = open_occupant(out)
    try:
        return ds, _built_upon(out, ds, manifest)
    except OccupiedError:
        ds.close()
        raise


def is_whole(earlier: Manifest | None, manifest: Manifest) -> bool:
    """Whether a result that a study can build on is the study's whole result."""
    return earlier is None or (earlier.runs == manifest.runs and manifest.has_cells_of(earlier))


def fit(out: Path, manifest: Manifest, overwrite: bool, sharded: bool = False) -> Manifest:
    """The manifest, with what it takes over from an earlier study at `out`, or may overwrite."""
    checkpoint, stored = Checkpoint(out), stored_manifest(out)
    if stored and stored.fingerprint == manifest.fingerprint:
        manifest = replace(manifest, replaces=stored.replaces, absorbs=stored.absorbs)
        # Shards must agree on the units, whatever their devices.
        same_device = sharded or stored.attrs["platform"] == manifest.attrs["platform"]
        if (
            same_device
            and stored.runs == manifest.runs
            and stored.job.keys() == manifest.job.keys()
        ):
            manifest = replace(manifest, jobs=stored.jobs)
    elif stored and (stored.fingerprint in manifest.migrated or manifest.contains(stored)):
        absorbs = [stored.fingerprint, *stored.absorbs]
        manifest = replace(manifest, replaces=stored.replaces, absorbs=absorbs)
    elif stored:
        theirs = [x for x in (stored.fingerprint, *stored.absorbs) if x != manifest.fingerprint]
        if overwrite or not _holds_work(checkpoint, theirs):
            manifest = replace(manifest, discards=[*manifest.discards, *theirs])
        elif not (_won(out, manifest) or _holds_work(checkpoint, [manifest.fingerprint])):
            changed = what_differs(stored, manifest)
            raise occupied(out, f"the unfinished work of a different sweep or search ({changed})")
    return claim(out, manifest) if overwrite else manifest


def claim(out: Path, manifest: Manifest) -> Manifest:
    """The manifest, with leave to replace the file at `out` unless its runs can be built on."""
    with suppress(OccupiedError):
        ds, earlier = earlier_result(out, manifest)
        if ds is not None:
            ds.close()
            if not is_whole(earlier, manifest):
                return manifest
    return replace(manifest, replaces=stamp(out))


def merge(out: Path, writer: Callable[[Manifest], Write], overwrite: bool = False) -> None:
    """Join the shards of the study at `out`, or name those that are missing."""
    folder, manifest = Checkpoint(out).folder, stored_manifest(out)
    if manifest is None:
        refuse_unreadable(out)
        if not out.exists():
            raise InputError(f"there is no sweep to merge at {out}: run its shards with that out")
        open_result(out).close()
        return
    there = Destination(out, claim(out, manifest) if overwrite else manifest, verify=WHOLE)
    if not there.finished:
        if missing := there.missing_shards():
            raise GeopoolError(f"cannot merge {out}: {name_missing(missing, manifest.shards)}")
        check_writable(out)
        try:
            there.publish(writer(manifest))
        except DamagedError:
            if not there.reread().finished:
                raise GeopoolError(f"{folder} changed as it was read: try again") from None
    there.clear()


def so_far(out: str | Path) -> xr.Dataset | None:
    """The sweep that is under way at `out` as a result, if it has any runs to show."""
    out = Path(out).expanduser()
    manifest = None if stamp(out) else stored_manifest(out)
    if manifest is None or manifest.attrs["geopool_kind"] != "sweep":
        return None
    there = Destination(out, manifest, verify=WHOLE)
    if there.finished or there.store.left() == manifest.total:
        return None
    try:
        return so_far_as_result(there.store, there.attributes)
    except DamagedError:  # It has just been finished, and its checkpoint removed.
        return None


def stamp(path: Path) -> str:
    """What tells this file from a later one of the same name, or nothing if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_size}-{status.st_mtime_ns}"


def what_differs(old: Manifest, new: Manifest) -> str:
    """A phrase that names what keeps a study from building on another."""
    if old.design.sampled and old.contains(new):
        more, fewer = (drawn_by(x.attrs).get(SAMPLES.name, 0) for x in (old, new))
        if more > fewer:
            return f"it has more samples: {more:,}"
    then, now = old.design.coords, new.design.coords

    def gained(key: str) -> bool:
        before, after = ({*np.atleast_1d(x[key]).tolist()} for x in (then, now))
        return before < after

    widened = {key for key in new.design.along if key in then and gained(key)}
    widened |= {POINT, SAMPLES.name} if POINT in widened else {POINT}
    # Drawn points count by the keys that drew them, which are what the user wrote.
    facts = (each.identity | drawn_by(each.attrs) for each in (old, new))
    sides = [{n: x for n, x in each.items() if n not in widened} for each in facts]
    return differences(*sides) or differences(old.identity, new.identity)


def name_shards(numbers: Sequence[int], shards: int) -> str:
    """Some rising shards, with each long unbroken stretch shortened.

    >>> name_shards([1, 2, 4, 5, 6, 7, 8, 9, 12], 16)
    'shards 1, 2, 4 to 9, 12 of 16'
    """
    stretches: list[list[int]] = []
    for number in numbers:
        if not stretches or stretches[-1][-1] != number - 1:
            stretches.append([])
        stretches[-1].append(number)
    words = (f"{x[0]} to {x[-1]}" if len(x) > 5 else ", ".join(map(str, x)) for x in stretches)
    return f"shard{'s' * (len(numbers) > 1)} {', '.join(words)} of {shards}"


def name_missing(missing: list[int], shards: int) -> str:
    """What to say of the shards that are missing."""
    if shards == 1:
        return "it is unfinished. Give its command again"
    if len(missing) == 1:
        return f"shard {missing[0]}/{shards} is missing, unfinished or damaged. Run it again"
    return f"{name_shards(missing, shards)} are missing, unfinished or damaged. Run them again"


def _built_upon(out: Path, ds: xr.Dataset, manifest: Manifest) -> Manifest | None:
    if "identity" not in ds.attrs or ds.attrs["geopool_kind"] != manifest.attrs["geopool_kind"]:
        raise occupied(out, "a different kind of result")
    identity = json.loads(ds.attrs["identity"])
    outline = manifest.migrated.get(fingerprint_of(identity))
    if "jobs" in ds.attrs:
        outline = json.loads(ds.attrs["jobs"])
    elif outline is None:
        raise occupied(out, "a different result")
    if ds.attrs["geopool_kind"] != "sweep":
        if "jobs" in ds.attrs and (changed := differences(identity, manifest.identity)):
            raise occupied(out, f"a different result ({changed})")
        return None

    if (earlier := manifest_of(ds, outline)) is None:
        raise occupied(out, "an edited copy of a result")
    if not manifest.contains(earlier):
        raise occupied(out, f"a different result ({what_differs(earlier, manifest)})")
    if earlier.runs > manifest.runs:
        raise occupied(out, f"this sweep with more runs ({earlier.runs:,})")
    return earlier


def _holds_work(checkpoint: Checkpoint, fingerprints: Collection[str]) -> bool:
    logs = checkpoint.logs(*fingerprints)
    return format1.holds_work(checkpoint, fingerprints) or any(
        log_shelves(path)[0] for path in logs
    )


def _won(out: Path, manifest: Manifest) -> bool:
    """Whether `out` holds this study's result, so that another's checkpoint is a loser's."""
    with suppress(OccupiedError):
        if ds := earlier_result(out, manifest)[0]:
            ds.close()
            return True
    return False
