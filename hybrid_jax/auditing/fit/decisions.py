"""A bandit log, fitted by a linear, a logistic or a kernel model."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from hybrid_jax.analysis.evaluation.balance import unbalanced_columns
from hybrid_jax.analysis.evaluation.estimators import evaluate
from hybrid_jax.auditing import limits
from hybrid_jax.auditing.findings import CONFIDENCE, HeldOut, Model, Range
from hybrid_jax.auditing.fit.case import Case, Cells, Doubts, Ratings, Request
from hybrid_jax.auditing.fit.models import choose_model, estimates, modelled
from hybrid_jax.auditing.phrases import count, number, sentence
from hybrid_jax.auditing.read import trim_decisions
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.checks import listing
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.logs import some_rows
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.data.log import BATCH_ENTRIES, BanditLog
from hybrid_jax.families.linear import diagnostics
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.fitted import BanditPosterior
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.live.history import no_rows
from hybrid_jax.live.learner import Learner
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.bootstrap import average
from hybrid_jax.maths.tails import has_heavy_tail

MODEL_CONTEXTS, PILOT_CONTEXTS = 500, 200
SHOWN_CONTEXTS, VALUED_ROWS = 8, 2000

DRIFT = (
    "What the arms pay changes from the first rows to the last. If the rows are in order of time, "
    "the environment has changed: audit the recent ones alone. If they are sorted by something "
    "else that was known beforehand, add it to the context."
)
HIDDEN_REASONS = (
    "One arm has different propensities in the same context, so the logger changed over time or "
    "used something else. If that also affects rewards, add it to the context: without it, only "
    "the held-out figures can be trusted."
)
ARMS_ALIKE = "The arms may all be equal, as far as the log shows. There would then be no regret."
HEAVY_TAILS = "The rewards have a heavier tail than the simulated ones, so real regret may be more."


class DecisionsCase(Case):
    episodic, default_online = False, 10_000

    log: BanditLog
    spec: LinearSpec
    posterior: BanditPosterior

    def __init__(self, log: BanditLog, request: Request) -> None:
        is_scale_free = not isinstance(request.oracle, Oracle) or request.oracle.is_scale_free
        had_intercept = log.has_intercept
        log = trim_decisions(log, is_scale_free, request.random, request.notes)
        n_arms, d = len(log.arms), log.n_features
        spec, random = LinearSpec.of(n_arms, d, log.arm_features), request.random
        self._held = np.zeros(len(log), bool)
        most = min(len(log) // 2, limits.bounded_rows(spec, spec.work))
        self._held[some_rows(len(log), most, random)] = True
        if request.oracle is None:
            self.model = choose_model(spec, log.take(~self._held), log.take(self._held), random)
        else:
            oracle = as_oracle(spec, request.oracle, f"{log.environment}, as this log needs")
            self.model = Model(oracle.traits.model, oracle, {})
        super().__init__(log, spec, request._replace(oracle=self.model.oracle))
        self._most_rows = limits.bounded_rows(spec, self.oracle.step_work(spec))

        given = d - (log.has_intercept and not had_intercept)  # the features, as the user counts
        self.actions, self.returns = log.arms, log.rewards
        self.n_unknowns = (
            spec.n_features - len(spec.effects) if log.arm_features else n_arms * given
        )
        self._rows, self._learners = np.bincount(log.actions, minlength=n_arms), self._learn(log)
        self._contexts = some_rows(len(log), MODEL_CONTEXTS, random)
        self.posterior = BanditPosterior(log, log.features(self._contexts))
        self.model_entries = 2 * len(self._contexts) * (n_arms + d)
        # The design, like the posterior, knows only a line for each arm.
        self._is_plain = self.model.name == "linear" and log.arm_features is None
        self.design_work = (PILOT_CONTEXTS + d) * spec.work if self._is_plain else np.inf
        self.description = (
            f"{count(self.size, 'row')}, {count(n_arms, 'arm')}, {count(given, 'feature')}, "
            f"{'no' if log.propensities is None else 'with'} propensities"
        )

    def steps(self) -> Iterator[Trajectory]:
        for rows in chunks(self.size, self.spec.n_features, BATCH_ENTRIES):
            yield Trajectory.pulls(
                self.log.pulled(rows), self.log.actions[rows], self.returns[rows]
            )

    def environments(self, count: int, random: np.random.Generator) -> Environment:
        if self._is_plain:
            return super().environments(count, random)
        sample = self.log.take(self._contexts)
        return modelled(self.model.name, self.log, sample, count, random)

    def cells(self) -> Cells:
        rows = self._sample(self._most_rows, "What is undecided")
        in_one_group = _ratings(*self._learners, self.log.take(rows)).at(np.s_[:, None])
        labels = pd.Index(self.log.arms, name="arm", dtype=object)
        return Cells(labels, self.log.actions, in_one_group, np.ones((len(rows), 1)))

    def examples(self) -> tuple[pd.Index, Ratings]:
        """The log's first few different contexts."""
        contexts = self.log.contexts(slice(1000))
        shown = contexts.drop_duplicates().head(SHOWN_CONTEXTS if contexts.shape[1] else 1)
        ratings = _ratings(*self._learners, self.log.take(shown.index.to_numpy()))
        if not contexts.shape[1]:
            return pd.Index(["any"], name="context"), ratings
        return pd.MultiIndex.from_frame(shown), ratings

    def hold_out(self, cautions: list[str]) -> HeldOut:
        learners, log = self._learn(self.log.take(~self._held)), self.log.take(self._held)
        log = log.take(some_rows(len(log), self._most_rows, self._random))
        lower, _, policy = _ratings(*learners, log)
        extremes = (self.returns.min(), self.returns.max())
        warned: tuple[str, ...] = ()
        if log.propensities is not None and policy[np.arange(len(log)), log.actions].any():
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                found = evaluate(log, policy, confidence=CONFIDENCE, reward_range=extremes)
            snips, warned = found.sel(estimator="snips"), tuple(found.warnings.splitlines())
            method, value = "snips", Range(*(float(snips[name]) for name in Range._fields))
        else:
            method, name = "model", self.model.name
            value = Range(*np.clip(self._modelled_value(log, policy), *extremes).tolist())
            cause = "no propensities" if log.propensities is None else "no row that matches it"
            cautions.append(
                f"With {cause}, the policy was judged by a {name} model. That is wrong if rewards "
                f"are far from {'smooth' if name == 'kernel' else name}, or if the logger knew "
                "something that the context leaves out."
            )
            warned = tuple(_tied_to_arms(log)) if log.propensities is None else ()
        logged = Range(*average(log.rewards, extremes, CONFIDENCE).within(extremes)[:3])
        lower = lower.clip(*self.possible)
        promised = float(np.vecdot(policy, np.where(policy > 0, lower, 0)).mean())
        return HeldOut(value, logged, promised, len(log), method, learners[0], doubts=warned)

    def doubts(self) -> Doubts:
        most, name = min(self._most_rows, limits.TESTED_ROWS), self.model.name
        log = self.log.take(some_rows(self.size, most, self._random))
        sample = Trajectory.pulls(log.features(), log.actions, log.rewards)
        fitted = 0 if name == "linear" else estimates(self._learners[1], log)
        fit = diagnostics.LeastSquares.of(sample.observation, log.actions, log.rewards, fitted)
        curved = [log.encoding.names[feature] for feature in fit.curved_features()]
        misfit = [_not_linear(curved, name)] * bool(curved)
        misfit += [DRIFT] * (fit.drifts() and not _is_sorted_by_reward(log))

        # The rows have just been tested, so the oracle is asked only about its state.
        bounder = self._learners[1]
        own = [*bounder.oracle.doubts(bounder.spec, bounder.state, no_rows(self.spec.n_features))]
        is_heavy = not curved and has_heavy_tail(log.rewards) and fit.has_heavy_residuals()
        cautions = [
            *map(sentence, own + [diagnostics.HEAVY_TAILS] * is_heavy),
            *self._origin_caution(),
        ]
        cautions += [HIDDEN_REASONS] * _has_hidden_reasons(log)
        of_forecast = [ARMS_ALIKE] * (self._is_plain and not self.posterior.tells_arms_apart)
        of_forecast += [HEAVY_TAILS] * is_heavy
        return Doubts(tuple(misfit), tuple(cautions), tuple(of_forecast))

    def logged_environment(self) -> tuple[DisjointBandit, Float[np.ndarray, "rows arms"]]:
        return self._environment(self._sample(limits.covered_rows(self.spec), "Concentrability"))

    def pilot(self) -> tuple[DisjointBandit, Float[np.ndarray, "rows arms"]]:
        model, behavior = self._environment(some_rows(self.size, PILOT_CONTEXTS, self._random))
        return model, self._rows * behavior / np.maximum(behavior.sum(axis=0), 1e-300)

    def by_cell(self, table: Float[np.ndarray, "rows arms"]) -> Float[np.ndarray, " arms"]:
        return table.sum(axis=0)

    def _origin_caution(self) -> Iterator[str]:
        # Past this, a fixed ridge's pull towards 0 outweighs the standard error of an arm's mean.
        mean, spread = self.returns.mean(), self.returns.std()
        far = spread * np.sqrt(max(self.size / len(self.actions), limits.FEWEST_EPISODES))
        if self.oracle.traits.ridge and abs(mean) > far > 0:
            yield (
                f"Rewards average {number(mean)} and vary by only {number(spread)}. This oracle's "
                "ridge pulls its estimates towards 0, which blurs them: subtract the average first."
            )

    def _learn(self, log: BanditLog) -> tuple[Learner, Learner]:
        """The learner that recommends, and the one that gives bounds."""
        learner = Learner.from_log(log, self.oracle)
        return learner, learner if self.has_bounds else Learner.from_log(log)

    def _environment(self, rows: Int[np.ndarray, " rows"]) -> tuple[DisjointBandit, np.ndarray]:
        features, fitted = self.log.features(rows), self.posterior.central()
        model = DisjointBandit(features, fitted.arm_parameters, fitted.noise)
        return model, smoothed_behavior(features, self.log.actions[rows], self._rows / self.size)

    def _modelled_value(self, log: BanditLog, policy: Float[np.ndarray, "rows arms"]) -> Range:
        if not self._is_plain:
            rows = some_rows(len(log), VALUED_ROWS, self._random)
            means = modelled(
                self.model.name, log, log.take(rows), limits.FEWEST_DRAWS, self._random
            )
            values = np.vecdot(means.possible, policy[rows])
            errors = self._random.normal(
                0, values.mean(axis=0).std() / len(rows) ** 0.5, len(values)
            )
            return Range.of_draws(values.mean(axis=1) + errors, CONFIDENCE)
        posterior, features = BanditPosterior(log, log.features(slice(1))), log.features()
        # A policy's value depends on the contexts only through each arm's mean features.
        usage = policy.T @ features / len(log)
        draws = np.array(
            [
                (usage * posterior.draw(self._random).arm_parameters).sum()
                for _ in range(limits.n_draws(self.spec.work * self.spec.n_features))
            ]
        )
        # The held-out contexts are themselves a sample.
        means = np.vecdot(policy @ posterior.central().arm_parameters, features)
        draws += self._random.normal(0, means.std() / np.sqrt(len(log)), len(draws))
        return Range.of_draws(draws, CONFIDENCE)

    def _sample(self, most: int, subject: str) -> Int[np.ndarray, " rows"]:
        if self.size > most:
            self._notes.append(f"{subject} was worked out on a random {most:,} rows.")
        return some_rows(self.size, most, self._random)


