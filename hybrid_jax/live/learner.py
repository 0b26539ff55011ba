"""Algorithm 1 for a live contextual bandit."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import xarray as xr
from jaxtyping import Shaped

from hybrid_jax.core import checks
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.posterior import PosteriorSampling
from hybrid_jax.core.spec import LinearSpec
from hybrid_jax.data.encoding import MAX_FEATURES, Encoding
from hybrid_jax.data.labels import Label
from hybrid_jax.data.log import BanditLog, EpisodicLog
from hybrid_jax.families.linear import thompson
from hybrid_jax.families.linear.agent import Fits
from hybrid_jax.families.linear.linucb import LinUCB
from hybrid_jax.live import storage
from hybrid_jax.live.inputs import chunks, encoded, feature_rows, one_each, real_numbers
from hybrid_jax.live.tabular import TabularLearner
from hybrid_jax.live.vocabulary import Catalogue
from hybrid_jax.maths import choice as choices


class Learner:
    """A linear bandit that starts from a log, or from nothing, and keeps learning.

    Args:
        arms: The arms' labels, strings or integers. A number n stands for 0 to n − 1.
        n_features: The length of a context, which is taken as it is: no intercept, no scaling.
        oracle: A `LinUCB` or a `PosteriorSampling`. By default `LinUCB()`.
        seed: For ties and posterior draws.
        shared: Whether all arms share one parameter. Contexts are then [rows, arms, n_features].
            Otherwise each arm has its own, and contexts are [rows, n_features].

    >>> learner = Learner(arms=["a", "b"], n_features=1, oracle=LinUCB(beta=1.0))
    >>> learner.update([[1.0], [1.0]], ["a", "b"], [0.0, 1.0])
    >>> learner.act([[1.0], [-1.0]]).tolist()
    ['b', 'a']
    """

    def __init__(
        self,
        arms: int | Iterable[Label],
        n_features: int,
        oracle: LinUCB | PosteriorSampling | None = None,
        *,
        seed: int = 0,
        shared: bool = False,
    ) -> None:
        oracle = LinUCB() if oracle is None else oracle
        if type(oracle) not in (LinUCB, PosteriorSampling):
            raise TypeError(
                f"oracle must be a LinUCB(...) or PosteriorSampling(...), not {oracle!r}"
            )
        self._oracle, self._arms = oracle, Catalogue("arms", arms)
        self._encoding: Encoding | None = None
        self._rng = np.random.Generator(np.random.PCG64(checks.integer("seed", seed)))
        n_features = checks.integer("n_features", n_features, 1, MAX_FEATURES)
        spec = LinearSpec(len(self._arms), n_features, not checks.flag("shared", shared))
        self._samples = isinstance(oracle, PosteriorSampling)
        if isinstance(oracle, PosteriorSampling):
            oracle = LinUCB(ridge=oracle.ridge, confidence=oracle.confidence)
        self._fits = Fits(spec, oracle)

    @classmethod
    def from_log(
        cls, log: BanditLog | EpisodicLog, oracle: Any = None, *, seed: int = 0, **options: Any
    ) -> Any:
        """A disjoint learner with the log as offline data. It keeps the log's encoding, so it
        takes contexts as the table held them: a data frame, a dict or a list of dicts.

        An episodic log gives a `TabularLearner`, and `options` go to its `from_log`.
        """
        if isinstance(log, EpisodicLog):
            return TabularLearner.from_log(log, oracle, seed=seed, **options)
        if not isinstance(log, BanditLog):
            raise TypeError(f"log must come from hj.read_log, and not be a {type(log).__name__}")
        if options:
            raise TypeError(f"from_log takes no {min(options)}= for a bandit log")
        learner = cls(log.arms, log.encoding.n_features, oracle, seed=seed)
        learner._encoding = log.encoding
        learner.update(log, offline=True)
        return learner

    @property
    def arms(self) -> tuple[Label, ...]:
        return self._arms.labels

    @property
    def oracle(self) -> LinUCB | PosteriorSampling:
        return self._oracle

    @property
    def n_rows(self) -> int:
        """How many rows have been learned from, the log's included."""
        return int(self._fits.pooled.rows)

    def act(
        self,
        contexts: Any,
        available: Any = None,
        *,
        epsilon: float = 0.0,
        return_probability: bool = False,
    ) -> Any:
        """An arm for each row: the highest upper bound, or the best under a posterior draw.

        Args:
            contexts: Rows of features, or raw rows if the learner came from a log.
            available: The eligible arms, for all rows or for each: labels, or a boolean mask.
            epsilon: The probability of choosing evenly among the available arms instead.
            return_probability: Also return each choice's probability, to log as its propensity.
        """
        epsilon = checks.number("epsilon", epsilon, 0, 1)
        features = self._features(contexts)
        mask = self._arms.mask(available, len(features))
        picks, probability = np.empty(len(features), np.intp), np.empty(len(features))
        with choices.rewound_on_error(self._rng):
            for rows in self._chunks(features):
                part, allowed = features[rows], None if mask is None else mask[rows]
                if self._samples:
                    scores = thompson.sample(self._fits, part, self._rng, 1)[0]
                else:
                    scores = self._fits.interval(part).upper
                picks[rows] = choices.choose(scores, allowed, self._rng, epsilon)
                if return_probability:
                    probability[rows] = self._probability(
                        part, allowed, epsilon, scores, picks[rows]
                    )
        arms = self._arms.array[picks]
        return (arms, probability) if return_probability else arms

    def recommend(self, contexts: Any, available: Any = None) -> Shaped[np.ndarray, " rows"]:
        """The arm with the highest lower bound for each row. It changes nothing in the learner."""
        features, rng = self._features(contexts), choices.aside(self._rng)
        mask, picks = self._arms.mask(available, len(features)), np.empty(len(features), np.intp)
        for rows in self._chunks(features):
            lower = self._fits.interval(features[rows]).lower
            picks[rows] = choices.choose(lower, None if mask is None else mask[rows], rng)
        return self._arms.array[picks]

    def bounds(self, contexts: Any) -> xr.Dataset:
        """The `estimate` of each mean reward, with its `lower` and `upper`, over (row, arm)."""
        features, names = self._features(contexts), ("estimate", "lower", "upper")
        table = np.empty((len(names), len(features), len(self._arms)))
        for rows in self._chunks(features):
            table[:, rows] = choices.finite(np.array(self._fits.interval(features[rows])[:3]))
        variables = {name: (("row", "arm"), part) for name, part in zip(names, table, strict=True)}
        return xr.Dataset(variables, {"row": range(len(features)), "arm": self._arms.array.copy()})

    def update(
        self, contexts: Any, arms: Any = None, rewards: Any = None, *, offline: bool = False
    ) -> None:
        """Learn from rows, in any number and at any delay. A refused batch changes nothing.

        Args:
            contexts: As for `act`. With shared features, the pulled arm's [rows, n_features] will
                do. A `BanditLog` brings its own arms and rewards.
            arms: The label of the arm that was pulled in each row.
            rewards: What each pull paid.
            offline: Whether the rows belong to the log, which `max_bias` does not fully trust.
        """
        if isinstance(contexts, BanditLog) and arms is None and rewards is None:
            pulled = self._arms.positions("the log", contexts.arms)[contexts.actions]
            rewards = contexts.rewards
        elif arms is None or rewards is None:
            raise TypeError("update needs contexts, arms and rewards, or else a BanditLog alone")
        else:
            pulled = self._arms.positions("arms", arms)
        features = self._features(contexts, pulled)
        one_each("arms", pulled, len(features))
        rewards = one_each("rewards", real_numbers("rewards", rewards), len(features))
        if len(rewards):
            self._fits.learn(features, pulled, rewards, checks.flag("offline", offline))

    def add_arms(self, arms: Label | Iterable[Label]) -> None:
        """Add one label, or several, after the others. A new disjoint arm starts with no data."""
        extended = self._arms.extended(arms)
        self._fits, self._arms = self._fits.resized(len(extended)), extended

    def save(self, path: StrPath) -> None:
        """Write one file, atomically, from which `load` continues exactly."""
        storage.save(path, "bandit", self)

    @classmethod
    def load(cls, path: StrPath) -> Any:
        """Read a saved `Learner` or `TabularLearner`."""
        return storage.load(path, {"bandit": cls._from_settings, "tabular": TabularLearner})

    def __repr__(self) -> str:
        spec = self._fits.spec
        return (
            f"Learner({spec.n_arms:,} arms; {spec.n_features:,} features, "
            f"{'disjoint' if spec.disjoint else 'shared'}; {self.n_rows:,} rows; {self._oracle!r})"
        )

    def _features(self, contexts: Any, pulled: np.ndarray | None = None) -> Any:
        """Rows of features that can be sliced. Given `pulled`, of those arms alone."""
        spec = self._fits.spec
        if self._encoding is not None:
            return encoded(self._encoding, contexts)
        if isinstance(contexts, BanditLog):
            if contexts.encoding.categories:
                raise ValueError("contexts has categories, which need a learner made by from_log")
            contexts = contexts.numbers
        if spec.disjoint:
            return feature_rows(contexts, n_features=spec.n_features)
        contexts = real_numbers("contexts", contexts)
        if (
            pulled is not None
            and contexts.ndim < 3
            and contexts.size == len(pulled) * spec.n_features
        ):
            return feature_rows(contexts, n_features=spec.n_features)
        features = feature_rows(contexts, arms=spec.n_arms, n_features=spec.n_features)
        if pulled is None:
            return features
        return choices.at(features, one_each("arms", pulled, len(features)))

    def _chunks(self, features: Any) -> Iterable[slice]:
        return chunks(len(features), len(self._arms) * self._fits.spec.n_features)

    def _probability(
        self,
        features: np.ndarray,
        available: choices.Mask,
        epsilon: float,
        scores: np.ndarray,
        picks: np.ndarray,
    ) -> np.ndarray:
        shares = choices.best_shares(scores, available)
        if self._samples:
            shares[np.arange(len(picks)), picks] = thompson.win_probability(
                self._fits, features, available, picks, scores, self._rng
            )
        return choices.at(choices.with_epsilon(shares, available, epsilon), picks)

    def _settings(self) -> dict[str, Any]:
        return {
            "arms": self.arms,
            "n_features": self._fits.spec.n_features,
            "shared": not self._fits.spec.disjoint,
            "encoding": None if self._encoding is None else self._encoding.to_dict(),
        }

    @classmethod
    def _from_settings(cls, encoding: Any, **settings: Any) -> Self:
        learner = cls(**settings)
        learner._encoding = None if encoding is None else Encoding.from_dict(encoding)
        return learner

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._fits.arrays()
