"""`geopool sweep`, `merge` and `status` as commands: what they write, say and refuse."""

import os
from pathlib import Path

import pytest
import xarray as xr
from sweep_models import REFERENCE, WORDS

from geopool.cli.main import main

TINY = ["agents=5", "rounds=20", "c=[0,0.5]", "epsilon=0..2", "runs=4"]


@pytest.fixture(autouse=True)
def geopool(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its status, its output and its errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(words), *capsys.readouterr())


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("epsilom=1", "unknown key 'epsilom'. Did you mean 'epsilon'?"),
        ("update=exp", "Did you mean 'expl'?"),
        ("c=-1", "c must be a number at least 0"),
        ("c=nan", "c must be a number at least 0"),
        ("bias=0.33", "bias"),
        ("c=[]", "c is an empty list"),
        ("c=[1,1]", "c lists 1.0 more than once"),
        ("c=0,1", "write [0,1]"),
        ("alpha=[1,2]", "alpha cannot be an axis"),
        ("prior=ragged.csv", "ragged.csv"),
        ("out=ragged.csv/a.nc", "cannot write out=ragged.csv/a.nc: Not a directory"),
        ("out=/proc/a.nc", "cannot write out=/proc/a.nc"),
        ("out=folder.nc", "it must name a file"),
        ("out=a.csv", "out must name a netCDF file"),
        ("out=", "out must name a netCDF file"),
        ("out=a\\b.nc", "no backslash"),
        pytest.param(f"out={'a' * 300}.nc", "more than 240 bytes", id="long"),
        ("shard=0/8", "shard must be like 2/8"),
        ("shard=9/8", "shard must be like 2/8"),
        ("shard=2", "shard must be like 2/8"),
        ("keep_runs=maybe", "keep_runs must be true or false"),
        ("experiment=best_c", "parameter is a key of geopool tune"),
        ("figure5", "cannot read 'figure5'"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(geopool, word, message):
    Path("ragged.csv").write_text("0,1,1\n1,0\n0,0,1\n")
    Path("folder.nc").mkdir()
    code, output, errors = geopool("sweep", word)
    assert (code, output) == (2, "")
    assert errors.startswith("geopool: ")
    assert errors.count("\n") == 1
    assert message in errors
    assert files() == ["ragged.csv"]


def test_a_gpu_that_is_not_there(geopool, monkeypatch):
    def none(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr("jax.local_devices", none)
    code, _, errors = geopool("sweep", "device=gpu")
    assert code == 2
    assert errors.startswith("geopool: device=gpu, but JAX finds no GPU")


def test_a_model_that_proves_bad_leaves_no_file(geopool):
    source = Path(WORDS[0].removeprefix("model=").removesuffix(":NOISE")).read_text()
    bad = "if batch.runs[0] > 4: raise InputError('it gave NaN')\n        computed.append"
    Path("bad.py").write_text(
        f"{source.replace('computed.append', bad)}from geopool import InputError"
    )
    code, _, errors = geopool("sweep", "model=bad.py:NOISE", *WORDS[1:], "out=a.nc")
    assert (code, errors) == (2, "geopool: it gave NaN\n")
    assert sorted(os.listdir()) == ["bad.py"]  # noqa: PTH208


def test_a_sweep_shows_its_progress_and_best_cells(geopool):
    code, output, errors = geopool("sweep", *TINY, "out=new folder/a.nc")
    best = xr.load_dataset("new folder/a.nc").brier_mean.min()
    assert code == 0
    assert output.startswith("Wrote new folder/a.nc\n")
    assert str(int(best)) in output
    assert errors.splitlines()[-1] == "24 of 24 runs, 00:00 left"
    assert geopool("sweep", *TINY, "out=new folder/a.nc")[1].startswith(
        "new folder/a.nc is already finished"
    )


def test_results_with_no_out_never_collide(geopool):
    Path("mine.yaml").write_text("\n".join(word.replace("=", ": ") for word in WORDS))

    def name(*words):
        code, output, _ = geopool("sweep", *words)
        assert code == 0
        return next(word.rstrip(":") for word in output.split() if word.startswith("outputs/"))

    assert name("mine.yaml", "runs=3") == name("mine.yaml", "runs=5") == "outputs/mine.nc"
    others = [("mine.yaml", "runs=4"), ("mine.yaml", "runs=2"), ("mine.yaml", "seed=1"), WORDS]
    names = [name(*words) for words in others]
    assert len({"outputs/mine.nc", *names}) == 5
    assert [name(*words) for words in others] == names
    assert len(files()) == 6


def test_an_experiment_draws_its_figure_but_not_over_the_users(geopool):
    figure, words = Path("a.png"), ["sweep", "experiment=small", *TINY[:-1], "out=a.nc"]
    assert geopool(*words, "runs=4")[1].endswith("Drew a.png\n")
    first = figure.read_bytes()
    assert first.startswith(b"\x89PNG")
    geopool(*words, "runs=8")
    assert figure.read_bytes() != first
    figure.write_text("retouched")
    code, _, errors = geopool(*words, "runs=12")
    assert code == 0
    assert "The figure was not drawn" in errors
    assert figure.read_text() == "retouched"


def test_multirun_gives_each_sweep_its_own_result(geopool):
    words = [WORDS[0], "x=[0,1],[2,3]", "y=range(0.1,0.35,0.1)", "runs=2"]
    assert geopool("sweep", "--multirun", *words, "out=é (1).nc")[0] == 0
    results = [xr.load_dataset(path) for path in files()]
    found = sorted((ds.x.values.tolist(), float(ds.y)) for ds in results)
    assert found == [(x, y) for x in ([0, 1], [2, 3]) for y in (0.1, 0.2, 0.3)]

    assert geopool("sweep", *WORDS, "runs=2,3", "seed=1,2", "-m", "out=b.nc")[0] == 0
    assert xr.load_dataset("b_runs=3_seed=1.nc").sizes["run"] == 3
    assert geopool("status", "b_runs=3_seed=1.nc")[1] == "b_runs=3_seed=1.nc: finished\n"
    assert geopool("sweep", *WORDS, "runs=2,3", "-m")[0] == 0
    assert len(list(Path("outputs").iterdir())) == 2


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("runs=1,0", "runs must be"),
        ("seed=1,1", "none twice"),
        ("seed=range(0,1000000000)", "more than 1,000 sweeps"),
        ("seed=interval(0,1)", "cannot list the values"),
        ("out=a.nc,b.nc", "out takes one name"),
    ],
)
def test_multirun_begins_nothing_unless_all_is_good(geopool, word, message):
    code, _, errors = geopool("sweep", *WORDS, word, "--multirun")
    assert code == 2
    assert message in errors
    assert not files()