def smoothed_behavior(
    features: Float[np.ndarray, "rows d"],
    actions: Int[np.ndarray, " rows"],
    shares: Float[np.ndarray, " arms"],
) -> Float[np.ndarray, "rows arms"]:
    """Each row's own arm, shrunk towards the arms' overall shares as James and Stein would.

    The shrinkage is the part of the link between contexts and arms that noise explains. Without
    it, one rare category that an arm happened to miss would make C infinite.
    """
    chosen = np.eye(len(shares))[actions]
    centred, logged = features - features.mean(axis=0), chosen.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(centred, chosen)
    link = ((centred @ slopes) ** 2).sum(axis=0)[logged > 0] @ (1 / logged[logged > 0])
    from_noise = rank * (np.count_nonzero(logged) - 1)
    shrinkage = from_noise / link if link > from_noise > 0 else 1.0
    return (1 - shrinkage) * chosen + shrinkage * shares


def _ratings(learner: Learner, bounder: Learner, log: BanditLog) -> Ratings:
    ratings = np.empty((len(Ratings._fields), len(log), len(log.arms)))
    for rows in chunks(len(log), bounder.agent.row_entries):
        contexts = log.offers(rows)
        bounds = bounder.agent.bounds(contexts)
        ratings[:, rows] = bounds.lower, bounds.upper, learner.agent.recommend(contexts).shares()
    return Ratings(*ratings)


