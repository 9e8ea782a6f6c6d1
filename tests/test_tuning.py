"""Searches of the community, against the reference values, sweeps and finite differences."""

import json
import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from sweep_models import NOISE, REFERENCE, computed

import geopool
from geopool.analysis.findings import search_listing
from geopool.cli.main import main
from geopool.figures.tuning import draw
from geopool.models import Output
from geopool.models.simple import simple_model
from geopool.slurm.status import status
from geopool.tuning.problem import resolve_search
from geopool.tuning.search import Search

pytestmark = pytest.mark.usefixtures("unchecked")

EXAMPLES = Path(__file__).parent.parent / "examples"
SWEEP = {"bias": "even", "epsilon": 2, "measures": "gap"}
SMALL = {"agents": 15, "rounds": 50, "runs": 44}
JUMPY = SMALL | {"epsilon": 1.5}
NOISY = {"model": NOISE, "parameter": "x", "bounds": [0, 1], "runs": 12}

RULES = """
import jax.numpy as jnp

def tempered(log_p, log_likelihood, heat):
    return log_p + heat * log_likelihood + 0 * jnp.sqrt(heat)
"""


@pytest.fixture(scope="module")
def curve():
    return geopool.tune(agents=[5, 10], runs=220)


def problems(**keys):
    return [*Search(resolve_search(keys)).problems.values()]


def test_the_best_c_lies_in_the_right_basin(curve):
    few, ten = curve.c_opt.values
    assert few < 1e-3 and 1.5 < ten < 5
    # The least gaps of a plain float64 simulation, whose standard errors are up to 0.4.
    assert (abs(curve.gap - [12.8, 13.2]) < 3 * np.hypot(curve.gap_sem, 0.2)).all()
    assert curve.converged.all() and not curve.at_bound.any()
    assert (curve.gradient == "exact").all()
    assert json.loads(curve.self_check)[0]["passed"]


@pytest.mark.thorough
def test_fifty_agents_are_best_with_a_large_bonus():
    ds = geopool.tune(agents=50, runs=220)
    assert 8 < ds.c_opt < 80 and 3 < ds.c_low <= ds.c_opt <= ds.c_high
    assert abs(ds.gap - 9.4) < 3 * np.hypot(ds.gap_sem, 0.2)
    assert ds.converged and ds.gradient == "exact"


def test_the_range_holds_the_best_and_leaves_out_the_other_basin(curve):
    assert ((curve.c_low <= curve.c_opt) & (curve.c_opt <= curve.c_high)).all()
    assert curve.c_low.sel(agents=5) == 0
    assert 1 <= curve.c_low.sel(agents=10) < 2.5 < curve.c_high.sel(agents=10) < 10
    assert 0 < curve.c_opt_sem.sel(agents=10) < 1


@pytest.mark.thorough
def test_the_search_matches_a_dense_sweep_and_reports_on_the_next_runs(curve):
    cell = curve.sel(agents=10)
    grid = [float(cell.c_opt), 0, *np.geomspace(0.5, 20, 20)]
    swept = geopool.sweep(**SWEEP, agents=10, c=grid, runs=440)
    same, fresh = (swept.isel(run=part).mean("run") for part in np.s_[:220, 220:])
    assert cell.search_loss == pytest.approx(float(same.gap[0]), rel=1e-4)
    assert cell.search_loss < same.gap.min() * 1.0001
    assert cell.gap == pytest.approx(float(fresh.gap[0]), rel=1e-4)
    assert cell.brier_opt == pytest.approx(float(fresh.brier[0]), rel=1e-4)
    within_bias = swept.gap.values[0, 220:].reshape(20, 11).var(axis=0, ddof=1)
    assert cell.gap_sem == pytest.approx((within_bias.mean() / 220) ** 0.5, rel=1e-3)


@pytest.mark.thorough
def test_brier_is_that_of_scaled_plus_the_gap():
    keys = {"bias": "prior", "prior_a": 3, "agents": 6, "rounds": 50, "runs": 4000, "epsilon": 2}
    expl = geopool.sweep(**keys, c=1, measures=["gap", "brier_scaled"])
    scaled = geopool.sweep(**keys, update="scaled")
    np.testing.assert_allclose(expl.brier_scaled, scaled.brier, rtol=1e-3, atol=1e-3)
    residual = expl.brier - scaled.brier - expl.gap
    assert abs(residual.mean()) < 3 * residual.std() / 4000**0.5 < 0.05 * expl.gap_mean


