"""What geopool shows in a fresh Jupyter kernel, and keeps to itself in a script."""

import base64
from pathlib import Path

import nbformat
import numpy as np
import pytest
from made_up import result, valley
from nbclient import NotebookClient

import geopool
from geopool.cli.main import main, usage_of

SWEEP = """
import geopool

def bowl(x=0.0):
    return {"cost": (x - 1) ** 2}

ds = geopool.sweep(model=bowl, x=[0, 1, 3])
"""

INTERRUPTED = """
import signal
from unittest.mock import patch

def interrupt(bar, done, total):
    if done:
        signal.raise_signal(signal.SIGINT)

with patch("geopool.progress.ProgressBar.__call__", interrupt):
    geopool.sweep(model=bowl, x=[0, 1, 3], out="a.nc")
"""


def bowl(x=0.0):
    return {"cost": (x - 1) ** 2}


def test_a_fresh_kernel_shows_progress_pictures_help_and_short_errors(tmp_path):
    sources = [SWEEP, "geopool.plot(ds)", "help(geopool.sweep)", "geopool.table(ds, better='low')"]
    sources += ["geopool.sweep(model=bowl, progress=False);", "geopool.plot(ds, y=1)", INTERRUPTED]
    sources += ["geopool.sweep(model=bowl, x=[0, 1, 3], out='a.nc');"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    NotebookClient(notebook, allow_errors=True).execute(cwd=tmp_path)
    swept, (figure,), helped, (table,), quiet, (refused,), stopped, resumed = (
        cell.outputs for cell in notebook.cells
    )
    assert {output.name for output in swept} == {"stdout"}
    assert "100%" in "".join(output.text for output in swept) and not quiet
    assert base64.b64decode(figure.data["image/png"]).startswith(b"\x89PNG")
    assert "epsilon=0.5" in "".join(output.text for output in helped)
    assert "<table>" in table.data["text/html"] and "Lowest cost" in table.data["text/plain"]
    assert refused.traceback == ["InputError: unknown dimension '1'. Choose from: x"]
    assert stopped[-1].traceback == [
        "Interrupted. The finished work is kept: the same call resumes it."
    ]
    progress = "".join(output.text for output in resumed)
    assert "100%" in progress and " 0%" not in progress
    assert geopool.open_result(tmp_path / "a.nc").cost.values.tolist() == [1, 0, 4]


def test_a_script_shows_progress_only_if_asked_and_a_model_may_have_that_key(capsys):
    geopool.sweep(model=bowl, x=[0, 1])
    assert capsys.readouterr() == ("", "")
    geopool.sweep(model=bowl, x=[0, 1], progress=True)
    assert capsys.readouterr() == ("", "2 of 2 runs, 00:00 left\n")
    assert geopool.sweep(model=lambda progress=0.0: {"y": progress}, progress=0.5).y == 0.5


@pytest.mark.parametrize("name", ["sweep", "tune", "evolve", "plot", "compare", "replay", "report"])
def test_a_functions_help_has_its_commands_keys(name):
    def keys(text):
        return {x.split("=")[0] for x in text.splitlines() if x[:2] == "  " and "=" in x.split()[0]}

    listed = getattr(geopool, name).__doc__.replace("\n\n", "\n")
    assert keys(listed) >= keys(usage_of(name, [])) - {"  out", "  overwrite", "  rows"} != set()


def test_a_table_is_the_commands_and_keeps_names_as_text(tmp_path, capsys):
    valley().to_netcdf(path := tmp_path / "r.nc")
    assert main(["best", str(path), "top=2", "bias=0.3"]) == 0
    assert capsys.readouterr().out == f"{geopool.table(path, top=2, bias=0.3)}\n"
    geopool.table(geopool.compare(path, {"c": 0}, {"c": 1}), tmp_path / "a.tex", bias=0.3)
    assert "95\\%" in (tmp_path / "a.tex").read_text()
    page = geopool.table(result({"<i>": ["<b>", "a"]}, brier=np.arange(2)))._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page


def test_the_tutorial_is_stored_without_outputs():
    tutorial = nbformat.read(Path(__file__).parents[1] / "examples/tutorial.ipynb", 4)
    assert tutorial.cells and not any(cell.get("outputs") for cell in tutorial.cells)