def _not_linear(features: list[str], model: str) -> str:
    fault = "Rewards are not linear" if model == "linear" else f"The {model} model misses a pattern"
    return (
        f"{fault} in {listing(features, 5)}, so the learner's bounds are too narrow "
        "and the forecast is too hopeful. Cut a curved column into ranges and read them as "
        "categories, or add the product of columns that act together."
    )


def _tied_to_arms(log: BanditLog) -> Iterator[str]:
    if determined := unbalanced_columns(log.take(slice(limits.TESTED_ROWS)))[0]:
        yield (
            f"the logged arm all but determines {listing(determined, 5)}, so the log cannot show "
            "what another arm would have paid. If the arm sets it, leave it out of the context"
        )


def _is_sorted_by_reward(log: BanditLog) -> bool:
    """Within each arm, as rows are that were made from counts. Their order then tells no time."""
    changes = pd.Series(log.rewards).groupby(log.actions).diff()
    return not ((changes > 0).any() and (changes < 0).any())


def _has_hidden_reasons(log: BanditLog) -> bool:
    """Whether rows alike in context and arm differ in propensity, by more than rounding."""
    if log.propensities is None:
        return False
    alike = pd.Series(log.propensities).groupby([log.actions, *log.numbers.T, *log.codes.T])
    return bool((alike.max() > 1.25 * alike.min()).any())
