"""Which cells compete with which, and which only repeat another."""

import json
import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geopool.analysis.cells import Block, all_keys, blocks, keys_along, read
from geopool.analysis.command import edited
from geopool.analysis.measures import Estimates
from geopool.errors import unknown
from geopool.keys import Key, list_of, text
from geopool.sweeps.design import POINT
from geopool.sweeps.sampling import drawn_by

BY = Key("by", None, list_of(text), "find the best for each value of these keys", "setting")


class Groups:
    """A measure's cells as groups of rivals, each of which has one value of every key in `by`.

    Cells are numbered along `sizes`, in which the dimensions in `by` come first. A key that lies
    along another dimension, as a point's keys do, splits that into groups of unequal sizes.
    """

    def __init__(self, measure: Estimates, by: Any = None):
        self.measure = measure
        self.by = _grouping(measure, BY.read(by))
        outer = {dim: size for dim, size in measure.sizes.items() if dim in self.by}
        inner = {dim: size for dim, size in measure.sizes.items() if dim not in self.by}
        self.sizes, self._outer, self._inner = outer | inner, outer, inner

        self._split = xr.Variable((), 0)
        for name in self.by:
            if name not in outer and (key := measure.ds[name].variable).dims[0] in inner:
                both = self._split * key.size + _codes(key)
                self._split = _codes(both)
        shares = np.bincount(self._split.values.ravel())
        self._splits = len(shares)
        self.count = math.prod(outer.values()) * self._splits
        self.largest = math.prod(inner.values()) * int(shares.max()) // self._split.size

    def passes(self) -> Iterator[tuple[range, list[Block]]]:
        """The numbers of some groups, with the blocks that hold all their cells and no others."""
        each, first = self.measure.values_per_cell, 0
        for some in blocks(self._outer, each * math.prod(self._inner.values())):
            count = math.prod(cut.stop - cut.start for cut in some.values()) * self._splits
            yield range(first, first + count), [some | b for b in blocks(self._inner, each)]
            first += count

    def cells(self, block: Block) -> np.ndarray:
        """The numbers of a block's cells."""
        first, count = 0, 1
        for dim, cut in block.items():
            first, count = first * self.sizes[dim] + cut.start, count * (cut.stop - cut.start)
        return np.arange(first, first + count)

    def numbers(self, block: Block) -> np.ndarray:
        """The number of the group of each cell in a block."""
        outer = self.cells(block) // math.prod(self._inner.values())
        return outer * self._splits + read(self._split, block)

    def evidence(self, measure: Estimates, among: Sequence[Block], cells: np.ndarray) -> np.ndarray:
        """A measure's `evidence` for some numbered cells, which lie in these blocks."""
        rising, back = np.unique(cells, return_inverse=True)
        found = []
        for block in among:
            first, last = self.cells(block)[[0, -1]]
            if len(here := rising[(first <= rising) & (rising <= last)]):
                found.append(measure.evidence(block)[here - first])
        return np.concatenate(found)[back]

    def place(self, cell: int) -> dict[Hashable, int]:
        """Where a numbered cell lies along each dimension."""
        place = np.unravel_index(cell, (*self.sizes.values(), 1))
        return dict(zip(self.sizes, map(int, place), strict=False))

    @cached_property
    def repeats(self) -> xr.Variable:
        """Which cells differ from an earlier one of their group only in keys that they ignore."""
        none = xr.Variable((), False)
        if not self._ignored:
            return none
        places = {dim: xr.Variable((dim,), np.arange(n)) for dim, n in self.measure.sizes.items()}
        origins = {dim: at * ~self._ignored.get(dim, none) for dim, at in places.items()}
        if POINT in places:
            origins[POINT] = self._first_points()
        means, repeats = self.measure.mean.values, np.zeros(self.measure.mean.shape, bool)
        for block in blocks(self.measure.sizes):
            own, origin = (tuple(read(x, block) for x in at.values()) for at in (places, origins))
            # After an edit, such as adding a cost for c, the keys do make a difference.
            if not np.allclose(means[own], means[origin], self.measure.rounding, 0, equal_nan=True):
                return none
            repeats[own] = np.not_equal(np.array(own), np.array(origin)).any(axis=0)
        return xr.Variable(tuple(places), repeats)

    @cached_property
    def ignored(self) -> dict[Hashable, xr.Variable]:
        """For each key that some cells ignore: which cells those are."""
        if self._ignored and POINT in self.measure.sizes and drawn_by(self.measure.ds.attrs):
            # Samples have draws of their own, so no repeat can show that there was no edit.
            return {} if edited([self.measure]) else self._ignored
        return self._ignored if self.repeats.dims else {}

    @cached_property
    def _ignored(self) -> dict[Hashable, xr.Variable]:
        """What the result says of that, for the keys in which rivals differ."""
        varying = set(all_keys(self.measure.ds, self._inner)) - set(self.by)
        return {name: x for name, x in ignored_keys(self.measure.ds).items() if name in varying}

    def _first_points(self) -> xr.Variable:
        """For each point, the first that it repeats. That may depend on other dimensions."""
        ds = self.measure.ds
        own, keys = np.arange(ds.sizes[POINT]), keys_along(ds, POINT)
        if not self._ignored.keys() & keys:
            return xr.Variable((POINT,), own)
        codes = {name: _codes(ds[name].variable) for name in keys}
        # Code 0 stands for any value.
        table = xr.Dataset(
            {
                name: (x + 1) * np.logical_not(self._ignored.get(name, 0))
                for name, x in codes.items()
            }
        )
        rows = table.to_dataarray().variable.transpose(..., POINT, "variable")
        firsts = np.empty(rows.shape[:-1], int)
        for at in np.ndindex(*rows.shape[:-2]):
            _, first, same = np.unique(rows.values[at], True, True, axis=0)
            firsts[at] = np.where((rows.values[at] == 0).any(axis=1), first[same.ravel()], own)
        return xr.Variable(rows.dims[:-1], firsts)


def ignored_keys(ds: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """For each key that makes no difference to some cells, as the result records: which cells."""
    found: dict[Hashable, xr.Variable] = {}
    for rule in json.loads(ds.attrs.get("ignored", "[]")):
        applies = xr.Variable((), rule["where"].keys() <= ds.coords.keys())
        for name in rule["where"].keys() & ds.coords.keys():
            key, label = ds[name].variable.to_base_variable(), rule["where"][name]
            applies = applies & (key == (label if key.dtype.kind in "fiu" else str(label)))
        for name in rule["keys"]:
            found[name] = applies | found.get(name, False)
    return {name: cells for name, cells in found.items() if cells.any()}


def _grouping(measure: Estimates, given: Sequence[str] | None) -> list[Hashable]:
    """The keys given, or else those that set the problem, in the result's order."""
    known = measure.keys
    for name in given or ():
        if name not in known:
            raise unknown("dimension", name, map(str, known))
    default = [*measure.ds.attrs.get("problem", "").split(), *measure.own_dims]
    return [name for name in known if name in (default if given is None else given)]


def _codes(key: xr.Variable) -> xr.Variable:
    """A key's values as numbers from 0, in the order in which they first come."""
    codes, _ = pd.factorize(key.values.ravel(), use_na_sentinel=False)
    return xr.Variable(key.dims, codes.reshape(key.shape))
