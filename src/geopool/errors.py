"""The errors that geopool reports to its users in one line."""

import difflib
from collections.abc import Iterable


class GeopoolError(Exception):
    """A failure whose message names the cause, and needs no traceback."""


class InputError(GeopoolError, ValueError):
    """A key, value or file that cannot be used."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [f"InputError: {self}"]


def briefly(interruption: KeyboardInterrupt, advice: str) -> KeyboardInterrupt:
    """An interruption with some advice, which IPython shows in place of a traceback."""
    interruption.add_note(advice)
    vars(interruption)["_render_traceback_"] = lambda: [advice]
    return interruption


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, suggesting the nearest."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.65)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}")
