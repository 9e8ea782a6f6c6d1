"""What selection favours, and that it favours nothing among equals."""

from collections.abc import Iterator

from scipy.stats import binomtest

import geopool
from studies.files import drawn, result
from studies.formats import number, percent, plus_minus, span, table


def selection() -> Iterator[str]:
    ds = drawn("selection", geopool.evolve)
    cells = {
        f"On `{fitness}`, {how}": ds.sel(fitness=fitness, epsilon=epsilon)
        for fitness in ("brier", "speed")
        for how, epsilon in (("alone (`epsilon=0`)", 0), ("pooling (`epsilon=1`)", 1))
    }
    yield table(
        ["Populations taken over, %", *(f"`{kind}`" for kind in ds.kind.values), "Undecided"],
        (
            [
                name,
                *map(plus_minus, 100 * x.takeover_mean, 100 * x.takeover_sem),
                number(100 * x.undecided_mean),
            ]
            for name, x in cells.items()
        ),
    )

    none = binomtest(0, ds.sizes["run"]).proportion_ci().high
    yield f"A count of 0 has an interval that ends at {percent(none)}."

    brier_alone, brier_pooling, speed_alone, speed_pooling = cells.values()
    lead = geopool.compare(brier_alone, {"kind": "bayes"}, {"kind": "popper"}, "takeover")
    assert lead.low > 0 and brier_pooling.takeover_mean.idxmax() == "bayes"
    assert not ds.takeover.sel(fitness="brier", kind="expl").any()
    yield f"""**Selection for accuracy favours Bayes, and EXPL never takes over.** Among agents who
        learn alone, `popper` is a close rival: Bayes leads it by
        {span(100 * lead.low, 100 * lead.high, 0)} points."""

    community = {"agents": 20, "rounds": 100, "bias": "even", "c": 0.25, "epsilon": 1}
    pure = result("pure", **community, update=["expl", "bayes"], measures="speed", runs=2200)
    expl, bayes = map(plus_minus, pure.speed_mean, pure.speed_sem)
    pooling = speed_pooling.sel(kind="expl")
    assert speed_alone.takeover.sel(kind="expl").all()
    assert pooling.takeover_mean + 2 * pooling.takeover_sem < 0.25
    assert pure.speed_mean.idxmin() == "expl"
    yield f"""**Selection for speed favours EXPL only among agents who learn alone.** There it takes
        over every population, in {number(speed_alone.takeover_time_mean)} generations on average.
        Among agents who pool it wins less often than drift would give, although a community of EXPL
        agents is still faster than one of Bayesians: {expl} rounds against {bayes}, over 2,200
        runs. What is best for the community need not be what selection within it favours."""


def neutrality() -> Iterator[str]:
    ds = result(
        "neutrality",
        geopool.evolve,
        kinds=["rare", "common"],
        rare_share=0.2,
        update="bayes",
        agents=20,
        rounds=10,
        epsilon=0,
        generations=200,
        selection=["truncation", "proportional"],
        runs=1000,
    ).sel(kind="rare")
    assert (abs(ds.takeover_mean - 0.2) < 3 * ds.takeover_sem).all()
    truncation, proportional = map(plus_minus, 100 * ds.takeover_mean, 100 * ds.takeover_sem)
    yield f"""In 1,000 populations of 20 Bayesians who learn alone (`rounds=10 generations=200`), a
        kind that began with a fifth took over {truncation}% under truncation, and {proportional}%
        under proportional selection."""

    keys = {"update": "bayes", "epsilon": 0, "rounds": 100, "by_agent": True, "runs": 1000}
    scores = result("long_tail", **keys).brier_by_agent
    others = (scores.sum("agent") - scores) / (scores.sizes["agent"] - 1)
    ahead = (scores < others).mean()
    assert ahead > 0.5
    yield f"""Selecting on a kind's mean score would favour rare kinds, since scores have a long
        tail. One such Bayesian beats the mean of 49 others in {percent(ahead, 0)} of 1,000 games of
        100 rounds."""


PARTS = selection, neutrality
