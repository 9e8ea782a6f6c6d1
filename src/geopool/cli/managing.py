"""The commands that look after results, and need no model: status, cancel, merge and combine."""

# Each command loads only what it needs: `status` must not wait for xarray.

__lazy_modules__ = ["geopool.cli", "geopool.sweeps.assemble", "geopool.tuning.result"]

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

import geopool
from geopool.cli import summary
from geopool.cli.arguments import describe, parse_words
from geopool.cli.signals import stopping_at_once
from geopool.config import shipped
from geopool.errors import GeopoolError, InputError, unknown
from geopool.imports import RUN_CODE
from geopool.keys import Key, flag, text
from geopool.results import checkpoint_folder, open_result
from geopool.slurm.jobs import cancel
from geopool.slurm.status import Share, Status, status
from geopool.sweeps.assemble import write_sweep
from geopool.sweeps.destination import Write, is_result_name, merge, name_shards
from geopool.sweeps.manifest import Manifest
from geopool.tuning.result import write_search

FOLDERS = (Path(), Path("outputs"))

OVERWRITE = Key("overwrite", False, flag, "replace a different result", "setting")
COMBINE_KEYS = (Key("out", None, text, "the netCDF file to write", "setting"), OVERWRITE, RUN_CODE)


def usage_status(_words: Sequence[str]) -> str:
    """How to ask for a status."""
    return (
        "usage: geopool status [FILE.nc ...]\n\n"
        "Shows what is done, running and failed, and the time left.\n"
        "With no file, it shows each unfinished sweep in this folder and in outputs/."
    )


def run_status(words: Sequence[str]) -> None:
    """Show the status of each result that is named."""
    results = _read_targets(words)[0] or [
        path.with_suffix("") for folder in FOLDERS for path in sorted(folder.glob("*.checkpoint"))
    ]
    if not results:
        print("No sweep is unfinished in this folder or in outputs/.")
    for out in results:
        found = status(out)
        print(f"{out}: {'finished' if found.finished else 'unfinished'}")
        if not found.finished:
            print(*(f"  {name:13}{text}" for name, text in _rows(out, found)), sep="\n")


def _rows(out: Path, found: Status) -> Iterator[tuple[str, str]]:
    yield (
        "progress",
        f"{found.done:,} of {found.total:,} {found.unit} ({100 * found.done // found.total}%)",
    )
    alike: dict[Share, list[int]] = {}
    for number, share in found.shards.items():
        alike.setdefault(share, []).append(number)
    alone = len(found.shards) == 1
    for share, numbers in alike.items():
        yield from _share_rows("" if alone else name_shards(numbers, len(found.shards)), share)
    if found.merge:
        yield from _share_rows("the merge", found.merge)
    states = {share.state for share in found.shards.values()}
    if (seconds := found.seconds_left) is not None:
        yield "time left", f"about {tqdm.format_interval(seconds)} at the present speed"
    elif states & {"running", "waiting"}:
        yield "time left", "unknown until a running task has finished some work"
    if states & {"failed", "stopped"} or (
        found.merge and found.merge.state in ("failed", "stopped")
    ):
        # Shards and Slurm's resources are no part of what a checkpoint records.
        if alone and not found.merge:
            yield "next", f"geopool {found.kind} {shlex.quote(str(out))}"
        else:
            yield "next", "give the same command again, to run only what is missing"
    elif states == {"done"} and not found.merge:
        yield "next", f"geopool merge {shlex.quote(str(out))}"


def _share_rows(who: str, share: Share) -> Iterator[tuple[str, str]]:
    name, text = (share.state, who) if who else ("state", share.state)
    yield name, f"{text}: {share.why}" if share.why else text
    if share.log:
        yield "", f"log: {share.log}"


def usage_cancel(_words: Sequence[str]) -> str:
    """How to cancel."""
    return (
        "usage: geopool cancel FILE.nc ...\n\n"
        "Stops the Slurm jobs of a result. Finished work is kept for the next submission."
    )


