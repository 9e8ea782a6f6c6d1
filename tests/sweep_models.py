"""A model that needs no compilation, whose every value is known, and that tells what it computed.

In another process, NOISE_DELAY slows each batch, and NOISE_GATE names a file that must exist before
any run from NOISE_GATED on is computed.
"""

import os
import time
from pathlib import Path

import numpy as np

from geopool.keys import Key, Number
from geopool.models import Kernel, Model, Output

computed = []
"""The number of live runs in each batch."""


def noise(x, y, size, run, seed=0):
    return 1000 + x * size + y + np.sin(1e3 * x + 37.0 * y + 1.7 * run**2 + seed)


def build(job):
    size = job.values["size"]

    def compute(batch):
        time.sleep(float(os.environ.get("NOISE_DELAY", 0)))
        if batch.runs.max() >= int(os.environ.get("NOISE_GATED", 2**32)):
            while not Path(os.environ["NOISE_GATE"]).exists():
                time.sleep(0.05)
        computed.append(int(batch.live.sum()))
        x, y = (batch.numbers[name][:, None] for name in "xy")
        value = noise(x, y, size, batch.runs.astype(float), job.seed)
        return {"value": value, "steps": value[..., None] + np.arange(size)}

    outputs = {"value": Output("the noise", better="low"), "steps": Output("steps up", ("step",))}
    return Kernel(compute, outputs, {"step": np.arange(size)}, True, job.values["lanes"])


NOISE = Model(
    "noise",
    "known noise",
    (
        Key("x", 0, Number(), "a number", "number"),
        Key("y", 0, Number(), "another", "number"),
        Key("size", 2, Number(1, whole=True), "the number of steps"),
        Key("lanes", 16, Number(1, whole=True), "the runs in a batch", "setting"),
    ),
    build,
)

REFERENCE = f"{__file__}:NOISE"
KEYS = {"model": NOISE, "size": [2, 3], "x": "0..1:0.25", "y": [1, 2, 5], "runs": 10}
WORDS = [f"model={REFERENCE}", "size=[2,3]", "x=0..1:0.25", "y=[1,2,5]"]
CELLS = 30
