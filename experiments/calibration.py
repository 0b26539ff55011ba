"""How often each 95% interval of the library holds the truth, and how wide it is.

    python experiments/calibration.py --out results

Each environment has 50 contexts, so every true value is a finite sum. A miss is silent if the call
that gave the interval raised no warning.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import hybrid_jax as hj

Random = np.random.Generator
CONTEXTS = np.linspace(-1, 1, 50)[:, None]
KERNEL_EVERY = 8  # it is slow to fit, so it and the default meet one log in so many
#: An interval's name, its two ends, the truth, and whether it came with a warning.
Interval = tuple[str, np.ndarray, np.ndarray, np.ndarray, bool]


def normal(means: np.ndarray, random: Random) -> np.ndarray:
    return random.normal(means)


def clicks(means: np.ndarray, random: Random) -> np.ndarray:
    return random.binomial(1, means)


def purchases(means: np.ndarray, random: Random) -> np.ndarray:
    """One visitor in ten buys, for a log-normal amount."""
    amounts = random.lognormal(-0.5, 1, len(means))
    return 10 * means * amounts * random.binomial(1, 0.1, len(means))


def pareto(means: np.ndarray, random: Random) -> np.ndarray:
    """A tail of index 1.5, which has a mean and no variance."""
    return means * random.pareto(1.5, len(means)) / 2


def lines(arms: np.ndarray) -> np.ndarray:
    return 0.5 + 0.2 * np.sin(arms) + 0.25 * np.cos(2 * arms) * CONTEXTS


def waves(arms: np.ndarray) -> np.ndarray:
    return (1 + np.sin(3 * CONTEXTS + arms)) / 2


def equal(arms: np.ndarray) -> np.ndarray:
    return np.ones((len(CONTEXTS), len(arms)))


@dataclass(frozen=True)
class Environment:
    """A logger that prefers poor arms by `tilt`, and a policy that mostly takes the best.

    Attributes:
        scale: Times `quality`, it gives the mean rewards.
        rare: The logger's probability of the best arm in the first tenth of the contexts, if not
            usual.
    """

    pay: Callable[[np.ndarray, Random], np.ndarray]
    n_rows: int = 2000
    n_arms: int = 5
    quality: Callable[[np.ndarray], np.ndarray] = lines
    scale: float = 1.0
    tilt: float = 1.0
    rare: float | None = None

    @property
    def means(self) -> np.ndarray:
        return self.scale * self.quality(np.arange(self.n_arms))

    @property
    def best(self) -> np.ndarray:
        return np.eye(self.n_arms, dtype=bool)[self.means.argmax(axis=1)]

    def log(self, seed: int) -> tuple[hj.BanditLog, np.ndarray]:
        """A fresh log, and the context of each of its rows."""
        logger = special.softmax(-self.tilt * self.means / self.scale, axis=1)
        if self.rare is not None:
            logger[:5] = np.where(self.best[:5], self.rare, (1 - self.rare) / (self.n_arms - 1))
        random = np.random.default_rng(seed)
        seen = random.integers(len(CONTEXTS), size=self.n_rows)
        arms = random.multinomial(1, logger[seen]).argmax(axis=1)
        rewards, propensities = self.pay(self.means[seen, arms], random), logger[seen, arms]
        log = hj.BanditLog.from_arrays(
            CONTEXTS[seen], arms, rewards, propensities, arms=range(self.n_arms), standardize=True
        )
        return log, seen

    def evaluated(self, seed: int) -> Iterator[Interval]:
        """The estimators of `evaluate`, and the textbook's IPS ± 1.96 standard errors."""
        (log, seen), policy = self.log(seed), 0.8 * self.best + 0.2 / self.n_arms
        truth = (policy * self.means).sum(axis=1).mean()
        result = hj.evaluate(log, policy[seen], seed=seed)
        for name, row in result.to_dataframe().iterrows():
            yield name, row["lower"], row["upper"], truth, bool(result.attrs["warnings"])
        terms = policy[seen, log.actions] / log.propensities * log.rewards
        margin = 1.96 * terms.std(ddof=1) / np.sqrt(self.n_rows)
        yield "textbook ips", terms.mean() - margin, terms.mean() + margin, truth, False

    def learned(self, seed: int) -> Iterator[Interval]:
        """A learner's bounds on every arm, and on the arm that it then recommends."""
        oracles: dict[str, hj.Oracle | None] = {"LinUCB": hj.LinUCB()}
        if seed % KERNEL_EVERY == 0:
            oracles["default"] = None
            oracles["KernelUCB"] = hj.KernelUCB(landmarks=50)  # there are only 50 contexts
        if self.pay is clicks:
            oracles["LogisticUCB"] = hj.LogisticUCB()
            oracles["anytime"] = hj.LinUCB(anytime=True, reward_range=(0, 1))
        for name, oracle in oracles.items():
            learner = hj.Learner.from_log(self.log(seed)[0], oracle, seed=seed)
            found = learner.bounds(CONTEXTS)
            parts = found["lower"].values, found["upper"].values, self.means
            yield name, *parts, "doubts" in found.attrs
            chosen = np.arange(len(CONTEXTS)), learner.recommend(CONTEXTS)
            yield f"{name}, chosen arm", *(x[chosen] for x in parts), "doubts" in found.attrs

    def audited(self, seed: int) -> Iterator[Interval]:
        """The held-out value of the policy that an audit recommends."""
        report = hj.audit(self.log(seed)[0], n_online=0, seed=seed, quiet=True)
        chosen = report.held_out.learner.recommend(CONTEXTS)
        truth = self.means[np.arange(len(CONTEXTS)), chosen].mean()
        yield "audit", *report.held_out.policy[1:], truth, bool(report.cautions or report.too_thin)


