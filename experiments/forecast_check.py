"""Check the audit's lower bound and forecast on simulated logs whose truth is known.

    python experiments/forecast_check.py --out results

Each log is audited. The lower bound is then set against the true value of the policy that it is
about, and the forecast against the regret of a live learner that really plays in the true
environment, with the oracle that the audit chose, once from the log and once from nothing, with the
same noise.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hybrid_jax as hj

Random = np.random.Generator
Visitors = tuple[pd.DataFrame, np.ndarray]  # a log's columns, and every arm's true mean reward


@dataclass
class Bandit:
    """An environment of single decisions. `visit(n, random)` brings n new rows."""

    visit: Callable[[int, Random], Visitors]
    pay: Callable[[np.ndarray, Random], np.ndarray]
    size: int
    propensity: str | None = "propensity"
    n_online: int = 1000
    horizon = None

    def log(self, random: Random) -> hj.BanditLog:
        table, means = self.visit(self.size, random)
        table["reward"] = self.pay(means[np.arange(self.size), table["arm"]], random)
        return hj.read_log(
            table,
            action="arm",
            reward="reward",
            context=["age", "device"],
            propensity=self.propensity,
            arms=range(means.shape[1]),
        )

    def value(self, learner: hj.Learner, random: Random) -> float:
        table, means = self.visit(20_000, random)
        return means[np.arange(len(means)), learner.recommend(table)].mean()

    def regret(self, log: hj.BanditLog, like: hj.Learner, random: Random) -> float:
        learner, lost = hj.Learner.from_log(log, like.oracle, seed=random.integers(2**31)), 0.0
        table, means = self.visit(self.n_online, random)
        for row, mean in zip(table.to_dict("records"), means, strict=True):
            arm = learner.act(row)
            learner.update(row, arm, self.pay(mean[arm], random))
            lost += mean.max() - mean[arm].item()
        return lost


@dataclass
class Process:
    """An MDP. A step pays 1 with the probability of its mean reward, or else on reaching `goal`.

    `habits` are the probabilities of the logged actions, by default equal.
    """

    env: hj.TabularMDP
    size: int
    goal: int | None = None
    habits: tuple[float, ...] | None = None
    n_online: int = 100

    @property
    def horizon(self) -> int:
        return self.env.horizon

    def log(self, random: Random) -> hj.EpisodicLog:
        n_states, n_actions = self.env.rewards.shape[-2:]
        rows = [
            (episode, *step)
            for episode in range(self.size)
            for step in self._episode(lambda *_: random.choice(n_actions, p=self.habits), random)
        ]
        names = ("episodes", "states", "actions", "rewards", "next_states", "terminated")
        return hj.EpisodicLog.from_arrays(
            **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)),
            state_labels=range(n_states),
            action_labels=range(n_actions),
        )

    def value(self, learner: hj.TabularLearner, random: Random) -> float:
        values = np.zeros(len(self.env.start))
        states = np.arange(len(values)).repeat(100)  # to average over ties, which fall at random
        for step in reversed(range(self.horizon)):
            transitions, rewards = self._tables(step)
            worth = rewards + transitions @ values
            values = worth[states, learner.recommend(states, step)].reshape(len(values), -1).mean(1)
        return self.env.start @ values

    def regret(self, log: hj.EpisodicLog, like: hj.TabularLearner, random: Random) -> float:
        options = {"horizon": self.horizon, "stationary": like.spec.stationary}
        learner = hj.Learner.from_log(log, like.oracle, seed=random.integers(2**31), **options)
        best, lost = self.env.action_values, 0.0
        for _ in range(self.n_online):
            steps = self._episode(learner.act, random)
            learner.update(*map(list, zip(*steps, strict=True)), step=np.arange(len(steps)))
            # Summed along an episode, these shortfalls have the episode's regret as their mean.
            lost += sum(best[h, s].max() - best[h, s, a] for h, (s, a, *_) in enumerate(steps))
        return lost

    def _tables(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        stage = step if self.env.rewards.ndim == 3 else ...
        return self.env.transitions[stage], self.env.rewards[stage]

    def _episode(self, act: Callable[[int, int], Any], random: Random) -> list[tuple[Any, ...]]:
        env, steps = self.env, []
        state = int(np.searchsorted(env.start.cumsum(), random.random()))
        for step in range(self.horizon):
            action, (transitions, rewards) = int(act(state, step)), self._tables(step)
            following = int(transitions[state, action].cumsum().searchsorted(random.random()))
            ended = env.terminal is not None and bool(env.terminal[following])
            is_paid = random.random() < rewards[state, action]
            reward = float(is_paid if self.goal is None else following == self.goal)
            steps.append((state, action, reward, following, ended))
            if ended:
                break
            state = following
        return steps


def shop(n: int, random: Random) -> Visitors:
    """The example log's environment."""
    table = hj.example_log(n, seed=random.integers(2**31), truth=True)
    offers = table.columns[5:]
    return table.assign(arm=offers.get_indexer(table["offer"])), table[offers].to_numpy()


def changed(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[int, Random], Visitors]:
    def visit(n: int, random: Random) -> Visitors:
        table, means = shop(n, random)
        return table, change(means)

    return visit


