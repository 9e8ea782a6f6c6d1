"""A search as Slurm jobs, which share out its cells."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from geopool.cli.finish import presenting
from geopool.cluster.parts import Parts
from geopool.cluster.submit import Work
from geopool.errors import GeopoolError, InputError
from geopool.results import occupied, replacing, writing
from geopool.sweeps.checkpoint import Checkpoint
from geopool.sweeps.config import Config
from geopool.sweeps.grid import Shard
from geopool.sweeps.layout import digest
from geopool.sweeps.merge import name_missing
from geopool.tuning.result import identity
from geopool.tuning.run import count_parts, is_finished, join_parts, resolve_search, run_part


def search_work(config: Config, out: Path, platform: str) -> Work:
    """The work of a search whose result is to be `out`."""
    keys = config.recipe() | {"experiment": config.values["experiment"]}
    parts = Parts(out.absolute(), digest(identity(config)), count_parts(config), keys)
    checkpoint, stored = Checkpoint(out), Parts.of(out)
    layout = checkpoint.layout()
    if not config.values["overwrite"]:
        if layout and checkpoint.holds_work(layout):
            raise occupied(out, "the unfinished work of a sweep")
        if stored and stored.signature != parts.signature and stored.seconds():
            raise occupied(out, "the unfinished work of a different search")

    def begin(shards: int) -> None:
        if layout:
            checkpoint.remove(layout)
        parts.begin(shards)

    return Work(
        out=out,
        signature=parts.signature,
        parts=parts.count,
        finished=is_finished(config, out),
        lacks=lambda shard: bool(parts.missing(shard)),
        begin=begin,
        shard=lambda shard: partial(_run_shard, parts, platform, shard),
        merge=partial(merge_search, parts, config.values["overwrite"]),
    )


def _resolve(parts: Parts, **settings: Any) -> Config:
    # The keys are whole, so the experiment is only a name: its file may be gone.
    config = resolve_search(parts.keys | settings | {"experiment": None})
    if digest(identity(config)) != parts.signature:
        raise InputError("a file that the search reads has changed since it was submitted")
    return replace(config, values={**config.values, "experiment": parts.keys["experiment"]})


def _run_shard(parts: Parts, platform: str, shard: Shard) -> None:
    config = _resolve(parts, device=platform)
    for number in parts.missing(shard):
        began = time.monotonic()
        part = run_part(config, number)
        with writing("a temporary file"), tempfile.TemporaryDirectory() as folder:
            part.to_netcdf(path := Path(folder, "part.nc"), engine="netcdf4")
            parts.save(number, path.read_bytes(), time.monotonic() - began)
        print(f"search {number + 1} of {parts.count} is done", flush=True)


def merge_search(parts: Parts, overwrite: bool) -> None:
    """Join a search's parts into its result, and show it."""
    config, out = _resolve(parts, overwrite=overwrite), parts.out
    with presenting(out, overwrite):
        if not is_finished(config, out):
            shards = (Parts.of(out) or parts).shards
            if missing := sorted({number % shards + 1 for number in parts.missing()}):
                raise GeopoolError(f"cannot merge {out}: {name_missing(missing, shards)}")
            result = join_parts(config, [_load(parts.read(n)) for n in range(parts.count)])
            with replacing(out) as path:
                result.to_netcdf(path, engine="netcdf4")
        parts.remove()


def _load(data: bytes) -> xr.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "part.nc")).write_bytes(data)
        return xr.load_dataset(path, engine="netcdf4")
