"""`geopool cancel`."""

from collections.abc import Sequence

from geopool.cli.targets import read_targets
from geopool.cluster.slurm import cancel
from geopool.errors import InputError


def usage_cancel(_words: Sequence[str]) -> str:
    """How to cancel."""
    return (
        "usage: geopool cancel FILE.nc ...\n\n"
        "Stops the Slurm jobs of a result. Finished work is kept for the next submission."
    )


def run_cancel(words: Sequence[str]) -> None:
    """Stop the jobs of each result that is named."""
    results = read_targets(words)[0]
    if not results:
        raise InputError("name the result whose jobs are to stop: geopool cancel FILE.nc")
    for out in results:
        if count := cancel(out):
            print(f"Cancelled {count} job{'s' * (count > 1)} of {out}. Finished work is kept.")
        else:
            print(f"{out} has no jobs in the queue.")