WORLDS = {
    "normal rewards": Environment(normal),
    "100 rows": Environment(normal, 100),
    "clicks": Environment(clicks, scale=0.5),
    "rare clicks": Environment(clicks, 10_000, n_arms=34, scale=0.005, tilt=3),
    "purchases": Environment(purchases),
    "no variance": Environment(pareto),
    "uneven weights": Environment(normal, tilt=12),
    "propensity 0.005": Environment(clicks, rare=0.005),
    "propensity 0.002": Environment(clicks, rare=0.002),
    "propensity 0": Environment(clicks, rare=0),
    "100 arms": Environment(normal, n_arms=100),
    "20 equal arms": Environment(normal, n_arms=20, quality=equal),
    "34 equal rare clicks": Environment(clicks, 10_000, n_arms=34, quality=equal, scale=0.005),
    "wrong model": Environment(normal, quality=waves, scale=2),
}
#: How many logs each kind of interval is tried on.
LOGS = {"evaluated": 100, "learned": 200, "audited": 20}


def score(intervals: Callable[[int], Iterator[Interval]], n_logs: int) -> pd.DataFrame:
    """For each interval, means over so many logs."""
    rows = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are counted
        for seed in range(n_logs):
            for name, lower, upper, truth, warned in intervals(seed):
                holds = np.mean((lower <= truth + 1e-12) & (truth - 1e-12 <= upper))
                silent = (1 - holds) * (not warned)
                rows.append((name, holds, warned, silent, np.mean(upper - lower)))
    table = pd.DataFrame(rows, columns=["interval", "holds", "warned", "silent miss", "width"])
    return table.groupby("interval", sort=False).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--quick", action="store_true", help="two logs of three environments")
    parser.add_argument("--only", action="append", choices=LOGS, help="by default, all")
    arguments = parser.parse_args()
    counts = {kind: LOGS[kind] for kind in arguments.only or LOGS}
    environments = dict(list(WORLDS.items())[:3]) if arguments.quick else WORLDS
    scores = {
        name: pd.concat(
            score(getattr(environment, kind), 2 if arguments.quick else n)
            for kind, n in counts.items()
        )
        for name, environment in environments.items()
    }
    table = pd.concat(scores, names=["environment"])
    print(table.to_string(float_format="{:.3g}".format))
    arguments.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(arguments.out / "calibration.csv", float_format="%.4g")


if __name__ == "__main__":
    main()
