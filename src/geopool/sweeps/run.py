"""Running a sweep from start to finish."""

from pathlib import Path
from typing import Any

import xarray as xr

from geopool.devices import find_devices
from geopool.errors import InputError
from geopool.results import open_result
from geopool.sweeps import resume
from geopool.sweeps.assemble import in_memory
from geopool.sweeps.capacity import refuse_past_limits, refuse_past_memory
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.crew import Crew
from geopool.sweeps.describe import describe
from geopool.sweeps.destination import result_path
from geopool.sweeps.estimate import Estimate, estimate
from geopool.sweeps.grid import WHOLE, Shard
from geopool.sweeps.ledger import Ledger, joint_attributes
from geopool.sweeps.plan import Plan
from geopool.sweeps.resume import Progress

LOAD_BYTES = 2**28
"""The size up to which a result in a file is handed over in memory, and the file closed."""


def sweep(**keys: Any) -> xr.Dataset:
    """Run a model over a grid. Each key that is given a list or a range becomes a dimension.

    With `out`, the sweep keeps checkpoints and streams to that file. With `dry_run` or `shard`
    there is no result, and the dataset holds only the estimate or the count of runs.

    >>> ds = sweep(agents=5, rounds=20, bias=0.3, c=[0, 0.5], epsilon="0..2", runs=4)
    >>> ds.brier.dims
    ('c', 'epsilon', 'run')
    """
    config = resolve(keys)
    job = Sweep(config)
    if config.values["out"] is not None:
        job.aim(result_path(config.values["out"]))
    elif config.values["shard"]:
        raise InputError("shard needs out=FILE.nc, the same for every shard")
    if config.values["dry_run"]:
        return xr.Dataset(job.estimate()._asdict())
    if job.ledger is None:
        return job.in_memory()
    job.run()
    if config.values["shard"]:
        return xr.Dataset({"runs_left": Ledger(job.ledger.out, job.ledger.layout).left()})
    result = open_result(job.ledger.out)
    if result.nbytes <= LOAD_BYTES:
        result.load().close()
    return result


def _silent(_done: int, _total: int) -> None:
    """Show no progress."""


class Sweep:
    """A sweep that has been checked and planned for this machine's devices, or for a `platform`."""

    def __init__(self, config: Config, platform: str | None = None) -> None:
        if config.values["shard"] and not config.values["checkpoint"]:
            raise InputError("shard needs checkpoint=true: that is where its work is kept")
        self.config = config
        self.shard: Shard = config.values["shard"] or WHOLE
        self.devices = find_devices("cpu" if platform else config.values["device"])
        self.plan = Plan(config, platform or self.devices[0].platform)
        refuse_past_limits(self.plan)
        self.layout = describe(self.plan, self.devices[0])
        self.ledger: Ledger | None = None
        """What is done already, once the sweep has been aimed at a file."""

    def aim(self, out: Path) -> Ledger:
        """Choose the file to write, or refuse it. Nothing is written yet."""
        self.ledger = resume.settle(self.plan, self.layout, out, self.shard)
        return self.ledger

    def estimate(self) -> Estimate:
        """Time a few units, and write nothing."""
        crew = Crew(self.plan, self.devices)
        if self.ledger is None:
            return estimate(crew, self.layout, self.layout.total, on_disk=False)
        return estimate(crew, self.ledger.layout, self.ledger.left(self.shard), on_disk=True)

    def in_memory(self) -> xr.Dataset:
        """The result, with no file and no checkpoint."""
        refuse_past_memory(self.layout)
        crew = Crew(self.plan, self.devices)
        pieces = crew.pieces(self.plan.grid.boxes())
        return in_memory(
            self.layout, pieces, lambda: joint_attributes([{"self_check": crew.self_check}])
        )

    def run(self, progress: Progress = _silent) -> None:
        """Compute what the file lacks, and write it. A shard only adds to its checkpoint."""
        assert self.ledger is not None
        crew = Crew(self.plan, self.devices)
        if not self.config.values["checkpoint"]:
            resume.stream(crew, self.ledger, progress)
        elif not self.config.values["shard"]:
            resume.complete(crew, self.ledger, progress)
        elif not self.ledger.finished:
            resume.compute_shard(crew, self.ledger, self.shard, progress)
