"""Large sweeps: the cost of checkpoints, growth with the runs, and a huge grid's memory."""

from benchmarks.harness import Bench

FIGURE5 = ("sweep", "agents=50", "bias=0..0.5:0.1", "c=0..1:0.1", "epsilon=0..2:0.1", "out=a.nc")
"""Figure 5's grid by its keys, so that no figure is drawn."""

MODEL = """
import jax
from geopool.models.simple import simple_model

@simple_model
def plane(x=0.0, y=0.0):
    return {"height": x * y}

@simple_model
def noisy(key, x=0.0, y=0.0):
    return {"height": x * y + jax.random.normal(key)}
"""


def run(bench: Bench) -> None:
    # Alternating, and the best of each, since a busy machine adds more than 3%.
    pairs = [
        [bench.geopool(*FIGURE5, "runs=50", f"checkpoint={kept}") for kept in ("true", "false")]
        for _ in range(3)
    ]
    once, unsaved = map(min, zip(*pairs, strict=True))
    cost = once.seconds / unsaved.seconds - 1
    finding = f"{cost:+.1%} ({once.seconds:.2f} s against {unsaved.seconds:.2f} s)"
    bench.report("Checkpoints, on Figure 5", finding, "under 3%", cost < 0.03)

    tenfold = bench.geopool(*FIGURE5, "runs=500")
    longer, larger = tenfold.seconds / once.seconds, tenfold.megabytes / once.megabytes
    work = "Ten times Figure 5's runs"
    finding = f"{longer:.1f} times ({tenfold.seconds:.0f} s)"
    bench.report(f"{work}: time", finding, "at most 10.5 times", longer <= 10.5)
    finding = f"{larger:.2f} times ({tenfold.megabytes:.0f} MB)"
    bench.report(f"{work}: memory", finding, "at most 1.2 times", larger <= 1.2)

    tiny = bench.geopool("sweep", "agents=5", "rounds=20", "c=[0,0.5]", "runs=4")
    bench.report("A tiny sweep", f"{tiny.seconds:.1f} s", "under 2.5 s", tiny.seconds < 2.5)

    source = bench.folder / "trivial.py"
    source.write_text(MODEL)
    million = bench.geopool("sweep", f"model={source}:plane", "x=1..1000", "y=1..1000")
    work, finding = "A million cells of a trivial model", f"{million.seconds:.1f} s"
    bench.report(work, finding, "under 5 s", million.seconds < 5)

    huge = bench.geopool("sweep", f"model={source}:noisy", "x=1..10000", "y=1..5000", "runs=2")
    finding = f"{huge.megabytes:.0f} MB, {huge.seconds:.0f} s"
    bench.report("50 million cells of 2 tiny runs", finding, "under 2 GB", huge.megabytes < 2000)

    refusal = "import geopool\ntry: geopool.sweep(c='0..1:1e-5', epsilon='0..2:1e-5')\n"
    refused = bench.python(f"{refusal}except geopool.InputError: pass")
    work, finding = "Refusing 20 billion cells", f"{refused.seconds:.1f} s"
    bench.report(work, finding, "within seconds", refused.seconds < 5)
