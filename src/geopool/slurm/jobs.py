"""A result's Slurm jobs: the record of them, how they are doing, and stopping them.

Jobs are asked after with squeue, since a cluster without accounting has no sacct.
"""

import getpass
import json
import os
import re
import shutil
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from geopool.errors import GeopoolError
from geopool.results import replacing
from geopool.sweeps.manifest import digest

MERGE = "merge"

STARTED = "geopool task started"
"""The line in a log after which the latest attempt's own lines come."""

ENDED = {
    "BOOT_FAIL": "its node failed to boot",
    "CANCELLED": "it was cancelled",
    "COMPLETED": "",
    "DEADLINE": "it passed its deadline",
    "FAILED": "",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "it ran out of memory: raise cluster.memory",
    "PREEMPTED": "it was pre-empted",
    "TIMEOUT": "it ran out of time",
}
"""The states of a job that will not run again, each with what it says of the cause."""

_PATTERN = re.compile(r"[%\\\x00-\x1f]")
"""What Slurm or submitit would not take literally in the path of a log."""


def jobs_folder(out: Path) -> Path:
    """Where a result's job scripts and logs go: beside it, if Slurm can write there."""
    parts = Path(f"{out.parent.resolve() / out.name}.jobs").parts
    plain = next((n for n, part in enumerate(parts) if _PATTERN.search(part)), None)
    if plain is None:
        return Path(*parts)
    return Path(*parts[:plain], f"geopool-{digest(parts)}.jobs")


@dataclass
class Jobs:
    """The latest job of each shard of a result, and of its merge."""

    signature: str
    """What the jobs compute. Other work must not be submitted to the same result while they run."""
    tasks: int
    mark: str
    """The comment that each job bears, since Slurm reuses job numbers."""
    user: str = field(default_factory=getpass.getuser)
    ids: dict[str, str] = field(default_factory=dict)
    """By shard number, or `MERGE`."""
    cluster: str = ""
    """The cluster that has the jobs, if it is not this machine's own."""

    @classmethod
    def of(cls, out: Path) -> Self | None:
        """The record of a result's jobs, if any were submitted."""
        path = jobs_folder(out) / "jobs.json"
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, TypeError):
            raise GeopoolError(f"cannot read {path}: stop any jobs, and remove it") from None

    def save(self, out: Path) -> None:
        """Write the record."""
        with replacing(jobs_folder(out) / "jobs.json") as path:
            path.write_text(json.dumps(asdict(self), indent=1))

    def states(self) -> dict[str, tuple[str, str]]:
        """The state of each job that Slurm still remembers, and its reason, by `ids`' keys."""
        listing = queue("%k|%i|%T|%r", "--states=all", f"--user={self.user}", *self._where())
        rows = [line.split("|", 3) for line in listing.splitlines()]
        known = {row[1]: (row[2], row[3]) for row in rows if row[0] == self.mark}
        return {name: known[job] for name, job in self.ids.items() if job in known}

    def active(self) -> dict[str, str]:
        """The jobs that are running, or will run."""
        ending = (*ENDED, "COMPLETING")
        return {n: self.ids[n] for n, (state, _) in self.states().items() if state not in ending}

    def log(self, out: Path, name: str) -> Path:
        """The log of a shard's job, or of the merge's."""
        return jobs_folder(out) / f"{self.ids[name]}_0_log.out"

    def stop(self, *names: str) -> None:
        """Cancel some shards' jobs, or the merge's."""
        if names:
            _command("scancel", "--quiet", *self._where(), *(self.ids[name] for name in names))

    def _where(self) -> list[str]:
        return [f"--clusters={self.cluster}"] if self.cluster else []


def cancel(out: Path) -> int:
    """Stop a result's jobs, and say how many there were."""
    jobs = Jobs.of(out)
    if jobs is None:
        raise GeopoolError(f"no jobs were submitted for {out}")
    # A task that is being requeued is COMPLETING for a moment.
    names = [name for name, (state, _) in jobs.states().items() if state not in ENDED]
    if MERGE in names:  # First, or the end of the others would set it going.
        jobs.stop(MERGE)
    jobs.stop(*(name for name in names if name != MERGE))
    return len(names)


def require(program: str) -> None:
    """Refuse to go on without one of Slurm's programs."""
    if shutil.which(program) is None:
        raise GeopoolError(
            f"Slurm's {program} is not on this machine. "
            "With another scheduler, use geopool sweep shard=1/8 and geopool merge"
        )


def queue(fields: str, *options: str) -> str:
    """A line for each task in the queue, those of hidden partitions included."""
    return _command("squeue", "--noheader", "--array", "--all", f"--format={fields}", *options)


def _command(*words: str) -> str:
    """The output of one of Slurm's programs."""
    require(words[0])
    # Variables such as SQUEUE_PARTITION would hide jobs.
    filters = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
    plain = {k: v for k, v in os.environ.items() if not k.startswith(filters)}
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", env=plain)
    if done.returncode:
        raise GeopoolError(f"{words[0]} failed: {last_line(done.stderr)}")
    return done.stdout


def last_line(text: str) -> str:
    """The last line that is not blank."""
    return text.strip().rpartition("\n")[2]
