"""`geopool submit`."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from geopool.cli import naming
from geopool.cli.arguments import describe
from geopool.cli.sweep import format_estimate
from geopool.cluster.resources import KEYS, split_resources
from geopool.cluster.slurm import MERGE, jobs_folder
from geopool.cluster.submit import Work, refuse_other_jobs, submit
from geopool.cluster.sweeps import sweep_work
from geopool.config import Request, from_words, shipped
from geopool.errors import InputError
from geopool.sweeps.capacity import amount
from geopool.sweeps.config import Config, resolve
from geopool.sweeps.merge import spans
from geopool.sweeps.run import Sweep


def usage_submit(_words: Sequence[str]) -> str:
    """How to submit, and the keys of the resources."""
    return (
        "usage: geopool submit [sweep|tune] [FILE.yaml] [key=value ...] [--multirun]\n\n"
        "Takes the keys of `geopool sweep` or `geopool tune`. It submits a Slurm job array and\n"
        "a merge that waits for it. The same command again submits only what is missing.\n\n"
        f"cluster={'|'.join(shipped('cluster'))}|FILE.yaml gives the resources (cpu by default), "
        f"and these override it:\n{describe(KEYS)}"
    )


def run_submit(words: Sequence[str]) -> None:
    """Submit sweeps or searches, once all are known to be good."""
    verb = words[0] if words and words[0] in ("sweep", "tune") else None
    prepared = [
        _prepare(verb, command) for command in from_words(words[bool(verb) :], cluster=True)
    ]
    works = [found for found in prepared if found]
    naming.refuse_collisions([work.out for work, _ in works])
    for work, _ in works:
        refuse_other_jobs(work)
    for work, resources in works:
        if work.finished:
            print(f"{work.out} is already finished.")
        else:
            _submit(work, resources)


def _prepare(verb: str | None, request: Request) -> tuple[Work, dict[str, Any]] | None:
    """The work of one command with its resources, or nothing after a dry run."""
    resources, keys = split_resources(request.keys)
    request = request._replace(keys=keys)
    if not keys:
        raise InputError("say what to submit, such as: geopool submit experiment=figure5")
    searching = verb == "tune" or (verb is None and "parameter" in keys)
    try:
        if searching:
            return _search(request, resources), resources
        config = resolve(request)
    except InputError as error:
        for name in keys.keys() & resources.keys():
            if str(error).startswith(f"unknown key {name!r}"):
                raise InputError(f"{name} is a resource: write cluster.{name}=...") from None
        raise
    if config.values["shard"] or not config.values["checkpoint"]:
        raise InputError("submit makes its own shards and checkpoint: leave those keys out")
    sweep = Sweep(config, _platform(config, resources))
    ledger = naming.aim(sweep, request)
    run = max(sweep.plan.lane_bytes(block.kernel) for block in sweep.plan.blocks)
    if not resources["gpus"] and resources["memory"] and run > resources["memory"] * 2**20:
        raise InputError(f"one run needs {amount(run)}, which is more than cluster.memory")
    if config.values["dry_run"]:
        tasks = min(resources["tasks"], ledger.layout.grid.units)
        each = f"cpus={resources['cpus']} gpus={resources['gpus']}"
        # The units of a GPU are too long to try on a core.
        here = Sweep(config, "cpu") if resources["gpus"] else sweep
        naming.aim(here, request)
        print(f"out     {ledger.out}\n{format_estimate(here.estimate())}")
        print(f"jobs    {tasks} task{'s' * (tasks > 1)} with {each} each, and a merge")
        return None
    return sweep_work(sweep, ledger), resources


def _search(request: Request, resources: Mapping[str, Any]) -> Work:
    from geopool.cli.tune import destination  # noqa: PLC0415 (slow to import)
    from geopool.cluster.searches import search_work  # noqa: PLC0415
    from geopool.tuning.run import resolve_search  # noqa: PLC0415

    config = resolve_search(request)
    return search_work(config, destination(config, request), _platform(config, resources))


def _platform(config: Config, resources: Mapping[str, Any]) -> str:
    """The jobs' kind of device. A job that is given a GPU must never fall back on its cores."""
    platform = "gpu" if resources["gpus"] else "cpu"
    if config.values["device"] not in ("auto", platform):
        wanted = "0" if resources["gpus"] else "1 or more"
        raise InputError(f"device={config.values['device']} needs cluster.gpus={wanted}")
    return platform


def _submit(work: Work, resources: Mapping[str, Any]) -> None:
    jobs, new, queued = submit(work, resources)

    def shards(numbers: list[int]) -> str:
        return f"shard{'s' * (len(numbers) > 1)} {spans(numbers)} of {jobs.tasks}"

    if queued:
        print(f"Already in the queue: {shards(queued)}")
    if new:
        print(f"Submitted {shards(new)} as job {jobs.ids[str(new[0])].partition('_')[0]}")
    print(f"Job {jobs.ids[MERGE]} will merge the shards into {work.out}")
    print(f"Logs are in {jobs_folder(work.out)}")
    print(f"Follow it with: geopool status {shlex.quote(str(work.out))}")