@pytest.mark.thorough
def test_the_closest_scale_to_bayes_is_1_and_expl_is_far_from_the_group_size():
    ds = geopool.tune(experiment="expl_as_scaling", c=[0, 1], **SMALL)
    assert ds.scale_opt.sel(c=0) == pytest.approx(1, rel=0.005)
    assert ds.scaled_gap_opt.sel(c=0) < 1e-4
    assert 1 < ds.scale_opt.sel(c=1) < 3 and 0 < ds.scaled_gap_opt.sel(c=1) < ds.gap.sel(c=1)


@pytest.mark.thorough
def test_alpha_finds_its_narrow_basin():
    ds = geopool.tune(update="bayes", pool="multiplicative", parameter="alpha", runs=22)
    assert 0.021 < ds.alpha_opt < 0.03 and ds.search_loss < 12


def test_a_loss_that_jumps_is_searched_as_well_as_by_a_dense_grid():
    ds = geopool.tune(**JUMPY, bounds=[0.05, 100])
    dense = geopool.sweep(**SWEEP | JUMPY, c=np.geomspace(0.05, 100, 200))
    assert ds.gradient == "differences" and ds.converged and not ds.at_bound
    assert ds.search_loss < 1.01 * dense.gap_mean.min()


@pytest.mark.thorough
def test_c_and_epsilon_are_tuned_together():
    ds = geopool.tune(**SMALL, parameter=["c", "epsilon"], bounds=[[], [0.1, 1.5]])
    dense = geopool.sweep(**SWEEP | SMALL | {"epsilon": "0.1..1.5:0.1"}, c="1e-3..1e3:x2")
    assert ds.search_loss < 1.01 * dense.gap_mean.min()
    assert 0.1 <= ds.epsilon_low <= ds.epsilon_opt <= ds.epsilon_high <= 1.5
    assert len(draw(ds).axes) == 4


def test_bounds_are_kept_and_reported():
    ds = geopool.tune(**JUMPY, bounds=[1e-3, 1e-2], objective="brier", bias=0)
    assert ds.c_opt == 1e-2 and ds.at_bound and ds.start_c.min() == 1e-3


@pytest.mark.thorough
def test_a_users_parameter_is_tuned_in_a_mixed_community(tmp_path):
    (tmp_path / "own.py").write_text(RULES)
    keys = SMALL | {"update": f"{tmp_path}/own.py:tempered", "parameter": "heat", "runs": 70}
    keys |= {"kinds": ["a", "b"], "chances": "die", "network": "ring", "degree": 6, "agents": 7}
    keys |= {"distance": "hellinger", "measures": "rps"}
    ds = geopool.tune(**keys, bounds=[1, 100], out=tmp_path / "heat.nc")
    # This ring is complete, so the rule is scaled conditionalization.
    assert ds.heat_opt == pytest.approx(7, rel=0.005)
    np.testing.assert_allclose(ds.rps_opt_by_kind.sel(kind="b"), ds.rps_opt, rtol=1e-5)

    with pytest.raises(
        geopool.InputError, match=r"'tempered' gave NaN at heat=-1 bias=0\.3 epsilon=2 run=0"
    ):
        geopool.tune(**keys, bounds=[-1, 1])
    (tmp_path / "own.py").write_text(RULES.replace("heat *", "2 * heat *"))
    with pytest.raises(geopool.InputError, match="holds a different result"):
        geopool.tune(**keys, bounds=[1, 100], out=tmp_path / "heat.nc")


def test_shards_join_into_the_same_result(tmp_path):
    keys, out = NOISY | {"model": REFERENCE, "y": [1, 2], "size": [2, 3]}, tmp_path / "a.nc"
    whole = geopool.tune(**keys)
    geopool.tune(**json.loads(whole.config), out=out, shard="1/2")
    assert (status(out).done, status(out).unit) == (2, "searches")
    assert main(["merge", str(out)]) == 1
    geopool.tune(**keys, out=out, shard="2/2")
    assert main(["merge", str(out)]) == 0
    xr.testing.assert_equal(xr.load_dataset(out), whole)
    assert list(tmp_path.iterdir()) == [out]
    assert whole.x_opt.sel(y=2, size=3) == geopool.tune(**NOISY, y=2, size=3).x_opt