def random_shop(seed: int) -> Callable[[int, Random], Visitors]:
    """The same visitors and habits, and offers whose effects are drawn from the seed."""
    effects = np.random.default_rng([seed, 1]).normal(0, 0.5, (3, 5))

    def visit(n: int, random: Random) -> Visitors:
        table = shop(n, random)[0]
        features = np.stack([np.ones(n), (table["age"] - 44) / 15, table["device"] == "phone"], 1)
        return table, 5 + features @ effects

    return visit


def crossed(n: int, random: Random) -> Visitors:
    """The shop, where age works the other way on phones. Neither column is curved by itself."""
    table, means = shop(n, random)
    product = (table["age"] - 44) / 15 * np.where(table["device"] == "phone", 1, -1)
    return table, means + np.outer(product, [0.6, -0.6, 0.6, 0, -0.6])


def noisy(means: np.ndarray, random: Random) -> np.ndarray:
    return random.normal(means, 2.0)


def clicks(means: np.ndarray, random: Random) -> np.ndarray:
    return (random.random(means.shape) < means).astype(float)


def small_mdp() -> hj.TabularMDP:
    drawn = hj.TabularMDP.random(1, 6, 3)
    return hj.TabularMDP(drawn.transitions[0], drawn.rewards[0], horizon=4)


def lake() -> hj.TabularMDP:
    return hj.TabularMDP.from_gymnasium("FrozenLake-v1", 20)


# Each makes an environment from a log's seed. Only the first differs from log to log.
ENVIRONMENTS: dict[str, Callable[[int], Bandit | Process]] = {
    "a new shop for each log": lambda seed: Bandit(random_shop(seed), noisy, 2000),
    "shop": lambda _: Bandit(shop, noisy, 2000),
    "shop, no propensities": lambda _: Bandit(shop, noisy, 2000, propensity=None),
    "equal arms": lambda _: Bandit(changed(lambda means: 0 * means + 5), noisy, 2000),
    "rare clicks": lambda _: Bandit(changed(lambda means: (means - 3) / 150), clicks, 4000),
    "not linear": lambda _: Bandit(changed(lambda means: 5 + np.sin(3 * means)), noisy, 2000),
    "columns act together": lambda _: Bandit(crossed, noisy, 2000),
    "random MDP": lambda _: Process(small_mdp(), 200),
    "random MDP, one habit": lambda _: Process(small_mdp(), 200, habits=(0.98, 0.01, 0.01)),
    "FrozenLake": lambda _: Process(lake(), 1000, goal=15),
    "MDP that changes by step": lambda _: Process(hj.TabularMDP.random(4, 6, 3), 200),
}


def check(environment: Bandit | Process, seed: int, forecast: bool) -> dict[str, float]:
    """Audit one fresh log, and look up the truth of what the audit says."""
    random = np.random.default_rng(seed)
    log, n_online = environment.log(random), environment.n_online * forecast
    report = hj.audit(log, n_online=n_online, horizon=environment.horizon, seed=seed, quiet=True)
    value = environment.value(report.held_out.learner, random) + 1e-12  # for equal arms
    found = {
        "bound holds": float(report.held_out.policy.lower <= value),
        "own bound holds": float(report.held_out.promised <= value),
        "deploy": float(report.decision.action == "deploy"),
        "kernel chosen": float(report.model.name == "kernel"),
        "called a misfit": float(bool(report.misfit)),
    }
    if not forecast:
        return found
    without, with_log = (
        environment.regret(start, report.held_out.learner, np.random.default_rng([seed, 2]))
        for start in (log.take(slice(0)), log)
    )
    truths = {"without_log": without, "with_log": with_log, "saved": without - with_log}
    for name, real in truths.items():
        mean, low, high = getattr(report.forecast, name)
        found |= {f"{name} forecast": mean, f"{name} real": real}
        found[f"{name} in range"] = float(low <= real <= high)
    return found | {"forecast doubted": float(bool(report.forecast_doubts))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="two environments and a few logs")
    parser.add_argument(
        "--environment", action="append", choices=ENVIRONMENTS, help="by default, all"
    )
    parser.add_argument("--seed", type=int, default=1000, help="of the first log")
    parser.add_argument("--logs", type=int, default=30, help="of each environment")
    parser.add_argument("--forecasts", type=int, default=10, help="of those logs")
    arguments = parser.parse_args()
    names = arguments.environment or (
        ["shop", "random MDP"] if arguments.quick else list(ENVIRONMENTS)
    )
    n_logs, n_forecasts = (3, 1) if arguments.quick else (arguments.logs, arguments.forecasts)

    seeds, means = range(arguments.seed, arguments.seed + n_logs), {}
    for name in names:
        rows = [
            check(ENVIRONMENTS[name](seed), seed, seed in seeds[:n_forecasts]) for seed in seeds
        ]
        means[name] = pd.DataFrame(rows).mean()
        print(f"{name}: {means[name].round(3).to_dict()}", flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "forecast-check.csv"
    pd.DataFrame(means).T.to_csv(path, index_label="environment", float_format="%.4g")
    print(f"Means over {n_logs} logs, {n_forecasts} of them with a forecast: {path}")


if __name__ == "__main__":
    main()
