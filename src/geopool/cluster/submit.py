"""Submitting what is missing of some work as a job array, with a merge that waits for it."""

import contextlib
import io
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from geopool.cluster import slurm
from geopool.cluster.slurm import MERGE, Jobs, jobs_folder
from geopool.cluster.task import Task
from geopool.errors import GeopoolError, InputError
from geopool.results import writing
from geopool.sweeps.grid import Shard

WARNING_SECONDS = 20
"""How long before its time is up a task requeues. Slurm may warn it 30 s earlier still."""


@dataclass(frozen=True)
class Work:
    """A sweep or a search, as Slurm needs to know it."""

    out: Path
    signature: str
    """The same only for the same work."""
    parts: int
    """The most tasks that it can keep busy."""
    finished: bool
    lacks: Callable[[Shard], bool]
    """Whether a shard has work left."""
    begin: Callable[[int], None]
    """Makes the checkpoint, for so many shards."""
    shard: Callable[[Shard], Callable[[], None]]
    """What a shard's job calls. Like `merge`, it is pickled."""
    merge: Callable[[], None]


class Submitted(NamedTuple):
    """What a submission did."""

    jobs: Jobs
    new: list[int]
    """The shards that it submitted."""
    queued: list[int]
    """The shards that were running or waiting already."""


def refuse_other_jobs(work: Work) -> None:
    """Refuse work whose result is the aim of other jobs that have not ended."""
    jobs = Jobs.of(work.out)
    if jobs and jobs.signature != work.signature and jobs.active():
        raise InputError(
            f"out={work.out} has jobs with other keys in the queue: "
            "choose another out, or stop them with geopool cancel"
        )


def submit(work: Work, resources: Mapping[str, Any]) -> Submitted:
    """Submit each shard that is neither done nor in the queue, and then the merge."""
    for program in ("sbatch", "srun"):
        slurm.require(program)
    refuse_other_jobs(work)
    jobs = Jobs.of(work.out)
    active = jobs.active() if jobs else {}
    if jobs is None or not active:
        tasks = min(resources["tasks"], work.parts)
        jobs = Jobs(work.signature, tasks, f"geopool-{secrets.token_hex(6)}")
    queued = sorted(int(name) for name in active if name != MERGE)
    shards = (Shard(n + 1, jobs.tasks) for n in range(jobs.tasks))
    new = [shard for shard in shards if shard.number not in queued and work.lacks(shard)]
    if MERGE in active and not new:
        return Submitted(jobs, [], queued)

    work.begin(jobs.tasks)
    with _submitting(work.out):
        if new:
            tasks_executor = _executor(work.out, jobs, resources)
            array = tasks_executor.submit_array([Task(work.shard(shard)) for shard in new])
            jobs.ids |= {str(x.number): job.job_id for x, job in zip(new, array, strict=True)}
            jobs.save(work.out)
        if MERGE in active:
            slurm.command("scancel", "--quiet", active[MERGE])
        waited = [jobs.ids[str(n)] for n in (*queued, *(shard.number for shard in new))]
        arrays = sorted({job.partition("_")[0] for job in waited})
        executor = _executor(work.out, jobs, {**resources, "cpus": 1, "gpus": 0}, "-merge")
        # After any ending, so that a failed shard makes the merge say so and not wait for ever.
        executor.update_parameters(dependency=f"afterany:{':'.join(arrays)}" if arrays else None)
        jobs.ids[MERGE] = executor.submit(Task(work.merge)).job_id
        jobs.save(work.out)
    return Submitted(jobs, [shard.number for shard in new], queued)


def _executor(
    out: Path, jobs: Jobs, resources: Mapping[str, Any], role: str = ""
) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(jobs_folder(out), max_num_timeout=resources["requeues"])
    cpus, gpus = resources["cpus"], resources["gpus"]
    name = resources["name"] or "".join(x if x.isprintable() else "?" for x in out.stem)
    executor.update_parameters(
        **{key: resources[key] for key in ("partition", "account", "qos", "constraint", "time")},
        # sbatch drops a backslash from its script's options, even within quotes.
        job_name=name.replace("\\", "\\\\") + role,
        comment=jobs.mark,
        wckey=None,
        cpus_per_task=cpus,
        # Some versions of srun do not inherit the job's cores.
        srun_args=["--ntasks=1", f"--cpus-per-task={cpus}"],
        mem=resources["memory"] and f"{resources['memory']}M",
        gres=":".join(filter(None, ["gpu", resources["gpu_type"], str(gpus)])) if gpus else None,
        setup=list(resources["setup"] or ()),
        signal_delay_s=WARNING_SECONDS,
        array_parallelism=jobs.tasks,
        stderr_to_stdout=True,
        additional_parameters={"requeue": True, **dict(resources["options"] or ())},
    )
    return executor


@contextlib.contextmanager
def _submitting(out: Path) -> Iterator[None]:
    """Report a refusal by sbatch in one line, which submitit would also print at length."""
    try:
        with writing(jobs_folder(out)), contextlib.redirect_stderr(io.StringIO()):
            yield
    except (FailedJobError, FailedSubmissionError) as error:
        lines = (
            line.removeprefix("sbatch: ").removeprefix("error: ")
            for line in str(error).splitlines()
        )
        raise GeopoolError(f"sbatch refused the job: {'; '.join(lines)}") from None
