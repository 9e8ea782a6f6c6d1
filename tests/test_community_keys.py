"""What the community makes of its keys: sizes, defaults, ignored keys, searches and old results."""

import json
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pytest
import xarray as xr
from jobs import batch_of, job_of, kernel_of

import geopool
from geopool import InputError
from geopool.models.community.model import MODEL
from geopool.models.networks import Graphs

pytestmark = pytest.mark.usefixtures("unchecked")

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
BRIEF = {"rounds": 10, "runs": 2, "epsilon": 2}


@pytest.mark.thorough
def test_the_karate_club_gains_no_hermits():
    ds = geopool.sweep(network=nx.karate_club_graph(), edge_weights=False, epsilon=2)
    assert ds.brier_mean == pytest.approx(28.8, abs=0.05)


def test_a_graph_sets_the_agents_however_its_nodes_are_named(tmp_path):
    graph = nx.convert_node_labels_to_integers(nx.Graph(nx.karate_club_graph().edges))
    expected = geopool.sweep(network=np.array(graph.edges), agents=34, **BRIEF).brier
    named = nx.relabel_nodes(graph, lambda node: f"member {node}")
    from_one, words = tmp_path / "from_one.csv", tmp_path / "words.csv"
    from_one.write_text("".join(f"{a + 1},{b + 1}\n" for a, b in graph.edges))
    words.write_text(
        "source,target\n" + "".join(f"m{a},m{b}\n" for a, b in nx.karate_club_graph().edges)
    )
    for network in (graph, named, from_one, words):
        ds = geopool.sweep(network=network, **BRIEF)
        assert ds.agents == 34
        np.testing.assert_array_equal(ds.brier, expected)
    with pytest.raises(InputError, match="sets agents to 34, not 50"):
        geopool.sweep(network=graph, agents=50)
    assert job_of(network=graph, agents=50, isolates=True).values["agents"] == 50


def test_weights_are_read_from_any_list_of_edges(tmp_path):
    edges = [(0, 1, 0.5), (1, 2, 3), (2, 3, 1)]
    graph, numbers, names = nx.Graph(), tmp_path / "numbers.csv", tmp_path / "names.csv"
    graph.add_weighted_edges_from(edges)
    numbers.write_text("source,target,weight\n0,1,0.5\n1,2,3\n2,3,1\n1,0,0.5\n")
    names.write_text("ann;bo;0,5\nbo;cy;3\ncy;di;1\n")
    parallel = nx.MultiGraph(graph)
    parallel.add_edge(1, 2, weight=0)
    drawn = [Graphs(job_of(network=x))._only for x in (edges, graph, numbers, names, parallel)]
    for matrix in drawn:
        np.testing.assert_array_equal(matrix[..., 0], nx.to_numpy_array(graph) + np.eye(4))


@pytest.mark.thorough
def test_work_on_a_graphs_bare_edges_is_kept_only_where_weights_are_ignored(tmp_path):
    club, keys = nx.karate_club_graph(), BRIEF | {"out": tmp_path / "club.nc"}
    bare = [*club.edges, *((node, node) for node in club)]
    before = geopool.sweep(network=bare, **keys)
    with pytest.raises(geopool.GeopoolError, match="differs in network"):
        geopool.sweep(network=club, **keys)
    after = geopool.sweep(network=club, edge_weights=False, **keys | {"runs": 3})
    np.testing.assert_array_equal(after.brier[:2], before.brier)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"network": [[0, 1, 2], [1, 2, -1]]}, "edge 2 of network has the weight -1"),
        ({"network": nx.Graph([(0, 1, {"weight": -2})])}, "edge 0,1 of network has the weight -2"),
        ({"network": [[0, 1, 2], [1, 0, 3]]}, "edges 1 and 2 .* different weights"),
        ({"liars_share": 0.1}, "kind called liars, and there is none"),
        ({"kinds": ["a", "b"], "c_share": 0.1}, "the kinds are a, b"),
    ],
)
def test_voices_that_make_no_sense_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        geopool.sweep(**keys)


@pytest.mark.thorough
def test_a_digraph_is_directed_and_a_graph_beside_it_is_not():
    chain = nx.path_graph(3, nx.DiGraph)
    keys = {"update": "bayes", "measures": "credences", "rounds": 10, "runs": 2}
    ds = geopool.sweep(network=[chain, chain.to_undirected()], **keys, epsilon=2)
    last_is_alone = np.isclose(
        ds.credences[:, :, 2], geopool.sweep(agents=3, **keys, epsilon=0).credences[:, 2]
    )
    assert last_is_alone.all(axis=(1, 2)).tolist() == [True, False]


def test_recorded_flips_need_their_bias():
    with pytest.raises(InputError, match="flips needs bias"):
        geopool.sweep(flips=[[0, 1]])


@pytest.mark.parametrize(("bias", "rankings"), [(0.3, 2), ("prior", 4)])
def test_cells_compete_only_on_the_same_problem(bias, rankings):
    keys = {"agents": 2, "kinds": ["a", "b"], "a_misread": [0, 0.1], "b_prior_a": [1, 2]}
    ds = geopool.sweep(**BRIEF, **keys, bias=bias, c=[0, 1])
    assert geopool.best_cells(ds).best.sum() == rankings


