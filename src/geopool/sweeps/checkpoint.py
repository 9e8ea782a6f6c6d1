"""The folder beside a result in which finished work waits for the rest.

It holds the sweep's layout, and a log for each process that has worked on it. A process only ever
appends to its own log, so no lock is needed, and a long sweep makes few files.
"""

import os
import platform
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from geopool.results import checkpoint_folder, replacing, writing
from geopool.sweeps import records
from geopool.sweeps.grid import Box
from geopool.sweeps.layout import Layout, read_layout
from geopool.sweeps.pieces import Piece

SYNC_SECONDS = 10
"""How long work may wait in the system's cache, where only a crash of the machine can lose it."""


class Log:
    """This process's log, to which each piece is appended as a chunk."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        self._key = key
        with writing(path):
            self._file = path.open("xb", buffering=0)
        self._synced = time.monotonic()

    def add(self, piece: Piece) -> None:
        """Append a piece."""
        block, tile, runs = piece.box
        self._append({"box": [block, tile, runs.start, runs.stop]}, *piece.arrays)

    def note(self, **facts: Any) -> None:
        """Append facts about this process."""
        self._append(facts)

    def close(self) -> None:
        """Put everything on disk."""
        with writing(self.path), self._file:
            os.fsync(self._file.fileno())

    def fail(self, error: Exception) -> None:
        """Add to a closed log why its process stopped, if the disk allows."""
        with suppress(OSError), self.path.open("ab") as file:
            file.write(self._record({"error": str(error).partition("\n")[0] or repr(error)}))

    def _record(self, header: dict[str, Any], *arrays: Any) -> bytes:
        return records.encode({"key": self._key, "at": time.time(), **header}, *arrays)

    def _append(self, header: dict[str, Any], *arrays: Any) -> None:
        data = memoryview(self._record(header, *arrays))
        with writing(self.path):
            while data:
                data = data[self._file.write(data) :]
            if time.monotonic() - self._synced > SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()


class Checkpoint:
    """The checkpoint of the result at `out`, which need not exist."""

    def __init__(self, out: Path) -> None:
        self.folder = checkpoint_folder(out)
        self._layout = self.folder / "layout"

    def layout(self) -> Layout | None:
        """The layout of the sweep that last began here, unless it is missing or damaged."""
        return read_layout(self._layout) if self.folder.is_dir() else None

    def begin(self, layout: Layout) -> None:
        """Make this the checkpoint of a sweep."""
        with replacing(self._layout) as path:
            path.write_bytes(layout.encode())

    def new_log(self, layout: Layout, **facts: Any) -> Log:
        """Open a log for this process, which begins with these facts."""
        log = Log(self.folder / f"{layout.fingerprint}-{secrets.token_hex(6)}.chunks", layout.key)
        log.note(began=time.time(), host=platform.node(), pid=os.getpid(), **facts)
        return log

    def records(self, layout: Layout) -> Iterator[tuple[Box | None, dict[str, Any], records.Place]]:
        """Each whole record of this sweep: a chunk with its box, or else a note."""
        for path in self.logs(layout):
            for header, place in records.scan(path):
                if header["key"] != layout.key:
                    continue
                box = header.get("box")
                yield box and Box(box[0], box[1], range(*box[2:])), header, place

    def logs(self, layout: Layout) -> list[Path]:
        """This sweep's logs."""
        with suppress(FileNotFoundError):
            return sorted(self.folder.glob(f"{layout.fingerprint}-*.chunks"))
        return []

    def holds_work(self, layout: Layout, beyond: int = 0) -> bool:
        """Whether any of this sweep's runs is here, besides the first so many of each cell."""
        return any(box and box.runs.stop > beyond for box, _, _ in self.records(layout))

    def remove(self, layout: Layout) -> None:
        """Remove this sweep's files and no others, and then the folder if it is empty."""
        with suppress(OSError):
            for path in self.logs(layout):
                path.unlink(missing_ok=True)
            stored = self.layout()
            if stored is None or stored.identity == layout.identity:
                for path in [self._layout, *self.folder.glob(".geopool-*.part")]:
                    path.unlink(missing_ok=True)
            self.folder.rmdir()
