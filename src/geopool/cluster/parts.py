"""The checkpoint of a search that runs as jobs: a file for each of its independent parts."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from geopool.results import checkpoint_folder, replacing
from geopool.sweeps import records
from geopool.sweeps.grid import WHOLE, Shard


@dataclass(frozen=True)
class Parts:
    """The parts of the search whose result is to be `out`, numbered from 0."""

    out: Path
    signature: str
    count: int
    keys: dict[str, Any]
    """The keys of the search, and the name of its experiment."""
    shards: int = 1

    @classmethod
    def of(cls, out: Path) -> Self | None:
        """The parts of the search that last began at `out`, if one did."""
        if checkpoint_folder(out).is_dir():
            for header, _ in records.scan(checkpoint_folder(out) / "search"):
                return cls(out, **header)
        return None

    def begin(self, shards: int) -> None:
        """Make this the checkpoint of the search, in place of any other search's."""
        if (stored := self.of(self.out)) and stored.signature != self.signature:
            stored.remove()
        header = asdict(replace(self, shards=shards))
        del header["out"]
        with replacing(checkpoint_folder(self.out) / "search") as path:
            path.write_bytes(records.encode(header))

    def save(self, number: int, data: bytes, seconds: float) -> None:
        """Keep a finished part, which took so long."""
        with replacing(self._path(number)) as path:
            path.write_bytes(records.encode({"seconds": seconds}, np.frombuffer(data, np.uint8)))

    def read(self, number: int) -> bytes:
        """A finished part."""
        if found := self._found(number):
            return found[1].arrays()[0].tobytes()
        raise records.DamagedError(self._path(number))

    def missing(self, shard: Shard = WHOLE) -> list[int]:
        """A shard's parts that are absent or damaged."""
        return [n for n in range(shard.number - 1, self.count, shard.of) if not self._found(n)]

    def seconds(self) -> list[float]:
        """How long each finished part took."""
        return [found[0]["seconds"] for found in map(self._found, range(self.count)) if found]

    def remove(self) -> None:
        """Remove these parts, and the folder if that empties it."""
        with suppress(OSError):
            for path in [
                *map(self._path, range(self.count)),
                checkpoint_folder(self.out) / "search",
            ]:
                path.unlink(missing_ok=True)
            checkpoint_folder(self.out).rmdir()

    def _found(self, number: int) -> tuple[dict[str, Any], records.Place] | None:
        return next((x for x in records.scan(self._path(number)) if x[1].intact()), None)

    def _path(self, number: int) -> Path:
        return checkpoint_folder(self.out) / f"{self.signature}-{number}.search"
