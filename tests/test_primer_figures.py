"""The primer's shipped experiments, and what their figures show."""

from importlib import import_module

import numpy as np
import pytest

import geopool


def drawn(tmp_path, **keys):
    """An experiment's result, read back from its file, and its figure."""
    geopool.sweep(**keys, out=tmp_path / "result.nc")
    with geopool.open_result(tmp_path / "result.nc") as ds:
        return ds.load(), geopool.plot(ds, out=tmp_path / "figure.png")


def test_the_reports_part_doubters_and_unite_believers(tmp_path):
    ds, figure = drawn(tmp_path, experiment="testimony")
    widening = figure.axes[1].collections[0].get_array()
    unreliable = ds.unreliable.sel(unreliable=1e-6, method="nearest").item()
    assert widening[0, 1] == pytest.approx(1 / unreliable, rel=1e-3)
    assert widening[-1, -2] < 1e-5


@pytest.mark.thorough
def test_confidence_falls_as_the_shared_error_grows(tmp_path):
    ds, figure = drawn(tmp_path, experiment="election")
    lines = [line.get_ydata() for line in figure.axes[0].lines]
    np.testing.assert_array_equal(lines, ds.p_win)
    assert (np.diff(lines) < 0).all()


def test_a_names_dollar_signs_stay_text(tmp_path):
    table = {"state": [r"$\a$", "b"], "votes": [1, 2], "p": [0.5, 0.5]}
    _, figure = drawn(tmp_path, model="election", table=table)
    assert [x.get_text() for x in figure.axes[1].get_yticklabels()] == ["b", r"\$\a\$"]


@pytest.mark.thorough
def test_disagreement_grows_from_nothing(tmp_path):
    _, figure = drawn(tmp_path, experiment="agreement", worlds=16, runs=100)
    final = figure.axes[1].lines[0].get_ydata()
    assert final[0] == 0 < final[1] < final[-1]


def test_a_dialogue_has_a_line_for_each_agent(tmp_path):
    _, figure = drawn(tmp_path, experiment="dialogue")
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), [1 / 4, 1 / 4, 1 / 3, 1 / 3])


def test_the_bus_has_a_line_for_each_gap(tmp_path):
    _, figure = drawn(tmp_path, experiment="bus")
    ends = [line.get_ydata()[[0, -1]] for line in figure.axes[0].lines]
    np.testing.assert_allclose(ends, [[0.1, 1]] * 4)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "bus", "stopped": [0.1, 0.2]},
        {"model": "bus", "wait": [1, 2], "stopped": "0..1:0.1"},
        {"model": "testimony", "reports": [1, 2]},
    ],
)
def test_other_shapes_are_left_to_the_generic_figure(keys):
    figure = import_module(f"geopool.models.{keys['model']}.figure")
    assert figure.draw(geopool.sweep(**keys)) is None
