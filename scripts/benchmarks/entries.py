"""The commands that manage a sweep, and each Python entry point, on small and large inputs.

Large is a result of 2 million runs, a search of 11,000 runs, 20,000 populations, 16,384 samples or
a million forecasts.
"""

import os

SWEEPS = {
    "small": "agents=3 rounds=10 c=[0,1] epsilon=[1,2] runs=20",
    "large": "agents=3 rounds=10 c=0..1:0.01 epsilon=0..2:0.02 runs=200",
}

# Each call is timed twice, since the first also imports and compiles.
CALLS = """
import time, numpy as np, pandas as pd, geopool

def timed(name, call):
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    print(f"timed\\t{{name}}\\t{{seconds[0]:.2f}} s, then {{seconds[1]:.2f}} s")

path, questions = {path!r}, {questions}
p = np.random.default_rng(0).random((10, questions))
table = pd.DataFrame(p.T).add_prefix("f").rename_axis("question").reset_index()
tiny, many = dict(agents=3, rounds=10), questions > 1000
keys = tiny | dict(epsilon="0..2:0.02" if many else [1, 2], runs=200 if many else 20)
timed("sweep", lambda: geopool.sweep(**keys, c="0..1:0.01" if many else [0, 1]))
halves = [geopool.sweep(**keys, c=f"{{c}}..{{c + 1}}:0.02" if many else c) for c in (0, 2)]
timed("combine", lambda: geopool.combine(*halves))
kinds = dict(kinds=["a", "b"], a_update="bayes", generations=10, runs=questions // 5)
timed("evolve", lambda: geopool.evolve(**tiny, **kinds))
ranges = dict(c="0..1:uniform", epsilon="0..2:uniform", misread="0..0.2:uniform", runs=4)
sampled = geopool.sweep(**tiny, **ranges, design="saltelli", samples=16384 if many else 16)
timed("sensitivity", lambda: geopool.sensitivity(sampled))
timed("open_result", lambda: geopool.open_result(path).close())
timed("best_cells", lambda: geopool.best_cells(path))
timed("pareto_front", lambda: geopool.pareto_front(path, ["brier", "speed"]))
timed("compare", lambda: geopool.compare(path, dict(c=0), dict(c=1)))
timed("table", lambda: geopool.table(path, "a.tex", overwrite=True))
timed("plot", lambda: geopool.plot(path, "a.png"))
timed("report", lambda: geopool.report(path, "a.html", overwrite=True))
timed("export", lambda: geopool.export(path, "a.parquet", overwrite=True))
timed("replay", lambda: geopool.replay(path, c=1, epsilon=2))
timed("tune", lambda: geopool.tune(agents=3, rounds=10, runs=min(questions, 11_000)))
timed("pooling.geometric", lambda: geopool.pooling.geometric(geopool.pooling.yes_no(p)))
timed("forecasts.pool", lambda: geopool.forecasts.pool(table))
"""


def run(bench):
    for (size, keys), questions in zip(SWEEPS.items(), (22, 100_000), strict=True):
        out = str(bench.folder / f"entries{questions}.nc")
        words = [*keys.split(), "measures=speed", f"out={out}"]
        steps = {"sweep dry_run=true": ["sweep", *words, "dry_run=true"]}
        if "SLURM_CONF" in os.environ:  # As under scripts/slurm.sh.
            steps |= {"submit": ["submit", *words, "cluster.cpus=1"], "cancel": ["cancel", out]}
        steps |= {f"sweep shard={n}/2": ["sweep", *words, f"shard={n}/2"] for n in (1, 2)}
        steps |= {"status": ["status", out], "merge": ["merge", out], "show": ["show", out]}
        steps |= {"sweep RESULT.nc": ["sweep", out, "c=2", f"out={out}.nc"]}
        steps |= {"combine": ["combine", out, f"{out}.nc", "out=both.nc"]}
        for name, command in steps.items():
            bench.report(f"`{name}`, {size}", f"{bench.geopool(*command).seconds:.1f} s")

        for line in bench.python(CALLS.format(path=out, questions=questions)).output.splitlines():
            if line.startswith("timed\t"):
                _, name, finding = line.split("\t")
                bench.report(f"`geopool.{name}`, {size}", finding)
