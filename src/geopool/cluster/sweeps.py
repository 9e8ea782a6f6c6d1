"""A sweep as Slurm jobs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from geopool.cli.merge import merge_and_show
from geopool.cli.progress import ProgressBar
from geopool.cluster.submit import Work
from geopool.errors import InputError
from geopool.results import differences
from geopool.sweeps import resume
from geopool.sweeps.config import resolve
from geopool.sweeps.grid import Shard
from geopool.sweeps.layout import digest
from geopool.sweeps.ledger import Ledger
from geopool.sweeps.run import Sweep


def sweep_work(sweep: Sweep, ledger: Ledger) -> Work:
    """The work of a sweep that has been aimed at its result."""
    config, layout, out = sweep.config, ledger.layout, ledger.out.absolute()
    # The recipe names files by their full paths, and a later edit of an experiment cannot reach it.
    keys = config.recipe() | {"device": sweep.plan.platform}
    run = partial(_run_shard, keys, config.values["experiment"], dict(layout.identity), out)
    return Work(
        out=ledger.out,
        signature=digest([layout.key, layout.grid.runs, layout.grid.tilings]),
        parts=layout.grid.units,
        finished=ledger.finished,
        lacks=lambda shard: any(ledger.missing(shard)),
        begin=lambda shards: resume.begin(out, replace(layout, shards=shards)),
        shard=lambda shard: partial(run, shard),
        merge=partial(merge_and_show, out),
    )


def _run_shard(
    keys: dict[str, Any], experiment: str | None, identity: dict[str, str], out: Path, shard: Shard
) -> None:
    config = resolve(keys | {"shard": str(shard)})
    sweep = Sweep(replace(config, values={**config.values, "experiment": experiment}))
    if changed := differences(identity, sweep.layout.identity):
        raise InputError(f"the sweep is no longer what was submitted ({changed}): submit it again")
    sweep.aim(out)
    with ProgressBar() as progress:
        sweep.run(progress)
