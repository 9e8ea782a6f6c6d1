"""Timing whole processes, beside the yardstick."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class Bench:
    """Runs commands in a scratch folder, and prints a row for each finding."""

    def __init__(self, folder: Path, yardstick: Path | None) -> None:
        self.folder = folder
        self._yardstick = yardstick

    def geopool(self, *words: str, warm: bool = False) -> Measured:
        """Time a `geopool` command."""
        return self.process("-m", "geopool", *words, warm=warm)

    def python(self, code: str, warm: bool = False) -> Measured:
        """Time a Python program."""
        return self.process("-c", code, warm=warm)

    def process(self, *arguments: str, warm: bool = False) -> Measured:
        """Time Python in an empty folder, with an empty compilation cache unless `warm`."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        cache = (self.folder if warm else place) / "cache"
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        with (place / "log").open("w+") as log:
            began = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, *arguments], cwd=place, env=environment, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            log.seek(0)
            output = log.read()
        if status:
            raise SystemExit(f"{' '.join(arguments)} failed:\n{output}")
        return Measured(seconds, usage.ru_maxrss / 1024, output)

    def yardstick(self, agents: int = 50, rounds: int = 500) -> float | None:
        """The yardstick's runs per second, measured now, if there is a yardstick."""
        if self._yardstick is None:
            return None
        done = self.process(str(self._yardstick), f"--agents={agents}", f"--rounds={rounds}")
        return float(done.output.split()[-1])

    def report(self, work: str, finding: str, target: str = "", met: bool | None = None) -> None:
        """Print one row of the table."""
        verdict = {True: "met", False: "MISSED", None: ""}[met]
        print(f"| {work} | {finding} | {target} | {verdict} |", flush=True)
