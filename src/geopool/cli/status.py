"""`geopool status`."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from geopool.cli.targets import read_targets
from geopool.cluster.status import Share, Status, status
from geopool.sweeps.merge import spans

FOLDERS = (Path(), Path("outputs"))


def usage_status(_words: Sequence[str]) -> str:
    """How to ask for a status."""
    return (
        "usage: geopool status [FILE.nc ...]\n\n"
        "Shows what is done, running and failed, and the time left.\n"
        "With no file, it shows each unfinished sweep in this folder and in outputs/."
    )


def run_status(words: Sequence[str]) -> None:
    """Show the status of each result that is named."""
    results = read_targets(words)[0] or [
        path.with_suffix("") for folder in FOLDERS for path in sorted(folder.glob("*.checkpoint"))
    ]
    if not results:
        print("No sweep is unfinished in this folder or in outputs/.")
    for out in results:
        found = status(out)
        print(f"{out}: {'finished' if found.finished else 'unfinished'}")
        if not found.finished:
            print(*(f"  {name:13}{text}" for name, text in _rows(out, found)), sep="\n")


def _rows(out: Path, found: Status) -> Iterator[tuple[str, str]]:
    yield (
        "progress",
        f"{found.done:,} of {found.total:,} {found.unit} ({100 * found.done // found.total}%)",
    )
    alike: dict[Share, list[int]] = {}
    for number, share in found.shards.items():
        alike.setdefault(share, []).append(number)
    for share, numbers in alike.items():
        who = f"shard{'s' * (len(numbers) > 1)} {spans(numbers)} of {len(found.shards)}"
        yield from _share_rows(who if len(found.shards) > 1 else "the sweep", share)
    if found.merge:
        yield from _share_rows("the merge", found.merge)

    states = {share.state for share in found.shards.values()}
    if (seconds := found.seconds_left) is not None:
        yield "time left", f"about {tqdm.format_interval(seconds)} at the present speed"
    elif states & {"running", "waiting"}:
        yield "time left", "unknown until a running task has finished some work"
    if states & {"failed", "stopped"} or (
        found.merge and found.merge.state in ("failed", "stopped")
    ):
        yield "next", "give the same command again, to run only what is missing"
    elif states == {"done"} and not found.merge:
        yield "next", f"geopool merge {shlex.quote(str(out))}"


def _share_rows(who: str, share: Share) -> Iterator[tuple[str, str]]:
    yield share.state, f"{who}: {share.why}" if share.why else who
    if share.log:
        yield "", f"log: {share.log}"
