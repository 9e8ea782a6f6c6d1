"""Hydra's configs, overrides and options, from the command line and inside a user's own app."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import geopool
from geopool.cli.main import main
from geopool.config import escape, from_python, from_words, shipped

GLOBAL = "# @package _global_\n"

FILES = {
    "study.yaml": "experiment: figure6\nruns: 7\nout: res_${agents}.nc\n",
    "my (é)=1/on study.yml": "experiment: study.yaml\nseed: 3\n",
    "site.yaml": "gpus: 2\nmemory:\naccount: ${oc.env:ACCOUNT}\nsetup: ['cd ${HOME}']\n",
    "placed.yaml": "agents: 4\ncluster: gpu\ncluster.tasks: 3\n",
    "out/stray.yaml": "not: a group\n",
    "conf/base.yaml": "rounds: 20\nagents: 2\n",
    "conf/main.yaml": "defaults: [base, {size: small}, _self_]\nseed: ${agents}\nc: 1\n",
    "conf/first.yaml": "defaults: [_self_, {size: small}, {optional local: x}]\nagents: 9\n",
    "conf/needy.yaml": "defaults:\n  - size: ???\nseed: ???\n",
    "conf/paper.yaml": "defaults: [_self_, {experiment: figure6}]\nagents: 9\nseed: 1\n",
    "conf/size/small.yaml": f"{GLOBAL}agents: 3\n",
    "conf/size/large.yaml": f"{GLOBAL}defaults: [small, _self_]\nrounds: 300\n",
    "conf/rule/bayes.yaml": f"{GLOBAL}update: bayes\n",
    "conf/experiment/mine.yaml": "defaults: [figure6, {override /cluster: gpu}]\nruns: 8\n",
    "conf/experiment/figure5.yaml": "experiment: figure5\nruns: 9\n",
    "conf/cluster/ours.yaml": "defaults: [gpu]\npartition: a100s\n",
    "own/config.yaml": "agents: 6\n",
    "own/cluster/cpu.yaml": "partition: ours\n",
    "rooted.yaml": "defaults: [config, {override experiment: figure6}]\n",
    "bad/circle.yaml": "experiment: bad/circle.yaml\n",
    "bad/lost.yaml": "defaults: [bsae]\n",
    "bad/twice.yaml": "defaults: [{experiment: figure5}]\nexperiment: figure6\n",
    "bad/scalar.yaml": "defaults: base\n",
    "bad/nested.yaml": "defaults: [[a]]\n",
    "bad/override.yaml": "defaults: [{override size: small}]\n",
    "bad/empty.yaml": "",
    "bad/hydra.yaml": "hydra: {run: {dir: x}}\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, "utf-8")


def request(line, cluster=False):
    (found,) = from_words(line.split(), cluster)
    return found


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("main", ""),
        ("main", "size=large c=2"),
        ("main", "~size ~c"),
        ("main", "+rule=bayes +epsilon=${c} ++agents=8"),
        ("first", ""),
        ("first", "size=large ~agents=3"),
        ("needy", "size=small seed=1"),
    ],
)
def test_configs_compose_as_hydra_composes_them(name, overrides):
    with initialize_config_dir(str(Path("conf").resolve()), version_base=None):
        expected = OmegaConf.to_container(compose(name, overrides.split()), resolve=True)
    expected = {key: str(value) for key, value in expected.items()}
    assert request(f"--config-dir conf --config-name {name} {overrides}").keys == expected
    assert request(f"conf/{name}.yaml -cd conf {overrides}").keys == expected


def test_a_file_names_the_result_and_its_experiment_the_figure():
    found = request("study.yaml seed=2 ~bias")
    assert (found.name, found.experiment) == ("study", "figure6")
    assert (found.typed, found.overridden) == ({"runs", "out", "seed"}, {"seed", "bias"})
    assert found.keys.keys() == {"agents", "c", "epsilon", "runs", "out", "seed"}
    assert found.keys["out"] == "res_5.nc"
    (chained,) = from_words(["my (é)=1/on study.yml", "agents=8"])
    assert (chained.name, chained.experiment) == ("on study", "figure6")
    assert (chained.keys["out"], chained.keys["seed"]) == ("res_8.nc", "3")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("+experiment=figure6", "agents", "5"),
        ("study.yaml experiment=figure5", "out", "res_50.nc"),
        ("study.yaml ~experiment agents=2", "c", None),
        ("study.yaml out=a.nc", "out", "a.nc"),
        ("conf/paper.yaml", "agents", "5"),
        ("conf/main.yaml size=large", "rounds", "300"),
        ("-cd conf rule=bayes", "update", "bayes"),
        ("-cd conf experiment=figure5", "runs", "9"),
        ("-cd conf experiment=figure5", "agents", "50"),
        ("-cd own", "agents", "6"),
        ("rooted.yaml", "agents", "5"),
        ("placed.yaml ~cluster", "agents", "4"),
        ("experiment=small out=${experiment}_${runs}.nc", "out", "small_20.nc"),
        ("c=[0,1] epsilon=${c}", "epsilon", [0, 1]),
        ("seed=010 c=[${seed},1]", "c", ["010", 1]),
        (r"out=é(1)/a=\${b},c.nc", "out", "é(1)/a=${b},c.nc"),
        ("flips=[é(1).csv,a=b.csv]", "flips", ["é(1).csv", "a=b.csv"]),
    ],
)
def test_values(line, key, value):
    assert request(line).keys.get(key) == value


def test_resources_come_from_the_cluster_group(monkeypatch):
    def resources(line, *names):
        return [request(line, cluster=True).keys.get(f"cluster.{name}") for name in names]

    monkeypatch.setenv("ACCOUNT", "0123")
    assert resources("", "tasks", "gpus") == ["8", "0"]
    assert resources("-cd own", "tasks", "partition") == ["8", "ours"]
    assert resources("placed.yaml", "tasks", "gpus") == ["3", "1"]
    assert resources("-cd conf experiment=mine ~cluster.memory", "gpus", "memory") == ["1", None]
    assert resources("-cd conf cluster=ours", "gpus", "partition") == ["1", "a100s"]
    found = resources("cluster=site.yaml", "gpus", "memory", "account", "setup")
    assert found == ["2", "4G", "0123", ["cd ${HOME}"]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_windows_file_keeps_its_header_and_its_text(encoding):
    lines = ["# A note.", "# @package cluster", "account: 010", "time: 1:30", "qos: no"]
    Path("a.yaml").write_bytes("\r\n".join(lines).encode(encoding))
    keys = request("a.yaml", cluster=True).keys
    assert [keys[f"cluster.{name}"] for name in ("account", "time", "qos")] == ["010", "1:30", "no"]


def test_multirun_over_groups_and_into_interpolated_names():
    found = from_words(["-m", "-cd", "conf", "size=glob(*)", "seed=1,2"])
    assert [x.suffix for x in found] == [
        f"_size={size}_seed={seed}" for size in ("large", "small") for seed in (1, 2)
    ]
    named = from_words(["study.yaml", "agents=2,3", "-m"])
    assert [(x.keys["out"], x.suffix) for x in named] == [("res_2.nc", ""), ("res_3.nc", "")]
    assert [x.suffix for x in from_words(["study.yaml", "c=2,3", "-m"])] == ["_c=2", "_c=3"]


@pytest.mark.parametrize("text", ["${agents}", "a\\${b}\\", "\\\\${", "???"])
def test_a_callers_values_are_never_interpolated(text):
    Path("a.yaml").write_text("out: x${flips}\n")
    if text != "???":
        assert from_python({"experiment": "a.yaml", "flips": text}).keys["out"] == f"x{text}"
        assert request(f"flips={escape(text)}").keys == {"flips": text}
    assert from_python({"flips": text}).keys == {"flips": text}


@pytest.mark.usefixtures("unchecked")
def test_inside_a_users_hydra_app():
    Path("conf/app.yaml").write_text("n: 3\njob: {agents: '${n}', c: [0, '${n}'], rounds: 5}\n")
    with initialize_config_dir(str(Path("conf").resolve()), version_base=None):
        theirs, cfg = GlobalHydra.instance().hydra, compose("app")
        ds = geopool.sweep(experiment="small", epsilon=2, runs=2, **cfg.job)
        assert GlobalHydra.instance().hydra is theirs
    assert (int(ds.agents), ds.c.values.tolist()) == (3, [0, 3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study.yaml ~agent", "Did you mean 'agents'?"),
        ("study.yaml ~runs=8", "it is 7"),
        ("~c", "no config sets it"),
        ("study.yaml c=1 ~c", "c is given twice"),
        ("c=1 +c=2", "c is given twice"),
        ("+epsilom=1 --cfg job", "Did you mean 'epsilon'?"),
        ("study.yaml placed.yaml", "give one config"),
        ("placed.yaml", "~cluster"),
        ("cluster=gpu", "cluster is for geopool submit"),
        ("experiment=[figure5,figure6]", "experiment must be one name or file"),
        ("-cd conf size=smal", "unknown size 'smal'. Did you mean 'small'?"),
        ("-cd nowhere", "nowhere is not a folder"),
        ("-cd conf -cn mian", "mian is not in conf"),
        ("conf/needy.yaml", "You must specify 'size'"),
        ("conf/needy.yaml size=small", "seed needs a value"),
        ("out=${agnets}.nc", "cannot fill in out: Interpolation key 'agnets' not found"),
        ("out=${agents.nc", "cannot fill in out"),
        ("c=${seed} seed=${c}", "cannot fill in c"),
        ("out=${oc.env:NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE"),
        ("--cfg all", "invalid choice"),
        ("--resolve", "--resolve goes with --cfg job"),
        ("--info", "unknown option --info"),
        ("absent.yaml", "cannot read absent.yaml"),
        ("bad/circle.yaml", "circle"),
        ("bad/lost.yaml", "unknown config 'bsae'"),
        ("bad/twice.yaml", "experiment is set twice"),
        ("bad/scalar.yaml", "defaults must be a list"),
        ("bad/nested.yaml", "bad/nested.yaml"),
        ("bad/override.yaml", "In 'bad/override.yaml': Could not override 'size'"),
        ("bad/empty.yaml", "must hold lines like"),
        ("bad/hydra.yaml", "unknown key 'hydra'"),
    ],
)
def test_bad_input_gets_one_line(line, message, capsys):
    assert main(["sweep", *line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert message in said


@pytest.mark.parametrize(
    "line",
    [
        "sweep experiment=election",
        "sweep experiment=dialogue",
        "sweep study.yaml",
        "tune experiment=best_c",
        "submit placed.yaml",
        "submit tune agents=3",
    ],
)
def test_cfg_prints_a_file_that_gives_the_same_again(line, capsys):
    assert main([*line.split(), "--cfg", "job"]) == 0
    printed = capsys.readouterr().out
    assert "\nseed: 0\n" in printed
    Path("again.yaml").write_text(printed)
    command = [word for word in line.split() if word.isalpha()]
    assert main([*command, "again.yaml", "--cfg", "job"]) == 0
    assert capsys.readouterr().out == printed
    assert not Path("outputs").exists()


def test_cfg_resolves_only_when_asked_and_from_defaults_too(capsys):
    words = ["sweep", "study.yaml", "~agents", "--cfg", "job"]
    main(words)
    assert "\nout: res_${agents}.nc\n" in capsys.readouterr().out
    main([*words, "--resolve"])
    assert "\nout: res_50.nc\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("s", ["sensitivity ", "show ", "status ", "submit ", "sweep "]),
        ("sweep experiment=", [f"{name} " for name in shipped()]),
        ("sweep -cd conf experiment=m", ["mine "]),
        ("sweep -cd conf siz", ["size="]),
        ("sweep -cd conf -cn m", ["main "]),
        ("sweep epsi", ["epsilon="]),
        ("sweep c=[ ~epsi", ["~epsilon "]),
        ("sweep model=bus gap", ["gap_max=", "gap_min=", "gaps="]),
        ("sweep stu", ["study.yaml "]),
        ("sweep --mu", ["--multirun "]),
        ("sweep out=", []),
        ("sweep 'unclosed", []),
        ("tune bou", ["bounds="]),
        ("submit cluster=g", ["gpu "]),
        ("submit tune cluster.tas", ["cluster.tasks="]),
        ("best a.nc mea", ["measure="]),
    ],
)
def test_completion(line, expected, monkeypatch, capsys):
    monkeypatch.setenv("COMP_LINE", f"geopool {line}")
    word = line.split(" ")[-1].split("=")[-1]
    assert main(["-sc", "query=bash", "geopool", word, ""]) == 0
    assert capsys.readouterr().out.splitlines() == expected


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_tab_in_bash():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # Ctrl-A goes back to the start of the completed line, to echo it.
    keys = 'eval "$(geopool -sc install=bash)"\ngeopool sw\texperiment=el\t\x01echo \n'
    done = subprocess.run(
        ["bash", "--norc", "-i"],
        input=keys,
        env=os.environ | {"PATH": path, "HISTFILE": "", "INPUTRC": os.devnull},
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert done.stdout == "geopool sweep experiment=election\n"


def test_plain_keys_load_neither_hydra_nor_jax():
    code = (
        "import sys, geopool.cli.main, geopool.config as c; c.from_words(['c=0..1:0.1']);"
        "print(sys.modules.keys() & {'hydra', 'omegaconf', 'jax', 'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