def test_a_dry_run(geopool):
    code, output, _ = geopool("sweep", *WORDS, "runs=100", "dry_run=true")
    assert code == 0
    assert [line.split()[0] for line in output.splitlines()] == [
        *("out", "runs", "memory", "disk", "time")
    ]
    assert "3,000 (30 cells, 200 units)" in output
    assert not files()


def test_shards_status_and_merge(geopool):
    words = ["sweep", *WORDS, "runs=9", "out=a b.nc"]
    assert geopool(*words, "shard=2/3")[1].endswith("geopool merge 'a b.nc'\n")
    assert geopool("status")[1].splitlines() == [
        "a b.nc: unfinished",
        "  progress     90 of 270 runs (33%)",
        "  not started  shards 1, 3 of 3",
        "  done         shard 2 of 3",
    ]
    code, _, errors = geopool("merge", "a b.nc")
    assert code == 1
    assert "shards 1, 3 of 3 are missing" in errors
    geopool(*words, "shard=1/3")
    geopool(*words, "shard=3/3")
    assert geopool("status", "a b.nc")[1].endswith("geopool merge 'a b.nc'\n")
    assert geopool("merge", "out=a b.nc")[1].startswith("Wrote a b.nc\n")
    assert files() == ["a b.nc"]


def test_an_unfinished_result_is_resumed_by_its_name(geopool, monkeypatch):
    words = [f"model={REFERENCE.replace(':NOISE', ':DRAWS')}", "lanes=4", "runs=40"]
    with monkeypatch.context() as patch:
        patch.setenv("DRAWS_FAIL_FROM", "20")
        with pytest.raises(RuntimeError):
            geopool("sweep", *words, "out=a b.nc4")
    state, following = geopool("status")[1].splitlines()[-2:]
    assert state.split(None, 1) == ["state", "failed: the machine is gone"]
    assert following.endswith(" geopool sweep 'a b.nc4'")
    assert "run_code=true" in geopool("sweep", "a b.nc4")[2]
    assert geopool("sweep", "a b.nc4", "run_code=true")[1].startswith("Resuming a b.nc4")
    geopool("sweep", "a b.nc4", "run_code=true", "out=again.nc")
    xr.testing.assert_equal(*map(xr.load_dataset, ("a b.nc4", "again.nc")))
    assert files() == ["a b.nc4", "again.nc"]


