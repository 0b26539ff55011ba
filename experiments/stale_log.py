"""Measure what a log from a changed environment costs, when it is pooled and when `max_bias` guards
it.

    python experiments/stale_log.py --out results

The log is uniform. With a true V, regret should stay within 1.15 times that of ignoring the log at
every bias, and within 1.15 times that of pooling at V = 0.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import hybrid_jax as hj

ALLOWANCE = 1.15
N_OFFLINE = 8000
BIASES = [0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1]
# At this bias, V also takes each of these multiples of its true value.
MISJUDGED_BIAS, MULTIPLES = 0.5, [0, 0.1, 0.25, 0.5, 0.75, 1, 2]
COLOURS = {"no log": "#6B6B6B", "pooled": "#D55E00", "guarded": "#0072B2"}

#: From an environment and a bias to the environment of the log, which is at most that far away.
Change = Callable[[Any, float], Any]


def theta_moved(axis: int, sign: int) -> Change:
    return lambda env, bias: replace(
        env, theta=env.theta + sign * bias * np.eye(len(env.theta))[axis]
    )


def tilted(favour: int) -> Change:
    """Make the best actions look better (+1) or worse (−1), and all others the opposite.

    A share `bias` of each pair's moves goes to the best or the worst next state. Rewards that must
    be learned go the same share of the way to 1 or to 0.
    """

    def change(env: hj.TabularMDP, bias: float) -> hj.TabularMDP:
        values = env.action_values.max(axis=-1)
        flattered = (env.action_values == values[..., None]) == (favour > 0)
        following = np.roll(values, -1, axis=0)[:, None, None]
        target = np.where(flattered, following.argmax(axis=-1), following.argmin(axis=-1))
        transitions = (1 - bias) * env.transitions + bias * np.eye(values.shape[1])[target]
        rewards = env.rewards + (not env.known_rewards) * bias * (flattered - env.rewards)
        return replace(env, transitions=transitions, rewards=rewards)

    return change


@dataclass
class Setting:
    """An environment, an oracle, and ways for the environment to have changed. The first way is
    drawn."""

    env: Any
    oracle: Any
    changes: dict[str, Change]


def settings() -> dict[str, Setting]:
    linear, known = hj.LinearBandit.paper(), hj.TabularMDP.paper()
    noisy = replace(known, known_rewards=False, noise=0.5)
    moves = {"turned": theta_moved(1, 1), "shrunk": theta_moved(0, -1), "grown": theta_moved(0, 1)}
    tilts = {"against the best": tilted(-1), "for the best": tilted(1)}
    return {
        "linear, beta = 2": Setting(linear, hj.LinUCB(beta=2), moves),
        "linear, default": Setting(linear, hj.LinUCB(), moves),
        "tabular, beta = 1": Setting(known, hj.UCBVI(beta=1), tilts),
        "noisy tabular, default": Setting(noisy, hj.UCBVI(), tilts),
    }


def measure(setting: Setting, biases: list[float], sizes: dict[str, int]) -> pd.DataFrame:
    """A row for each change, bias and use of the log, with the mean regret and its error."""

    def regret(oracle: Any, log_env: Any, n_offline: int = N_OFFLINE) -> dict[str, float]:
        result = hj.run(setting.env, oracle, log_env=log_env, n_offline=n_offline, **sizes)
        trials = result["regret"].isel(episode=-1)
        return {
            "regret": trials.mean().item(),
            "error": trials.std(ddof=1).item() / trials.size**0.5,
        }

    rows, no_log = [], regret(setting.oracle, setting.env, 0)
    for order, (name, change) in enumerate(setting.changes.items()):
        for bias in biases:
            log_env, place = change(setting.env, bias), {"change": name, "bias": bias}
            rows.append(place | {"use": "no log"} | no_log)
            rows.append(place | {"use": "pooled"} | regret(setting.oracle, log_env))
            for multiple in MULTIPLES if (order, bias) == (0, MISJUDGED_BIAS) else [1]:
                guarded = regret(replace(setting.oracle, max_bias=multiple * bias), log_env)
                use = "guarded" if multiple == 1 else "misjudged"
                rows.append(place | {"use": use, "max_bias": multiple * bias} | guarded)
    return pd.DataFrame(rows)


def misjudged(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the first change at the bias where V varies."""
    return table[(table["change"] == table["change"][0]) & (table["bias"] == MISJUDGED_BIAS)]


def report(name: str, table: pd.DataFrame) -> None:
    regret = table.pivot_table("regret", ["change", "bias"], "use", sort=False)[list(COLOURS)]
    print(f"\n{name}\n{regret.unstack('bias').stack('use').round(1).to_string()}")
    by_bound = misjudged(table).dropna().set_index("max_bias")["regret"]
    listed = ", ".join(f"{bound:g}: {value:.1f}" for bound, value in by_bound.items())
    print(f"At bias {MISJUDGED_BIAS}, by V. {listed}")
    for label, ratios in [
        ("true V against no log, at worst", regret["guarded"] / regret["no log"]),
        ("V = 0 against pooling", (regret["guarded"] / regret["pooled"]).xs(0, level="bias")),
    ]:
        verdict = "met" if ratios.max() <= ALLOWANCE else "MISSED"
        print(f"{label}: {ratios.max():.3f}, {verdict} (<= {ALLOWANCE})", flush=True)


def draw(tables: dict[str, pd.DataFrame], path: Path) -> None:
    def curve(axes: Axes, rows: pd.DataFrame, x: str, use: str) -> None:
        style = {"color": COLOURS[use], "label": use, "marker": "." * (use != "no log")}
        axes.errorbar(rows[x], rows["regret"], 2 * rows["error"], **style)

    size = (1 + 2.8 * len(tables), 5.8)
    figure, grid = plt.subplots(2, len(tables), figsize=size, squeeze=False, layout="constrained")
    for (top, bottom), (name, table) in zip(grid.T, tables.items(), strict=True):
        first, fixed = table[table["change"] == table["change"][0]], misjudged(table)
        for use in COLOURS:
            curve(top, first[first["use"] == use], "bias", use)
        curve(bottom, fixed.dropna(), "max_bias", "guarded")
        for row in fixed[fixed["max_bias"].isna()].itertuples():
            bottom.axhline(row.regret, color=COLOURS[row.use])
        bottom.axvline(MISJUDGED_BIAS, color="black", linestyle=":", linewidth=1)
        top.set(title=name, xlabel="bias, with V equal to it")
        bottom.set(xlabel=f"V, at a bias of {MISJUDGED_BIAS}")
    for axes in grid.flat:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.spines[["top", "right"]].set_visible(False)
    plt.setp(grid[:, 0], ylabel="regret")
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="too small to judge the targets by")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    chosen, biases, sizes = settings(), BIASES, {"n_online": 5000, "trials": 32}
    if arguments.quick:
        chosen = {"linear, beta = 2": chosen["linear, beta = 2"]}
        biases, sizes = [0, MISJUDGED_BIAS], {"n_online": 500, "trials": 4}

    tables = {}
    for name, setting in chosen.items():
        tables[name] = measure(setting, biases, sizes)
        report(name, tables[name])
    draw(tables, arguments.out / "stale-log.png")
    table = pd.concat(tables, names=["setting", None]).droplevel(1)
    table.to_csv(arguments.out / "stale-log.csv", float_format="%.5g")


if __name__ == "__main__":
    main()