KINDS = {"kinds": ["a", "b"]}
ALWAYS = {"truth", "degree", "rewire", "directed", "isolates", "redraw", "scale", "steepness"}
ALWAYS |= {"edge_weights", "alpha", "threshold", "camp_width"}


@pytest.mark.parametrize(
    ("keys", "ignored", "read"),
    [
        ({}, set(), set()),
        ({"update": "bayes", "pool": "multiplicative"}, {"c"}, {"alpha"}),
        (
            {"update": "good", "measures": ["speed", "scaled_gap"]},
            set(),
            {"steepness", "threshold", "scale"},
        ),
        ({"chances": "die"}, {"bias", "hypotheses", "off_grid"}, {"truth"}),
        ({"prior": "random", "bias": "even"}, {"prior_a", "prior_b", "off_grid"}, {"redraw"}),
        ({"network": "small_world"}, set(), {"degree", "rewire", "redraw"}),
        ({"network": [[0, 1]], "agents": 3, "isolates": True}, set(), {"directed", "isolates"}),
        (KINDS | {"a_share": 0.25}, set(), {"redraw"}),
        (
            KINDS | {"a_update": "bayes", "b_update": "scaled", "a_c": 1},
            {"update", "c", "a_c"},
            {"scale"},
        ),
        (
            KINDS | {"a_listens": False, "a_epsilon": 1, "b_epsilon": 1},
            {"epsilon", "a_epsilon"},
            set(),
        ),
    ],
)
def test_the_keys_that_nothing_reads_are_known(keys, ignored, read):
    assert set(kernel_of(**keys).ignores) == (ALWAYS | ignored) - read


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"parameter": "c", "objective": "gap", "epsilon": 2, "bias": "even"}),
        ({"parameter": ["epsilon"], "objective": "brier", "prior_b": [1, 3]}, {"bias": "prior"}),
        (
            KINDS
            | {"parameter": "a_epsilon", "objective": "gap", "b_listens": False, "chances": "die"},
            {"truth": "even"},
        ),
    ],
)
def test_a_search_draws_the_truth_from_the_prior(keys, expected):
    assert MODEL.search.defaults(keys) == expected | {"measures": ["brier", "gap", "brier_scaled"]}


@pytest.mark.parametrize(
    ("keys", "name", "smooth"),
    [
        ({"agents": 24, "epsilon": 2}, "c", True),
        (
            {"agents": 4, "epsilon": 2, "pool": "multiplicative", "update": "bayes"},
            "alpha",
            False,
        ),
    ],
)
@pytest.mark.thorough
def test_slopes_are_the_derivative_of_the_objective(keys, name, smooth, grouping):
    keys = keys | {"rounds": 20, "measures": "gap", name: [0.2 - 1e-6, 0.2, 0.2 + 1e-6]}
    job = job_of(**keys, tuned=(name,), objective="gap", runs=3)
    kernel = MODEL.build(job)
    with jax.enable_x64(True):
        (below, at, above), slope = kernel.slopes(batch_of(job), name)
        np.testing.assert_allclose(kernel.compute(batch_of(job))["gap"][1], at, rtol=1e-9)
    np.testing.assert_allclose(slope[1], (above - below) / 2e-6, rtol=1e-5)
    assert kernel.smooth == smooth


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"update": "bayes"}, "nothing reads c with update=bayes"),
        ({"tuned": ("threshold",), "measures": ["gap", "speed"]}, "nothing reads threshold"),
        ({"record_every": 5}, "cannot use record_every"),
        ({"flips": [[0, 1]], "bias": 0.5}, "cannot use flips"),
    ],
)
def test_a_search_refuses_what_it_cannot_use(keys, message):
    with pytest.raises(InputError, match=message):
        kernel_of(**{"tuned": ("c",), "objective": "gap", "measures": "gap"} | keys)


@pytest.mark.parametrize("name", ["random_network", "partial_cycle"])
def test_upgraded_keys_give_the_scores_that_version_1_stored(name):
    old = xr.load_dataset(FIXTURES / f"{name}.nc")
    keys = MODEL.upgrade(json.loads(old.attrs["config"]), 1)
    ignored = kernel_of(**keys).ignores
    new = geopool.sweep(**{key: x for key, x in keys.items() if key not in ignored})
    for measure in old.attrs["measures"].split():
        np.testing.assert_allclose(new[measure].sel(run=old.run), old[measure], rtol=1e-9)


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"network": "ring", "rounds": 500}, False),
        ({"network": "ring", "rounds": 150}, True),
        ({"network": "ring", "rounds": 150, "precision": "float32"}, False),
        ({"network": "ring", "rounds": 500, "alpha": 0.2}, True),
        ({"agents": 8, "rounds": 500}, True),
        ({"agents": 8, "rounds": 500, "update": "expl"}, False),
    ],
)
def test_old_upco_is_kept_only_where_its_floor_did_no_harm(keys, kept):
    old = {"pool": "multiplicative", "update": "bayes", "epsilon": 2, "runs": 5} | keys
    assert (MODEL.upgrade(old, 1) is not None) == kept
