"""Computing a batch in parts, where the device's memory does not hold it whole."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from geopool.errors import GeopoolError
from geopool.models import Batch, Kernel

T = TypeVar("T")

_SIGNS = ("resource_exhausted", "out of memory")


class Shrinking:
    """A kernel, with the most runs that it is known to have room for at once."""

    def __init__(self, kernel: Kernel, lanes: int) -> None:
        self.kernel = kernel
        self.lanes = max(lanes, 1)

    def compute(self, batch: Batch) -> Mapping[str, Any]:
        """As `Kernel.compute`."""
        return self._fitted(batch, self._in_parts)

    def check(self, batch: Batch) -> Any:
        """As `Kernel.check`, at the shape that is computed."""
        check = self.kernel.check
        assert check is not None
        return self._fitted(batch, lambda batch, shape: check(next(_parts(batch, shape))[1]))

    def _fitted(self, batch: Batch, work: Callable[[Batch, tuple[int, int]], T]) -> T:
        """Try `work` on smaller and smaller shapes, until memory does not run out."""
        while True:
            cells, runs = batch.live.shape
            while cells * runs > self.lanes:
                cells, runs = (cells, -(-runs // 2)) if runs > 1 else (-(-cells // 2), 1)
            try:
                return work(batch, (cells, runs))
            except (MemoryError, RuntimeError, ValueError) as error:
                if not (isinstance(error, MemoryError) or _says_so(error)):
                    raise
                if cells * runs == 1:
                    raise GeopoolError("the device ran out of memory on a single run") from error
                self.lanes = min(self.lanes, cells * runs - 1)

    def _in_parts(self, batch: Batch, shape: tuple[int, int]) -> dict[str, np.ndarray]:
        whole: dict[str, np.ndarray] = {}
        for index, part in _parts(batch, shape):
            results = self.kernel.compute(part)
            # JAX computes in the background, and reports an error only when its result is read.
            arrays = {name: np.asarray(results[name]) for name in self.kernel.outputs}
            if shape == batch.live.shape:
                return arrays
            for name, x in arrays.items():
                if name not in whole:
                    whole[name] = np.zeros(batch.live.shape + x.shape[2:], x.dtype)
                view = whole[name][index]
                view[...] = x[: view.shape[0], : view.shape[1]]
        return whole


def _says_so(error: Exception) -> bool:
    return any(sign in str(error).lower() for sign in _SIGNS)


def _parts(batch: Batch, shape: tuple[int, int]) -> Iterator[tuple[tuple[slice, ...], Batch]]:
    """Each part of a batch that has live runs, padded to `shape`, and where it lies."""
    if shape == batch.live.shape:
        yield (), batch
        return
    starts = (range(0, n, piece) for n, piece in zip(batch.live.shape, shape, strict=True))
    for cell, run in itertools.product(*starts):
        index = slice(cell, cell + shape[0]), slice(run, run + shape[1])
        live = batch.live[index]
        if live.any():
            cells, runs = ((0, want - n) for want, n in zip(shape, live.shape, strict=True))
            numbers = {
                name: np.pad(x[index[0]], cells, "edge") for name, x in batch.numbers.items()
            }
            padded = np.pad(batch.runs[index[1]], runs, "edge")
            yield index, Batch(numbers, padded, np.pad(live, (cells, runs)))
