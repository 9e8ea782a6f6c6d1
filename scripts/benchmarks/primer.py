"""The primer's models: a million cells, and elections beside a loop of numpy.convolve."""

from benchmarks.harness import Bench

MILLIONS = {
    "testimony": ("prior=0.0005..0.5:0.0005", "unreliable=0.0005..0.5:0.0005"),
    "bus": ("wait=0.01..10:0.01", "stopped=0.0005..0.5:0.0005"),
}

# 51 made-up states with 538 votes, all in doubt. The sweep also finds the decisive states and the
# meta-margin, and builds its dataset. Both sides are held to one core, and timed once warm.
ELECTIONS = """
import os, time
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np
from scipy.special import ndtr
import geopool

rng = np.random.default_rng(0)
votes = 3 + rng.multinomial(538 - 3 * 51, rng.dirichlet(np.full(51, 0.8)))
margin, shifts = rng.normal(0, 5, 51), np.linspace(-5, 5, 40_000).round(6)
table = {"state": [f"s{n}" for n in range(51)], "votes": votes, "margin": margin, "error": [5] * 51}

def swept():
    return geopool.sweep(model="election", table=table, shift=shifts, device="cpu").distribution

def convolved(chances):
    distribution = np.ones(1)
    for p, count in zip(chances.tolist(), votes.tolist()):
        term = np.zeros(count + 1)
        term[0], term[count] = 1 - p, p
        distribution = np.convolve(distribution, term)
    return distribution

def looped():
    return [convolved(p) for p in ndtr((margin + shifts[::10, None]) / 5)]

def each(work):
    began = time.perf_counter()
    count = len(work())
    return (time.perf_counter() - began) / count

np.testing.assert_allclose(swept()[::10], looped(), atol=1e-12)
print(min(each(swept) for _ in range(3)), min(each(looped) for _ in range(3)))
"""


def run(bench: Bench) -> None:
    for model, axes in MILLIONS.items():
        seconds = bench.geopool("sweep", f"model={model}", *axes, "out=million.nc").seconds
        work = f"A million `{model}` cells, whole process"
        bench.report(work, f"{seconds:.1f} s", "under 5 s", seconds < 5)

    ours, loop = map(float, bench.python(ELECTIONS).output.split()[-2:])
    bench.report(
        "An exact election of 51 states, on one core",
        f"{ours * 1e6:.0f} µs, {loop / ours:.1f} times as fast as `numpy.convolve`",
        "5 times",
        loop / ours >= 5,
    )
