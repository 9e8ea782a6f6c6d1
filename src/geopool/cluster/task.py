"""What runs inside a Slurm job: a function, with one-line errors and requeueing."""

import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass

from submitit import JobEnvironment
from submitit.core.utils import UncompletedJobError
from submitit.helpers import DelayedSubmission

from geopool.cluster.slurm import STARTED, command
from geopool.errors import GeopoolError
from geopool.results import remove_unfinished


@dataclass
class Task:
    """Work that can be begun again at any moment, since it keeps its own checkpoint."""

    work: Callable[[], None]

    def __call__(self) -> None:
        print(STARTED, flush=True)
        signal.signal(signal.SIGTERM, _on_termination)
        try:
            self.work()
        except GeopoolError as error:
            _end(f"geopool: {error}")
        except UncompletedJobError:
            _end("geopool: it ran out of time too often: raise cluster.time or cluster.requeues")
        except SystemExit:
            _end("The task has stopped, to be requeued.")

    def checkpoint(self) -> DelayedSubmission:
        """What submitit requeues when the job is pre-empted or runs out of time."""
        return DelayedSubmission(self)


def _on_termination(number: int, _frame: object) -> None:
    """End a cancelled job at once, which submitit would not, and requeue one that is warned."""
    signal.signal(number, signal.SIG_IGN)
    job = JobEnvironment()
    if command("squeue", "-h", "--format=%T", f"--jobs={job.job_id}").split() == ["RUNNING"]:
        signal.raise_signal(signal.Signals[f"SIG{job.USR_SIG}"])
    remove_unfinished()
    os._exit(128 + number)


def _end(line: str) -> None:
    """Fail with one line, and do not wait for the units that are under way."""
    print(line, file=sys.stderr, flush=True)
    remove_unfinished()
    os._exit(1)
