"""A generation as one batch of the base model, in which each population is a cell.

Each lineage is a kind there. A kind with traits has several, named `a`, `a'1`, `a'2` and so on.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from geopool.errors import InputError, unknown
from geopool.models import kinds
from geopool.models.contract import SAMPLE, Batch, Job, Model
from geopool.models.evolution.keys import BY_AGENT, KEYS
from geopool.models.evolution.populations import Populations, Trait, without_rounding

VARIANTS = 4
"""The most lineages of a kind with traits."""

MOST_AT_ONCE = 2**16
"""The most populations in a batch."""


class Games:
    """The base model, made ready for any shares and traits. Making one validates the job."""

    def __init__(self, job: Job) -> None:
        self.job, base, names = job, job.values["base"].value, job.values["kinds"]
        own = {key.name for key in KEYS}
        values = {name: x for name, x in job.values.items() if name not in own}
        values |= {BY_AGENT: True, kinds.UNPLACED: True, "runs": job.values["games"]}
        base.build(replace(job, values=values))

        self.populations = job.combinations(job.numbers) * job.lengths["run"]
        self.room = min(self.populations, MOST_AT_ONCE)
        """The most populations that a batch may have."""
        self.traits = [_trait(base, values, name) for name in job.values["traits"] or ()]
        varied = sorted({trait.kind for trait in self.traits})
        spare = min(VARIANTS - 1, (kinds.MAX_KINDS - len(names)) // max(len(varied), 1))
        if varied and not spare:
            raise InputError(f"the kinds and those with traits must be at most {kinds.MAX_KINDS}")
        self._lineages = [*names, *(f"{names[k]}'{n + 1}" for k in varied for n in range(spare))]
        self._kind_of = np.array([*range(len(names)), *np.repeat(varied, spare)], int)
        self._sources = {
            lineage + key: names[kind] + key
            for key in _own_keys(values)
            for lineage, kind in zip(self._lineages, self._kind_of, strict=True)
        }
        """For each key of a lineage, that of its kind."""
        self._played = self._played_job(values)
        self.kernel = base.build(self._played)
        self._refuse_unused()

        outputs = self.kernel.outputs
        single = {name: x for name, x in outputs.items() if not x.dims}
        self.recorded = single if job.values["record"] else {}
        """The measures that are stored for each generation."""
        self._fitness = f"{job.values['fitness']}_{BY_AGENT}"
        if not (self._fitness in outputs and outputs[self._fitness].better):
            offered = (x for x in single if single[x].better and f"{x}_{BY_AGENT}" in outputs)
            raise unknown("fitness", job.values["fitness"], offered)

    @property
    def ignores(self) -> dict[str, str]:
        """The job's keys that make no difference to its games, and why."""
        keys = self.job.values.keys() - {trait.start for trait in self.traits}
        return {name: why for name, why in self.kernel.reasons().items() if name in keys}

    def found(self, batch: Batch) -> Populations:
        """The first generation of each live run of a batch."""
        cell, _ = np.nonzero(batch.live)
        numbers = {name: x[cell] for name, x in batch.numbers.items()}
        draws = np.broadcast_to(batch.draws, batch.live.shape)[batch.live]
        generators = [np.random.default_rng([int(draw), self.job.seed]) for draw in draws]
        sizes = kinds.sizes(self.job.values, numbers, len(cell))
        return Populations(
            generators, sizes, self._kind_of, self.traits, numbers, self.job.values["games"]
        )

    def batch(self, populations: Populations, playing: np.ndarray, width: int) -> Batch:
        """The games of the populations that have these numbers, padded to `width` cells."""
        given = populations.numbers
        numbers = {name: given.get(self._sources.get(name, name)) for name in self._played.values}
        numbers[SAMPLE] = np.arange(len(populations.starts))
        shares = populations.counts / populations.agents
        numbers |= {f"{name}_share": shares[:, n] for n, name in enumerate(self._lineages)}
        for trait, values in populations.traits.items():
            numbers |= {key: values[:, n] for n, key in self._keys_of(trait)}
        cells, games = playing.take(np.arange(width), mode="clip"), self.job.values["games"]
        live = np.repeat(np.arange(width)[:, None] < len(playing), games, axis=1)
        padded = {name: x[cells] for name, x in numbers.items() if x is not None}
        return Batch(padded, np.arange(games, dtype=np.uint32), live, populations.starts[cells])

    def play(
        self, populations: Populations, playing: np.ndarray, width: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Every agent's loss, which is 0 if it does not play, and the players' `recorded` measures.

        The agents of a lineage take its places in each game at random.
        """
        losses = np.zeros(populations.lineage.shape)
        if not len(playing):
            return losses, {}
        played = self.kernel.results(self.batch(populations, playing, width))
        found = {name: x[: len(playing)] for name, x in played.items()}
        places = np.argsort(found[f"kind_{BY_AGENT}"] + populations.seats[playing] / 2, axis=2)
        scores = np.take_along_axis(found[self._fitness], places, axis=2).mean(axis=1, dtype=float)
        if np.isnan(scores).any():
            raise InputError(f"{self._fitness} gave NaN, which cannot be selected on")
        sign = 1 if self.kernel.outputs[self._fitness].better == "low" else -1
        losses[playing] = sign * without_rounding(scores, self.job.dtype)
        return losses, {name: found[name].mean(axis=1, dtype=float) for name in self.recorded}

    def _keys_of(self, trait: Trait) -> list[tuple[int, str]]:
        """Each lineage that has a trait, and its key for it."""
        key = trait.name.partition("_")[2]
        return [(n, f"{self._lineages[n]}_{key}") for n in np.where(self._kind_of == trait.kind)[0]]

    def _played_job(self, values: Mapping[str, Any]) -> Job:
        """A sampled job, whose points take every share and span every trait."""
        own = {**values, **{name: values[source] for name, source in self._sources.items()}}
        own |= {"kinds": tuple(self._lineages), SAMPLE: np.arange(self.room)}
        alone = np.eye(len(self._lineages))
        own |= {f"{name}_share": x for name, x in zip(self._lineages, alone, strict=True)}
        for trait in self.traits:
            own |= {key: np.linspace(trait.low, trait.high, 3) for _, key in self._keys_of(trait)}
        lists = [name for name, x in own.items() if isinstance(x, np.ndarray) and len(x) > 1]
        points = max(len(own[name]) for name in lists)
        own |= {name: np.resize(own[name], points) for name in lists}
        choices = {n: x for n, x in self.job.along.items() if n in own and n not in lists}
        runs = self.job.values["games"] * (self.job.values["generations"] + 1)
        return replace(
            self.job,
            values=own,
            lengths={SAMPLE: self.populations, "run": runs},
            along=choices | dict.fromkeys(lists, SAMPLE),
            sampled=True,
        )

    def _refuse_unused(self) -> None:
        for name in (x.name for x in self.traits if x.name in self.kernel.ignores):
            raise InputError(f"traits has {name}, which nothing reads with these keys")
        for name, output in self.kernel.outputs.items():
            if not set(output.dims) <= {"kind", "agent"}:
                raise InputError(f"evolution keeps no {name}: leave out the key that records it")


def _own_keys(values: Mapping[str, Any]) -> list[str]:
    """The endings, such as `_share`, of the keys that each kind has."""
    first, *others = values["kinds"]
    ends = (name.removeprefix(first) for name in values if name.startswith(f"{first}_"))
    return [end for end in ends if all(kind + end in values for kind in others)]


def _trait(base: Model, values: Mapping[str, Any], name: str) -> Trait:
    """A trait, which keeps within the range that a search of it would cover."""
    ends = [end for end in _own_keys(values) if end != "_share"]
    every = [kind + end for kind in values["kinds"] for end in ends]
    if name not in (offered := [x for x in every if base.search.range(x, values).bounds]):
        raise unknown("trait", name, offered)
    kind, _, key = name.partition("_")
    start = kinds.sources(values, key)[number := values["kinds"].index(kind)]
    if not isinstance(first := values.get(start), np.ndarray):
        raise InputError(f"the trait {name} needs a number to start from")
    usual = base.search.range(name, values)
    assert usual.bounds is not None
    (low, high), log = usual.bounds, usual.is_logarithmic(usual.bounds[0])
    if log and first.min() <= 0:
        raise InputError(f"the trait {name} mutates by factors, so {start} must start above 0")
    if first.min() < low or first.max() > high:
        raise InputError(f"the trait {name} keeps from {low:g} to {high:g}: start {start} there")
    return Trait(name, number, start, low, high, log)