def test_longer_lists_extend_a_finished_search(tmp_path):
    keys, out = NOISY, tmp_path / "a.nc"
    computed.clear()
    expected, work = geopool.tune(**keys, y=[1, 2, 5], size=[3, 2]), sum(computed)
    computed.clear()
    geopool.tune(**keys, y=2, size=3, out=out)
    geopool.tune(**keys, y=[5, 2], size=3, out=out)
    geopool.tune(**keys, y=[1, 2, 5], size=[3, 2], out=out, shard="1/2")
    xr.testing.assert_equal(geopool.tune(**keys, y=[1, 2, 5], size=[3, 2], out=out), expected)
    assert sum(computed) == work
    assert list(tmp_path.iterdir()) == [out]
    for other in ({"y": [1, 2, 7]}, {"y": [1, 2, 5, 7], "seed": 1}):
        with pytest.raises(geopool.InputError, match="holds a different result"):
            geopool.tune(**keys, **other, size=[3, 2], out=out)


def test_one_kinds_score_is_an_objective():
    """Only the first kind's scale is tuned, and it learns alone. So its best scale is Bayes'."""
    keys = {"agents": 4, "rounds": 20, "runs": 1100, "kinds": ["a", "b"], "update": "scaled"}
    keys |= {"epsilon": 0, "b_scale": 9, "parameter": "a_scale", "objective": "a_log_score"}
    ds = geopool.tune(**keys)
    assert ds.a_scale_opt == pytest.approx(1, rel=0.1) and ds.gradient == "exact"
    assert ds.a_log_score_opt == ds.log_score_opt_by_kind.sel(kind="a") < ds.log_score_opt
    assert ds.measures.split()[0] == "a_log_score_opt"
    assert draw(ds).axes[0].get_ylabel().endswith("(a)")


def test_an_interrupted_search_keeps_its_finished_work(tmp_path, monkeypatch):
    monkeypatch.setattr("geopool.sweeps.run.AHEAD", 0)
    keys, out = NOISY, tmp_path / "a.nc"
    computed.clear()
    expected, work = geopool.tune(**keys), sum(computed)

    def progress(done, _total):
        if done > work / 2:
            raise InterruptedError

    computed.clear()
    search = Search(resolve_search(keys))
    search.aim(out)
    with pytest.raises(InterruptedError):
        search.run(progress)
    assert 0 < sum(computed) < work and not out.exists()
    xr.testing.assert_equal(geopool.tune(**keys, out=out), expected)
    assert sum(computed) == work


def test_a_users_model_is_tuned_by_its_gradient():
    keys = {"parameter": "strength", "bounds": [0.1, 50], "objective": "squared_error"}
    keys |= {"model": f"{EXAMPLES}/own_model.py:learner", "bias": [0.6, 0.7], "runs": 20_000}
    ds = geopool.tune(**keys)
    # The expected error (nb(1 - b) + s²(1 - 2b)²) / (2s + n)² is least at 2b(1 - b) / (1 - 2b)².
    best = 2 * ds.bias * (1 - ds.bias) / (1 - 2 * ds.bias) ** 2
    np.testing.assert_allclose(ds.strength_opt, best, rtol=0.06)
    assert ((ds.strength_low < best) & (best < ds.strength_high)).all()
    assert (ds.gradient == "exact").all() and ds.estimate_opt.sizes == {"bias": 2, "estimate_0": 20}


def test_a_model_with_no_chance_whose_best_is_its_highest():
    def likelihood(bias=0.5):
        return {"chance": bias**3 * (1 - bias)}

    model = simple_model(likelihood, outputs={"chance": Output("", better="high")})
    ds = geopool.tune(model=model, parameter="bias", bounds=[0, 1])
    assert ds.bias_opt == pytest.approx(0.75, abs=0.005) and ds.chance_opt_sem == 0
    assert ds.search_loss == pytest.approx(27 / 256, rel=1e-3) == ds.chance_opt


