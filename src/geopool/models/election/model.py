"""An election won by states' votes, from forecasters' chances or from polls.

From section 9 of DeDeo's *Bayesian Reasoning for Intelligent People*.
"""

from geopool.models.contract import Model
from geopool.models.election.kernel import build
from geopool.models.election.keys import KEYS, prepare

MODEL = Model(
    name="election",
    help="add up states' chances, with an error that they all share",
    keys=KEYS,
    build=build,
    prepare=prepare,
)
