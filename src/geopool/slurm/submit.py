"""Running what is missing of some work as a job array, with a merge that waits for it."""

import contextlib
import io
import os
import secrets
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from submitit import JobEnvironment, SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError, UncompletedJobError
from submitit.helpers import DelayedSubmission

from geopool.cache import cache_variables
from geopool.errors import GeopoolError, InputError
from geopool.results import remove_unfinished, reporting_failure
from geopool.slurm import jobs as slurm
from geopool.slurm.jobs import MERGE, STARTED, Jobs, jobs_folder
from geopool.sweeps.manifest import Shard

WARNING_SECONDS = 20
"""How long before its time is up a task requeues. Slurm may warn it 30 s earlier still."""

_WARNING = signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]

_MEMORY = ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")
_RIVALS = {
    "array": ("ARRAY_INX",),
    "cpus-per-task": ("CPUS_PER_GPU",),
    "gres": ("GRES", "GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK"),
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), _MEMORY),
    "requeue": ("REQUEUE", "NO_REQUEUE"),
    "switches": ("REQ_SWITCH", "WAIT4SWITCH"),
    "time": ("TIMELIMIT",),
}
"""The SBATCH_ variables that beat an option of a job script, where they do not bear its name."""

_ALWAYS_OURS = ("array", "clusters", "error", "gres", "open-mode", "output", "signal", "wait")
"""Options that no variable may set, even in a script that leaves them out."""

_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "SBATCH_MEM_BIND")
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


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
    cluster = _cluster(resources)
    jobs = Jobs.of(work.out)
    active = jobs.active() if jobs else {}
    if jobs is None or not active:
        tasks = min(resources["tasks"], work.parts)
        jobs = Jobs(work.signature, tasks, f"geopool-{secrets.token_hex(6)}", cluster=cluster)
    elif jobs.cluster != cluster:
        raise InputError(
            f"out={work.out} has jobs on {jobs.cluster or 'this cluster'}: "
            "submit there, or stop them with geopool cancel"
        )
    queued = sorted(int(name) for name in active if name != MERGE)
    shards = (Shard(n + 1, jobs.tasks) for n in range(jobs.tasks))
    new = [shard for shard in shards if shard.number not in queued and work.lacks(shard)]
    numbers = [shard.number for shard in new]
    if MERGE in active and not new:
        return Submitted(jobs, [], queued)

    work.begin(jobs.tasks)
    if new:
        # Slurm limits each array by itself, so a second one may have to wait for the first.
        crowded = len(queued) + len(new) > (resources["max_running"] or jobs.tasks)
        with _executor(work.out, jobs, resources, queued if crowded else []) as executor:
            array = executor.submit_array([Task(work.shard(shard)) for shard in new])
        jobs.ids |= {str(n): job.job_id for n, job in zip(numbers, array, strict=True)}
        jobs.save(work.out)
    if MERGE in active:
        jobs.stop(MERGE)
    jobs.ids[MERGE] = _submit_merge(work, jobs, resources, [*queued, *numbers])
    jobs.save(work.out)
    return Submitted(jobs, numbers, queued)


def _submit_merge(work: Work, jobs: Jobs, resources: Mapping[str, Any], after: list[int]) -> str:
    """The merge needs one core. A partition that admits only GPU jobs gets a task's request."""

    def ask(request: Mapping[str, Any]) -> str:
        with _executor(work.out, jobs, request, after, "-merge") as executor:
            return executor.submit(Task(work.merge)).job_id

    with contextlib.suppress(GeopoolError):
        return ask({**resources, "cpus": 1, "gpus": 0})
    return ask(resources)


def _cluster(resources: Mapping[str, Any]) -> str:
    """The other cluster that the user has named, if any."""
    named = os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS", "")
    name = dict(resources["options"] or ()).get("clusters", named)
    if "," in name or name == "all":
        raise InputError(
            f"the merge must be on its tasks' cluster, not on any of {name}: "
            "write cluster.options=clusters=NAME"
        )
    return name


