"""Where a command's result goes."""

from contextlib import suppress
from pathlib import Path

from geopool.config import Request
from geopool.errors import InputError
from geopool.results import OccupiedError, checkpoint_folder
from geopool.sweeps.destination import result_path
from geopool.sweeps.ledger import Ledger
from geopool.sweeps.run import Sweep

OUTPUTS = Path("outputs")


def with_suffix(out: str, suffix: str) -> Path:
    """The path that `out` names, with something added to its stem."""
    path = result_path(out)
    return path.with_stem(path.stem + suffix)


def aim(sweep: Sweep, request: Request) -> Ledger:
    """Aim a sweep at its `out`, or else at a name in outputs/ that holds nothing else.

    The same keys give the same name, and so do the same keys with more runs.
    """
    config, suffix = sweep.config, request.suffix
    if config.values["out"] is not None:
        return sweep.aim(with_suffix(config.values["out"], suffix))
    experiment = request.name
    stem = f"{experiment or config.model.name}-{sweep.layout.fingerprint[:8]}".replace("/", "-")
    unchanged = experiment and not request.overridden & {"model", *config.deciding()} - {"runs"}
    *names, last = [experiment] * bool(unchanged) + [stem, f"{stem}-{sweep.plan.runs}runs"]
    paths = [OUTPUTS / f"{name}{suffix}.nc" for name in names]
    # A sweep that has begun under a later name stays there.
    for path in sorted(paths, key=lambda x: not (x.exists() or checkpoint_folder(x).exists())):
        with suppress(OccupiedError):
            return sweep.aim(path)
    return sweep.aim(OUTPUTS / f"{last}{suffix}.nc")


def refuse_collisions(paths: list[Path]) -> None:
    """Refuse sweeps that would write one file."""
    for path in {path for path in paths if paths.count(path) > 1}:
        raise InputError(f"--multirun would write {path} twice: give out")
