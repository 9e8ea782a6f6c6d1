"""The report, in a real browser, and the command that it gives."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from made_up import at_points, result, saved, valley
from playwright.sync_api import expect, sync_playwright

import geopool
from geopool import InputError, report
from geopool.analysis.command import command_for
from geopool.cli.main import main
from geopool.config import from_words
from geopool.figures import report as reports
from geopool.sweeps.config import resolve

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report offline. Any error, dialog or request fails the test."""
    context, faults, path = browser.new_context(offline=True), [], tmp_path / "report.html"

    def open_report(ds, **keys):
        report(ds, path, **keys)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message))
        page.on("request", lambda x: x.url.startswith(("file:", "data:")) or faults.append(x))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield open_report
    context.close()
    assert not faults


def trace(page, field, number=0):
    return page.evaluate(f"document.getElementById('chart').data[{number}].{field}")


def hover_lines(page):
    """What the pointer shows in the middle of the chart."""
    page.locator(".nsewdrag").hover(force=True)
    expect(page.locator("#hover")).to_be_visible()
    return page.locator("#hover").text_content().splitlines()


def test_heat_maps_selectors_and_tables(opened):
    ds = valley()
    page = opened(ds)
    np.testing.assert_array_equal(trace(page, "z"), ds.brier_mean.sel(bias=0.1).T)
    page.select_option("#slice-0", "0.3")
    np.testing.assert_array_equal(trace(page, "z"), ds.brier_mean.sel(bias=0.3).T)
    assert (trace(page, "x", 2), trace(page, "y", 2)) == ([6], [8])
    sem = float(ds.brier_sem.sel(bias=0.3, c=0.5, epsilon=1))
    assert hover_lines(page) == ["c = 0.5", "epsilon = 1", f"brier = 43.4 ± {sem:.2g}"]
    expect(page.locator("#best tbody tr").first).to_contain_text("20.00 ±")
    expect(page.locator("#command")).to_contain_text("geopool sweep model=community")
    expect(page.locator("#provenance")).to_contain_text("seed7")

    page.select_option("#measure", "speed")
    page.select_option("#x", "epsilon")
    np.testing.assert_array_equal(trace(page, "z"), ds.speed_mean.sel(bias=0.3))
    page.select_option("#y", "(the measure)")
    page.select_option("#slice-1", "0.7")
    np.testing.assert_array_equal(trace(page, "y"), ds.speed_mean.sel(bias=0.3, c=0.7))
    expect(page.locator("#best-title")).to_contain_text("Lowest speed")


def test_the_address_holds_the_view_through_a_reload_and_the_back_button(opened, tmp_path):
    ds, other = valley(), tmp_path / "other.html"
    other.write_text("<p>Another page</p>")
    page = opened(ds)
    page.select_option("#measure", "speed")
    page.select_option("#slice-0", "0.3")
    assert "at.bias=0.3" in page.url
    page.goto(other.as_uri())
    for move in (page.go_back, page.reload):
        move()
        page.wait_for_selector("body[data-drawn]")
        assert page.input_value("#slice-0") == "0.3"
        np.testing.assert_array_equal(trace(page, "z"), ds.speed_mean.sel(bias=0.3).T)
    page.evaluate("location.hash = 'measure=nothing&x=constructor&at.bias=7'")
    expect(page.locator("#measure")).to_have_value("brier")


