"""The folder beside a result in which finished work waits for the rest.

It holds the study's manifest, and a log for each process that has worked on it. A process only
appends to its own log, so no lock is needed, and a long sweep makes few files.

Both are files of records. A record is a frame, a JSON header, and arrays in NumPy's format. The
frame holds a marker, a checksum of the rest of the frame and the header, both lengths, and a
checksum of the arrays. So a record that was cut short or altered is passed over, and those after
it are still found.
"""

import io
import json
import os
import platform
import secrets
import struct
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from geopool.errors import GeopoolError, InputError
from geopool.results import FORMAT_VERSION, checkpoint_folder, replacing, reporting_failure
from geopool.sweeps.design import Mesh, as_labels, mesh_size
from geopool.sweeps.manifest import Arrays, Manifest, digest

SYNC_SECONDS = 10
"""How long work may wait in the system's cache, where only a crash of the machine can lose it."""

MARKER = b"\x89geopool"

_START = struct.Struct("<8sI")
_SIZES = struct.Struct("<QQI")
_FRAME = _START.size + _SIZES.size


class DamagedError(Exception):
    """A record's arrays are gone, or are not what was written."""


class Chunk(NamedTuple):
    """Finished work: some runs of some points of a job."""

    job: str
    points: Mesh
    runs: range
    arrays: Arrays
    """Each output by point, run and its own axes, and the labels of those axes.

    In a summarised sweep, an output's `Summary` takes the place of its runs.
    """

    @property
    def size(self) -> int:
        """Its runs, over all its points."""
        return mesh_size(self.points) * len(self.runs)


class Place(NamedTuple):
    """Where a record's arrays lie."""

    path: Path
    offset: int
    length: int
    checksum: int

    def intact(self) -> bool:
        """Whether the arrays are as they were written."""
        try:
            self._bytes()
        except DamagedError:
            return False
        return True

    def arrays(self) -> list[np.ndarray]:
        """The arrays, once checked."""
        stream, arrays = io.BytesIO(self._bytes()), []
        while stream.tell() < self.length:
            arrays.append(as_labels(np.load(stream)))
        return arrays

    def _bytes(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(self.offset)
                data = file.read(self.length)
        except OSError as error:
            raise DamagedError(self.path) from error
        if len(data) != self.length or zlib.crc32(data) != self.checksum:
            raise DamagedError(self.path)
        return data


class Log:
    """This process's log, to which any thread may append."""

    def __init__(self, path: Path, runs: int) -> None:
        self.path = path
        self._runs = runs
        self._named: set[str] = set()
        self._lock = threading.Lock()
        with reporting_failure(path):
            self._file = path.open("xb", buffering=0)
        self._synced = time.monotonic()

    def add(self, chunk: Chunk) -> None:
        """Append a chunk. Its points are written once, and later chunks name them by a digest."""
        name = digest([(key, x.shape, digest(x.tobytes())) for key, x in chunk.points.items()])
        runs = [chunk.runs.start, chunk.runs.stop, self._runs]
        header = {"job": chunk.job, "points": name, "runs": runs, "arrays": [*chunk.arrays]}
        with self._lock:
            if name not in self._named:
                self._append({"names": name, "keys": [*chunk.points]}, *chunk.points.values())
                self._named.add(name)
            self._append(header, *chunk.arrays.values())

    def note(self, **facts: Any) -> None:
        """Append facts about this process."""
        with self._lock:
            self._append(facts)

    def close(self) -> None:
        """Put everything on disk."""
        with self._lock, reporting_failure(self.path), self._file:
            os.fsync(self._file.fileno())

    def fail(self, error: Exception) -> None:
        """Add to a closed log why its process stopped, if the disk allows."""
        cause = str(error).partition("\n")[0] or repr(error)
        with suppress(OSError), self.path.open("ab") as file:
            file.write(encode({"at": time.time(), "error": cause}))

    def _append(self, header: dict[str, Any], *arrays: Any) -> None:
        data = memoryview(encode({"at": time.time(), **header}, *arrays))
        with reporting_failure(self.path):
            while data:
                data = data[self._file.write(data) :]
            if time.monotonic() - self._synced > SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()


class Checkpoint:
    """The checkpoint of the result at `out`, which need not exist."""

    def __init__(self, out: Path) -> None:
        self.folder = checkpoint_folder(out)
        self.manifest_path = self.folder / "manifest"

    def manifest(self) -> Manifest | None:
        """The manifest of the study that last began here, unless it is missing or damaged."""
        if not (found := read_record(self.manifest_path)):
            return None
        if found[0]["attrs"]["geopool_format"] > FORMAT_VERSION:
            raise InputError(f"{self.folder} needs a newer geopool")
        return Manifest.decode(*found)

    def begin(self, manifest: Manifest) -> None:
        """Make this the checkpoint of a study."""
        header, arrays = manifest.encode()
        with replacing(self.manifest_path) as path:
            path.write_bytes(encode(header, *arrays))

    def new_log(self, manifest: Manifest, **facts: Any) -> Log:
        """Open a log for this process, which begins with these facts."""
        log = Log(self.folder / f"{manifest.fingerprint}-{secrets.token_hex(6)}.log", manifest.runs)
        log.note(began=time.time(), host=platform.node(), pid=os.getpid(), **facts)
        return log

    def logs(self, *fingerprints: str) -> list[Path]:
        """The logs of the studies with these fingerprints."""
        with suppress(FileNotFoundError):
            return sorted(path for x in {*fingerprints} for path in self.folder.glob(f"{x}-*.log"))
        return []


def encode(header: Mapping[str, Any], *arrays: np.ndarray) -> bytes:
    """One record."""
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    text, data = json.dumps(header).encode(), stream.getbuffer()
    checked = _SIZES.pack(len(text), len(data), zlib.crc32(data)) + text
    return b"".join([_START.pack(MARKER, zlib.crc32(checked)), checked, data])


def read_record(path: Path) -> tuple[dict[str, Any], list[np.ndarray]] | None:
    """The header and arrays of a file's one record, unless it is missing or damaged."""
    with suppress(DamagedError):
        for header, place in scan(path):
            return header, place.arrays()
    return None


def scan(path: Path) -> Iterator[tuple[dict[str, Any], Place]]:
    """The header and place of each whole record in a file, which may be growing or gone."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise GeopoolError(f"cannot read {path}: {error.strerror}") from None
    # What follows a bad sector counts as damaged.
    with file, suppress(OSError):
        size, at = os.fstat(file.fileno()).st_size, 0
        while at + _FRAME <= size:
            if found := _record_at(file, at, size, path):
                yield found
                at = found[1].offset + found[1].length
            else:
                at = _next_marker(file, at + 1, size)


def _record_at(
    file: BinaryIO, at: int, size: int, path: Path
) -> tuple[dict[str, Any], Place] | None:
    file.seek(at)
    frame = file.read(_FRAME)
    if len(frame) < _FRAME:
        return None
    marker, expected = _START.unpack_from(frame)
    text_length, length, checksum = _SIZES.unpack_from(frame, _START.size)
    if marker != MARKER or at + _FRAME + text_length + length > size:
        return None
    text = file.read(text_length)
    if zlib.crc32(frame[_START.size :] + text) != expected:
        return None
    return json.loads(text), Place(path, at + _FRAME + text_length, length, checksum)


def _next_marker(file: BinaryIO, start: int, size: int, step: int = 2**20) -> int:
    for at in range(start, size, step):
        file.seek(at)
        if (found := file.read(step + len(MARKER)).find(MARKER)) >= 0:
            return at + found
    return size
