"""What a command shows of a sweep that it has finished: the best cells, and perhaps the figure."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import geopool
from geopool.cli import summary
from geopool.config import shipped
from geopool.errors import GeopoolError
from geopool.results import open_result


@contextmanager
def presenting(out: Path, overwrite: bool) -> Iterator[None]:
    """Once the result at `out` has been made within, show it.

    A figure gets its result's modification time. If it still has that, it is no work of the user's,
    and so it is drawn again when the result changes.
    """
    figure, before = out.with_suffix(".png"), _modified(out)
    ours = before is not None and _modified(figure) == before
    yield
    unchanged = _modified(out) == before
    print(f"{out} is already finished." if unchanged else f"Wrote {out}")
    summary.show(out)
    with open_result(out) as result:
        if result.attrs.get("experiment") not in shipped() or (ours and unchanged):
            return
    try:
        geopool.plot(out, out=figure, overwrite=overwrite or ours)
    except GeopoolError as error:
        print(f"The figure was not drawn: {error}", file=sys.stderr)
        return
    with suppress(OSError):
        os.utime(figure, ns=(out.stat().st_mtime_ns,) * 2)
    print(f"Drew {figure}")


def _modified(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
