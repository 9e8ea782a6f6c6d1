"""All that is drawn for a run before its first flip: the truth, kinds, priors and graph.

Each draw depends on the seed and the run alone, so cells are paired. With `redraw=false` one draw
of the priors and the graph serves every run, and kinds keep their order.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from geopool import runtime
from geopool.errors import InputError, unknown
from geopool.keys import Named
from geopool.models import kinds, networks
from geopool.models.community import voices
from geopool.models.community.engine.structure import PRIORS, TURNS, Drift, Histories, Size, World
from geopool.models.contract import SAMPLE, Batch, Job
from geopool.models.draws import uniform

NEVER = 2**62

MAX_CREDENCES = 200_000_000
"""The most that agents × hypotheses may be. With a prior for each agent, it is a tenth of this."""

Numbers = Mapping[str, np.ndarray]
"""Keys' values, by setting: a distinct combination of the numbers that a history reads."""


class Sampler:
    """Draws the histories of a job's batches. Making one validates the job, and draws nothing."""

    def __init__(self, job: Job) -> None:
        values = self.values = job.values
        self.job, self.agents = job, values["agents"]
        self.chances, self.names = experiment(values["chances"], values["hypotheses"])
        self.truth = values["bias" if values["chances"] == "coin" else "truth"]
        self.drifts = bool(values["drift"].any())
        self.own_rates = set(kinds.sources(values, "flips_per_round")) != {"flips_per_round"}
        self._refuse_vast()
        self._check_flips()
        self._check_truth()
        self._check_beta()
        kinds.check_shares(job)
        self.table = self._prior_table()
        self.graphs = networks.Graphs(job)
        self.keys = self._keys()
        """The numbers that a history reads."""
        self._apart = (*self.keys, *[SAMPLE] * job.sampled)

    @property
    def world(self) -> World:
        """What every run shares."""
        values, flips = self.values, self.values["flips"]
        return World(
            seed=runtime.seed_words(self.job.seed),
            rounds=np.int64(values["rounds"]),
            pool_every=np.int64(values["pool_every"]),
            record_every=np.int64(values["record_every"] or NEVER),
            chances=self.chances,
            present=np.ones(self.agents, bool),
            recorded=flips and _recorded_outcomes(flips, self.chances.shape[1]),
        )

    @property
    def size(self) -> Size:
        """What the cost of a run follows."""
        if self.table is not None:
            priors = self.table[0].shape[1]
        else:
            priors = self.agents if self.values["prior"] == "random" else len(self._beta_keys)
        sharing = self.job.combinations(self.job.numbers) / self.job.combinations(self._apart)
        return Size(
            agents=self.agents,
            hypotheses=len(self.names),
            rounds=self.values["rounds"],
            priors=min(priors, self.agents),
            network=self.graphs.form,
            pairs=self.graphs.pairs,
            one_graph=self.graphs.shared,
            graph_by_run=not (self.graphs.varied or self.job.sampled),
            sharing=1 if set(self.keys) & set(self.job.tuned) else sharing,
        )

    @property
    def cycle(self) -> int:
        """How many truths the runs take in turn."""
        return len(self.names) if self._truth_is("even") else 1

    @property
    def draws(self) -> bool:
        """Whether `redraw` makes a difference."""
        return (
            self.values["prior"] == "random"
            or self.values["network"] in networks.RANDOM
            or kinds.are_drawn(self.job)
        )

    @property
    def may_rule_out_truth(self) -> bool:
        """Whether some agent's prior may give some run's truth no chance."""
        zero = np.zeros(len(self.names), bool)
        if self.table is not None:
            zero = np.isinf(self.table[0]).any(axis=(1, 2))
        elif self.values["prior"] == "beta":
            zero[[0, -1]] = np.any(
                [[self.values[x].max() > 1 for x in ab] for ab in self._beta_keys], 0
            )
        if self._truth_is("prior"):
            return bool(zero.any()) and self.size.priors > 1
        if isinstance(self.truth, np.ndarray):
            return bool(zero[self._nearest(self.truth)[0]].any())
        return bool(zero.any() if self._truth_is("even") else zero[self.names == self.truth].any())

    def draw(self, batch: Batch) -> Histories:
        """The histories of a batch: one for each of its settings in each of its runs."""
        cells, runs = batch.live.shape
        starts = np.zeros(cells) if batch.starts is None else batch.starts
        columns = [starts, *(batch.numbers[key] for key in self.keys)]
        settings, setting = np.unique(np.stack(columns, axis=1), axis=0, return_inverse=True)
        count = len(settings)
        settings = settings[np.minimum(np.arange(self._room(count, cells)), count - 1)]
        starts, *columns = settings.T.astype(float)
        numbers = dict(zip(self.keys, columns, strict=True))
        draws = batch._replace(starts=None if batch.starts is None else starts.astype("u4")).draws

        kind = kinds.draw(self.job, numbers, draws)
        log_prior, prior = self._priors(numbers, draws, kind)
        truth, true_chances = self._truths(numbers, draws, batch.runs, log_prior, prior)
        misread = np.stack([numbers[key] for key in kinds.sources(self.values, "misread")])
        rewire = numbers.get("rewire", np.zeros(len(settings)))
        rate = drift = None
        if self.own_rates:
            usual = np.full(len(settings), float(self.values["flips_per_round"]))
            rates = [numbers.get(x, usual) for x in kinds.sources(self.values, "flips_per_round")]
            rate = np.stack(rates).repeat(runs, axis=1)
        if self.drifts:
            drift = Drift(numbers["drift"].repeat(runs), self._mean_prior(log_prior, prior))
        return Histories(
            index=(setting.reshape(-1, 1) * runs + np.arange(runs)).astype(np.int32),
            count=np.int32(count * runs),
            run=_by_history(draws, numbers),
            truth=truth.astype(np.int32),
            true_chances=true_chances,
            kind=kind,
            misread=misread.repeat(runs, axis=1),
            log_prior=log_prior,
            prior=prior,
            network=self.graphs.draw(rewire, draws),
            rate=rate,
            drift=drift,
        )

    def _keys(self) -> tuple[str, ...]:
        values = self.values
        keys = [*kinds.sources(values, "misread"), *kinds.sources(values, "share")]
        keys += [*kinds.sources(values, "flips_per_round"), "drift"]
        keys += ["bias"] * (values["chances"] == "coin")
        keys += ["rewire"] * (values["network"] == "small_world")
        keys += [key for pair in self._beta_keys for key in pair] * (values["prior"] == "beta")
        return tuple(x for x in dict.fromkeys(keys) if isinstance(values.get(x), np.ndarray))

    def _room(self, settings: int, cells: int) -> int:
        """The settings to make room for. Each new answer costs a compilation, so there are few."""
        room = math.ceil(cells / self.size.sharing) + 1
        while room < settings:
            room *= 2
        tuned = set(self.keys) & set(self.job.tuned)
        most = cells if tuned else self.job.combinations(self._apart)
        return max(min(room, cells, most), settings)

    # Priors

    @property
    def _beta_keys(self) -> list[tuple[str, str]]:
        """The keys that give a and b: for each kind, or once if all kinds have the same."""
        a, b = (kinds.sources(self.values, key) for key in ("prior_a", "prior_b"))
        pairs = list(zip(a, b, strict=True))
        return pairs if len(set(pairs)) > 1 else pairs[:1]

    def _refuse_vast(self) -> None:
        own = self.values["prior"] == "random"
        limit, size = MAX_CREDENCES // (10 if own else 1), self.agents * len(self.names)
        if size > limit:
            where = " with prior=random" * own
            raise InputError(f"agents × hypotheses is {size:,}, but the limit{where} is {limit:,}")

    def _check_beta(self) -> None:
        for pair in self._beta_keys if self.values["prior"] == "beta" else ():
            shaped = [self.values[key] > 1 for key in pair]
            if self.values["chances"] != "coin" and any(x.any() for x in shaped):
                raise InputError("prior_a and prior_b are for the coin: give prior as a table")
            together = self.job.along.get(pair[0], pair[0]) == self.job.along.get(pair[1])
            both = np.logical_and(*shaped).any() if together else all(x.any() for x in shaped)
            if both and len(self.names) == 2:
                raise InputError("prior_a and prior_b rule out both hypotheses: add hypotheses")

    def _prior_table(self) -> tuple[np.ndarray, np.ndarray] | None:
        """`log_prior` and `prior`, if a table gives them to every history."""
        given, shape = self.values["prior"], (self.agents, len(self.names))
        if isinstance(given, Named):
            table = given.value.values
        elif given == "random" and not self.values["redraw"]:
            table = np.random.default_rng(self.job.seed).exponential(size=shape)
        else:
            return None
        if table.shape not in ((1, shape[1]), shape):
            raise InputError(
                f"prior must have 1 or {shape[0]} rows (agents) of {shape[1]} columns "
                f"(hypotheses), not {table.shape[0]} of {table.shape[1]}"
            )
        logs = _normalised(_log_power(table, 1.0).T)
        distinct, which = np.unique(logs, axis=1, return_inverse=True)
        prior = np.broadcast_to(which.reshape(-1, 1), (self.agents, 1))
        return distinct[:, :, None], prior.astype(np.int32)

    def _priors(
        self, numbers: Numbers, draws: np.ndarray, kind: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Histories.log_prior` and `Histories.prior`."""
        if self.table is not None:
            return self.table
        own = np.arange(self.agents, dtype=np.int32)[:, None]
        if self.values["prior"] == "random":
            masses = -np.log(uniform(self.job, draws, PRIORS, len(self.names), self.agents)[0])
            return _by_history(_normalised(np.log(masses)), numbers), own

        a, b = np.array([[numbers[key] - 1 for key in pair] for pair in self._beta_keys]).swapaxes(
            0, 1
        )
        biases = np.linspace(0, 1, len(self.names))[:, None, None]
        logs = _normalised(_log_power(biases, a) + _log_power(biases[::-1].copy(), b))
        logs = logs.repeat(draws.shape[1], axis=2)
        if len(a) == 1:
            return logs, np.zeros_like(own)
        return (
            (logs, kind)
            if len(a) <= self.agents
            else (np.take_along_axis(logs, kind[None], 1), own)
        )

    def _mean_prior(self, log_prior: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """By hypothesis and history."""
        held = kinds.counts(prior, log_prior.shape[1]) / self.agents
        return (np.exp(log_prior) * held).sum(axis=1)

    # The truth

    def _truth_is(self, word: str) -> bool:
        return isinstance(self.truth, str) and self.truth == word

    def _check_flips(self) -> None:
        if not self.values["flips"]:
            return
        if self._truth_is("prior") or self._truth_is("even"):
            raise InputError(f"flips needs one true hypothesis, not {self.truth}")
        if self.drifts:
            raise InputError("flips cannot follow a truth that drifts: leave drift out")
        if voices.most_flips(self.values) > 1:
            raise InputError("flips holds one flip per round, so no flips_per_round may be above 1")

    def _check_truth(self) -> None:
        if isinstance(self.truth, str):
            if self.truth not in (*self.names, "prior", "even"):
                raise unknown("truth", self.truth, [*self.names, "prior", "even"])
        elif "bias" in self.job.tuned and not self.values["off_grid"]:
            raise InputError("bias can be tuned only with off_grid=true")
        else:
            steps = len(self.names) - 1
            for bias in self.truth[~self._nearest(self.truth)[1]][:1]:
                if not self.values["off_grid"]:
                    raise InputError(
                        f"bias must be a hypothesis (a multiple of 1/{steps}, such as "
                        f"{round(bias * steps) / steps:.6g}), not {bias}; or set off_grid=true"
                    )
                if steps == 1:
                    raise InputError(
                        f"bias={bias} is infinitely far from both hypotheses: add hypotheses"
                    )

    def _nearest(self, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hypothesis nearest each bias in KL divergence, and whether it is that bias."""
        steps = len(self.names) - 1
        closest, below = np.rint(bias * steps).astype(int), np.minimum(bias * steps, steps - 1)
        real, below = np.stack([1 - bias, bias], axis=1), below.astype(int)
        low, high = (_log_power(self.chances[x], real).sum(axis=1) for x in (below, below + 1))
        exact = abs(self.names[closest] - bias) < 1e-6
        return np.where(exact, closest, below + (high > low + 1e-12)), exact

    def _truths(
        self,
        numbers: Numbers,
        draws: np.ndarray,
        runs: np.ndarray,
        log_prior: np.ndarray,
        prior: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Histories.truth` and `Histories.true_chances`."""
        settings = len(numbers[self.keys[0]])
        if "bias" in numbers:
            truth, exact = self._nearest(bias := numbers["bias"])
            chances = np.where(exact, self.chances[truth].T, [1 - bias, bias])
            return truth.repeat(len(runs)), chances.repeat(len(runs), axis=1)
        if self._truth_is("even"):
            truth = _by_history(self._in_turn(runs, draws - runs), numbers)
        elif self._truth_is("prior"):
            tails = self._mean_prior(log_prior, prior)[:0:-1].cumsum(axis=0)
            truth = (_by_history(uniform(self.job, draws, 0)[0], numbers) < tails).sum(axis=0)
        else:
            truth = np.full(settings * len(runs), np.argmax(self.names == self.truth))
        return truth, self.chances[truth].T

    def _in_turn(self, runs: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Each hypothesis in turn. A last, partial cycle takes a random subset of them."""
        whole, left = divmod(self.values["runs"], self.cycle)
        shuffled = np.random.default_rng([self.job.seed, whole]).random(self.cycle).argsort()
        partial = (runs // self.cycle == whole) & (left > 0)
        truth = np.where(partial, shuffled[runs % self.cycle], runs % self.cycle)[None]
        if not self.job.sampled:
            return truth
        # Each sample begins its turns at a hypothesis of its own.
        return (truth + uniform(self.job, starts, TURNS)[0] * self.cycle).astype(int) % self.cycle


def experiment(chances: Named | str, hypotheses: int) -> tuple[np.ndarray, np.ndarray]:
    """The chances by hypothesis and outcome, and the hypotheses' names."""
    if isinstance(chances, Named):
        values, labels = chances.value
        names = labels or [str(row) for row in range(len(values))]
        return values / values.sum(axis=1, keepdims=True), np.array(names, object)
    if chances == "die":
        loaded = np.where(np.eye(6), 0.5, 0.1)
        names = ["fair", *(f"loaded{face}" for face in range(1, 7))]
        return np.vstack([np.full(6, 1 / 6), loaded]), np.array(names, object)
    biases = np.arange(hypotheses) / (hypotheses - 1)
    return np.stack([biases[::-1], biases], axis=1), biases


def rules_out_truth(histories: Histories) -> np.ndarray:
    """By history: whether any agent's prior gives the truth no chance."""
    of_truth = np.take_along_axis(histories.log_prior, histories.truth[None, None], axis=0)[0]
    return (np.isinf(of_truth) & (kinds.counts(histories.prior, len(of_truth)) > 0)).any(axis=0)


def _recorded_outcomes(flips: Named, outcomes: int) -> np.ndarray:
    """The recorded flips as whole numbers, once they are known to be outcomes."""
    values = flips.value.values
    for row, column in np.argwhere(~np.isin(values, np.arange(outcomes)))[:1]:
        allowed = "0 or 1" if outcomes == 2 else f"0 to {outcomes - 1}"
        raise InputError(
            f"flips has {values[row, column]:g} in row {row + 1}, column {column + 1}: "
            f"an outcome must be {allowed}"
        )
    return np.asarray(values, np.uint8)


def _by_history(values: np.ndarray, numbers: Numbers) -> np.ndarray:
    """Values by [..., setting or 1, run] as values by [..., history]."""
    *lead, _, runs = values.shape
    settings = len(next(iter(numbers.values())))
    return np.broadcast_to(values, (*lead, settings, runs)).reshape(*lead, -1)


def _normalised(logs: np.ndarray) -> np.ndarray:
    return logs - np.logaddexp.reduce(logs, axis=0, keepdims=True)


def _log_power(p: np.ndarray, exponent: Any) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(exponent > 0, exponent * np.log(p), 0.0)
