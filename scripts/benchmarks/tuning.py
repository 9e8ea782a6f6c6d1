"""The search for the best c, beside grid searches on the same flips."""

import xarray as xr

SAME_FLIPS = ("bias=even", "runs=550", "measures=gap", "keep_runs=false")


def run(bench):
    done, found = _search(bench, "one", "agents=50")
    bench.report("`geopool tune agents=50`", _finding(done, found), "20 s", done.seconds < 20)
    # Steps of 1% put a point within 0.5% of the best c, which is the search's tolerance.
    _grid(bench, "A grid of equal precision in c", "1e-5..1e3:x1.01", found, "epsilon=2")
    _grid(bench, "A grid of two points a decade", "1e-5..1e3:x3.1622776", found, "epsilon=2")

    done, _ = _search(bench, "curve", "experiment=best_c")
    bench.report("The best c of six sizes", f"{done.seconds:.1f} s", "60 s", done.seconds < 60)
    memory = f"{done.megabytes:.0f} MB"
    bench.report("The best c of six sizes, memory", memory, "2,000 MB", done.megabytes < 2000)

    short, long = (
        _search(bench, f"long{rounds}", "agents=10", "runs=22", f"rounds={rounds}")[0].megabytes
        for rounds in (500, 50_000)
    )
    finding = f"{long / short:.2f} times the memory"
    bench.report("A search of 100 times the rounds", finding, "1.2", long < 1.2 * short)

    done, found = _search(bench, "jumps", "agents=50", "epsilon=1.5")
    bench.report("`geopool tune agents=50 epsilon=1.5`", _finding(done, found))
    _grid(bench, "A dense grid at epsilon=1.5", "1e-5..1e3:x1.06", found, "epsilon=1.5")


def _search(bench, name, *words):
    out = bench.folder / f"tuning-{name}.nc"
    return bench.geopool("tune", *words, f"out={out}"), xr.load_dataset(out)


def _finding(done, found):
    return (
        f"{done.seconds:.1f} s, {int(found.evaluations)} candidates and the report: "
        f"c = {float(found.c_opt):.3g}, gap {float(found.search_loss):.4f}"
    )


def _grid(bench, work, values, found, *words):
    out = bench.folder / "tuning-grid.nc"
    words = ("agents=50", *words, *SAME_FLIPS, f"c=[0,{values}]", f"out={out}", "overwrite=true")
    done = bench.geopool("sweep", *words)
    gap = xr.load_dataset(out).gap_mean
    best = f"c = {float(gap.idxmin()):.3g}, gap {float(gap.min()):.4f}"
    close = bool(found.search_loss <= 1.01 * gap.min())
    finding = f"{done.seconds:.1f} s, {gap.size:,} candidates: {best}"
    bench.report(work, finding, "the search's gap within 1%", close)
