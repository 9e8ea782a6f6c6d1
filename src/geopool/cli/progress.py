"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

from tqdm import tqdm

LOG_SECONDS = 10

_LOCK = threading.RLock()


class ProgressBar:
    """Call it with the work done so far and the work in all."""

    def __init__(self, unit: str = "runs") -> None:
        # tqdm's own lock starts a helper process, which complains if this one is killed.
        tqdm.set_lock(_LOCK)
        self._bar = tqdm(unit=f" {unit}", unit_scale=True, leave=False, disable=None, smoothing=0)
        self._unit = unit
        self._began = self._logged = time.monotonic()
        self._before: int | None = None

    def __call__(self, done: int, total: int) -> None:
        if self._before is None:  # Work from a checkpoint says nothing of the speed.
            self._before = self._bar.initial = self._bar.n = done
        self._bar.total = total
        self._bar.update(done - self._bar.n)
        now = time.monotonic()
        if self._bar.disable and (now - self._logged >= LOG_SECONDS or done == total):
            left = (now - self._began) * (total - done) / max(done - self._before, 1)
            line = f"{done:,} of {total:,} {self._unit}, {tqdm.format_interval(left)} left"
            print(line, file=sys.stderr, flush=True)
            self._logged = now

    def say(self, line: str) -> None:
        """Print a line that does not disturb the bar."""
        tqdm.write(line, sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._bar.close()
