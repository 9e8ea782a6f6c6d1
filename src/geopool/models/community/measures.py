"""What can be measured of a community: a reading each round, and how the readings add up."""

__lazy_modules__ = ["scipy.spatial"]

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.spatial import KDTree

from geopool import rules
from geopool.platforms import fold, largest, total
from geopool.rules import Rule
from geopool.rules.distances import squared_distance
from geopool.rules.logspace import Credence, normalise

MANY = 4000
"""Among more agents than this, a tree finds camps sooner than a comparison with each founder."""


class Ideal(NamedTuple):
    """Bayes on everyone's flips, from the geometric pool of the priors."""

    p: Array
    """It allows for any drift."""
    log_prior: Array
    log_likelihood: Array
    """The agents' mean."""


class Scene(NamedTuple):
    """The end of a round, by [hypothesis, agent or group, run]."""

    updated: Credence
    pooled: Credence
    stuck: Array
    farthest: Array
    faults: Mapping[Rule, Array]
    truth: Array
    ideal: Ideal | None
    numbers: Mapping[str, Array]
    by_agent: Callable[[Array], Array]
    """Spreads the groups' values over their agents."""


@dataclass(frozen=True)
class Measure:
    """A named reading of the agents who have the given weights, by [..., run]."""

    name: str
    reading: str
    read: Callable[[Scene, Array], Array] = field(compare=False)
    over_rounds: Literal["sum", "most", "last", "first", "never"] = "sum"
    better: Literal["low", "high"] | None = "low"
    rule: Rule | None = None
    parameters: tuple[str, ...] = ()
    dims: tuple[str, ...] = ()
    reads_ideal: bool = False
    watches: bool = False
    """Whether it counts a rule's NaNs, and so is an error and not a result."""
    label: str = ""
    round_label: str = ""
    """What an axis calls one round's reading, if `label` would be wrong for that."""

    @property
    def personal(self) -> bool:
        """Whether it judges a single agent as well as it does many."""
        return self.better is not None and self.over_rounds in ("sum", "first") and not self.watches

    @property
    def help(self) -> str:
        """What the measure of a whole run is."""
        event = self.reading.removeprefix("whether ")
        return {
            "sum": f"{self.reading}, summed over rounds",
            "last": f"{self.reading}, in the last round",
            "first": f"the first round in which {event}, or rounds + 1 if there is none",
            "never": f"1 if there is no round in which {event}",
        }[self.over_rounds]


def add_reading(measure: Measure, so_far: Array, reading: Array, now: Array) -> Array:
    """A measure's value after round `now`, counted from 0."""
    match measure.over_rounds:
        case "sum":
            return so_far + reading
        case "most":
            return jnp.maximum(so_far, reading)
        case "last":
            return reading
        case "first":
            # Still waiting, the value is the number of the round that comes next.
            waiting = (now == 0) | (so_far == now + 1)
            return jnp.where(waiting, now + 2 - reading, so_far)
        case "never":
            return jnp.where(now == 0, 1, so_far) * (1 - reading)


def scored(rule: Rule, label: str = "") -> Measure:
    """The measure of a score: the agents' mean, summed over rounds."""

    def read(scene: Scene, weights: Array) -> Array:
        return _mean(_score(rule, scene, scene.pooled), weights)

    about = f"mean {rule.name.replace('_', ' ')}"
    return Measure(
        rule.name, about, read, rule=rule, parameters=tuple(rule.parameters), label=label
    )


def by_agent(measure: Measure) -> Measure:
    """A measure of each agent, taken as an audience of one."""

    def read(scene: Scene, weights: Array) -> Array:
        return scene.by_agent(measure.read(scene, jnp.ones_like(weights)[None])[None])[0]

    return replace(measure, name=f"{measure.name}_by_agent", read=read, dims=("agent",))


def watching(rule: Rule) -> Measure:
    """The count of NaNs from a user's rule."""

    def read(scene: Scene, weights: Array) -> Array:
        if rule.family.name == "score":
            return _count(jnp.isnan(_score(rule, scene, scene.pooled)), weights)
        return _count(scene.faults.get(rule, jnp.zeros_like(weights, bool)), weights)

    name = f"{rule.family.name} {rule.name!r}"
    parameters = tuple(rule.parameters)
    return Measure(name, "NaNs", read, rule=rule, parameters=parameters, watches=True)


def _score(rule: Rule, scene: Scene, credence: Credence) -> Array:
    return rule.apply({**scene.numbers, **credence._asdict(), "truth": scene.truth})


def _count(values: Array, weights: Array) -> Array:
    """The weighted sum, in which an agent of weight 0 counts for nothing even if infinite."""
    values = jnp.broadcast_to(values.astype(weights.dtype), weights.shape)
    return fold(jnp.add, lambda x, weight: jnp.where(weight > 0, x, 0) * weight, values, weights)


def _mean(values: Array, weights: Array) -> Array:
    return _count(values, weights) / total(weights)


def _brier_before(scene: Scene, weights: Array) -> Array:
    return _mean(_score(rules.brier, scene, scene.updated), weights)


def _gap(scene: Scene, weights: Array) -> Array:
    assert scene.ideal is not None
    return _mean(squared_distance(scene.pooled.p, scene.ideal.p), weights)


