"""Judge designed logs against Boltzmann logs by simulation, on the paper's two instances.

    python experiments/design_frontier.py --out results

It draws the frontier of gap against regret, and measures how much of the fall in regret survives
when the design sees only a model fitted to a uniform pilot log.
"""

import argparse
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import hybrid_jax as hj

KS = (math.inf, 20, 10, 5, 2, 1, 0, -1, -2, -3, -5, -7, -10, -20, -50, -math.inf)
WEIGHTS = (0, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1)
PILOT_SIZES = (50, 200, 1000, 5000)
LABELLED = {"Boltzmann": (math.inf, 5, -20, -math.inf), "design": (0, 0.1, 0.5, 1)}
STYLES = {"Boltzmann": ("#E69F00", "s", "k"), "design": ("#0072B2", "o", "w")}

Model = hj.TabularMDP | hj.LinearBandit


@dataclass(frozen=True)
class Case:
    name: str
    env: Model
    oracle: hj.Oracle | None
    n_offline: int
    n_online: int = 20_000

    def design(self, model: hj.Environment, **options: Any) -> hj.ProbabilityTable:
        sizes = {"n_offline": self.n_offline, "n_online": self.n_online}
        return hj.design_behavior(model, self.oracle, **sizes, **options)

    def simulate(self, behaviors: list[Any], trials: int, seed: int) -> tuple[np.ndarray, ...]:
        """The final regret and the mean gap, each over [behaviors, trials]."""
        result = hj.run(
            self.env,
            self.oracle,
            behavior=behaviors,
            n_offline=self.n_offline,
            n_online=self.n_online,
            trials=trials,
            seed=seed,
        )
        cells = result.isel(oracle=0, n_offline=0)
        gap = cells["gap"].integrate("episode") / self.n_online
        return cells["regret"].isel(episode=-1).to_numpy(), gap.to_numpy()


CASES = (
    Case("tabular", hj.TabularMDP.paper(), hj.UCBVI(beta=math.sqrt(15), bonus_cap=1), 1000),
    Case("linear", hj.LinearBandit.paper(), hj.LinUCB(beta=5, bonus_cap=1), 2000),
)
OTHER_ORACLES = {"default": None, "posterior": hj.PosteriorSampling()}


def logged_reward(env: Model, behavior: Any) -> float:
    """What an episode earns while the log is collected."""
    if isinstance(env, hj.LinearBandit):
        return (behavior.probabilities(env.means) * env.means).sum(axis=1).mean()
    table, values = behavior.probabilities(env.action_values), np.zeros(len(env.start))
    for h in reversed(range(env.horizon)):
        values = (table[h] * (env.rewards[h] + env.transitions[h] @ values)).sum(axis=1)
    return env.start @ values


def pilot_model(env: Model, episodes: int, random: np.random.Generator) -> hj.Environment:
    """A model fitted to a few episodes of uniform actions."""
    if isinstance(env, hj.LinearBandit):
        rows = random.choice(env.features.reshape(-1, len(env.theta)), episodes)
        rewards = rows @ env.theta + random.uniform(-env.noise, env.noise, episodes)
        theta, squares, *_ = np.linalg.lstsq(rows, rewards)
        variance = squares.item() / (episodes - len(theta))
        return hj.LinearBandit(env.features, theta, noise=math.sqrt(3 * variance))

    horizon, n_states, n_actions = env.rewards.shape
    steps, numbers = np.indices((horizon, episodes))
    actions = random.integers(n_actions, size=(horizon, episodes))
    states = [random.choice(n_states, episodes, p=env.start)]
    for h in range(horizon):
        states.append(random.multinomial(1, env.transitions[h, states[h], actions[h]]).argmax(1))
    log = hj.EpisodicLog.from_arrays(
        episodes=numbers.ravel(),
        states=np.ravel(states[:-1]),
        actions=actions.ravel(),
        rewards=env.rewards[steps, states[:-1], actions].ravel(),
        next_states=np.ravel(states[1:]),
        state_labels=range(n_states),
        action_labels=range(n_actions),
    )
    return hj.fit_model(log, stationary=False)


def paired_ratio(above: np.ndarray, below: np.ndarray) -> tuple[float, float, float]:
    """A ratio of means, and its 95% interval by the delta method."""
    ratio = above.mean() / below.mean()
    error = stats.sem(above - ratio * below) / abs(below.mean())
    half_width = stats.t.ppf(0.975, len(above) - 1) * error
    return ratio, ratio - half_width, ratio + half_width


