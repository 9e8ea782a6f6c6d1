"""Bayes over finite theories, on the word of a witness who may be unreliable.

From sections 2, 3 and 5 of DeDeo's *Bayesian Reasoning for Intelligent People*.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from geopool.errors import InputError
from geopool.keys import Key, Number
from geopool.models.columns import column, frames_as_columns, prior_column, row_names, table_key
from geopool.models.contract import Job, Kernel, Model, Output
from geopool.models.simple import simple_kernel
from geopool.rules.logspace import finite, is_zero, log, log_total, power

_chance = Number(0, 1)
_count = Number(0, 10**12, whole=True)

KEYS = (
    Key(
        "prior",
        1e-12,
        _chance,
        "the prior probability of the claim",
        "number",
        label="prior in the claim",
    ),
    Key(
        "unreliable",
        1e-6,
        _chance,
        "the prior that the witness is unreliable",
        "number",
        label="prior in unreliability",
    ),
    Key(
        "tosses",
        100,
        _count,
        "the tosses that each report says were foreseen",
        "number",
        problem=True,
    ),
    Key("reports", 1, _count, "reports, all from the one witness", "number", problem=True),
    Key(
        "if_true",
        0.9,
        _chance,
        "chance of a reliable report if the claim is true",
        "number",
        label="chance of a report if true",
    ),
    Key(
        "if_false",
        None,
        _chance,
        "the same if it is false; unset is 2^-tosses",
        "number",
        label="chance of a report if false",
    ),
    Key(
        "if_unreliable",
        0.9,
        _chance,
        "chance of a report from an unreliable witness",
        "number",
        label="chance of a report if unreliable",
    ),
    table_key("theories", "a table of your own theories: theory, prior, likelihood, claim"),
)

OUTPUTS = {
    "p_claim": Output("probability of the claim", label="probability of the claim"),
    "p_doubt": Output("probability that the claim is false", label="probability that it is false"),
    "p_unreliable": Output(
        "probability that the witness is unreliable", label="probability of unreliability"
    ),
    "log_odds": Output("log odds on the claim", label="log odds on the claim"),
    "log_odds_unreliable": Output(
        "log odds on an unreliable witness", label="log odds on unreliability"
    ),
}


def weigh(
    log_prior: Array,
    log_likelihood: Array,
    claim: Array,
    unreliable: Array,
    if_unreliable: Array,
    reports: Array,
) -> dict[str, Array]:
    """Beliefs after some reports, with `posterior` by theory.

    `log_likelihood` is that of one report from a reliable witness, and `claim` marks the theories
    in which the claim is true. Reports that are impossible on every theory give NaN.
    """
    # Rows are a reliable witness and an unreliable one.
    before = log_prior[None] + _log_split(unreliable)[::-1, None]
    each = jnp.stack([log_likelihood, jnp.full_like(log_likelihood, log(if_unreliable))])
    # Only ratios are raised to the power, or many reports would swamp the priors' digits.
    each = jnp.where(is_zero(before), -jnp.inf, each)
    joint = before + power((each - finite(each.max())).ravel(), reports).reshape(each.shape)
    by_theory, by_witness = log_total(joint), log_total(joint.T)
    true, false = (log_total(jnp.where(side, by_theory, -jnp.inf)) for side in (claim, ~claim))
    whole = log_total(jnp.stack([true, false]))
    return {
        "p_claim": jnp.exp(true - whole),
        "p_doubt": jnp.exp(false - whole),
        "p_unreliable": jnp.exp(by_witness[1] - log_total(by_witness)),
        "log_odds": true - false,
        "log_odds_unreliable": by_witness[1] - by_witness[0],
        "posterior": jnp.exp(by_theory - whole),
    }


def testimony(
    prior: Array,
    unreliable: Array,
    tosses: Array,
    reports: Array,
    if_true: Array,
    if_false: Array | None,
    if_unreliable: Array,
) -> dict[str, Array]:
    """`weigh` for the primer's two theories: the claim is true, or it is false."""
    by_luck = -math.log(2) * tosses.astype(prior.dtype) if if_false is None else log(if_false)
    log_likelihood = jnp.stack([log(if_true), by_luck])
    claim = jnp.array([True, False])
    beliefs = weigh(_log_split(prior), log_likelihood, claim, unreliable, if_unreliable, reports)
    return {name: beliefs[name] for name in OUTPUTS}


def _log_split(p: Array) -> Array:
    return jnp.stack([log(p), jnp.log1p(-p)])


def build(job: Job) -> Kernel:
    """The kernel for the primer's theories, or for a table of the user's."""
    if job.values["theories"] is None:
        replaced = [] if job.values["if_false"] is None else ["tosses"]
        ignores = dict.fromkeys(replaced, "once if_false is set")
        return simple_kernel(testimony, job, OUTPUTS, ignores=ignores)

    ignores = dict.fromkeys(["prior", "tosses", "if_true", "if_false"], "with theories")
    table = job.values["theories"].value
    claim = np.arange(len(table)) == 0
    if table.has("claim"):
        claim = column(table, "claim", Number(0, 1, whole=True)) == 1
    if claim.all() or not claim.any():
        raise InputError(f"{table.source} needs a theory where the claim holds, and one where not")
    with np.errstate(divide="ignore"):
        given = {
            "log_prior": np.log(prior_column(table)),
            "log_likelihood": np.log(column(table, "likelihood", _chance)),
            "claim": claim,
        }
    outputs = OUTPUTS | {"posterior": Output("probability of each theory", ("theory",))}
    coords = {"theory": row_names(table, "theory")}
    return simple_kernel(
        weigh, job, outputs, coords, given, ignores=ignores, lane_bytes=1024 + 128 * len(table)
    )


MODEL = Model(
    name="testimony",
    help="weigh an unlikely claim against the chance that its witness is unreliable",
    keys=KEYS,
    build=build,
    prepare=frames_as_columns,
)