@contextlib.contextmanager
def _executor(
    out: Path, jobs: Jobs, resources: Mapping[str, Any], after: list[int], role: str = ""
) -> Iterator[SlurmExecutor]:
    """Submits jobs that wait for the shards `after`, and reports a refusal in one line."""
    options = _options(jobs, resources)
    if arrays := sorted({jobs.ids[str(n)].partition("_")[0] for n in after}):
        # After any ending, so that a failed shard makes the merge say so and not wait for ever.
        options["dependency"] = f"afterany:{':'.join(arrays)}"
    name = resources["name"] or os.environ.get("SBATCH_JOB_NAME") or out.stem
    # sbatch drops a backslash from its script's options, even within quotes.
    name = "".join(x if x.isprintable() else "?" for x in name).replace("\\", "\\\\")
    hidden = _hidden_variables([*options, "job-name", *_ALWAYS_OURS])

    executor = SlurmExecutor(jobs_folder(out), max_num_timeout=resources["requeues"])
    executor.update_parameters(
        job_name=name + role,
        time=resources["time"],  # submitit tells a time-out from pre-emption by it.
        wckey=None,
        # srun does not always inherit the job's cores, nor what `setup` exports.
        srun_args=["--ntasks=1", f"--cpus-per-task={resources['cpus']}", "--export=ALL"],
        setup=list(resources["setup"] or ()),
        signal_delay_s=WARNING_SECONDS,
        array_parallelism=resources["max_running"] or jobs.tasks,
        stderr_to_stdout=True,
        additional_parameters=options,
    )
    # submitit gives sbatch this process's environment, and prints a refusal at length.
    kept = {name: os.environ.pop(name) for name in hidden}
    try:
        with reporting_failure(jobs_folder(out)), contextlib.redirect_stderr(io.StringIO()):
            yield executor
    except (FailedJobError, FailedSubmissionError) as error:
        lines = (
            line.removeprefix("sbatch: ").removeprefix("error: ")
            for line in str(error).splitlines()
        )
        raise GeopoolError(f"sbatch refused the job: {'; '.join(lines)}") from None
    finally:
        os.environ.update(kept)


def _options(jobs: Jobs, resources: Mapping[str, Any]) -> dict[str, Any]:
    """The resources that are set, as long options of sbatch."""
    given = dict(resources["options"] or ())
    # One option holds the GPUs and any other generic resource, such as scratch space.
    inherited = [x for x in os.environ.get("SBATCH_GRES", "").split(",") if "gpu" not in x]
    gpus = ":".join(filter(None, ["gpu", resources["gpu_type"], str(resources["gpus"])]))
    gres = [resources["gpus"] and gpus, *([given["gres"]] if "gres" in given else inherited)]
    options = {
        **{key: resources[key] for key in ("partition", "account", "qos", "constraint", "time")},
        "cpus-per-task": resources["cpus"],
        "mem": resources["memory"] and f"{resources['memory']}M",
        "comment": jobs.mark,
        "requeue": True,
        **given,
        "gres": ",".join(filter(None, gres)) or None,
        "clusters": jobs.cluster or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def _hidden_variables(options: Iterable[str]) -> set[str]:
    """The environment variables that must not reach sbatch, nor the jobs through it."""
    # Hundreds of tasks would queue for the lock of this machine's cache.
    names = {*cache_variables(), "SLURM_CLUSTERS"}
    for option in options:
        rivals = _RIVALS.get(option, [option.upper().replace("-", "_")])
        names |= {f"SBATCH_{rival}" for rival in rivals}
    if "SLURM_JOB_ID" in os.environ:  # The new jobs would be bound to this job's cores, and die.
        names |= {x for x in os.environ if x.startswith(_OF_A_JOB) and x not in _OF_THE_SITE}
    return names & os.environ.keys()


@dataclass
class Task:
    """What a job runs. It can be begun again at any moment, since it keeps a checkpoint."""

    work: Callable[[], None]

    def __call__(self) -> None:
        print(STARTED, flush=True)
        signal.signal(signal.SIGTERM, _on_termination)
        signal.signal(_WARNING, partial(_on_warning, signal.getsignal(_WARNING)))
        try:
            self.work()
        except GeopoolError as error:
            _end(f"geopool: {error}")
        except SystemExit:
            _end("The task has stopped, to be requeued.")

    def checkpoint(self) -> DelayedSubmission:
        """What submitit requeues when the job is pre-empted or runs out of time."""
        return DelayedSubmission(self)


def _on_warning(requeue: Any, *details: Any) -> None:
    """submitit's last time-out is an ordinary error, after which units under way are waited for."""
    try:
        requeue(*details)
    except UncompletedJobError:
        _end("geopool: it ran out of time too often: raise cluster.time or cluster.requeues")


def _on_termination(number: int, _frame: object) -> None:
    """End a cancelled job at once, which submitit would not, and requeue one that is warned."""
    signal.signal(number, signal.SIG_IGN)
    job = JobEnvironment()
    if slurm.queue("%T", f"--jobs={job.job_id}").split() == ["RUNNING"]:
        signal.raise_signal(_WARNING)
    remove_unfinished()
    os._exit(128 + number)


def _end(line: str) -> None:
    """Fail with one line, and do not wait for the units that are under way."""
    print(line, file=sys.stderr, flush=True)
    remove_unfinished()
    os._exit(1)
