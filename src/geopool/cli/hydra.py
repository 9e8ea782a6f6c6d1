"""What Hydra's users expect besides a run: `--cfg job`, and completion in their shell."""

# Completion runs at every press of Tab, so it loads only what the word at hand needs.

__lazy_modules__ = [
    "geopool.cli.running",
    "geopool.config_files",
    "geopool.keys",
    "geopool.models",
    "geopool.slurm.resources",
]

import os
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from geopool import config
from geopool.cli.arguments import VERBS, split_verb
from geopool.cli.running import configure, requests
from geopool.config_files import Repository, options_in
from geopool.errors import GeopoolError, InputError
from geopool.keys import source_of
from geopool.models import BUILT_IN
from geopool.slurm.resources import KEYS, split_resources

SCRIPTS = {
    "bash": (
        "complete -o nospace -o default -C 'geopool -sc query=bash' geopool",
        "complete -r geopool",
    ),
    "zsh": (
        "_geopool() {\n"
        '  local -a found=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" geopool -sc query=zsh)"})\n'
        "  (( $#found )) || { compset -P 1 '*='; _files; return }\n"
        "  compadd -Q -S '' -- ${(M)found:#*=}; compadd -Q -- ${found:#*=}\n"
        "}\ncompdef _geopool geopool",
        "compdef -d geopool",
    ),
    "fish": (
        "complete -c geopool -a '(COMP_LINE=(commandline -cp) geopool -sc query=fish)'",
        "complete -e -c geopool",
    ),
}
"""How each shell installs completion, and removes it.

Hydra's own script changes the word breaks of every command, and evaluates the names that it lists.
"""

OPTIONS = ("--cfg", "--config-dir", "--config-name", "--help", "--multirun", "--resolve")


def show_config(command: str, words: Sequence[str]) -> None:
    """Print each request with the value of every key, as a file that gives the same again."""
    cluster = command == "submit"
    verb, words = split_verb(command, words)
    options, rest = config.parse_options(words)
    if command == "sweep" and not (rest or options.config_dir or options.config_name):
        words = [*words, "experiment=small"]
    documents = []
    filled = requests(verb, words, cluster)
    for written, request in zip(config.compose_words(words, cluster), filled, strict=True):
        keys = config.escape(_values(verb, request, cluster) | request.keys)
        keys |= {
            name: value
            for name, value in written.keys.items()
            if name in config.VERBATIM or not options.resolve
        }
        documents.append(keys)
    print(yaml.dump_all(documents, None, _Dumper, allow_unicode=True, sort_keys=False), end="")


def shell_completion(
    words: Sequence[str], commands: Collection[str], usage: Callable[[str, Sequence[str]], str]
) -> None:
    """Print a shell's script, or answer its query from the commands' help."""
    action, _, shell = (words[0] if words else "").partition("=")
    if action not in ("install", "uninstall", "query") or shell not in SCRIPTS:
        raise InputError(f"--shell-completion takes install= or uninstall={'|'.join(SCRIPTS)}")
    if action != "query":
        print(SCRIPTS[shell][action == "uninstall"])
        return
    line = os.environ.get("COMP_LINE", "")
    if shell == "bash":
        line = line[: int(os.environ.get("COMP_POINT", len(line)))]
    # A half-written line has no completions, and an error would garble it.
    with suppress(GeopoolError, ValueError):
        *before, word = shlex.split(f"{line}\0")[1:]
        word = word.removesuffix("\0")
        for match in sorted(
            x for x in _candidates(before, word, commands, usage) if x.startswith(word)
        ):
            quoted = match if shell == "fish" else re.sub(r"([^\w=.~+/-])", r"\\\1", match)
            if shell == "bash":
                # Bash replaces only its own word, which begins after an equals sign.
                own = words[2] if len(words) > 2 else word
                quoted = quoted[len(word) - len(own) :] + " " * (not match.endswith("="))
            print(quoted)


def _candidates(
    before: list[str],
    word: str,
    commands: Collection[str],
    usage: Callable[[str, Sequence[str]], str],
) -> Collection[str]:
    """What may follow these words. Where nothing does, the shell offers files."""
    if not before:
        return commands
    command, *words = before
    if command not in commands or word.startswith((".", "/", "~/")):
        return []
    if command not in (*VERBS, "submit"):
        return _keys(usage(command, [])) if words and "=" not in word else []
    if word.startswith("-"):
        return OPTIONS
    if before[-1] in ("--cfg", "-c"):
        return ["job"]
    if before[-1] in ("--config-dir", "-cd", "--config-path", "-cp"):
        return []

    verb, words = split_verb(command, words)
    naming = before[-1] in ("--config-name", "-cn")
    folders = config.parse_options(words[: len(words) - naming])[0].config_dir
    if naming:
        return {name for folder in folders or [Path()] for name in options_in(folder)}
    repository = Repository(folders)
    groups = [x for x in repository.groups() if x != "cluster" or command == "submit"]
    sign = word[: len(word) - len(word.lstrip("+~"))]
    name, equals, _ = word.removeprefix(sign).partition("=")
    if equals and name == "model" and name not in groups:
        return [f"{sign}model={model}" for model in BUILT_IN]
    if equals:
        return [f"{sign}{name}={option}" for option in repository.get_group_options(name)]
    keys = {f"{group}=" for group in groups} | {"model="}
    try:
        keys |= _keys(usage(verb or "sweep", [x for x in words if not x.startswith("cluster")]))
    except GeopoolError:
        keys |= _keys(usage(verb or "sweep", []))
    if command == "submit":
        keys |= _keys(usage(command, []))
    if sign:
        return {sign + (key.removesuffix("=") if sign == "~" else key) for key in keys}
    files = [path.name for path in Path().glob("*.y*ml")]
    return [*keys, *files, *(VERBS if before == ["submit"] else ())]


def _keys(usage: str) -> set[str]:
    """The keys that a command's help lists."""
    return set(re.findall(r"^  ([\w.]+=)", usage, re.MULTILINE))


def _values(verb: str | None, request: config.Request, cluster: bool) -> dict[str, Any]:
    """The value that each key would have, once all have been checked."""
    resources = {}
    if cluster:
        request = request._replace(keys=split_resources(request.keys)[1])
        resources = {key.name: key.default for key in KEYS}
    found = configure(verb, request)
    names = [
        x for x in found.keys if x != "experiment" and (x in found.values or x in request.keys)
    ]
    values = {name: source_of(found.values.get(name)) for name in names}
    return {"model": found.model_source} | values | resources


class _Dumper(yaml.SafeDumper):
    """Writes each value as it would be typed. Configs are read as text, so none needs quotes."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, dict):
            return self.represent_dict(data)
        return self.represent_str(config.as_text(data))