def run_cancel(words: Sequence[str]) -> None:
    """Stop the jobs of each result that is named."""
    results = _read_targets(words)[0]
    if not results:
        raise InputError("name the result whose jobs are to stop: geopool cancel FILE.nc")
    for out in results:
        if count := cancel(out):
            print(f"Cancelled {count} job{'s' * (count > 1)} of {out}. Finished work is kept.")
        else:
            print(f"{out} has no jobs in the queue.")


def usage_merge(_words: Sequence[str]) -> str:
    """How to merge."""
    return (
        "usage: geopool merge FILE.nc [key=value ...]\n\n"
        "Joins the shards of `geopool sweep ... shard=2/8 out=FILE.nc` into FILE.nc.\n"
        f"If any shard is missing, it names it and writes nothing.\n\n{describe([OVERWRITE])}"
    )


def run_merge(words: Sequence[str]) -> None:
    """Merge each result that is named."""
    results, keys = _read_targets(words, [OVERWRITE])
    if not results:
        raise InputError("name the result to merge: geopool merge FILE.nc")
    with stopping_at_once("The shards are kept."):
        for out in results:
            merge_and_show(out, keys["overwrite"])


def merge_and_show(out: Path, overwrite: bool = False) -> None:
    """Merge a study's shards, and show the result."""

    def writer(manifest: Manifest) -> Write:
        if manifest.attrs["geopool_kind"] == "tune":
            return write_search

        return write_sweep

    with presenting(out, overwrite):
        merge(out, writer, overwrite)


def usage_combine(_words: Sequence[str]) -> str:
    """How to combine."""
    return (
        "usage: geopool combine A.nc B.nc ... out=C.nc\n\n"
        "Joins sweeps that differ only in their cells, and that together fill a grid.\n\n"
        + describe(COMBINE_KEYS)
    )


def run_combine(words: Sequence[str]) -> None:
    """Join some results, and show the whole."""
    results, keys = _read_targets(words, COMBINE_KEYS)
    if keys["out"] is None:
        raise InputError("say where the result goes: geopool combine a.nc b.nc out=c.nc")
    with (
        stopping_at_once("Nothing was written."),
        presenting(Path(keys["out"]).expanduser(), False),
    ):
        geopool.combine(*results, **keys).close()


@contextmanager
def presenting(out: Path, overwrite: bool) -> Iterator[None]:
    """Once the result at `out` has been made within, show it.

    A figure gets its result's modification time. If it still has that, it is no work of the user's,
    and so it is drawn again when the result changes.
    """
    figure, before = out.with_suffix(".png"), _modified(out)
    ours = before is not None and _modified(figure) == before
    yield
    unchanged = _modified(out) == before
    print(f"{out} is already finished." if unchanged else f"Wrote {out}")
    summary.show(out)
    with open_result(out) as result:
        if result.attrs.get("experiment") not in shipped() or (ours and unchanged):
            return
    try:
        geopool.plot(out, out=figure, overwrite=overwrite or ours)
    except GeopoolError as error:
        print(f"The figure was not drawn: {error}", file=sys.stderr)
        return
    with suppress(OSError):
        os.utime(figure, ns=(out.stat().st_mtime_ns,) * 2)
    print(f"Drew {figure}")


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _read_targets(
    words: Sequence[str], keys: Sequence[Key] = ()
) -> tuple[list[Path], dict[str, Any]]:
    """The results that are named, as FILE.nc, out=FILE.nc or their checkpoints, and the keys."""
    # A result of --multirun has = in its name, and is no key.
    named = [word for word in words if _is_result(word) and not word.startswith("out=")]
    bare, given = parse_words([word for word in words if word not in named])
    known = [key.name for key in keys]
    names = [*named, *bare, *([str(given["out"])] if "out" in given.keys() - known else [])]
    for name in given.keys() - {"out", *known}:
        raise unknown("key", name, dict.fromkeys(["out", *known]))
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
    return is_result_name(word.rstrip("/").removesuffix(".checkpoint"))
