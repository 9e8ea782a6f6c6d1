"""How far a study has come, for whoever waits at a terminal, a log or a notebook."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

from tqdm import tqdm

LOG_SECONDS = 10

_LOCK = threading.RLock()


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    """A bar, or plain lines in a log. Call it with the work done, and that in all."""

    def __init__(self, unit: str = "runs", shown: bool = True) -> None:
        # tqdm's own lock starts a helper process, which complains if this one is killed.
        tqdm.set_lock(_LOCK)
        # A notebook paints standard error as a warning.
        self._file = sys.stdout if in_notebook() else sys.stderr
        drawn = shown and (in_notebook() or self._file.isatty())
        self._bar = tqdm(
            unit=f" {unit}",
            unit_scale=True,
            leave=False,
            disable=not drawn,
            smoothing=0,
            file=self._file,
        )
        self._unit, self._shown = unit, shown
        self._began = self._logged = time.monotonic()
        self._counts: list[int] = []
        """The first two. The speed is taken from the last of them."""

    def __call__(self, done: int, total: int) -> None:
        now, self._bar.total = time.monotonic(), total
        # Work from a checkpoint says nothing of the speed, nor does the first, which compiles.
        if len(self._counts) < 2 and done not in self._counts:
            self._counts.append(done)
            self._bar.start_t = time.time()
            self._bar.initial = self._bar.n = self._bar.last_print_n = done
            self._bar.refresh()
            self._began = now
        self._bar.update(done - self._bar.n)
        if self._bar.disable and (now - self._logged >= LOG_SECONDS or done == total):
            timed = done - self._counts[-1]
            left = tqdm.format_interval((now - self._began) * (total - done) / max(timed, 1))
            known = timed > 0 or done == total
            self.say(f"{done:,} of {total:,} {self._unit}" + f", {left} left" * known)
            self._logged = now

    def say(self, line: str) -> None:
        """Print a line that does not disturb the bar."""
        if self._shown:
            tqdm.write(line, self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._bar.close()
