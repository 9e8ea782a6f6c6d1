"""Aumann's agreement theorem as a dialogue: agents announce posteriors in turn, and learn.

From section 5 of DeDeo's *Bayesian Reasoning for Intelligent People*.
"""

from geopool.models.agreement.kernel import build
from geopool.models.agreement.keys import KEYS, prepare
from geopool.models.contract import Model

MODEL = Model(
    name="agreement",
    help="agents with private evidence announce their posteriors until nobody learns more",
    keys=KEYS,
    build=build,
    prepare=prepare,
)