def test_a_value_follows_its_slice_and_can_be_read_by_keys(opened):
    ds = valley()
    page = opened(ds)
    before = hover_lines(page)
    page.select_option("#slice-0", "0.3")
    expect(page.locator("#hover")).to_contain_text("brier = 43.4 ±")
    assert "43.4 ±" not in before[2]

    page.mouse.move(0, 0)
    page.locator("#chart").focus()
    for key in ("Escape", "ArrowUp", "ArrowRight", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
    cell = ds.brier_mean.sel(bias=0.3).isel(c=2, epsilon=1)
    lines = page.locator("#hover").text_content().splitlines()
    assert lines[:2] == [f"c = {cell.c.item():g}", f"epsilon = {cell.epsilon.item():g}"]
    assert lines[2].startswith(f"brier = {cell.item():.5g} ±")


@pytest.mark.thorough
def test_a_phone_can_tap_scroll_and_read_the_tables(browser, tmp_path):
    report(valley(), tmp_path / "a.html")
    context = browser.new_context(
        viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True
    )
    page = context.new_page()
    page.goto((tmp_path / "a.html").as_uri())
    page.wait_for_selector("body[data-drawn]")
    page.locator(".nsewdrag").tap(force=True)
    expect(page.locator("#hover")).to_contain_text("brier = ")
    start = page.evaluate("scrollY")
    session, box = context.new_cdp_session(page), page.locator(".nsewdrag").bounding_box()
    for step in range(9):
        finger = [{"x": 150, "y": box["y"] + 250 - 25 * step}] * (step < 8)
        kind = {0: "touchStart", 8: "touchEnd"}.get(step, "touchMove")
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    page.wait_for_timeout(300)
    assert page.evaluate("scrollY") > start + 50
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#best .wide").evaluate("x => x.scrollWidth <= x.clientWidth")
    context.close()


@pytest.mark.thorough
def test_a_saved_picture_has_its_title_slice_and_key(opened):
    page = opened(valley(), title="A valley")
    page.evaluate("() => { Plotly.downloadImage = ({ layout }) => (window.saved = layout); }")
    page.locator("[data-title='Save a picture']").click()
    layout = page.evaluate("saved")
    assert layout["title"] == {"text": "A valley", "subtitle": {"text": "bias = 0.1"}}
    assert "Lower is better" in layout["annotations"][0]["text"]
    assert "Star: best" in layout["annotations"][0]["text"]


@pytest.mark.thorough
def test_the_page_opens_on_the_best_cell_and_lists_every_tie(opened):
    scores = np.full((3, 4, 5), 9.0)
    scores[2, :2], scores[2, 3, 4] = 1, np.nan
    page = opened(result({"pool": [*"abc"], "c": range(4), "epsilon": range(5)}, brier=scores))
    assert page.input_value("#slice-0") == "c"
    assert page.locator("#best tbody tr").count() == 10
    expect(page.locator("#caption")).to_contain_text("Grey: no finite value")


@pytest.mark.thorough
def test_a_search_and_a_difference_have_pages_of_their_own(opened):
    def bowl(x=0.0):
        return {"cost": (x - 0.25) ** 2}

    page = opened(geopool.tune(model=bowl, parameter="x", objective="cost", bounds=[0, 1]))
    expect(page.locator("#findings td").first).to_have_text("0.25")
    assert page.locator("#figure").evaluate("x => x.naturalWidth") > 500

    found = geopool.compare(valley(), {"bias": 0.1}, {"bias": 0.3})
    page = opened(found, overwrite=True)
    np.testing.assert_array_equal(trace(page, "z"), found.difference.T)
    assert trace(page, "zmid") == 0
    expect(page.locator("#caption")).to_contain_text("Below 0, bias=0.1 is better")


@pytest.mark.thorough
def test_two_measures_give_their_front_and_the_page_says_what_was_picked(opened):
    page = opened(valley(), measure=["brier", "speed"], bias=0.3, epsilon=2)
    expect(page.locator("#picked")).to_have_text("bias=0.3 epsilon=2")
    on_front = page.locator("#findings tbody tr", has_text="front").locator("td:first-child")
    assert on_front.all_text_contents() == ["0.6", "0.5", "0.4"]
    assert page.locator("#figure").evaluate("x => x.naturalWidth") > 500


@pytest.mark.thorough
def test_a_measure_by_round_has_round_along_its_labelled_axis(opened):
    scores = np.random.default_rng(0).uniform(size=(12, 9, 4, 3))
    cells = {"c": np.arange(12), "epsilon": np.arange(9)}
    ds = result(cells, brier=scores.sum(axis=2))
    ds["brier_by_round"] = ("c", "epsilon", "round", "run"), scores
    labels = json.dumps({"c": "<b>bonus</b>", "brier": "Brier score"})
    page = opened(ds.assign_coords(round=[5, 10, 15, 20]).assign_attrs(axis_labels=labels))
    expect(page.locator(".xtitle")).to_have_text("<b>bonus</b>")
    page.select_option("#measure", "brier_by_round")
    expect(page.locator(".xtitle")).to_have_text("round")
    expect(page.locator(".ytitle")).to_have_text("Brier score")
    page.select_option("#slice-0", "3")
    page.select_option("#slice-1", "7")
    assert trace(page, "x") == [5, 10, 15, 20]
    np.testing.assert_allclose(trace(page, "y"), scores[3, 7].mean(axis=-1))


def test_users_names_stay_text(opened):
    names = ["</script><b>a</b>", '<a href="b.html">%{z} &amp; é</a>', "<!-- $title"]
    ds = result({"prior": names, "pool": names}, brier=np.arange(9).reshape(3, 3))
    page = opened(ds, title=names[0])
    assert page.title() == page.locator("h1").text_content() == names[0]
    assert page.locator(".xtick text").all_text_contents() == names
    assert hover_lines(page)[:2] == [f"pool = {names[1]}", f"prior = {names[1]}"]
    assert page.locator("#best td").first.text_content() == names[0]
    assert page.locator("b, a[href='b.html'], .main-svg a").count() == 0


@pytest.mark.thorough
def test_one_cell_with_no_kept_runs(opened):
    page = opened(valley(keep_runs=False), bias=0.1, c=0.2, epsilon=2)
    assert trace(page, "y") == [pytest.approx(20)]
    expect(page.locator("#value")).to_contain_text("brier = 20 ± ")
    expect(page.locator("#best")).to_be_hidden()
    expect(page.locator("#provenance")).to_contain_text("shown herebias=0.1 c=0.2 epsilon=2")


@pytest.mark.thorough
def test_long_dimensions_get_a_band_a_slider_and_fewer_marks(opened):
    scores = np.random.default_rng(0).normal(size=(2500, 2, 3))
    ds = result({"c": np.arange(2500), "epsilon": [0, 1]}, brier=scores)
    page = opened(ds)
    assert len(trace(page, "x", 1)) <= 2000
    expect(page.locator("#caption")).to_contain_text("Only some of the marks")
    page.select_option("#y", "(the measure)")
    np.testing.assert_allclose(trace(page, "y", 4), (ds.brier_mean + ds.brier_sem).sel(epsilon=0))
    page.select_option("#x", "epsilon")
    page.locator("#slice-0").fill("1234")
    np.testing.assert_array_equal(trace(page, "y"), ds.brier_mean.sel(c=1234))


@pytest.mark.thorough
def test_points_are_dots_placed_by_a_key_and_an_unfinished_sweep_says_so(opened):
    table = {"c": [0.5, 0.1, 0.9], "pool": ["<b>", "linear", "<b>"]}
    ds = at_points(table, brier=[[1, 2], [3, 5], [np.nan] * 2])
    page = opened(ds.assign_attrs(unfinished="Unfinished: 2 of 9 runs so far."))
    assert trace(page, "x") == table["c"] and trace(page, "y")[:2] == [1.5, 4]
    page.select_option("#key", "pool")
    assert page.locator(".xtick text").all_text_contents() == ["<b>", "linear"]
    expect(page.locator("#best tbody tr").first).to_contain_text("00.5<b>")
    expect(page.locator("#unfinished")).to_have_text("Unfinished: 2 of 9 runs so far.")


def test_a_page_holds_what_fits_and_says_what_is_unpaired(monkeypatch, tmp_path):
    monkeypatch.setattr(reports, "MAX_CELLS", 100)
    path = saved(valley(keep_runs=False), tmp_path / "r.nc")
    with pytest.raises(InputError, match="a report holds 100 cells"):
        report(path, tmp_path / "a.html")
    assert main(["report", path, "bias=0.1"]) == 0
    page = (tmp_path / "r-bias=0.1.html").read_text("utf-8")
    assert '"leftOut": ["speed"]' in page and "unpaired, since the runs were not kept" in page


def test_the_command_gives_the_same_sweep(tmp_path):
    priors = [tmp_path / name for name in ("it's, $(a) [b].csv", 'é "c" ${d}\\e.csv')]
    for prior in priors:
        prior.write_text("0.25,0.25,0.5")
    keys = {"hypotheses": 3, "bias": [0.5, "prior"], "prior": [*map(str, priors), "beta"]}
    keys |= {"c": "0..1:0.1", "epsilon": [1e-9, 1 / 3], "agents": "2..9", "keep_runs": False}
    keys |= {"network": [[0, 1]], "directed": [True, False], "measures": ["speed"], "seed": 2**62}
    recipe = resolve(keys).recipe()
    command = command_for({"geopool_kind": "sweep", "config": json.dumps(recipe)})
    (request,) = from_words(shlex.split(command.removeprefix("geopool sweep ")))
    assert resolve(request.keys).recipe() == recipe
    assert " c=0..1:0.1 " in command


@pytest.mark.parametrize(
    "keys", [{"experiment": "election"}, {"flips": np.eye(60, dtype=int), "bias": 0.3}]
)
def test_tables_that_a_command_cannot_hold_go_in_a_file(tmp_path, keys):
    recipe = resolve(keys).recipe()
    command = command_for({"geopool_kind": "sweep", "config": json.dumps(recipe)})
    script, _, last = command.rpartition("\n")
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    assert resolve({"experiment": str(tmp_path / last.split()[-1])}).recipe() == recipe
