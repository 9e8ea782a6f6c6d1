"""Bandit networks, bounded confidence, and the primer's dialogues."""

from collections.abc import Iterator

import geopool
from studies.files import drawn
from studies.formats import number, percent, plus_minus, span, table


def zollman() -> Iterator[str]:
    ds = drawn("zollman").sel(agents=10)
    found = geopool.compare(ds, {"network": "cycle"}, {"network": "complete"}, "true_consensus")
    assert (found.low.sel(advantage=slice(0.02)) > 0).all()
    assert not found.runs_differing.sel(advantage=slice(0.03, None)).any()
    yield """**Ten agents on a cycle reach the truth more often than ten who all hear each other,
        but only while the problem is hard.** From an advantage of 0.03, the two networks end alike
        in every run. These intervals hold together:"""
    yield table(
        ["`advantage`", "Cycle", "Complete", "Difference, in points"],
        (
            [
                x.advantage.item(),
                *map(percent, [x["first"], x["second"]]),
                span(100 * x.low, 100 * x.high, 2),
            ]
            for x in (found.sel(advantage=x) for x in (0.001, 0.01, 0.02))
        ),
    )
    cycle, complete = ds.rounds_taken_mean.sel(advantage=0.001, network=["cycle", "complete"])
    assert cycle > complete
    yield f"""The cycle pays in time: at an advantage of 0.001 it takes {number(cycle, 0)} rounds,
        against {number(complete, 0)}."""


def polarization() -> Iterator[str]:
    ds = drawn("polarization").sel(agents=10, order=["in_turn", "together"], mistrust=[1.5, 2])
    found = geopool.compare(ds, {"order": "in_turn"}, {"order": "together"}, "polarized")
    assert (found.low > 0).all()
    points = 100 * ds[["polarized_mean", "polarized_sem"]].assign(low=found.low, high=found.high)
    yield "**The order changes the answer.** These are the runs of 10 agents that polarize:"
    yield table(
        ["`mistrust`", "`in_turn`, %", "`together`, %", "Difference, in points"],
        (
            [
                f"{x.mistrust:g}",
                *map(plus_minus, x.polarized_mean, x.polarized_sem),
                span(x.low, x.high),
            ]
            for x in (points.sel(mistrust=m) for m in ds.mistrust)
        ),
    )


def campaigners() -> Iterator[str]:
    ds = drawn("campaigners").sel(epsilon=0.35)
    found = geopool.compare(ds, {"campaigners": 13}, {"campaigners": 50}, "converted")
    assert found.low > 0
    yield f"""**More campaigners can convert fewer agents.** At `epsilon=0.35`, 13 of them convert
        {number(found["first"])} of the 50 on average, and 50 of them convert
        {number(found["second"])}. The difference is {span(found.low, found.high)}."""


def agreement() -> Iterator[str]:
    ds = drawn("agreement").sel(worlds=16)
    before, after = ds.disagreement_before_mean, ds.disagreement_mean
    shortfall = ds.shortfall_mean.sel(spread=slice(0.25, None)).max()
    assert after.sel(spread=0) < 1e-9 and shortfall < 1e-3
    yield f"""With 16 worlds and a common prior, a disagreement of {number(before.sel(spread=0), 2)}
        vanishes. At `spread=1` it goes from {number(before.sel(spread=1), 2)} to
        {number(after.sel(spread=1), 2)}. **What remains comes from the priors:** with any spread,
        an agent's cells rarely share a posterior, so announcements reveal nearly all the
        evidence."""


PARTS = zollman, polarization, campaigners, agreement
