"""Figure 5's grid with each other update, pool and distance."""

GRID = "bias=0..0.5:0.1 epsilon=0..2:0.1"
BONUS = "c=0..1:0.1"

# A rule with no c has as many runs along another axis.
CHANGES = [
    *(f"{BONUS} pool={pool}" for pool in ("linear", "harmonic")),
    f"{BONUS} pool=multiplicative",
    *(f"{BONUS} update={update}" for update in ("expl_last", "expl_douven", "good", "popper")),
    "update=scaled scale=1..51:5",
    "update=bayes runs=550",
    "update=scaled_local runs=550",
]


def run(bench):
    usual = bench.sweep("`expl`, `geometric`, `l1`", f"{GRID} {BONUS}").seconds
    for change in CHANGES:
        bench.sweep(f"`{change.removeprefix(BONUS).strip()}`", f"{GRID} {change}", times=4)
    for distance in ("l2", "hellinger", "jensen_shannon"):
        seconds = bench.geopool("sweep", *f"{GRID} {BONUS} distance={distance}".split()).seconds
        finding = f"{seconds:.1f} s, {seconds / usual:.1f} times `l1`'s"
        bench.report(f"`distance={distance}`", finding, "2 times", seconds <= 2 * usual)
