"""Settings for every test, the docstrings' examples included."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def example_helpers(doctest_namespace):
    doctest_namespace["logs"] = lambda *p: jnp.log(jnp.array(p))
    doctest_namespace["show"] = lambda log_p: np.exp(np.asarray(log_p, float)).round(3).tolist()
