"""Values mean the same in Python, in a shell and in YAML, and bad ones get one clear line."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geopool.cli.arguments import parse_words
from geopool.cli.main import main
from geopool.sweeps.config import resolve
from geopool.sweeps.plan import Plan

TENTHS = [0, 0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("0..0.4:0.1", TENTHS),
        ("0..0.45:0.1", TENTHS),
        ("0.4..0:-0.1", TENTHS[::-1]),
        ("1..3", [1, 2, 3]),
        ("1e-3..1:x10", [0.001, 0.01, 0.1, 1]),
        ([0, "0.1..0.3:0.1", "0.4"], TENTHS),
        (np.linspace(0, 1, 11)[:5], TENTHS),
        (np.float32(TENTHS), TENTHS),
        ([0.1 + 0.2], [0.3]),
        (range(3), [0, 1, 2]),
    ],
)
def test_axes_hold_the_floats_that_users_type(given, expected):
    assert list(resolve({"c": given}).axes["c"]) == expected


@given(start=st.integers(0, 500), step=st.integers(1, 500), steps=st.integers(0, 30))
def test_ranges_include_both_ends(start, step, steps):
    typed = [f"{(start + n * step) / 1000:.3f}" for n in range(steps + 1)]
    axis = resolve({"c": f"{typed[0]}..{typed[-1]}:{step / 1000}"}).axes["c"]
    assert list(axis) == [float(x) for x in typed]


def test_yaml_shell_and_python_agree(tmp_path):
    path = tmp_path / "figure5.yaml"  # Named like a shipped one, and saved on Windows.
    lines = ["agents: 010", "c: 0..1:0.5", "bias: [.5, 0.1]", "update: [expl, scaled]", "scale:"]
    path.write_text("\r\n".join(lines), "utf-8-sig")
    _, typed = parse_words(["agents=010", "c=0..1:0.5", "bias=[.5, 0.1]", "update=[expl,scaled]"])
    python = {"agents": 10, "c": [0, 0.5, 1], "bias": (0.5, 0.1), "update": ["expl", "scaled"]}
    recipe = resolve(python).recipe()
    assert resolve({"experiment": path}).recipe() == resolve(typed).recipe() == recipe
    assert resolve(recipe).recipe() == recipe


def test_a_file_can_build_on_a_shipped_experiment(tmp_path):
    (tmp_path / "mine.yaml").write_text("experiment: figure6\nruns: 7\nseed: 1\n")
    config = resolve({"experiment": tmp_path / "mine.yaml", "seed": 2})
    assert [config.values[key] for key in ("agents", "runs", "seed")] == [5, 7, 2]


@pytest.mark.parametrize(
    ("precision", "expected"), [(None, "float64"), ("null", "float64"), ("float32", "float32")]
)
def test_multiplicative_pooling_defaults_to_float64(precision, expected):
    config = resolve({"pool": ["linear", "multiplicative"], "precision": precision})
    assert config.values["precision"] == expected


def test_an_unread_key_may_hold_its_default_or_come_from_an_experiment():
    for keys in ({"update": "bayes", "c": 0.1}, {"experiment": "networks", "update": "bayes"}):
        assert "c" in Plan(resolve(keys), "cpu").ignored


def test_a_path_stays_text():
    assert parse_words(["out=é (1)/a=${b},c.nc"])[1] == {"out": "é (1)/a=${b},c.nc"}


FILES = {
    "ragged.csv": "1,0,1\n0,1\n",
    "flips.csv": "1,0\n0,2\n",
    "edges.csv": "0,1\n1,50\n",
    "chances.csv": "name,a,b\nx,0.5,0.5\ny,0.9,0.2\n",
    "twice.yaml": "c: 1\nc: 2\n",
}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("epsilom=1", "unknown key 'epsilom'. Did you mean 'epsilon'?"),
        ("+epsilom=1", "unknown key 'epsilom'"),
        ("update=exlp", "unknown update 'exlp'. Did you mean 'expl'?"),
        ("pool=[linear,geo]", "unknown pool 'geo'"),
        ("experiment=figure7", "unknown experiment 'figure7'"),
        ("measures=[sped]", "Did you mean 'speed'?"),
        ("c=-1", "c must be a number at least 0"),
        ("c=nan", "c must be a number at least 0"),
        ("c=[0,inf]", "c must be a number at least 0"),
        ("c=-1..1", "c must be a number at least 0"),
        ("c=0:1:0.1", "c must be a number"),
        ("agents=2.5", "agents must be a whole number"),
        ("agents=1e9", "at most 100,000"),
        ("bias=0.33", "bias must be a hypothesis"),
        ("c=[]", "c is an empty list"),
        ("c=1..0", "c=1..0 is an empty range"),
        ("c=0..1:0", "empty range"),
        ("c=0..1:1e-9", "an axis may have 10,000,000"),
        ("c=[0,1,1.0]", "c lists 1.0 more than once"),
        ("update=[expl,expl]", "update lists expl more than once"),
        ("c=0,1", "c takes several values in brackets: write [0,1]"),
        ("update=expl,bayes", "update takes several values in brackets"),
        ("c=[0,1", "cannot read c=[0,1"),
        ("c=1 c=2", "c is given twice"),
        ("runs=[1,2]", "runs takes one value"),
        ("update=bayes c=[0,1]", "c cannot be an axis"),
        ("alpha=[1,2]", "alpha cannot be an axis"),
        ("alpha=0.5 pool=linear", "alpha has no effect with pool=linear: leave it out"),
        ("c=0.5 update=bayes", "c has no effect with update=bayes"),
        ("degree=2", "degree has no effect"),
        ("prior=random prior_a=5", "prior_a has no effect"),
        ("chances=die hypotheses=5", "hypotheses has no effect"),
        ("c=0.1..0.9", "c=0.1..0.9 needs a step"),
        ("degree=[2,4]", "degree cannot be an axis"),
        ("bias=0.3 flips=ragged.csv", "row 2"),
        ("bias=0.3 flips=flips.csv", "flips has 2 in row 2, column 2: an outcome must be 0 or 1"),
        ("bias=0.3 flips=flips.csv agents=5", "flips sets agents to 2, not 5"),
        ("bias=0.3 flips=missing.csv", "missing.csv"),
        ("twice.yaml", "line 1: c is set twice"),
        ("update=good c=[0.5,2]", "c must be at most 1 for good, not 2"),
        ("kinds=[a,b] a_share=0.5 b_share=0.6", "the shares must sum to 1, not 1.1"),
        ("kinds=[a,b] a_share=0.5 b_share=0.3", "the shares must sum to 1, not 0.8"),
        ("network=edges.csv agents=50", "network=edges.csv sets agents to 3, not 50"),
        ("network=ring degree=3", "degree must be even"),
        ("chances=chances.csv", "row 2 of chances sums to 1.1"),
        ("chances=die truth=loaded", "unknown truth 'loaded'"),
        ("chances=die bias=0.5", "bias has no effect with chances=die"),
        ("prior=[0.5,0.5]", "prior must have 1 or 50 rows"),
        ("record_every=501", "record_every must be at most rounds"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    assert main(["sweep", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.name for path in tmp_path.iterdir()} == set(FILES)
