"""A million forecasts, from the file that holds them to the file of their pools."""

import numpy as np
import pandas as pd

from .harness import Bench

QUESTIONS, FORECASTERS = 100_000, 10
SECONDS, MEGABYTES = 5, 1000


def tables() -> dict[str, pd.DataFrame]:
    """Made-up forecasts, a few of them 0 or 1, in each layout."""
    rng = np.random.default_rng(0)
    chance = rng.random(QUESTIONS)
    p = np.clip(chance[:, None] + rng.normal(0, 0.05, (QUESTIONS, FORECASTERS)), 0, 1).round(4)
    wide = pd.DataFrame(p).add_prefix("f")
    wide.insert(0, "question", [f"q{number}" for number in range(QUESTIONS)])
    long = wide.melt("question", var_name="forecaster", value_name="probability")
    crowd = rng.integers(5000, size=len(long)).astype(str)
    return {
        "wide": wide,
        "long": long,
        "long, from 50,000 forecasters": long.assign(forecaster=long["forecaster"] + "-" + crowd),
        "wide, scored and plotted": wide.assign(outcome=rng.binomial(1, chance)),
    }


def run(bench: Bench) -> None:
    """Time `geopool pool` as a whole process."""
    for layout, table in tables().items():
        path = bench.folder / "forecasts.csv"
        table.to_csv(path, index=False)
        took = bench.geopool("pool", str(path), "pool=[linear,geometric]", "out=pooled.csv")
        bench.report(
            f"Pool a million forecasts: {layout}",
            f"{took.seconds:.1f} s, {took.megabytes:.0f} MB",
            f"under {SECONDS} s and 1 GB",
            took.seconds < SECONDS and took.megabytes < MEGABYTES,
        )
