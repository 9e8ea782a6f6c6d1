"""The tables that the examples on coverage print."""

import subprocess
import sys
from collections.abc import Iterator

from studies.files import PROJECT, RESULTS


def intervals() -> Iterator[str]:
    yield _printed("interval_coverage")


def stopping() -> Iterator[str]:
    yield _printed("stopping_coverage")


def _printed(example: str) -> str:
    kept = RESULTS / f"{example}.md"
    if not kept.exists():
        text = subprocess.check_output([sys.executable, PROJECT / "examples" / f"{example}.py"])
        RESULTS.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(text)
    return kept.read_text("utf-8").strip()


PARTS = intervals, stopping
