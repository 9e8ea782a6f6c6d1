"""While a command works: stopping at once when told to."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from geopool.results import remove_unfinished

_WORDS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}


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
