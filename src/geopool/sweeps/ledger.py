"""Which of a sweep's runs are finished, where they are, and which are missing."""

import bisect
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from geopool.results import open_result
from geopool.sweeps.checkpoint import Checkpoint
from geopool.sweeps.destination import held_pieces, held_runs
from geopool.sweeps.grid import WHOLE, Box, Shard
from geopool.sweeps.layout import Layout
from geopool.sweeps.pieces import Piece
from geopool.sweeps.records import Place


class Chunk(NamedTuple):
    """Some runs of a tile, in a log."""

    start: int
    stop: int
    place: Place


class Ledger:
    """The work in a result's checkpoint, and in the result itself if that has fewer runs.

    The chunks of the shard `verify` are read through, and left out if damaged. Others are taken on
    trust until they are needed.
    """

    def __init__(self, out: Path, layout: Layout, verify: Shard | None = None) -> None:
        self.out = out
        self.layout = layout
        self.held = held_runs(out, layout)
        self.notes: dict[Path, dict[str, Any]] = defaultdict(dict)
        """By log: what its process said of itself, its latest time, and the runs that it did."""
        self.damaged = False
        self._chunks: dict[tuple[int, int], list[Chunk]] = defaultdict(list)
        grid = layout.grid
        for box, header, place in Checkpoint(out).records(layout):
            note = self.notes[place.path]
            if box is None:
                note |= header
            elif box.runs.start >= self.held and box.runs.stop <= grid.runs:
                note |= {"at": header["at"], "runs": note.get("runs", 0) + grid.size(box)}
                if verify and grid.touches(box, verify) and not place.intact():
                    self.damaged = True
                else:
                    self._chunks[box[:2]].append(Chunk(box.runs.start, box.runs.stop, place))
        for chunks in self._chunks.values():
            chunks[:] = _apart(chunks)

    @property
    def finished(self) -> bool:
        """Whether the result is there, and whole."""
        return self.held == self.layout.grid.runs

    def missing(self, shard: Shard = WHOLE) -> Iterator[Box]:
        """The parts of a shard's units that are still to be computed."""
        for box in self.layout.grid.boxes(shard):
            at, chunks = max(box.runs.start, self.held), self._chunks.get(box[:2], [])
            for n in range(bisect.bisect_right(chunks, at, key=lambda x: x.stop), len(chunks)):
                if chunks[n].start >= box.runs.stop:
                    break
                if at < chunks[n].start:
                    yield box._replace(runs=range(at, chunks[n].start))
                at = chunks[n].stop
            if at < box.runs.stop:
                yield box._replace(runs=range(at, box.runs.stop))

    def left(self, shard: Shard = WHOLE) -> int:
        """The runs, over all cells, that a shard has yet to compute."""
        if shard == WHOLE and not self._chunks:
            return self.layout.grid.cells * (self.layout.grid.runs - self.held)
        return sum(map(self.layout.grid.size, self.missing(shard)))

    def missing_shards(self) -> list[int]:
        """The shards that have work left. One that was dealt no work must still have been run."""
        shards = (Shard(n + 1, self.layout.shards) for n in range(self.layout.shards))
        seen = {note.get("shard") for note in self.notes.values()}
        return [
            shard.number
            for shard in shards
            if any(self.missing(shard))
            or (shard.number > self.layout.grid.units and str(shard) not in seen)
        ]

    def pieces(self) -> Iterator[Piece]:
        """Every finished piece, each checked as it is read."""
        with open_result(self.out) if self.held else nullcontext() as old:
            for tile in self.layout.grid.tiles():
                if old is not None:
                    yield from held_pieces(old, self.layout, tile)
                for start, stop, place in self._chunks.get(tile[:2], []):
                    yield Piece(tile._replace(runs=range(start, stop)), place.arrays())

    def attributes(self, *more: Mapping[str, Any]) -> dict[str, str]:
        """The `joint_attributes` of each process that has a share in the result, and of `more`."""
        notes = sorted(self.notes.values(), key=lambda note: note["at"])
        makers: list[Mapping[str, Any]] = [note for note in notes if note.get("runs")]
        if self.held:
            with open_result(self.out) as old:
                makers.insert(0, old.attrs)
        return joint_attributes([*makers, *more])


def joint_attributes(makers: list[Mapping[str, Any]]) -> dict[str, str]:
    """Every device that made a result and every self-check, with the latest maker's versions."""
    checks = {json.dumps(x) for maker in makers for x in json.loads(maker.get("self_check", "[]"))}
    attrs = {"self_check": json.dumps([json.loads(check) for check in sorted(checks)])}
    if versions := [maker["versions"] for maker in makers if "versions" in maker]:
        attrs["versions"] = versions[-1]
    for name in ("device", "platform"):
        if used := {x for maker in makers if name in maker for x in maker[name].split(" and ")}:
            attrs[name] = " and ".join(sorted(used))
    return attrs


def _apart(chunks: list[Chunk]) -> list[Chunk]:
    """Chunks in order of their runs, less any that repeat runs, as two processes may."""
    kept: list[Chunk] = []
    for chunk in sorted(chunks, key=lambda chunk: (chunk.start, -chunk.stop)):
        if not kept or chunk.start >= kept[-1].stop:
            kept.append(chunk)
    return kept
