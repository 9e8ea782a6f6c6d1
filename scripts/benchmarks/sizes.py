"""Communities of other sizes and shapes."""

PANEL = "bias=0.3 c=0..1:0.1 epsilon=0..2:0.1"
DENSE = "network=random degree=25"


def run(bench):
    bench.sweep("Own priors", "experiment=figure5 prior=random", times=2)
    bench.sweep("A dense network", f"experiment=figure5 {DENSE}", times=2)
    bench.sweep("500 agents", "experiment=figure5 agents=500", agents=500, times=60)
    other = "agents=23 rounds=300 bias=[0.6,0.9] c=0..3:0.25 epsilon=0.05..1.25:0.1 runs=400"
    bench.sweep("23 agents, 300 rounds, another grid", other, agents=23, rounds=300)
    other = "agents=130 bias=[0.2,0.7] c=0.05..2:0.15 epsilon=0.25..2:0.25 runs=100"
    bench.sweep("130 agents, another grid", other, agents=130)

    bench.gain("network=small_world agents=1000 c=0..1:0.25 epsilon=[0.5,2] runs=64", 2.5)
    bench.gain("agents=2..30 rounds=50 runs=10", 4)
    bench.gain("hypotheses=101 c=0..1:0.1 epsilon=0..2:0.2 runs=20", 2)

    done = bench.geopool("sweep", "agents=10000", "c=1", "epsilon=2", "runs=50")
    finding = f"{done.seconds:.1f} s, {done.megabytes:.0f} MB"
    met = done.seconds < 10 and done.megabytes < 2000
    bench.report("10,000 agents, 50 runs", finding, "10 s, 2,000 MB", met)

    def seconds(keys):
        return bench.geopool("sweep", *keys.split()).seconds

    for work, keys in (
        ("A panel", PANEL),
        ("A panel on a dense network", f"{PANEL} {DENSE} runs=10"),
    ):
        usual = seconds(keys)
        for change in ("rounds=5000", "hypotheses=111"):
            times = seconds(f"{keys} {change}") / usual
            finding = f"{times:.1f} times the {usual:.1f} s"
            bench.report(f"{work}, `{change}`", finding, "11 times", times <= 11)

    ring = "network=ring prior=random rounds=5 runs=2 measures=camps"
    fewer, more = (seconds(f"{ring} agents={agents}") for agents in (20_000, 80_000))
    finding = f"{fewer:.1f} s and {more:.1f} s"
    bench.report("Camps of 20,000 and 80,000 agents", finding, "4 times", more <= 4 * fewer)

    for agents in (100, 1000, 10_000):
        taken = seconds(f"network=small_world agents={agents} c=[0.5,1] epsilon=[1,2] runs=16")
        bench.report(f"A small world of {2 * agents:,} edges, 64 runs", f"{taken:.1f} s")
