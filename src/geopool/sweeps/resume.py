"""A sweep that goes to a file: taking up earlier work, and keeping new work as it is done."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from geopool.errors import GeopoolError, InputError
from geopool.results import check_writable, differences, occupied
from geopool.sweeps.capacity import refuse_past_disk
from geopool.sweeps.checkpoint import Checkpoint
from geopool.sweeps.crew import Crew
from geopool.sweeps.destination import held_runs
from geopool.sweeps.grid import WHOLE, Shard
from geopool.sweeps.layout import Layout
from geopool.sweeps.ledger import Ledger
from geopool.sweeps.merge import claim, clear, publish
from geopool.sweeps.pieces import Piece
from geopool.sweeps.plan import Plan
from geopool.sweeps.records import DamagedError

Progress = Callable[[int, int], None]
"""Told the runs done so far, and the runs in all."""

ATTEMPTS = 3
"""How often a sweep computes what is missing, if chunks keep being damaged before the merge."""

FALSE_START_SECONDS = 30
"""A sweep whose keys or code prove bad within this time leaves nothing behind."""


def settle(plan: Plan, layout: Layout, out: Path, shard: Shard = WHOLE) -> Ledger:
    """Fit a sweep to what is at `out`, refuse it if it cannot go there, and write nothing.

    A sweep that has begun keeps its tiles, so the plan may be cut again.
    """
    values, checkpoint = plan.config.values, Checkpoint(out)
    if not os.path.isfile(out):  # noqa: PTH113 (a Path would raise on a name that cannot be)
        check_writable(out)
    layout = replace(layout, shards=shard.of)
    stored = checkpoint.layout()
    if stored and stored.identity == layout.identity:
        # Shards must agree on the units, whatever their devices.
        same_device = shard != WHOLE or stored.attrs["platform"] == plan.platform
        if stored.grid.runs == plan.runs and same_device:
            plan.cut(stored.grid.tilings)
        else:
            pairs = zip(plan.blocks, stored.grid.tilings, strict=True)
            plan.cut([plan.tiling(block.kernel, tiling.tile) for block, tiling in pairs])
        layout = replace(layout, grid=plan.grid, replaces=stored.replaces)
    elif stored and not values["overwrite"] and checkpoint.holds_work(stored):
        changed = differences(stored.identity, layout.identity)
        raise occupied(out, f"the unfinished work of a different sweep ({changed})")
    layout = claim(out, layout) if values["overwrite"] else layout
    ledger = Ledger(out, layout, verify=shard)
    if not ledger.finished:
        check_writable(out)
        refuse_past_disk(out, layout, ledger.left() if values["checkpoint"] else 0)
    return ledger


def begin(out: Path, layout: Layout) -> None:
    """Make a settled sweep's checkpoint, in place of any other's that it may overwrite."""
    checkpoint = Checkpoint(out)
    stored = checkpoint.layout()
    if stored and stored.identity != layout.identity:
        for path in checkpoint.logs(stored):
            path.unlink(missing_ok=True)
    checkpoint.begin(layout)


def complete(crew: Crew, ledger: Ledger, progress: Progress) -> None:
    """Compute what is missing, by way of the checkpoint, and write the result."""
    out, layout = ledger.out, ledger.layout
    for _ in range(ATTEMPTS):
        if not ledger.finished:
            compute_shard(crew, ledger, WHOLE, progress)
            # Once there is a damaged chunk, it must not be taken for its replacement.
            ledger = Ledger(out, layout, verify=WHOLE if ledger.damaged else None)
        if not ledger.finished and not any(ledger.missing()):
            with suppress(DamagedError):
                publish(out, layout, ledger.pieces(), ledger.attributes)
        if held_runs(out, layout) == layout.grid.runs:
            clear(out, layout)
            return
        ledger = Ledger(out, layout, verify=WHOLE)
    raise GeopoolError(f"chunks in {Checkpoint(out).folder} keep being damaged or removed")


def compute_shard(crew: Crew, ledger: Ledger, shard: Shard, progress: Progress) -> None:
    """Compute what a shard is missing, into the checkpoint."""
    layout, checkpoint, began = ledger.layout, Checkpoint(ledger.out), time.monotonic()
    total = layout.total if shard == WHOLE else sum(map(layout.grid.size, layout.grid.boxes(shard)))
    pieces = crew.pieces(ledger.missing(shard))
    try:
        begin(ledger.out, layout)
        log = checkpoint.new_log(layout, shard=str(shard), **_maker(layout))
    except GeopoolError:
        # Another process that finishes this sweep removes the folder.
        if held_runs(ledger.out, layout) == layout.grid.runs:
            return
        raise
    try:
        with closing(log):
            for n, piece in enumerate(counted(pieces, layout, ledger.left(shard), total, progress)):
                if n == 0:
                    log.note(self_check=crew.self_check)
                log.add(piece)
    except Exception as error:
        false_start = (
            isinstance(error, InputError) and time.monotonic() - began < FALSE_START_SECONDS
        )
        if false_start and shard == WHOLE and checkpoint.logs(layout) == [log.path]:
            checkpoint.remove(layout)
        else:
            log.fail(error)
        raise


def stream(crew: Crew, ledger: Ledger, progress: Progress) -> None:
    """Compute what is missing straight into the result, with no new checkpoint."""
    layout = ledger.layout
    if not ledger.finished:
        fresh = counted(
            crew.pieces(ledger.missing()), layout, ledger.left(), layout.total, progress
        )

        def late() -> dict[str, str]:
            return ledger.attributes(_maker(layout) | {"self_check": crew.self_check})

        try:
            publish(ledger.out, layout, itertools.chain(ledger.pieces(), fresh), late)
        except DamagedError as error:
            raise GeopoolError(f"{error} changed as it was read: try again") from None
    clear(ledger.out, layout)


def counted(
    pieces: Iterable[Piece], layout: Layout, left: int, total: int, progress: Progress
) -> Iterator[Piece]:
    """These pieces, each reported as done once it has been dealt with."""
    done = total - left
    progress(done, total)
    for piece in pieces:
        yield piece
        done += layout.grid.size(piece.box)
        progress(done, total)


def _maker(layout: Layout) -> dict[str, Any]:
    return {name: layout.attrs[name] for name in ("device", "platform", "versions")}
