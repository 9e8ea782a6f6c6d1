"""A result as one tidy table: a column for each dimension and measure, and a row for each run."""

import json
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import csv, parquet

from geopool.analysis.cells import Result, blocks, opened, select
from geopool.analysis.measures import find_measures, measure_names
from geopool.errors import InputError, unknown
from geopool.files import OVERWRITE, require_suffix, writing
from geopool.keys import Key, flag, list_of, text
from geopool.tables.writing import guarded

SUFFIXES = (".csv", ".parquet")

MEASURES = Key("measure", None, list_of(text), "unset is all that fit the first's rows", "setting")
SUMMARY = Key("summary", False, flag, "a row for each cell, with means and errors", "setting")
FIXED = Key("fixed", False, flag, "also a column for each key that has one value", "setting")
KEYS = (MEASURES, SUMMARY, FIXED)


def export(
    result: Result,
    out: str | Path,
    measure: Any = None,
    *,
    summary: bool = False,
    fixed: bool = False,
    overwrite: bool = False,
    **where: Any,
) -> list[str]:
    """Write a CSV or Parquet file, a block at a time, and return the names of its columns.

    There is a row for each run, or for each cell if `summary` is set or the runs were not kept.
    Measures with dimensions of their own, such as `round`, are written when `measure` names them.
    """
    as_csv = require_suffix(out, SUFFIXES) == ".csv"
    summary, fixed = SUMMARY.read(summary), FIXED.read(fixed)
    with opened(result) as whole:
        ds = select(whole, where, [*(key.name for key in KEYS), "out", "overwrite"])
        if "run" in whole.dims and "run" not in ds.dims:
            ds = select(whole, where | {"run": [ds["run"].item()]})
        values = _values(ds, measure, summary)
        sizes = max((x.sizes for x in values.values()), key=len)
        constant = [name for name in ds.coords if not ds[name].dims]
        labels = [*(name for name in constant if fixed or name in whole.dims), *sizes]
        with writing(out, OVERWRITE.read(overwrite)) as path:
            _write(_tables(ds, labels, values, sizes, as_csv), path, as_csv, ds.attrs)
    return [*map(str, labels), *values]


def _values(ds: xr.Dataset, given: Any, summary: bool) -> dict[str, xr.Variable]:
    """The columns of values, whose dimensions are all among those of one of them."""
    is_sweep = ds.attrs["geopool_kind"] == "sweep"
    columns = _measures(ds, given, summary) if is_sweep else _variables(ds, given)
    widest = max(columns, key=lambda name: columns[name].ndim)
    for name, values in columns.items():
        if not set(values.dims) <= set(columns[widest].dims):
            raise InputError(f"{name} and {widest} have different dimensions: export them apart")
    return {name: values.variable for name, values in columns.items()}


def _measures(ds: xr.Dataset, given: Any, summary: bool) -> dict[str, xr.DataArray]:
    measures = find_measures(ds, given or measure_names(ds))
    columns = {}
    for measure in measures:
        if not given and measure.mean.dims != measures[0].mean.dims:
            continue
        if f"{measure.name}_sem" not in ds:
            columns[measure.name] = measure.mean
        elif summary or measure.per_run is None:
            assert measure.sem is not None
            columns |= {f"{measure.name}_mean": measure.mean, f"{measure.name}_sem": measure.sem}
        else:
            columns[measure.name] = measure.per_run
    return columns


def _variables(ds: xr.Dataset, given: Any) -> dict[str, xr.DataArray]:
    """Of a search or a replay, which have no runs: any variables, just as they are."""
    main = ds.get("credences_by_round", ds[measure_names(ds)[0]])
    names = MEASURES.read(given) or [str(name) for name in ds if ds[name].dims == main.dims]
    for name in names:
        if name not in ds.data_vars:
            raise unknown("measure", name, map(str, ds))
    return {name: ds[name] for name in names}


def _tables(
    ds: xr.Dataset,
    labels: list[Hashable],
    values: Mapping[str, xr.Variable],
    sizes: Mapping[Hashable, int],
    as_csv: bool,
) -> Iterator[pa.Table]:
    def column(data: np.ndarray) -> pa.Array:
        if data.dtype.kind in "OU":
            words = [str(word) for word in data]
            return pa.array(guarded(words) if as_csv else words, pa.string())
        return pa.array(data, from_pandas=True)

    coords = {name: column(np.atleast_1d(ds[name].values)) for name in labels}
    for block in blocks(sizes, each=4):
        shape = {dim: cut.stop - cut.start for dim, cut in block.items()}
        columns = {}
        for name, known in coords.items():
            cut = block.get(name)
            places = xr.Variable((name,), np.r_[cut]) if cut else xr.Variable((), 0)
            columns[str(name)] = known.take(places.set_dims(shape).values.ravel())
        for name, data in values.items():
            part = data.isel(block, missing_dims="ignore").compute()
            columns[name] = column(part.set_dims(shape).values.ravel())
        yield pa.table(columns)


def _write(tables: Iterator[pa.Table], path: Path, as_csv: bool, attrs: Mapping[Any, Any]) -> None:
    first = next(tables)
    record = {"geopool": json.dumps(dict(attrs), default=lambda value: value.tolist())}
    make = csv.CSVWriter if as_csv else parquet.ParquetWriter
    with path.open("wb") as file, make(file, first.schema.with_metadata(record)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
