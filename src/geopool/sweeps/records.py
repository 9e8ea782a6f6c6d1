"""Files of records, each of which is read whole and unchanged or not at all.

A record is a frame, a JSON header, and arrays in NumPy's format. The frame holds a marker, a
checksum of the rest of the frame and the header, both lengths, and a checksum of the arrays. So a
record that was cut short or altered is passed over, and those after it are still found.
"""

import io
import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from geopool.errors import GeopoolError

MARKER = b"\x89geopool"

_START = struct.Struct("<8sI")
_SIZES = struct.Struct("<QQI")
_FRAME = _START.size + _SIZES.size


class DamagedError(Exception):
    """A record's arrays are gone, or are not what was written."""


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
            arrays.append(np.load(stream))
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


def encode(header: Mapping[str, Any], *arrays: np.ndarray) -> bytes:
    """One record."""
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array, allow_pickle=False)
    text, data = json.dumps(header).encode(), stream.getbuffer()
    checked = _SIZES.pack(len(text), len(data), zlib.crc32(data)) + text
    return b"".join([_START.pack(MARKER, zlib.crc32(checked)), checked, data])


def scan(path: Path) -> Iterator[tuple[dict[str, Any], Place]]:
    """The header and place of each whole record in a file, which may be growing or gone."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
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
