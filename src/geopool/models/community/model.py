"""The community of Pettigrew and Weisberg's section 6: flip, update, pool, score."""

from geopool.models.community.kernel import build
from geopool.models.community.keys import KEYS, prepare
from geopool.models.contract import Model

MODEL = Model(
    name="community",
    help="agents flip a coin, update, and pool with those who think alike",
    keys=KEYS,
    build=build,
    precision="float32",
    prepare=prepare,
)
