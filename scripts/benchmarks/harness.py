"""Timing whole processes, beside the yardstick."""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FRESH_SECONDS = 20

# In a process of its own, because a child's peak memory starts from its parent's.
_COUNT = "import netCDF4; print(netCDF4.Dataset('{}')['brier'].size)"


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class Bench:
    """Runs commands in a scratch folder, and prints a row for each finding."""

    def __init__(self, folder: Path, yardstick: Path, before: Path | None) -> None:
        self.folder = folder
        self._yardstick = yardstick
        self._before = before
        self._rates: dict[tuple[int, int], tuple[float, float]] = {}

    def geopool(self, *words: str, warm: bool = False) -> Measured:
        """Time a `geopool` command."""
        return self.process("-m", "geopool", *words, warm=warm)

    def sweep(
        self, work: str, keys: str, times: float | None = None, warm: bool = False, **size: int
    ) -> Measured:
        """Time a sweep, and report its runs per second as a multiple of the yardstick's."""
        out = Path(tempfile.mkdtemp(dir=self.folder)) / "result.nc"
        if warm:
            self.geopool("sweep", *keys.split(), warm=True)
        before = self.yardstick(**size)
        done = self.geopool("sweep", *keys.split(), f"out={out}", warm=warm)
        beside = (before + self.yardstick(**size)) / 2
        rate = float(self.python(_COUNT.format(out)).output.split()[-1]) / done.seconds
        ratio = rate / beside
        finding = f"{done.seconds:.1f} s, {rate:,.0f} runs/s, {ratio:.1f}× {beside:,.1f}"
        self.report(work, finding, f"{times}×" if times else "", times and ratio >= times)
        return done

    def gain(self, keys: str, times: float) -> None:
        """Time a sweep, beside the first release if that is at hand."""
        seconds = self.geopool("sweep", *keys.split()).seconds
        finding, met = f"{seconds:.1f} s", None
        if self._before:
            before = self.process("-m", "geopool", "sweep", *keys.split(), python=self._before)
            finding += f", {before.seconds / seconds:.1f} times as fast"
            met = before.seconds >= times * seconds
        self.report(f"`{keys}`", finding, f"{times} times as fast as 0.1.0", met)

    def python(self, code: str, warm: bool = False) -> Measured:
        """Time a Python program."""
        return self.process("-c", code, warm=warm)

    def process(
        self, *arguments: str, warm: bool = False, python: Path | str = sys.executable
    ) -> Measured:
        """Time Python in an empty folder, with an empty compilation cache unless `warm`."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        cache = (self.folder if warm else place) / "cache"
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        with (place / "log").open("w+") as log:
            began = time.perf_counter()
            child = subprocess.Popen(
                [python, *arguments], cwd=place, env=environment, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            log.seek(0)
            output = log.read()
        if status:
            raise SystemExit(f"{' '.join(arguments)} failed:\n{output}")
        return Measured(seconds, usage.ru_maxrss / 1024, output)

    def yardstick(self, agents: int = 50, rounds: int = 500) -> float:
        """The yardstick's runs per second, as lately measured. A shared machine's speed drifts."""
        rate, when = self._rates.get((agents, rounds), (0, -math.inf))
        if time.monotonic() - when > FRESH_SECONDS:
            done = self.process(str(self._yardstick), f"--agents={agents}", f"--rounds={rounds}")
            rate = float(done.output.split()[-1])
            self._rates[agents, rounds] = rate, time.monotonic()
        return rate

    def report(self, work: str, finding: str, target: str = "", met: bool | None = None) -> None:
        """Print one row of the table."""
        verdict = {True: "met", False: "MISSED", None: ""}[met]
        print(f"| {work} | {finding} | {target} | {verdict} |", flush=True)
