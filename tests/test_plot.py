"""Figures for any shape of result."""

import xml.etree.ElementTree as ET

import matplotlib as mpl
import numpy as np
import pytest
from made_up import at_points, result, saved, valley
from matplotlib.collections import PolyCollection, QuadMesh
from scipy import stats

from geopool import InputError, best_cells, compare, plot, sensitivity, sweep
from geopool.cli.main import main
from geopool.sweeps.config import resolve
from geopool.sweeps.plan import Plan


def marks(axes, marker):
    return [tuple(p) for x in axes.lines if x.get_marker() == marker for p in x.get_xydata()]


def panels(figure):
    return [axes for axes in figure.axes if axes.get_title()]


def test_the_papers_panels_with_their_stars():
    ds = valley()
    first, second = panels(plot(ds))
    assert (first.get_title(), second.get_title()) == ("bias = 0.1", "bias = 0.3")
    assert (first.get_xlabel(), first.get_ylabel()) == ("c", "epsilon")
    (mesh,) = second.findobj(QuadMesh)
    np.testing.assert_array_equal(mesh.get_array(), ds.brier_mean.sel(bias=0.3).T)
    assert marks(first, "*") == [(2, 8)] and marks(second, "*") == [(6, 8)]
    assert len(marks(second, "o")) == best_cells(ds).tied.sel(bias=0.3).sum() - 1 > 0
    for place, name in zip(first.get_xticks(), first.get_xticklabels(), strict=True):
        assert float(name.get_text()) == ds.c[place]


def test_choices_of_axes_and_slices_in_any_order():
    ds = valley().isel(c=[3, 10, 0, 6])
    axes = plot(ds, x="epsilon", y="c", bias=0.3, colors="cividis").axes[0]
    (mesh,) = axes.findobj(QuadMesh)
    np.testing.assert_array_equal(mesh.get_array(), ds.brier_mean.sel(bias=0.3).sortby("c"))
    assert np.round(marks(axes, "*")).tolist() == [[8, 2]] and mesh.cmap.name == "cividis"
    assert not marks(plot(ds, x="epsilon", y="c", stars=False).axes[0], "*")


def test_a_line_has_the_interval_of_its_means():
    ds = valley().sel(bias=0.1, epsilon=2)
    (axes,) = plot(ds).axes
    np.testing.assert_array_equal(axes.lines[0].get_xydata().T, [ds.c, ds.brier_mean])
    x, y = axes.findobj(PolyCollection)[0].get_paths()[0].vertices.T
    expected = stats.ttest_1samp(ds.brier.sel(c=0.5), 0).confidence_interval()
    assert sorted(y[x == 0.5]) == pytest.approx(expected)
    assert marks(axes, "*") == [(0.2, pytest.approx(20))]


def test_few_values_are_lines_and_summaries_say_that_they_are_unpaired():
    figure = plot(valley(keep_runs=False), epsilon=[1, 2])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["1", "2"]
    assert len(panels(figure)) == 2 and "unpaired" in figure.get_supxlabel()


def test_two_measures_show_their_front():
    axes = plot(valley(), measure=["brier", "speed"], bias=0.3, epsilon=2).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("speed", "brier")
    assert [text.get_text() for text in axes.texts] == ["c=0.4", "c=0.5", "c=0.6"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "coords",
    [
        {},
        {"c": [1]},
        {"pool": ["a", "b"], "agents": [2, 10, 100]},
        {"pool": ["a", "b", "c"], "update": ["d", "e", "f"], "rounds": [1]},
        {"c": np.geomspace(1e-9, 1, 90), "epsilon": np.arange(80)},
        {"bias": [0, 1], "agents": [1, 2], "c": np.arange(7), "epsilon": np.arange(7)},
    ],
    ids=lambda coords: "-".join(coords),
)
def test_any_shape_is_drawn_with_nan_and_infinity(tmp_path, coords):
    scores = np.random.default_rng(0).normal(size=(*map(len, coords.values()), 3))
    if scores.size > 3:
        scores.flat[[0, -1]] = np.nan, np.inf
    figure = plot(result(coords, brier=scores), tmp_path / "a.png")
    drawn = figure.get_tightbbox()
    assert drawn.x0 > -0.01 and drawn.x1 < figure.get_figwidth() + 0.01
    assert drawn.y0 > -0.01 and drawn.y1 < figure.get_figheight() + 0.01