def frontier(case: Case, trials: int, seed: int, quick: bool) -> pd.DataFrame:
    """One row for each log. `saved` is the fraction of the best k's regret that the log saves."""
    ks, weights = ((math.inf, 0, -5), (0, 1)) if quick else (KS, WEIGHTS)
    floor = logged_reward(case.env, hj.Boltzmann(0))
    logs: dict[tuple[str, float], Any] = {("Boltzmann", k): hj.Boltzmann(k) for k in ks}
    logs |= {("design", weight): case.design(case.env, objective=weight) for weight in weights}
    logs["floored design", 0] = case.design(case.env, min_reward=floor)
    regret, gap = case.simulate(list(logs.values()), trials, seed)
    # The best k is chosen on the very trials that judge it, which can only favour it.
    best = regret[regret[: len(ks)].mean(axis=1).argmin()]
    table = pd.DataFrame(list(logs), columns=["family", "setting"]).assign(
        reward=[logged_reward(case.env, behavior) for behavior in logs.values()],
        regret=regret.mean(axis=1),
        regret_error=stats.sem(regret, axis=1),
        gap=gap.mean(axis=1),
        gap_error=stats.sem(gap, axis=1),
    )
    table[["saved", "low", "high"]] = [paired_ratio(best - each, best) for each in regret]
    return table


def pilots(case: Case, best_k: float, n_pilots: int, trials: int, seed: int) -> pd.DataFrame:
    """`kept` is the fraction that survives of what the true model's design saves over the best
    k."""
    rivals, regrets = [hj.Boltzmann(best_k), case.design(case.env)], []
    for number in range(n_pilots):
        random = np.random.default_rng([seed, number])
        designs = [case.design(pilot_model(case.env, size, random)) for size in PILOT_SIZES]
        regret, _ = case.simulate(rivals + designs, trials, int(random.integers(2**31)))
        regrets.append(regret.mean(axis=1))
    boltzmann, informed, *piloted = np.transpose(regrets)
    table = pd.DataFrame({"pilot": PILOT_SIZES, "regret": np.mean(piloted, axis=1)})
    table[["kept", "low", "high"]] = [
        paired_ratio(boltzmann - each, boltzmann - informed) for each in piloted
    ]
    return table


def draw(axes: plt.Axes, name: str, table: pd.DataFrame) -> None:
    for family, (colour, marker, letter) in STYLES.items():
        rows = table[table["family"] == family]
        errors = {"xerr": 1.96 * rows["gap_error"], "yerr": 1.96 * rows["regret_error"]}
        label = "Boltzmann, by k" if letter == "k" else "designed, by the gap's weight w"
        style: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "markersize": 4,
            "elinewidth": 0.6,
        }
        axes.errorbar(rows["gap"], rows["regret"], **errors, **style, label=label)
        for row in rows[rows["setting"].isin(LABELLED[family])].itertuples():
            text = f"{letter} = {row.setting:g}".replace("inf", "∞").replace("-", "−")
            offset, side = ((5, 4), "left") if letter == "k" else ((-4, -10), "right")
            place: dict[str, Any] = {"xytext": offset, "textcoords": "offset points", "ha": side}
            axes.annotate(text, (row.gap, row.regret), fontsize=8, **place)
    axes.margins(0.15, 0.08)
    axes.locator_params("x", nbins=5)
    axes.set(title=name.capitalize(), xlabel="mean gap over the online episodes", ylabel="regret")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="the tabular instance, in brief")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--oracle", choices=OTHER_ORACLES, help="a shorter study of another oracle")
    arguments = parser.parse_args()
    cases, trials, n_pilots = list(CASES), 200, 10
    if arguments.oracle:
        oracle, trials, n_pilots = OTHER_ORACLES[arguments.oracle], 100, 0
        cases = [replace(case, oracle=oracle, n_online=5000) for case in cases]
    if arguments.quick:
        cases, trials, n_pilots = [replace(cases[0], n_online=2000)], 16, 2

    arguments.out.mkdir(parents=True, exist_ok=True)
    stem = arguments.out / "-".join(filter(None, ["design-frontier", arguments.oracle]))
    size = (5 * len(cases), 4)
    figure, grid = plt.subplots(1, len(cases), figsize=size, squeeze=False, layout="constrained")
    for case, axes in zip(cases, grid[0], strict=True):
        tables = {"logs": frontier(case, trials, arguments.seed, arguments.quick)}
        best = tables["logs"].query("family == 'Boltzmann'").nsmallest(1, "regret")
        if n_pilots:
            tables["pilots"] = pilots(case, best["setting"].item(), n_pilots, 16, arguments.seed)
        draw(axes, case.name, tables["logs"])
        for name, table in tables.items():
            table.to_csv(f"{stem}-{case.name}-{name}.csv", index=False)
            print(f"\n{case.name}: {name}", table.to_string(index=False), sep="\n", flush=True)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(f"{stem}.png", dpi=110)


if __name__ == "__main__":
    main()
