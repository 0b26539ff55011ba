"""How often the intervals of `hj.evaluate` hold the truth, on simulated logs.

    python experiments/evaluation_coverage.py --out results

Each world has 50 contexts, so a policy's true value is a finite sum. The textbook interval for
IPS, its mean ± 1.96 standard errors, is measured on the same logs.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import hybrid_jax as hj

Random = np.random.Generator
CONTEXTS = np.linspace(-1, 1, 50)[:, None]
ESTIMATORS = ["replay", "ips", "snips", "dr", "textbook ips"]


def normal(means: np.ndarray, random: Random) -> np.ndarray:
    return random.normal(means)


def clicks(means: np.ndarray, random: Random) -> np.ndarray:
    return random.binomial(1, means)


def purchases(means: np.ndarray, random: Random) -> np.ndarray:
    """One visitor in ten buys, for a log-normal amount."""
    amounts = random.lognormal(-0.5, 1, len(means))
    return 10 * means * amounts * random.binomial(1, 0.1, len(means))


@dataclass(frozen=True)
class World:
    """A logger that prefers poor arms by `tilt`, and a policy that mostly takes the best.

    Attributes:
        scale: The largest mean reward. Means are not linear in the context, so "dr" has the
            wrong model.
        blind: The share of contexts in which the logger never takes the best arm.
    """

    pay: Callable[[np.ndarray, Random], np.ndarray]
    n_rows: int
    n_arms: int = 5
    scale: float = 1.0
    tilt: float = 1.0
    blind: float = 0.0

    def trial(self, seed: int) -> pd.DataFrame:
        """Each estimator's interval on one fresh log, set against the truth."""
        quality = (1 + np.sin(3 * CONTEXTS + np.arange(self.n_arms))) / 2
        best = quality == quality.max(axis=1, keepdims=True)
        policy, means = 0.8 * best + 0.2 / self.n_arms, self.scale * quality
        never = best & (2 * self.blind - 1 > CONTEXTS)
        logger = special.softmax(np.where(never, -np.inf, -self.tilt * quality), axis=1)
        truth = (policy * means).sum(axis=1).mean()

        random = np.random.default_rng(seed)
        seen = random.integers(len(CONTEXTS), size=self.n_rows)
        arms = random.multinomial(1, logger[seen]).argmax(axis=1)
        rewards, propensities = self.pay(means[seen, arms], random), logger[seen, arms]
        log = hj.BanditLog.from_arrays(
            CONTEXTS[seen], arms, rewards, propensities, arms=range(self.n_arms), standardize=True
        )
        result = hj.evaluate(log, policy[seen], seed=seed)

        found = result.to_dataframe()
        terms = policy[seen, arms] / propensities * rewards
        margin = 1.96 * terms.std(ddof=1) / np.sqrt(self.n_rows)
        found.loc["textbook ips", ["lower", "upper"]] = terms.mean() + np.array([-margin, margin])
        return found.assign(
            holds=(found["lower"] <= truth) & (truth <= found["upper"]),
            lower_holds=found["lower"] <= truth,
            width=found["upper"] - found["lower"],
            warned=bool(result.attrs["warnings"]),
        )


WORLDS = {
    "normal rewards": World(normal, 2000),
    "100 rows": World(normal, 100),
    "clicks": World(clicks, 2000, scale=0.5),
    "rare clicks": World(clicks, 10_000, n_arms=34, scale=0.005, tilt=3),
    "purchases": World(purchases, 2000),
    "uneven weights": World(normal, 2000, tilt=6),
    "blind spots": World(clicks, 2000, scale=0.5, blind=0.3),
    "small, rich blind spots": World(clicks, 2000, blind=0.1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="20 logs a world, not 1,000")
    arguments = parser.parse_args()
    n_logs = 20 if arguments.quick else 1000
    warnings.simplefilter("ignore", UserWarning)  # they are counted instead

    trials = {
        name: pd.concat(map(world.trial, range(n_logs))).groupby("estimator").mean().loc[ESTIMATORS]
        for name, world in WORLDS.items()
    }
    means = pd.concat(trials, names=["world"])
    for column, title in [
        ("holds", f"Share of {n_logs:,} logs whose 95% interval holds the truth"),
        ("lower_holds", "The same for the lower bound alone, which should reach 0.975"),
        ("width", "Mean width"),
    ]:
        print(f"{title}\n{means[column].unstack(sort=False).round(3)}\n")
    print(means.xs("ips", level="estimator")[["effective_sample_size", "warned"]].round(2))
    arguments.out.mkdir(parents=True, exist_ok=True)
    means.to_csv(arguments.out / "evaluation-coverage.csv", float_format="%.4g")


if __name__ == "__main__":
    main()