def _scaled_gap(scene: Scene, weights: Array) -> Array:
    assert scene.ideal is not None
    _, log_prior, log_likelihood = scene.ideal
    scaled, _ = normalise(rules.scaled.function(log_prior, log_likelihood, scene.numbers["scale"]))
    return _mean(squared_distance(scene.pooled.p, scaled.p), weights)


def _brier_scaled(scene: Scene, _: Array) -> Array:
    assert scene.ideal is not None
    return rules.brier(scene.ideal.p, scene.truth)[0]


def _majority_right(scene: Scene, weights: Array) -> Array:
    right = total(jnp.where(scene.truth, scene.pooled.p, 0)) > scene.numbers["threshold"]
    return 2 * _count(right, weights) > total(weights)


def _wrong_consensus(scene: Scene, weights: Array) -> Array:
    # The margin keeps rounding from breaking an even split between two hypotheses.
    convinced = ((scene.pooled.p > 0.5 + 1e-5) | (weights[None] == 0)).all(axis=1)
    return (convinced & ~scene.truth[:, 0]).any(axis=0)


def _camps(scene: Scene, weights: Array) -> Array:
    """The first agent left founds a camp of all who are near it, until nobody is left."""

    def found_camp(state: tuple[Array, Array]) -> tuple[Array, Array]:
        left, camps = state
        founder = jnp.take_along_axis(p, left.argmax(axis=0)[None, None], axis=1)
        return left & (rules.l1(p, founder) > width), camps + left.any(axis=0).astype(camps.dtype)

    p, width = scene.pooled.p, scene.numbers["camp_width"]
    if len(weights) > MANY:
        given = lax.stop_gradient((p, weights, width[0]))
        return jax.pure_callback(_camps_by_tree, weights[0], *given, vmap_method="sequential")
    start = weights > 0, jnp.zeros_like(weights[0])
    return lax.while_loop(lambda state: state[0].any(), found_camp, start)[1]


def _camps_by_tree(*given: Array) -> np.ndarray:
    """`_camps` on the host, where a k-d tree spares each founder a look at everyone."""
    p, weights, widths = map(np.asarray, given)
    camps = np.zeros_like(weights[0])
    for run, width in enumerate(widths):
        # XLA's threads flush denormals, and SciPy then never finishes splitting at 0.
        opinions = 1 + p[:, weights[:, run] > 0, run].T.astype(float)
        tree, left = KDTree(opinions), np.ones(len(opinions), bool)
        for founder in filter(left.item, range(len(opinions))):
            left[tree.query_ball_point(opinions[founder], width, p=1)] = False
            camps[run] += 1
    return camps


def _true_hypothesis(scene: Scene, _: Array) -> Array:
    return scene.truth[:, 0].argmax(axis=0)


def _credences(scene: Scene, _: Array) -> Array:
    return scene.by_agent(scene.pooled.p).swapaxes(0, 1)


BRIER = scored(rules.brier, "Brier score")
STUCK = Measure(
    "stuck",
    "agents who kept their credence because every hypothesis was ruled out",
    lambda scene, weights: _count(scene.stuck, weights),
    better=None,
    label="stuck agents",
)
FARTHEST = Measure(
    "farthest distance",
    "the largest distance between two agents",
    lambda scene, _: largest(scene.farthest),
    "most",
)
"""The engine's own: it is never a result."""

_IDEAL = "Bayes on everyone's flips"
_SCALED = "mean squared distance from scaled agents who all pool"
_RIGHT = "whether a majority gives the truth more than the threshold"
_PLACE = "the place of the truth among the hypotheses, from 0"
_WRONG = "whether all agents give one false hypothesis over half their credence"

MEASURES: dict[str, tuple[Measure, ...]] = {
    "brier": (BRIER,),
    "log_score": (scored(rules.log_score),),
    "rps": (scored(rules.rps, "ranked probability score"),),
    "brier_before": (
        Measure(
            "brier_before",
            "mean brier before pooling",
            _brier_before,
            label="Brier score before pooling",
        ),
    ),
    "gap": (
        Measure(
            "gap",
            f"mean squared distance from {_IDEAL}",
            _gap,
            reads_ideal=True,
            label="gap from the ideal",
        ),
    ),
    "scaled_gap": (
        Measure(
            "scaled_gap",
            _SCALED,
            _scaled_gap,
            parameters=("scale",),
            reads_ideal=True,
            label="gap from scaled agents",
        ),
    ),
    "brier_scaled": (
        Measure(
            "brier_scaled",
            f"brier of {_IDEAL}",
            _brier_scaled,
            "sum",
            None,
            reads_ideal=True,
            label="Brier score of the ideal",
        ),
    ),
    "speed": (
        Measure(
            "speed",
            _RIGHT,
            _majority_right,
            "first",
            parameters=("threshold",),
            label="rounds to a right majority",
            round_label="chance of a right majority",
        ),
        Measure(
            "speed_missed", _RIGHT, _majority_right, "never", label="chance of no right majority"
        ),
    ),
    "wrong_consensus": (
        Measure(
            "wrong_consensus", _WRONG, _wrong_consensus, "last", label="chance of wrong consensus"
        ),
    ),
    "camps": (Measure("camps", "opinion camps", _camps, "last", None, parameters=("camp_width",)),),
    "true_hypothesis": (Measure("true_hypothesis", _PLACE, _true_hypothesis, "last", None),),
    "credences": (
        Measure("credences", "credences", _credences, "last", None, dims=("agent", "hypothesis")),
    ),
}
"""What each name in the `measures` key records."""
