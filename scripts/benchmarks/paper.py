"""The paper's figures, and the cost of starting."""


def run(bench):
    done = bench.sweep("Figure 5", "experiment=figure5", times=9)
    bench.report("Figure 5, memory", f"{done.megabytes:.0f} MB", "1,500 MB", done.megabytes < 1500)
    bench.sweep("Figure 5, second use", "experiment=figure5", warm=True)
    bench.sweep("Figure 5, 10 times the runs", "experiment=figure5 runs=500", times=20)
    bench.sweep("Figure 6, 10 times the runs", "experiment=figure6 runs=500", agents=5, times=6)

    seconds = bench.geopool("--help").seconds
    bench.report("`geopool --help`", f"{seconds:.2f} s", "1 s", seconds < 1)
    first, second = (bench.geopool("sweep", "experiment=small", warm=True) for _ in range(2))
    bench.report("A tiny sweep, first use", f"{first.seconds:.1f} s")
    bench.report(
        "A tiny sweep, second use", f"{second.seconds:.1f} s", "2.5 s", second.seconds < 2.5
    )

    done = bench.python(SECOND_CALL)
    seconds, compilations = done.output.split()[-2:]
    finding = f"{seconds} s, {compilations} compilations"
    bench.report("A second `geopool.sweep` of 4,620 runs", finding, "none", compilations == "0")


SECOND_CALL = """
import time, jax, geopool
geopool.sweep(bias=0.3, c="0..1:0.1", epsilon="0..2:0.1", runs=20)
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
began = time.perf_counter()
geopool.sweep(bias=0.6, c="0..2:0.2", epsilon="0..1:0.05", runs=20, seed=1)
print(f"{time.perf_counter() - began:.1f}", sum("backend_compile" in name for name in events))
"""
