"""Settings for every test, the docstrings' examples included."""

import gc
import os
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from beartype import beartype
from hypothesis import settings
from jaxtyping import jaxtyped
from patches import group_agents, skip_self_check

from geopool.rules import rule

# Every call of a built-in rule checks its annotated shapes. jaxtyping's hook fails on Python 3.15.
for family in (rule.update, rule.pool, rule.distance, rule.score):
    for one in family.rules.values():
        vars(one)["function"] = jaxtyped(typechecker=beartype)(one.function)

gc.set_threshold(50_000)  # Tracing makes many objects, and few cycles.
jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Let the workers, and the commands that they start, share what any of them has compiled."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        settings = {"compilation_cache_dir": folder.name, "compilation_cache_max_size": 2**30}
        for name, value in (settings | {"persistent_cache_min_compile_time_secs": 0.1}).items():
            os.environ[f"JAX_{name.upper()}"] = str(value)
            jax.config.update(f"jax_{name}", value)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Keep the commands that tests start out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def grouping(monkeypatch):
    """Group agents however small the sweep, in one tier that some runs overflow."""
    group_agents(monkeypatch)


@pytest.fixture
def unchecked(monkeypatch):
    """Spare the self-check's compilation, in a test that has a reference of its own."""
    skip_self_check(monkeypatch)


@pytest.fixture
def compilations():
    """A list that gains an item whenever XLA compiles."""
    seen = []

    def listen(event, *_, **__):
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(autouse=True)
def example_helpers(doctest_namespace):
    doctest_namespace["logs"] = lambda *p: jnp.log(jnp.array(p))
    doctest_namespace["show"] = lambda log_p: np.exp(np.asarray(log_p, float)).round(3).tolist()
