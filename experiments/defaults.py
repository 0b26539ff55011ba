"""Measure the oracles that need no tuning: their regret, coverage, exploration and units.

    python experiments/defaults.py --out results --ratings ml-100k.zip

Each check is printed with its target, and as met or missed.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

import hybrid_jax as hj

COLOURS = {
    "paper": "#6B6B6B",
    "greedy": "#6B6B6B",
    "default": "#0072B2",
    "posterior sampling": "#E69F00",
}
# A policy counts as optimal within this fraction of the best value.
NEARLY = 0.01
# Regret counts as "about the same" within this factor.
SAME = 1.25
QUICK = {"n_online": 2000, "trials": 8}
# Contexts, arms and d for bandits. Horizon, states and actions for MDPs.
BANDIT_SIZES = [(10, 5, 2), (30, 12, 4), (8, 40, 6), (50, 8, 12), (15, 25, 20)]
MDP_SIZES = [(2, 8, 3), (4, 3, 2), (5, 6, 4), (8, 12, 3), (12, 4, 6)]


class Check(NamedTuple):
    """One measured figure. One with no target is only reported."""

    name: str
    value: float
    at_least: float = -math.inf
    at_most: float = math.inf

    def __str__(self) -> str:
        target = f">= {self.at_least:g}" * math.isfinite(self.at_least)
        target += f" <= {self.at_most:g}" * math.isfinite(self.at_most)
        verdict = "met" if self.at_least <= self.value <= self.at_most else "MISSED"
        return f"{self.name:<72}{self.value:>9.4g}  " + f"{verdict} ({target.strip()})" * bool(
            target
        )


@dataclass
class Environment:
    """An environment, its log, and the oracle that the new ones are set against."""

    env: Any
    rival: hj.Oracle
    behavior: Any = None
    n_offline: int = 0

    def run(self, rival_name: str | None, sizes: dict[str, Any]) -> xr.Dataset:
        """Regret and gap over (oracle, trial, episode). Without a name, the rival sits out."""
        oracles = {rival_name: self.rival} if rival_name else {}
        oracles |= {"default": type(self.rival)(), "posterior sampling": hj.PosteriorSampling()}
        log: dict[str, Any] = {"behavior": self.behavior, "n_offline": self.n_offline}
        result = hj.run(self.env, list(oracles.values()), **log, **sizes)
        return result.squeeze(["behavior", "n_offline"]).assign_coords(oracle=list(oracles))


def paper_environments(movielens: hj.DisjointBandit | None) -> dict[str, Environment]:
    """The paper's instances and settings, at the middle behavior and the fixed N0."""
    environments = {
        "tabular": Environment(hj.TabularMDP.paper(), hj.UCBVI(15**0.5, 1), hj.Boltzmann(2), 1000),
        "linear": Environment(hj.LinearBandit.paper(), hj.LinUCB(5, 1), hj.Boltzmann(5), 2000),
    }
    if movielens is not None:
        environments["MovieLens"] = Environment(
            movielens, hj.LinUCB(10, 1, clip=(0, 1)), hj.Boltzmann(5), 4000
        )
    return environments