@pytest.mark.parametrize(
    "roles", [{"x": "c", "y": "pool"}, {"x": "c", "hue": "pool"}, {"x": "pool"}]
)
def test_users_labels_stay_text(tmp_path, roles):
    names = [r"$\nonsense$", "_hidden", "<b>&amp;"]
    ds = result({"pool": names, "c": [0, 1]}, brier=np.arange(6).reshape(3, 2))
    with mpl.rc_context({"svg.fonttype": "none"}):
        plot(ds, tmp_path / "a.svg", title="$5 or $6", **roles)
    assert {*names, "$5 or $6"} <= set(ET.parse(tmp_path / "a.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_only_the_same_figure_replaces_a_file_unasked(tmp_path, suffix, start):
    ds, path = valley().sel(bias=0.1), tmp_path / f"a.{suffix}"
    plot(ds, path)
    first = path.read_bytes()
    plot(ds, path)
    with pytest.raises(InputError, match="overwrite=true"):
        plot(ds, path, stars=False)
    assert path.read_bytes() == first and first.startswith(start) and b"/Type3" not in first
    plot(ds, path, stars=False, overwrite=True)
    assert path.read_bytes() != first and list(tmp_path.iterdir()) == [path]


def test_the_command_names_each_view_apart(tmp_path):
    path, before = saved(valley(), tmp_path / "r.nc"), dict(mpl.rcParams)
    assert main(["plot", path]) == main(["plot", path, "bias=0.3", "epsilon=[1,2]"]) == 0
    assert {file.name for file in tmp_path.glob("*.png")} == {"r.png", "r-bias=0.3-epsilon=1_2.png"}
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"x": "run"}, "Choose from: bias, c, epsilon"),
        ({"x": "c", "y": "c"}, "only one of"),
        ({"y": "c", "hue": "bias"}, "only one of them"),
        ({"out": "a.jpg"}, ".png, .pdf, .svg"),
        ({"colour": "gray"}, "Did you mean 'colors'"),
        ({"colors": "jet"}, "viridis"),
    ],
)
def test_bad_choices(keys, message):
    with pytest.raises(InputError, match=message):
        plot(valley(), **keys)


def test_too_many_panels_are_refused_with_what_to_pick():
    ds = result({name: np.arange(8) for name in "abcd"}, brier=np.zeros((8,) * 4))
    with pytest.raises(InputError, match=r"64 panels.*pick from a=\[0,1,2,"):
        plot(ds)


def axis_labels(figure):
    pairs = [(axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes]
    return [{*side} - {""} for side in zip(*pairs, strict=True)]


def test_a_result_carries_its_models_labels_and_an_older_one_shows_its_names():
    keys = {"kinds": ["exp", "rest"], "exp_share": [0.2, 0.6], "measures": ["speed"]}
    labels = Plan(resolve(keys), "cpu").manifest().attrs["axis_labels"]
    ds = result({"exp_share": [0.2, 0.6], "c": [0, 1]}, speed=np.arange(4).reshape(2, 2))
    assert axis_labels(plot(ds, c=0)) == [{"exp share"}, {"speed"}]
    ds.attrs["axis_labels"] = labels
    figure = plot(ds, c=0)
    assert axis_labels(figure) == [{"share of agents (exp)"}, {"rounds to a right majority"}]
    assert figure.get_suptitle() == "bonus c = 0"
    _, up = axis_labels(plot(compare(ds, {"c": 0}, {"c": 1})))
    assert up == {"difference in rounds to a right majority"}


@pytest.mark.parametrize(
    "keys", [{}, {"epsilon": 2}, {"measure": ["brier", "speed"], "bias": 0.3}, {"width": 3.4}]
)
def test_a_users_words_replace_the_figures_own(keys):
    figure = plot(valley(), xlabel="$1 to $2", ylabel="up", title="Mine", note=False, **keys)
    across, up = axis_labels(figure)
    assert across == {r"\$1 to \$2"} and up - {"brier"} == {"up"}
    assert (figure.get_suptitle(), figure.get_supxlabel()) == ("Mine", "")


def test_a_label_is_used_or_refused():
    assert axis_labels(plot(valley(), barlabel="loss"))[1] == {"epsilon", "loss"}
    assert axis_labels(plot("figure1", xlabel="θ")) == [{"θ"}, {"Density"}]
    with pytest.raises(InputError, match="no labelled colour bar"):
        plot(valley(), epsilon=2, barlabel="loss")
    ds = at_points({"c": np.arange(40), "epsilon": np.arange(40) % 7}, brier=np.arange(40))
    assert axis_labels(plot(ds, xlabel=["one", "two"]))[0] == {"one", "two"}
    with pytest.raises(InputError, match="one label for each of: c; epsilon"):
        plot(ds, xlabel="one")


def test_sensitivity_writes_a_table_and_marks_what_is_unfinished_or_picked(tmp_path):
    def line(x=0.0, y=0.0, z=0.0):
        return {"height": x + 3 * y + z}

    spans = dict.fromkeys("xy", "0..1:uniform")
    ds = sweep(model=line, samples=16, design="saltelli", z=[0, 1], **spans)
    ds.attrs["unfinished"] = "Unfinished."
    assert plot(sensitivity(ds, z=1)).get_suptitle() == "z = 1\nUnfinished."
    path = saved(ds, tmp_path / "r.nc")
    assert main(["sensitivity", path]) == main(["sensitivity", path, f"out={tmp_path}/s.md"]) == 0
    assert (tmp_path / "r-sensitivity-unfinished.png").exists()
    assert "first order |" in (tmp_path / "s.md").read_text()
