"""Sweeps of the community model."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

import geopool
from studies.files import draw, drawn, result
from studies.formats import difference, number, percent, span, table

EXPL, BAYES = {"update": "expl"}, {"update": "bayes"}


def rules() -> Iterator[str]:
    ds = drawn("rules").sel(epsilon=2)
    scaled = ds.brier_mean.sel(update="scaled")
    others = ds.brier_mean.drop_sel(update=["scaled", "scaled_local"])
    best, linear = scaled.sel(pool="geometric"), scaled.sel(pool="linear")
    assert best < others.min() < linear
    yield f"""**A rule is good only together with its pool.** When everyone hears everyone
        (epsilon = 2), `scaled` with geometric pooling scores {number(best)}, and no update that
        does not scale scores below {number(others.min())}. The same rule with linear pooling scores
        {number(linear, 0)}."""

    expl, douven = (
        geopool.compare(ds, {"pool": "geometric"}, {"pool": "harmonic"}, update=update).squeeze()
        for update in ("expl", "expl_douven")
    )
    assert expl.low > 0 and douven.low > 0
    yield f"""Geometric pooling is not best for every rule. At epsilon = 2, harmonic pooling beats
        it by {difference(expl)} for `expl`, and by {difference(douven)} for `expl_douven`."""


def scaling() -> Iterator[str]:
    ds = drawn("scaling")
    best = ds.brier_mean.idxmin("scale")
    assert (best.sel(epsilon=2) == ds.agents).all()
    assert (geopool.best_cells(ds).tied.sum(["scale", "epsilon"]) == 1).all()
    yield """**At epsilon = 2 the best scale is the size of the group,** as the paper proves, and no
        other cell ties with it."""

    full, none = ds.brier_mean.sel(agents=32, epsilon=1.5, scale=[32, 1])
    (choosy,) = np.unique(best.sel(epsilon=[1, 1.5]))
    assert full > none
    yield f"""The proposal needs that open mind. At epsilon = 1.5, 32 agents score {number(full)}
        with a scale of 32, which is worse than the {number(none)} of not scaling. At epsilon 1 and
        1.5, the best scale tried is {choosy:g} for all three sizes."""


def double_counting() -> Iterator[str]:
    score = drawn("double_counting").brier_mean
    upco, geometric, more, too_much = score.sel(pool_every=1, alpha=[1, 0.125, 0.13, 0.14])
    seldom = score.sel(pool_every=25, alpha=1)
    assert more < geometric < too_much < upco and seldom < upco / 2
    yield f"""**With `alpha` = 1 (upco) in every round, the first flips swamp the rest,** and the
        score is {number(upco, 0)}. Geometric pooling, `alpha` = 1/8, counts nothing twice and
        scores {number(geometric)}. A little more, 0.13, scores {number(more)}, but 0.14 already
        scores {number(too_much)}. Pooling less often is more forgiving: in every 25th round, upco
        scores {number(seldom)}."""


def speed() -> Iterator[str]:
    cells = geopool.pareto_front(drawn("speed"), ["brier", "speed"]).to_dataframe().reset_index()
    front = cells[cells.front].sort_values("brier_mean")
    ends = front.iloc[[0, 1, -1]].itertuples()
    yield table(
        ["On the front", "c", "epsilon", "`brier`", "`speed`"],
        (
            [
                f"{place}: `{x.update}`",
                f"{x.c:g}",
                f"{x.epsilon:g}",
                *map(number, [x.brier_mean, x.speed_mean]),
            ]
            for place, x in zip(["Most accurate", "Next", "Fastest"], ends, strict=True)
        ),
    )
    assert cells.query("tied and (update == 'good' or c == 0)").empty
    yield f"""The fastest setting has {number(front.brier_mean.max() / front.brier_mean.min())}
        times the error of the most accurate. Neither `good` nor plain conditionalization (c = 0) is
        on the front, or tied with it."""


def networks() -> Iterator[str]:
    ds = drawn("networks")
    found = {
        name: geopool.compare(ds, EXPL, BAYES, network=name, epsilon=2).squeeze()
        for name in ("complete", "small_world", "random", "ring", "star")
    }
    yield table(
        ["At epsilon = 2", "`bayes`", "`expl`", "`expl` less `bayes`"],
        (
            [f"`{name}`", number(x["second"]), number(x["first"]), difference(x)]
            for name, x in found.items()
        ),
    )
    complete, *sparse, star = found.values()
    assert all(complete.difference / 2 < x.difference < 0 for x in sparse)
    assert not found["ring"].settled and star.low > 0
    effects = ds.brier_mean.mean("network").std("epsilon"), ds.brier_mean.mean("epsilon")
    assert (effects[0] > effects[1].std("network")).all()
    yield """**`expl` depends on the network more than Bayes does.** With 4 contacts, its lead is
        under half of what it is on the complete graph, and on the ring these runs do not settle
        that it leads at all. On a star it is far behind. For both rules, epsilon matters more than
        the shape."""


def expl_vs_bayes() -> Iterator[str]:
    found = geopool.compare(result("expl_vs_bayes"), EXPL, BAYES)
    draw("expl_vs_bayes", found, x="c", y="misread")
    wins, losses = found.high < 0, found.low > 0
    misled, small, open_minded = found.misread > 0.12, found.c <= 0.1, found.epsilon > 1.6
    regions = {
        "`misread` up to 0.12, c up to 0.1": ~misled & small,
        "`misread` up to 0.12, c above 0.1, epsilon up to 1.6": ~misled & ~small & ~open_minded,
        "`misread` up to 0.12, c above 0.1, epsilon above 1.6": ~misled & ~small & open_minded,
        "`misread` above 0.12, c up to 0.1": misled & small,
        "`misread` above 0.12, c above 0.1": misled & ~small,
        "All": misled | ~misled,
    }
    counts = {
        name: [int(x.sum()) for x in (inside, inside & wins, inside & losses)]
        for name, inside in regions.items()
    }
    yield table(
        ["Points", "In all", "EXPL is better", "Bayes is better"],
        ([name, *(f"{n:,}" for n in row)] for name, row in counts.items()),
    )
    assert [won > lost for _, won, lost in counts.values()] == [0, 0, 1, 1, 0, 0]
    yield f"""The rest are not settled, and all the verdicts hold together. A point took from
        {int(found.runs_used.min())} to {int(found.runs_used.max())} runs. **EXPL wins in two
        places.** One is a large bonus among agents who hear nearly everyone. The other is a small
        bonus where flips are misread so often that they favour a bias of 0.4, so that both rules
        end far from the truth."""

    shares = geopool.sensitivity(found).sortby("total", ascending=False)
    yield table(
        ["Share of the difference's variance", "Alone", "With the other keys"],
        (
            [f"`{key}`", *(_index(shares.sel(key=key), x) for x in ("first_order", "total"))]
            for key in shares["key"].values
        ),
    )
    epsilon = shares.sel(key="epsilon")
    assert shares["key"][0] == "c" and epsilon.first_order_high < epsilon.total_low
    yield f"""So c matters most, and epsilon matters mainly together with the others. Noise is
        {percent(shares.noise)} of the variance."""


def _index(shares: xr.Dataset, name: str) -> str:
    return f"{number(shares[name], 2)} ({span(shares[f'{name}_low'], shares[f'{name}_high'], 2)})"


def liars() -> Iterator[str]:
    ds = result("liars")
    harm = geopool.compare(ds, {"epsilon": 2}, {"epsilon": 0})
    draw("liars", harm, x="liars_share", y="update")
    pools = ["geometric", "linear", "harmonic"]
    yield table(
        ["Liars withstood, of 50", *(f"`{pool}`" for pool in pools)],
        (
            [f"`{update}`", *(_withstood(harm.sel(update=update, pool=pool)) for pool in pools)]
            for update in harm["update"].values
        ),
    )
    assert not (harm.high.sel(pool="multiplicative") < 0).any()
    yield """A range runs from the most liars at which listening surely helps to just below the
        fewest at which it surely harms, and all of them hold together. A dash means that listening
        harms even with no liar. `multiplicative` pooling is nowhere shown to help."""

    bayes = ds.brier_by_kind_mean.sel(kind="honest", update="bayes", pool="geometric")
    before, after = bayes.sel(epsilon=2, liars_share=[0, 0.02])
    alone = bayes.sel(epsilon=0, liars_share=0.02)
    assert before < alone < after
    yield f"""**One liar undoes 49 Bayesians who pool geometrically.** Their score goes from
        {number(before, 0)} to {number(after, 0)}, where agents who hear nobody score
        {number(alone, 0)}."""


def _withstood(harm: xr.Dataset) -> str:
    counts = (harm.liars_share * harm.agents).values.round().astype(int)
    helps, harms = counts[harm.high < 0], counts[harm.low > 0]
    if 0 in harms:
        return "–"
    low, high = helps.max(), harms.min() - 1
    return str(low) if low == high else f"{low} to {high}"


PARTS = rules, scaling, double_counting, speed, networks, expl_vs_bayes, liars
