"""The commands that read a result, on a small file, on Figure 5 and on two large files."""

import shutil
from pathlib import Path

from benchmarks.harness import Bench

MODEL = """
import jax
from geopool.models.contract import Output
from geopool.models.simple import simple_model

def bowl(key, c=0.0, epsilon=0.0):
    shared, own = jax.random.normal(key, (2,))
    score = (c - 0.5) ** 2 + (epsilon - 1) ** 2 + shared + c * own
    return {"score": score, "cost": c + epsilon}

MODEL = simple_model(bowl, outputs={name: Output(name, better="low") for name in ("score", "cost")})
"""


def run(bench: Bench) -> None:
    """Time each command as a whole process, and the opening of Figure 5's report."""
    model = bench.folder / "bowl.py"
    model.write_text(MODEL)
    bowl = f"model={model}:MODEL precision=float32"
    results = {
        "a small result": ("experiment=small", "c=0.5 epsilon=2"),
        "Figure 5": ("experiment=figure5", "bias=0.3 c=0.5 epsilon=2"),
        "10,201 cells of 2,000 runs": (
            f"{bowl} c=0..1:0.01 epsilon=0..2:0.02 runs=2000",
            "c=0.5 epsilon=2",
        ),
        "1,002,001 cells, runs not kept": (
            f"{bowl} c=0..1:0.001 epsilon=0..2:0.002 runs=10 keep_runs=false",
            "c=0.5 epsilon=2",
        ),
    }
    for number, (name, (keys, cell)) in enumerate(results.items()):
        path = bench.folder / f"analysis{number}.nc"
        bench.geopool("sweep", *keys.split(), f"out={path}", warm=True)
        two = ["best measure=[score,cost]"] * keys.startswith(bowl)
        drawn = ["plot out=a.png", "plot out=a.pdf", "report", "export out=a.csv"]
        rest = [
            "export out=a.parquet",
            f"compare {cell} vs c=1",
            f"replay {cell} run=3 run_code=true",
        ]
        for words in ["best", *two, *drawn, *rest]:
            command, *options = words.split()
            done = bench.geopool(command, str(path), *options)
            finding = f"{done.seconds:.1f} s, {done.megabytes:.0f} MB"
            size = path.stat().st_size / 1e6
            bench.report(f"`{words}` on {name} ({size:.1f} MB)", finding)

    for number, name in ((1, "Figure 5"), (3, "a million cells")):
        seconds = _opening(bench.folder / f"analysis{number}.html")
        finding = "no chromium" if seconds is None else f"{seconds:.2f} s"
        target = ("under 2 s", seconds < 2) if seconds is not None and number == 1 else ()
        bench.report(f"Opening the report of {name}", finding, *target)


def _opening(page: Path) -> float | None:
    """The seconds from asking a running browser for the page until its chart is drawn."""
    from playwright.sync_api import sync_playwright  # noqa: PLC0415 (only this part needs it)

    if not (chromium := shutil.which("chromium")):
        return None
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        tab.goto(page.as_uri())
        return float(tab.wait_for_selector("body[data-drawn]").get_attribute("data-drawn")) / 1000
