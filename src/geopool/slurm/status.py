"""How far a result has come, from its checkpoint and from Slurm."""

import platform
import re
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from geopool.errors import InputError
from geopool.results import OccupiedError, open_result
from geopool.slurm.jobs import ENDED, MERGE, STARTED, Jobs, last_line
from geopool.sweeps.destination import Destination, refuse_unreadable, stored_manifest
from geopool.sweeps.manifest import Shard

QUIET_SECONDS = 300
"""A process on another machine counts as stopped once it has saved nothing for this long."""

State = Literal["done", "running", "waiting", "stopped", "failed", "not started"]


class Share(NamedTuple):
    """How one shard, or the merge, is doing."""

    state: State
    why: str = ""
    log: Path | None = None


@dataclass
class Status:
    """How a result is doing."""

    finished: bool = False
    done: int = 0
    total: int = 0
    unit: str = "runs"
    kind: str = "sweep"
    shards: dict[int, Share] = field(default_factory=dict)
    merge: Share | None = None
    speeds: dict[int, float] = field(default_factory=dict)
    """By shard, how much its latest process did in a second."""

    @property
    def seconds_left(self) -> float | None:
        """The time left at the speed of the shards that are running, if any has shown its speed."""
        running = (n for n, share in self.shards.items() if share.state == "running")
        speed = sum(self.speeds.get(n, 0) for n in running)
        return (self.total - self.done) / speed if speed else None


def status(out: Path) -> Status:
    """The status of the result at `out`."""
    found = None
    if manifest := stored_manifest(out):
        # Another study may have finished there first.
        with suppress(OccupiedError), closing(Destination(out, manifest)) as there:
            found = _of_checkpoint(there)
    elif not out.exists():
        refuse_unreadable(out)
        raise InputError(f"there is no sweep or result at {out}")
    if found is None:
        open_result(out).close()
        return Status(finished=True)

    jobs = None if found.finished else Jobs.of(out)
    if jobs and jobs.tasks == len(found.shards):
        states = jobs.states()
        for name in jobs.ids:
            share = _of_job(states.get(name), jobs.log(out, name))
            if name == MERGE:
                found.merge = share
            elif _overrides(share, found.shards[int(name)], name in states):
                found.shards[int(name)] = share
    return found


def _overrides(job: Share, seen: Share, remembered: bool) -> bool:
    """Whether a job's state says more than the checkpoint, on which others may have worked."""
    by_hand = seen.state == "running" and job.state != "running" and not remembered
    return seen.state != "done" and not by_hand


def _of_checkpoint(there: Destination) -> Status:
    manifest, total = there.manifest, there.manifest.total
    if there.finished:
        return Status(True, total, total, manifest.counts)
    found = Status(
        False, total - there.store.left(), total, manifest.counts, manifest.attrs["geopool_kind"]
    )
    missing = set(there.missing_shards())
    notes = sorted((x for x in there.notes.values() if "began" in x), key=lambda x: x["at"])
    latest = {note["shard"]: note for note in notes}
    for number in range(1, manifest.shards + 1):
        note = latest.get(str(Shard(number, manifest.shards)))
        found.shards[number] = _of_process(note) if number in missing else Share("done")
        if note and note["at"] > note["began"]:
            found.speeds[number] = note["runs"] / (note["at"] - note["began"])
    return found


def _of_process(note: Mapping[str, Any] | None) -> Share:
    if note is None:
        return Share("not started")
    if "error" in note:
        return Share("failed", note["error"])
    alive = time.time() - note["at"] < QUIET_SECONDS
    if note["host"] == platform.node():
        alive = False
        with suppress(psutil.Error):
            process = psutil.Process(note["pid"])
            # A later process may have been given the same number.
            same = process.create_time() < note["began"] + 2
            alive = same and process.status() != psutil.STATUS_ZOMBIE
    return Share("running" if alive else "stopped")


def _of_job(known: tuple[str, str] | None, log: Path) -> Share:
    """A job whose work is not done. Slurm's word for how it ended is not to be relied on."""
    state, reason = known or ("", "")
    if state in ("RUNNING", "COMPLETING"):
        return Share("running")
    if state and state not in ENDED:
        return Share("waiting", "" if reason == "None" else reason)
    if not log.exists():
        return Share("stopped", ENDED.get(state) or "its job ended before it began")
    lines = log.read_text(errors="replace").rpartition(STARTED)[2]
    if state == "CANCELLED" or (not state and re.search(r"CANCELLED AT \S+ \*\*\*", lines)):
        return Share("stopped", ENDED["CANCELLED"], log)
    own = re.findall(r"^geopool: (.*)", lines, re.MULTILINE)
    others = re.findall(r"^\w+(?:Error|Exception)\b.*|^.*oom.kill.*", lines, re.MULTILINE)
    endings = re.findall(r"^srun: error: .*task \d+: (.*)", lines, re.MULTILINE)
    causes = [*own[-1:], ENDED.get(state), *others[-1:], *endings[-1:], last_line(lines)]
    return Share("failed", next(filter(None, causes), "it ended without a word"), log)