def river_swim(n_states: int = 6, horizon: int = 20, **options: Any) -> hj.TabularMDP:
    """Drifting left pays a little at once. Swimming right often fails, and pays at the far end."""
    here = np.eye(n_states)
    left, right = here[np.r_[0, : n_states - 1]], here[np.r_[1:n_states, n_states - 1]]
    swim = 0.05 * left + 0.6 * here + 0.35 * right
    swim[0], swim[-1] = 0.4 * here[0] + 0.6 * here[1], 0.4 * here[-2] + 0.6 * here[-1]
    rewards = np.zeros((n_states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return hj.TabularMDP(np.stack([left, swim], 1), rewards, here[0], horizon=horizon, **options)


def combination_lock(length: int = 10, n_actions: int = 4, **options: Any) -> hj.TabularMDP:
    """One sequence of actions pays 1. Any slip pays 0.1, and leads to a dead state."""
    steps, code = np.arange(length), np.random.default_rng(0).integers(n_actions, size=length)
    transitions, rewards = np.zeros((length, 2, n_actions, 2)), np.zeros((length, 2, n_actions))
    transitions[..., 1], rewards[:, 0] = 1, 0.1
    transitions[steps, 0, code], rewards[steps, 0, code] = (1, 0), steps == length - 1
    return hj.TabularMDP(transitions, rewards, [1, 0], **options)


def all_but_the_best(values: np.ndarray) -> np.ndarray:
    """A behavior that is uniform over each place's sub-optimal actions."""
    others = values < values.max(axis=-1, keepdims=True)
    return others / others.sum(axis=-1, keepdims=True)


def traps() -> dict[str, Environment]:
    """Environments that punish an agent for not exploring."""
    greedy = hj.UCBVI(beta=0, bonus_cap=0)
    mdp = hj.TabularMDP.random(3, 4, 3, seed=2, noise=0.5)
    # The last arm is the best in every context, so the log says nothing at all about it.
    contexts = np.random.default_rng(0).dirichlet(np.ones(3), size=30)
    arms = np.array([[0.6, 0.4, 0.3], [0.3, 0.6, 0.4], [0.4, 0.3, 0.6], [0.7, 0.7, 0.7]])
    bandit = hj.DisjointBandit(contexts, arms)
    return {
        "RiverSwim": Environment(river_swim(known_rewards=False), greedy),
        "lock": Environment(combination_lock(known_rewards=False), greedy),
        "blind log, MDP": Environment(mdp, greedy, all_but_the_best(mdp.action_values), 2000),
        "blind log, bandit": Environment(
            bandit, hj.LinUCB(beta=0), all_but_the_best(bandit.means), 2000
        ),
    }


def in_other_units(env: Any, factor: float) -> Any:
    name = next(name for name in ("theta", "arm_parameters", "rewards") if hasattr(env, name))
    return replace(env, noise=factor * env.noise, **{name: factor * getattr(env, name)})


def final_regret(result: xr.Dataset) -> pd.Series:
    return result["regret"].isel(episode=-1).mean("trial").to_series()


def check_regret(name: str, result: xr.Dataset) -> Iterator[Check]:
    regret = final_regret(result)
    targets = {
        "tabular": {"default": 10, "posterior sampling": 100},
        "MovieLens": {"default": 10},
        "linear": {"default": 1},
    }[name]
    for oracle, value in regret.items():
        yield Check(f"{name}, {oracle}: regret", value)
    for oracle, fall in (regret["paper"] / regret.drop("paper")).items():
        yield Check(f"{name}, {oracle}: times less regret", fall, targets.get(oracle, -math.inf))


def check_trap(name: str, environment: Environment, result: xr.Dataset) -> Iterator[Check]:
    env = environment.env
    best = env.optimal_value if isinstance(env, hj.TabularMDP) else env.means.max(axis=1).mean()
    found = (result["gap"].isel(episode=-1) <= NEARLY * best).mean("trial").to_series()
    for oracle, share in found.items():
        target = {"at_most": 0.5} if oracle == "greedy" else {"at_least": 0.95}
        yield Check(f"{name}, {oracle}: share of trials that end optimal", share, **target)
        yield Check(f"{name}, {oracle}: regret", final_regret(result)[oracle])


def check_units(
    name: str, environment: Environment, result: xr.Dataset, sizes: dict
) -> Iterator[Check]:
    larger = replace(environment, env=in_other_units(environment.env, 1000))
    if isinstance(environment.behavior, hj.Boltzmann):
        # k is per unit of reward, so the same k would make a different log.
        larger.behavior = hj.Boltzmann(environment.behavior.k / 1000)
    ratios = final_regret(larger.run(None, sizes)) / 1000 / final_regret(result)[1:]
    for oracle, ratio in ratios.items():
        yield Check(f"{name}, {oracle}: regret with rewards x1000, relative", ratio, 1 / SAME, SAME)


def inside(env: Any, oracle: Any, state: Any) -> jax.Array:
    """Whether each true value lies in its interval: every arm's mean, or every Q*."""
    if isinstance(env, hj.TabularMDP):
        # With known rewards the last step is never in doubt, so it earns no credit.
        steps = slice(env.horizon - env.known_rewards)
        truth = env.action_values[steps]
        lower, upper = (
            oracle.plan(env.spec, state, rule).action_values[steps]
            for rule in ("pessimism", "optimism")
        )
    else:
        bounds = jax.vmap(lambda features: oracle.bounds(env.spec, state, features))(env.columns)
        truth = env.means
        lower, upper = bounds.lower.reshape(truth.shape), bounds.upper.reshape(truth.shape)
    rounding = 1e-6 * abs(truth).max()
    return (lower - rounding <= truth) & (truth <= upper + rounding)


def share_inside(env: Any, oracle: Any, state: Any) -> jax.Array:
    return jnp.mean(inside(env, oracle, state), dtype=float)


def random_instance(family: str, index: int) -> Any:
    """Ten instances to a size, each with its own noise level and reward scale."""
    random = np.random.default_rng(index)
    noise, scale = 10 ** random.uniform(-1, 0.3), 10 ** random.uniform(-1, 1)
    if family == "tabular":
        # Every other size has rewards that must be learned.
        noise *= index // 10 % 2
        env = hj.TabularMDP.random(*MDP_SIZES[index // 10], seed=100 + index, noise=noise)
    else:
        kind = hj.DisjointBandit if family == "disjoint" else hj.LinearBandit
        env = kind.random(*BANDIT_SIZES[index // 10], seed=100 + index, noise=noise)
    return in_other_units(env, scale)


def check_coverage(family: str, oracle: hj.Oracle, instances: int) -> Iterator[Check]:
    """Coverage while the oracle itself chooses the data, with no log and after a Boltzmann one."""
    shares = xr.concat(
        [
            hj.run(
                random_instance(family, index),
                oracle,
                behavior=hj.Boltzmann(2),
                n_offline=[0, 200],
                n_online=2000,
                trials=8,
                seed=index,
                checkpoints=[10, 30, 100, 300, 1000, 2000],
                metrics={"inside": share_inside},
            )["inside"]
            for index in range(instances)
        ],
        "instance",
    ).squeeze(["oracle", "behavior"])
    name = f"{instances} {family} instances, {oracle}"
    yield Check(f"{name}: coverage", shares.mean().item(), 0.95)
    yield Check(f"{name}: at the worst time", shares.mean(["instance", "trial"]).min().item(), 0.95)
    yield Check(f"{name}: on the worst one", shares.groupby("instance").mean(...).min().item())
    yield Check(f"{name}: all values at once", (shares > 1 - 1e-6).mean().item())


def draw(results: dict[str, xr.Dataset], path: Path) -> None:
    figure, grid = plt.subplots(
        1, len(results), figsize=(1 + 2.8 * len(results), 3.3), squeeze=False, layout="constrained"
    )
    for axes, (name, result) in zip(grid.flat, results.items(), strict=True):
        regret = result["regret"].sel(episode=slice(10, None))
        for oracle, trials in regret.groupby("oracle"):
            trials = trials.squeeze("oracle")
            mean, error = trials.mean("trial"), trials.std("trial") / trials.sizes["trial"] ** 0.5
            axes.plot(mean.episode, mean, color=COLOURS[oracle], label=oracle)
            band = (mean - 2 * error, mean + 2 * error)
            axes.fill_between(mean.episode, *band, color=COLOURS[oracle], alpha=0.2, linewidth=0)
        axes.set(title=name, xlabel="online episodes", xscale="log")
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        axes.set_ylim(0, 2 * regret.mean("trial").max())
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].set_ylabel("regret")
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def regret_study(arguments: argparse.Namespace) -> Iterator[Check]:
    environments, sizes = (
        paper_environments(movielens(arguments)),
        {"n_online": 20_000, "trials": 48},
    )
    if arguments.quick:
        environments, sizes = {"tabular": environments["tabular"]}, QUICK
    results = {name: environment.run("paper", sizes) for name, environment in environments.items()}
    draw(results, arguments.out / "defaults-regret.png")
    for name, result in results.items():
        yield from check_regret(name, result)
        yield from check_units(name, environments[name], result, sizes)


def exploration_study(arguments: argparse.Namespace) -> Iterator[Check]:
    environments, sizes = traps(), {"n_online": 5000, "trials": 32}
    if arguments.quick:
        # The paper's MDP reuses the programs that the regret study has compiled.
        env = hj.TabularMDP.paper()
        blind = Environment(
            env, environments["lock"].rival, all_but_the_best(env.action_values), 1000
        )
        environments, sizes = {"blind log, the paper's MDP": blind}, QUICK
    results = {name: environment.run("greedy", sizes) for name, environment in environments.items()}
    draw(results, arguments.out / "defaults-exploration.png")
    for name, result in results.items():
        yield from check_trap(name, environments[name], result)
        yield from check_units(name, environments[name], result, sizes)


def coverage_study(arguments: argparse.Namespace) -> Iterator[Check]:
    yield from check_coverage("linear", hj.LinUCB(), 3 if arguments.quick else 50)
    if not arguments.quick:
        yield from check_coverage("linear", hj.LinUCB(anytime=True), 50)
        yield from check_coverage("disjoint", hj.LinUCB(), 50)
        yield from check_coverage("tabular", hj.UCBVI(), 50)


STUDIES = {"regret": regret_study, "exploration": exploration_study, "coverage": coverage_study}


def movielens(arguments: argparse.Namespace) -> hj.DisjointBandit | None:
    if arguments.factors:
        with np.load(arguments.factors) as factors:
            return hj.DisjointBandit(factors["contexts"], factors["arm_parameters"])
    if arguments.ratings:
        factors = hj.movielens_factors(arguments.ratings)
        return hj.DisjointBandit(factors.contexts, factors.arm_parameters)
    print("MovieLens is left out: pass --ratings or --factors.")
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="too small to judge the targets by")
    parser.add_argument("--only", choices=STUDIES)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--ratings", type=Path, help="MovieLens ratings to make the factors from")
    source.add_argument("--factors", type=Path, help="an .npz of contexts and arm_parameters")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    for name in [arguments.only] if arguments.only else STUDIES:
        checks = []
        for check in STUDIES[name](arguments):
            print(check, flush=True)
            checks.append(check)
        path = arguments.out / f"defaults-{name}.csv"
        pd.DataFrame(checks).to_csv(path, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
