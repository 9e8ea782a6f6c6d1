"""While a command works: its progress on standard error, and stopping at once when told to."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Self

from tqdm import tqdm

from geopool.results import remove_unfinished

LOG_SECONDS = 10

_WORDS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
_LOCK = threading.RLock()


class ProgressBar:
    """A bar on a terminal, or plain lines in a log. Call it with the work done, and that in all."""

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


@contextmanager
def stopping_at_once(advice: str) -> Iterator[None]:
    """Meanwhile, a signal ends the process with one line.

    An exception would have to wait for compiled code to return. Nothing is gained by that, since
    each finished unit is in the checkpoint already.
    """

    def stop(number: int, _frame: object) -> None:
        with suppress(OSError):
            remove_unfinished()
            line = f"geopool: {_WORDS[signal.Signals(number)]}. {advice}\n"
            os.write(2, ("\n" * os.isatty(2) + line).encode())
        os._exit(128 + number)

    before = {}
    if threading.current_thread() is threading.main_thread():
        heard = [number for number in _WORDS if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, stop) for number in heard}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