def test_the_printed_value_gives_the_printed_loss():
    def cliff(x=0.0):
        return {"height": jnp.where(x < 0.2996, 1 - x, 5)}

    ds = geopool.tune(model=cliff, parameter="x", bounds=[0, 1], tolerance=1e-4)
    printed = float(search_listing(ds).rows[0][0])
    assert ds.gradient == "differences" and 0.2994 < printed < 0.2996
    assert geopool.sweep(model=cliff, x=printed).height == ds.height_opt


def test_cells_that_ignore_a_list_are_searched_once():
    assert len(problems(network=["complete", "ring"], degree=[2, 4], agents=6)) == 3


def test_the_command_writes_prints_draws_and_replaces_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["tune", "agents=15", "rounds=50", "runs=44", "epsilon=[1.4,1.5]", "out=best.nc"]
    assert main(words) == 0
    with geopool.open_result("best.nc") as ds:
        assert f"{float(ds.c_opt[1]):.15g}" in capsys.readouterr().out
        assert ds.path_c.dims == ("epsilon", "descent", "step")
    assert main(["plot", "best.nc"]) == 0 and (tmp_path / "best.png").exists()

    before = (tmp_path / "best.nc").stat().st_mtime_ns
    assert main(words) == 0
    assert main([*words, "seed=1"]) == 2
    assert "it differs in seed" in capsys.readouterr().err
    assert (tmp_path / "best.nc").stat().st_mtime_ns == before
    assert main(["tune", "--help"]) == 0 and "bias=even" in capsys.readouterr().out


def test_the_figure_shows_each_profile_and_the_curve(curve):
    profiles, _, optimum, _ = draw(curve).axes
    np.testing.assert_array_equal(profiles.lines[0].get_ydata(), curve.profile_c_loss[0])
    np.testing.assert_array_equal(optimum.lines[0].get_ydata(), curve.c_opt)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bounds": [2, 1]}, "bounds must have low below high, not [2,1]"),
        ({"bounds": [-1, 1]}, "bounds: c must be a number at least 0"),
        ({"bounds": [0, "inf"]}, "bounds must be a number, not inf"),
        ({"bounds": 3}, "bounds must be [low,high]"),
        ({"bounds": [0, 5], "update": "good"}, "c must be at most 1 for good"),
        ({"bounds": [0, 1], "parameter": ["c", "epsilon"]}, "for each of: c, epsilon"),
        ({"update": ["expl", "scaled"]}, "Choose parameter from: scale, epsilon"),
        ({"parameter": "alpha"}, "nothing reads alpha with update=expl and pool=geometric"),
        ({"parameter": "scael"}, "Did you mean 'scale'?"),
        ({"parameter": "agents"}, "agents cannot be tuned"),
        ({"parameter": "epsilon", "gradient": "exact"}, "epsilon has no exact gradient"),
        ({"c": 0.5}, "c is being tuned"),
        ({"objective": "camps"}, "unknown objective 'camps'"),
        ({"objective": "c_brier", "kinds": ["a", "b"]}, "wrong_consensus, a_brier, b_brier"),
        ({"optimizer": "newton"}, "Choose from: lbfgs"),
        ({"alpha": [1, 2]}, "alpha cannot be an axis"),
        ({"model": "bus"}, "say which key to tune with parameter=, from: wait"),
        ({"flips": [[0, 1]]}, "tune cannot use flips"),
        ({"measures": "credences"}, "tune cannot record credences"),
        ({"agents": "1..2000"}, "makes 2,000 searches"),
    ],
)
def test_bad_keys_are_refused_before_any_work(keys, message, compilations):
    with pytest.raises(geopool.InputError, match=re.escape(message)):
        geopool.tune(**keys)
    assert not compilations


def test_the_least_start_is_a_bound_only_if_zero_is_ruled_out():
    assert [problems(bounds=[x, 1])[0].spans[0].on_bound(0) for x in (0, 1e-5)] == [False, True]


def test_unset_runs_follow_the_size_and_stay_unset_in_the_recipe():
    recipe = resolve_search({"agents": [2, 50, 300]}).recipe()
    assert [problem.runs for problem in problems(**recipe)] == [1100, 550, 154]


def test_a_rule_whose_c_is_capped_gets_capped_bounds():
    assert [x.spans[0].high for x in problems(update=["expl", "popper"])] == [1000, 1]
