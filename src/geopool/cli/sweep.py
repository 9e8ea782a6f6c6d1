"""`geopool sweep`."""

import shlex
from collections.abc import Sequence
from functools import partial

from tqdm import tqdm

from geopool.cli import naming
from geopool.cli.arguments import describe
from geopool.cli.finish import presenting
from geopool.cli.interrupts import stopping_at_once
from geopool.cli.progress import ProgressBar
from geopool.config import Request, from_words, shipped
from geopool.models import BUILT_IN
from geopool.sweeps.capacity import amount
from geopool.sweeps.config import resolve
from geopool.sweeps.estimate import Estimate
from geopool.sweeps.ledger import Ledger
from geopool.sweeps.run import LOAD_BYTES, Sweep


def usage_sweep(words: Sequence[str]) -> str:
    """The keys of the chosen model."""
    config = resolve(from_words(words)[0])
    return (
        "usage: geopool sweep [FILE.yaml] [key=value ...] [--multirun]\n\n"
        "A list such as c=[0,0.5,1] or a range such as c=0..1:0.1 makes a key a dimension.\n"
        "With --multirun, seed=1,2,3 makes a sweep and a result for each value.\n"
        "The result goes to out, or else to outputs/. The same command again resumes.\n\n"
        f"model={config.model.name}: {config.model.help}\n{describe(config.keys.values())}\n\n"
        f"Models: {', '.join(BUILT_IN)}\nExperiments: {', '.join(shipped())}"
    )


def run_sweep(words: Sequence[str]) -> None:
    """Run a sweep, and show its best cells."""
    with stopping_at_once("Give the same command again to resume."):
        commands = from_words(words or ["experiment=small"])
        if len(commands) > 1:  # None begins until all are known to be good.
            naming.refuse_collisions([_prepare(command)[1].out for command in commands])
        for command in commands:
            _run(*_prepare(command))


def format_estimate(found: Estimate) -> str:
    """A dry run's findings, a line for each."""
    left = f", {found.runs_left:,} of them to do" * (found.runs_left < found.runs)
    disk = f"{amount(found.result_bytes)} for the result"
    if found.checkpoint_bytes:
        disk += f", and {amount(found.checkpoint_bytes)} for the checkpoint until the end"
    workers = f"{found.workers} worker{'s' * (found.workers > 1)}"
    return (
        f"runs    {found.runs:,}{left} ({found.cells:,} cells, {found.units:,} units)\n"
        f"memory  about {amount(found.memory_bytes)}\n"
        f"disk    {disk}\n"
        f"time    about {tqdm.format_interval(found.seconds + 0.5)} on this machine, with {workers}"
    )


def _prepare(request: Request) -> tuple[Sweep, Ledger]:
    sweep = Sweep(resolve(request))
    return sweep, naming.aim(sweep, request)


def _run(sweep: Sweep, ledger: Ledger) -> None:
    values, out = sweep.config.values, ledger.out
    if values["dry_run"]:
        print(f"out     {out}\n{format_estimate(sweep.estimate())}")
    elif values["shard"] and not ledger.finished:
        with ProgressBar() as progress:
            sweep.run(progress)
        print(f"Shard {sweep.shard} is done. Once all are: geopool merge {shlex.quote(str(out))}")
    else:
        with presenting(out, values["overwrite"]):
            if 0 < (done := ledger.layout.total - ledger.left()) < ledger.layout.total:
                print(f"Resuming {out}: {done:,} of {ledger.layout.total:,} runs are done.")
            with ProgressBar() as bar:
                sweep.run(partial(_report, bar, ledger.layout.result_bytes))


def _report(bar: ProgressBar, size: int, done: int, total: int) -> None:
    bar(done, total)
    if done == total and size > LOAD_BYTES:
        bar.say(f"Writing the result ({amount(size)})")
