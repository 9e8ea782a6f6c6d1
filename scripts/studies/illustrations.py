"""The figures of the other pages."""

from collections.abc import Iterable

import geopool
from geopool import drawing, forecasts
from geopool.figures import calibration
from studies.files import FIGURES, PROJECT, draw, drawn, result


def illustrations() -> Iterable[str]:
    for name in ("testimony", "election", "bus"):
        drawn(name)
    draw("figure3", "figure3")
    draw("replay", geopool.replay(drawn("figure5"), bias=0.3, c=0.3, epsilon=1, run=1))

    bandit = result("cycle", model="bandit", network="cycle")
    draw("bandit_replay", geopool.replay(bandit, run=3))
    seekers = {"kinds": ["seekers", "others"], "seekers_share": 0.2, "seekers_pull": 0.1}
    draw("opinions_replay", geopool.replay(result("seekers", model="opinions", **seekers), run=2))

    grid = {"update": ["expl", "bayes"], "c": "0.1..1:0.1", "epsilon": "0..2:0.25"}
    until = "update=expl vs update=bayes"
    drawn("difference", agents=5, rounds=50, **grid, runs=200, until=until)

    pooled = forecasts.pool(PROJECT / "examples" / "forecasts.csv")
    drawing.save(calibration.draw(pooled), FIGURES / "calibration.png", overwrite=True)
    return ()


PARTS = (illustrations,)