def test_more_runs_extend_the_result_that_is_named(geopool):
    geopool("sweep", *WORDS, "runs=3", "out=a.nc")
    assert "90 of 120 runs are done" in geopool("sweep", "a.nc", "runs=4", "run_code=true")[1]
    assert (files(), xr.load_dataset("a.nc").sizes["run"]) == (["a.nc"], 4)


@pytest.mark.parametrize("kept", ["keep_runs=true", "keep_runs=false"])
def test_a_pick_chooses_a_measure_that_has_its_dimension(geopool, kept):
    geopool("sweep", *WORDS, "runs=3", kept, "out=a.nc")
    assert "Lowest steps where step=1" in geopool("best", "a.nc", "step=1", "better=low")[1]
    for pick in ("step=1", "step=[0,1]"):
        assert "value has no step to pick" in geopool("best", "a.nc", pick, "measure=value")[2]


def test_a_list_of_configs_may_not_undo_one_of_them(geopool):
    Path("conf/lie").mkdir(parents=True)
    for name, line in {"mild": "x: 1", "bold": "x: 2", "other": "y: 3"}.items():
        Path(f"conf/lie/{name}.yaml").write_text(line)
    words = ["sweep", WORDS[0], "--config-dir", "conf", "--cfg", "job"]
    assert "write --multirun lie=mild,bold" in geopool(*words, "lie=[mild,bold]")[2]
    assert {"x: 1", "y: 3"} <= {*geopool(*words, "lie=[mild,other]")[1].splitlines()}


def test_a_table_names_the_cells_that_were_picked(geopool):
    geopool("sweep", *WORDS, "runs=3", "out=a.nc")
    assert geopool("best", "a.nc", "y=2", "x=[0,1]")[1].startswith("Lowest value where y=2 (")
    geopool("compare", "a.nc", "size=3", "x=0", "vs", "x=1", "out=a.tex")
    assert "at x=1 where size=3 (3 paired runs)" in Path("a.tex").read_text()
    assert r"\label{tab:a}" in Path("a.tex").read_text()
    assert "& $-$" in " ".join(Path("a.tex").read_text().split())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["merge"], "name the result"),
        (["merge", "a.nc"], "there is no sweep to merge at a.nc"),
        (["merge", "a.nc", "overwite=true"], "Did you mean 'overwrite'?"),
        (["status", "a.nc"], "there is no sweep or result at a.nc"),
        (["cancel"], "name the result"),
        (["cancel", "a.nc"], "no jobs were submitted for a.nc"),
    ],
)
def test_commands_on_nothing(geopool, words, message):
    code, _, errors = geopool(*words)
    assert code
    assert message in errors


@pytest.mark.parametrize("command", ["sweep", "submit", "status", "cancel", "merge"])
def test_help(geopool, command):
    assert geopool(command, "--help")[1].startswith(f"usage: geopool {command}")
