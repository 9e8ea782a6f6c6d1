"""Searches for EXPL's best bonus."""

from collections.abc import Iterator

import geopool
from studies.files import drawn, result
from studies.formats import digits, number, percent, plus_minus, table


def best_c() -> Iterator[str]:
    ds = drawn("best_c", geopool.tune)
    measures = ("gap", "brier_opt", "brier_scaled")
    yield table(
        ["`agents`", "`c_opt`", "Range", *(f"`{name}`" for name in measures)],
        (
            [
                x.agents.item(),
                digits(x.c_opt),
                f"{digits(x.c_low)} to {digits(x.c_high)}",
                *(plus_minus(x[name], x[f"{name}_sem"], 2) for name in measures),
            ]
            for x in (ds.sel(agents=agents) for agents in ds.agents)
        ),
    )
    few, many = ds.sel(agents=slice(5)), ds.sel(agents=slice(10, None))
    assert (few.c_high < 0.01).all() and (many.c_low > 1).all()
    assert (many.c_opt.diff("agents") > 0).all()
    yield """**The claim holds, but the fall is not gradual.** From 5 agents up, the gap has one
        basin at c = 0 and another at a large c, with a hump between. Between 5 and 10 agents the
        second becomes the deeper, and the best c leaps past the paper's whole range of 0 to 1."""

    fifty = ds.sel(agents=50)
    assert fifty.start_c[0] == 0
    bayes = fifty.start_loss[0]
    at_50, at_200 = (ds.brier_opt / ds.brier_scaled).sel(agents=[50, 200])
    assert 2 < at_50 < at_200
    yield f"""**The best EXPL stays far from scaled conditionalization.** With 50 agents it closes
        {percent(1 - fifty.gap / bayes, 0)} of Bayes' gap of {number(bayes)}, and its Brier score is
        still {digits(at_50, 1)} times that of `scaled`. With 200 agents it is about
        {digits(at_200, 1)} times: `scaled` makes use of every added agent, and EXPL hardly gains
        from them."""


def expl_as_scaling() -> Iterator[str]:
    ds = drawn("expl_as_scaling", geopool.tune)
    rows = {
        "Closest `scale`": ds.scale_opt,
        "Distance to it": ds.scaled_gap_opt,
        "Distance to `scale=50`": ds.gap,
    }
    yield table(
        ["c, for 50 agents", *(f"{c:g}" for c in ds.c.values)],
        ([name, *(number(x, 2) for x in row)] for name, row in rows.items()),
    )
    small, one, best = ds.scale_opt.sel(c=[0.03, 1, 20])
    assert small < 1 and ds.scale_opt.max() < 5
    yield f"""**EXPL resembles a slight scaling.** At c = 1 an agent acts as if it had seen
        {number(one)} flips for each real one, and near the best c {number(best)}, where the optimum
        is 50. A small bonus even scales the evidence down."""


def front() -> Iterator[str]:
    ds = drawn("front", geopool.tune, objective=["brier", "speed"])
    ds = ds.isel(pareto=ds.on_front.values == 1)
    accurate, fast = ds.isel(pareto=0), ds.isel(pareto=-1)
    cost, saved = fast.brier_opt / accurate.brier_opt - 1, accurate.speed_opt - fast.speed_opt
    assert cost < saved / accurate.speed_opt / 2
    yield f"""**For 50 EXPL agents who all pool, speed is cheap.** Raising c from
        {digits(accurate.c_opt)} to {digits(fast.c_opt)} saves {number(saved, 0)} of
        {number(accurate.speed_opt, 0)} rounds, and costs {percent(cost, 0)} in Brier score. The
        search tried {int(fast.evaluations)} candidates."""


def jumps() -> Iterator[str]:
    keys = {"agents": 20, "runs": 220, "epsilon": 1.5}
    grid = result("jumps_grid", **keys, bias="even", measures="gap", c=[0, "0.01..100:x1.04"])
    auto, exact = (
        result(f"jumps_{gradient}", geopool.tune, **keys, gradient=gradient)
        for gradient in ("auto", "exact")
    )
    rows = [
        ("The default search", auto.evaluations, auto.c_opt, auto.search_loss),
        ("`gradient=exact`", exact.evaluations, exact.c_opt, exact.search_loss),
        ("The grid", grid.sizes["c"], grid.gap_mean.idxmin(), grid.gap_mean.min()),
    ]
    yield table(
        ["Method", "Values of c tried", "Best c", "Least gap"],
        ([name, int(tried), digits(c, 3), number(gap, 2)] for name, tried, c, gap in rows),
    )
    assert auto.search_loss <= grid.gap_mean.min() < exact.search_loss
    yield "The default search does at least as well as the grid, and the exact gradient does worse."


PARTS = best_c, expl_as_scaling, front, jumps
