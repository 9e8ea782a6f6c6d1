"""A result as one tidy table: a column for each dimension and measure, and a row for each run."""

import json
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import csv, parquet

from geopool.analysis.cells import Result, all_keys, blocks, opened, read, select, unfinished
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
    The table of a sweep that is under way has a column `unfinished`.
    """
    as_csv = require_suffix(out, SUFFIXES) == ".csv"
    summary, fixed = SUMMARY.read(summary), FIXED.read(fixed)
    with opened(result) as whole:
        ds = select(whole, where, [*(key.name for key in KEYS), "out", "overwrite"])
        if "run" in whole.dims and "run" not in ds.dims:
            ds = select(whole, where | {"run": [ds["run"].item()]})
        values = _values(ds, measure, summary)
        sizes = max((x.sizes for x in values.values()), key=len)
        constant = [name for name in ds.coords if not ds[name].dims and (fixed or whole[name].dims)]
        labels = [*constant, *all_keys(ds, sizes)]
        values |= {name: xr.Variable((), True) for name in unfinished(ds)}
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
    columns: dict[str, xr.DataArray] = {}
    for measure in measures:
        if not given and measure.sizes != measures[0].sizes:
            continue
        if summary or measure.per_run is None:
            columns |= {str(name): values for name, values in measure.summary().items()}
        else:
            columns[measure.name] = measure.per_run
    return columns


def _variables(ds: xr.Dataset, given: Any) -> dict[str, xr.DataArray]:
    """Of a search or a replay, which have no runs: any variables, just as they are."""
    main = ds[measure_names(ds)[0]]
    if ds.attrs["geopool_kind"] == "replay":  # It is made for its detail.
        main = max([main, *ds.data_vars.values()], key=lambda values: values.ndim)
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
        columns = {}
        for name, known in coords.items():
            places = xr.Variable(ds[name].dims, np.arange(len(known)).reshape(ds[name].shape))
            columns[str(name)] = known.take(read(places, block))
        columns |= {name: column(read(data, block)) for name, data in values.items()}
        yield pa.table(columns)


def _write(tables: Iterator[pa.Table], path: Path, as_csv: bool, attrs: Mapping[Any, Any]) -> None:
    first = next(tables)
    record = {"geopool": json.dumps(dict(attrs), default=lambda value: value.tolist())}
    make = csv.CSVWriter if as_csv else parquet.ParquetWriter
    with path.open("wb") as file, make(file, first.schema.with_metadata(record)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
