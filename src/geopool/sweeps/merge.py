"""From a checkpoint to the result."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from geopool.errors import GeopoolError, InputError
from geopool.results import check_writable, open_result, replacing
from geopool.sweeps.checkpoint import Checkpoint
from geopool.sweeps.destination import held_runs, stamp
from geopool.sweeps.grid import WHOLE
from geopool.sweeps.layout import Layout
from geopool.sweeps.ledger import Ledger
from geopool.sweeps.pieces import Piece
from geopool.sweeps.records import DamagedError

if TYPE_CHECKING:
    from geopool.sweeps.assemble import Attributes


def merge(out: Path, overwrite: bool = False) -> None:
    """Join the shards of the sweep at `out`, or name those that are missing."""
    checkpoint = Checkpoint(out)
    layout = checkpoint.layout()
    if layout is None:
        if checkpoint.folder.is_dir() and any(checkpoint.folder.glob("*.chunks")):
            raise GeopoolError(f"{checkpoint.folder} is damaged: run any one of its shards again")
        if not out.exists():
            raise InputError(f"there is no sweep to merge at {out}: run its shards with that out")
        open_result(out).close()
        return
    layout = claim(out, layout) if overwrite else layout
    ledger = Ledger(out, layout, verify=WHOLE)
    if not ledger.finished:
        if missing := ledger.missing_shards():
            raise GeopoolError(f"cannot merge {out}: {name_missing(missing, layout.shards)}")
        check_writable(out)
        try:
            publish(out, layout, ledger.pieces(), ledger.attributes)
        except DamagedError:
            if held_runs(out, layout) < layout.grid.runs:
                raise GeopoolError(
                    f"{checkpoint.folder} changed as it was read: try again"
                ) from None
    clear(out, layout)


def claim(out: Path, layout: Layout) -> Layout:
    """The layout, with leave to replace the file at `out` unless its runs can be built on."""
    try:
        if 0 < held_runs(out, layout) < layout.grid.runs:
            return layout
    except InputError:
        pass
    return replace(layout, replaces=stamp(out))


def publish(out: Path, layout: Layout, pieces: Iterable[Piece], late: "Attributes") -> None:
    """Write the result, unless something else has come to be at `out` in the meantime."""
    from geopool.sweeps.assemble import to_file  # noqa: PLC0415 (slow to import)

    with replacing(out) as path:
        to_file(layout, pieces, late, path)
        held_runs(out, layout)


def clear(out: Path, layout: Layout) -> None:
    """Remove a finished sweep's checkpoint, unless it holds more runs than the result."""
    checkpoint = Checkpoint(out)
    stored = checkpoint.layout()
    # Another process may have begun on more runs, and have none to show yet.
    growing = stored and stored.identity == layout.identity and stored.grid.runs > layout.grid.runs
    if not growing and not checkpoint.holds_work(layout, beyond=layout.grid.runs):
        checkpoint.remove(layout)


def spans(numbers: Iterable[int]) -> str:
    """Rising numbers, with each long unbroken stretch shortened.

    >>> spans([1, 2, 4, 5, 6, 7, 8, 9, 12])
    '1, 2, 4 to 9, 12'
    """
    stretches: list[list[int]] = []
    for number in numbers:
        if not stretches or stretches[-1][-1] != number - 1:
            stretches.append([])
        stretches[-1].append(number)
    return ", ".join(
        f"{x[0]} to {x[-1]}" if len(x) > 5 else ", ".join(map(str, x)) for x in stretches
    )


def name_missing(missing: list[int], shards: int) -> str:
    """What to say of the shards that are missing."""
    if shards == 1:
        return "the sweep is unfinished. Give its command again"
    if len(missing) == 1:
        return f"shard {missing[0]}/{shards} is missing, unfinished or damaged. Run it again"
    return f"shards {spans(missing)} of {shards} are missing, unfinished or damaged. Run them again"
