"""A bandit log, fitted by the model that a learner would choose for it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from hybrid_jax.analysis.evaluation.balance import InvalidLogError, check_logger, determined_columns
from hybrid_jax.analysis.evaluation.estimators import check_log, off_policy_estimates
from hybrid_jax.auditing import limits
from hybrid_jax.auditing.findings import CONFIDENCE, ChosenModel, HeldOut, Range
from hybrid_jax.auditing.fit import models
from hybrid_jax.auditing.fit.case import AuditSettings, Case, Diagnosis, RatedActions, Tally
from hybrid_jax.auditing.fit.diagnosis import diagnose
from hybrid_jax.auditing.fit.groups import groups
from hybrid_jax.auditing.fit.simulated_bandits import Bandits
from hybrid_jax.auditing.phrases import count
from hybrid_jax.auditing.read import recent_rows
from hybrid_jax.choosing.bandits import choose_model
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog, with_intercept
from hybrid_jax.data.log import some_rows
from hybrid_jax.families.linear.environments.disjoint import DisjointBandit
from hybrid_jax.families.linear.posterior import BanditPosterior
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.live.learner import Learner
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.choice import among, at
from hybrid_jax.support.checks import listing
from hybrid_jax.support.warn import collected, warn

MODEL_CONTEXTS, PILOT_CONTEXTS = 500, 200
ARMS_ALIKE = "The arms may all be equal, as far as the log shows. There would then be no regret."


class DecisionsCase(Case):
    """Its log is the recent rows, in the random order that their contents decide."""

    episodic, default_online = False, 10_000

    log: BanditLog
    spec: LinearSpec

    def __init__(self, whole: BanditLog, request: AuditSettings) -> None:
        spec = LinearSpec.of_log(whole)
        limits.check_width(spec)
        rows, self._choice = recent_rows(whole, spec, request.notes), choose_model(whole)
        log, self._is_chosen = whole.take(rows), request.oracle is None
        self._chosen: Any = self._choice.oracle
        super().__init__(log, spec, request, self._chosen)
        self.model = ChosenModel(self.oracle.traits.model, self.oracle, {})
        if self._is_chosen:
            self.model = ChosenModel(self._choice.name, self.oracle, self._choice.errors)
        elif (kept := len(self._choice.rows)) < len(whole):
            warn(f"with an oracle of your own, give the learner only those {kept:,} latest rows")
        self._ages = np.argsort(row_order.in_time(whole))[rows]
        work = max(each.step_work(spec) for each in (self.oracle, self._chosen))
        self._most_rows = limits.bounded_rows(spec, work)
        is_light = self._is_chosen and self._choice.name == "kernel"
        self._plan = limits.bandit_plan(
            spec,
            self.model.name,
            self.oracle.traits.samples,
            None if is_light else self.oracle.step_work(spec),
        )

        n_arms, d = len(log.arms), log.n_features
        self.actions, self.returns = log.arms, log.rewards
        self.n_unknowns = spec.n_features - len(spec.effects) if log.arm_features else n_arms * d
        self._rows = np.bincount(log.actions, minlength=n_arms)
        self._learners = self._learn(np.ones(self.size, bool))
        self.description = (
            f"{count(self.size, 'row')}, {count(n_arms, 'arm')}, {count(d, 'feature')}, "
            f"{'no' if log.propensities is None else 'with'} propensities"
        )
        # The posterior, concentrability and design know only a line for each arm.
        is_small = limits.has_posterior(spec)
        self._is_plain = self._choice.name == "linear" and spec.disjoint and is_small
        causes = {
            "a kernel model": self._choice.name == "kernel",
            "arms with features": not spec.disjoint,
            "arms that are not always on offer": log.menus is not None,
            "so many arms and features": not is_small,
        }
        self.no_theory = next((cause for cause, holds in causes.items() if holds), None)
        self.design_work = (PILOT_CONTEXTS + d) * spec.work if self._is_plain else np.inf

    def cells(self) -> Tally:
        in_one_group, places = self._rated[1].at(np.s_[:, None]), np.arange(len(self.actions))
        labels = pd.Index(self.log.arms, name="arm", dtype=object)
        weights = np.ones((len(in_one_group.lower), 1))
        return Tally(labels, self.log.actions, places, in_one_group, weights)

    def groups(self) -> tuple[pd.Index, RatedActions]:
        log, ratings = self._rated
        index, members = groups(log, ratings.recommended)
        return index, ratings.averaged(members)

    def hold_out(self, cautions: list[str]) -> HeldOut:
        # Counting along the rewards keeps the halves the same even if a context is rounded.
        is_held, order = np.zeros(self.size, bool), np.argsort(self.returns, kind="stable")
        most = min(self.size // 2, self._most_rows)
        is_held[order[some_rows(self.size, most, self._random)]] = True
        with collected():  # the learner of the whole log has said it all
            learners, log = self._learn(~is_held), self.log.take(is_held)
        lower, _, policy = _ratings(*learners, log)
        value, warned, refusal = None, list[str](), None
        if log.propensities is not None:
            try:
                value, warned = self._weighted_value(log, policy)
            except InvalidLogError as error:
                refusal = str(error)
        else:
            cautions.append(
                f"With no propensities, the policy was judged by a {self._choice.name} model. That "
                "is wrong if the logger knew something that the context leaves out."
            )
            warned += models.extrapolations(self._rated[0], self._rated[1].recommended)
        if determined := determined_columns(self.log):
            warned.append(
                f"the logged arm determines {listing(determined, 5)}, so the log cannot show what "
                "another arm would have earned. If the arm sets it, leave it out of the context"
            )
        method = "model" if value is None else "snips"
        value = value or models.modelled_value(self._chosen.model, log, policy)
        promised = np.vecdot(policy, np.where(policy > 0, lower.clip(*self.possible), 0)).mean()
        return HeldOut(
            self._within_extremes(value),
            self._mean_return(log.rewards),
            float(promised),
            len(log),
            method,
            learners[0],
            warnings=tuple(warned),
            refusal=refusal,
        )

    def diagnosis(self) -> Diagnosis:
        log = self.log.take(slice(min(self._most_rows, limits.TESTED_ROWS)))
        found = diagnose(log, self._learners[1], self.model.name, self._choice.drifts)
        alike = self._is_plain and not self._posterior.tells_arms_apart
        return found._replace(of_forecast=(ARMS_ALIKE,) * alike + found.of_forecast)

    def seconds(self) -> tuple[float, float]:
        return self._plan.fixed, self._plan.each

    def regrets(
        self, trials: int, checkpoints: Int[np.ndarray, " k"], random: np.random.Generator, _: Any
    ) -> Float[np.ndarray, "starts trials k"]:
        sample = self.log.take(slice(min(MODEL_CONTEXTS, self._most_rows)))
        model, oracle = self._light(self._chosen).model, self._light(self.oracle)
        fit = models.fitted(model, self.log)
        if self._is_plain:
            means = [self._posterior.draw(random).means for _ in range(trials)]
        else:
            given = self.spec, fit.state, sample.offers(slice(None)), random
            means = [model.possible_means(*given) for _ in range(trials)]
        if oracle is not self.oracle:
            self._notes.append(
                f"To save time, the forecast's kernel has {model.landmarks} landmarks."
            )
        tested = self.log.take(slice(min(self._most_rows, 10 * MODEL_CONTEXTS)))
        noise = float(np.std(tested.rewards - models.estimates(fit, tested)))
        spread = None if self.possible == (0, 1) else noise
        bandits = Bandits(sample, np.clip(means, *self.possible), spread, self._plan.batches)
        logs = self.log.take(slice(0)), self._ordered(np.ones(self.size, bool))
        return bandits.regrets([models.fitted(oracle, log) for log in logs], checkpoints, random)

    def logged_environment(self) -> tuple[DisjointBandit, Float[np.ndarray, "rows arms"]]:
        return self._environment(self._sample(limits.covered_rows(self.spec), "Concentrability"))

    def pilot(self) -> tuple[DisjointBandit, Float[np.ndarray, "rows arms"]]:
        model, behavior = self._environment(slice(PILOT_CONTEXTS))
        return model, self._rows * behavior / np.maximum(behavior.sum(axis=0), 1e-300)

    def by_cell(self, table: Float[np.ndarray, "rows arms"]) -> Float[np.ndarray, " arms"]:
        return table.sum(axis=0)

    @cached_property
    def _rated(self) -> tuple[BanditLog, RatedActions]:
        log = self.log.take(self._sample(self._most_rows, "What is undecided"))
        return log, _ratings(*self._learners, log)

    @cached_property
    def _posterior(self) -> BanditPosterior:
        log = with_intercept(self.log)
        return BanditPosterior(log, log.features(slice(min(MODEL_CONTEXTS, self._most_rows))))

    def _light(self, oracle: Any) -> Any:
        """The chosen kernel is too slow to learn from nothing many times over."""
        if oracle is not self._chosen or self._choice.name != "kernel":
            return oracle
        return oracle.replace(model=oracle.model.replace(landmarks=self._plan.landmarks))

    def _ordered(self, kept: Bool[np.ndarray, " rows"]) -> BanditLog:
        """As `Learner.from_log` has them: shuffled for the chosen model, and else by time."""
        rows = np.flatnonzero(kept)
        log = self.log.take(rows if self._is_chosen else rows[np.argsort(self._ages[rows])])
        return replace(log, times=None)

    def _learn(self, kept: Bool[np.ndarray, " rows"]) -> tuple[Learner, Learner]:
        """The learner that recommends, and the one that gives bounds."""
        learner = Learner.from_log(log := self._ordered(kept), self.oracle, seed=self._seed)
        return learner, learner if self.has_bounds else Learner.from_log(log, self._chosen)

    def _weighted_value(
        self, log: BanditLog, policy: models.Policy
    ) -> tuple[Range | None, list[str]]:
        check_log(log)
        check_logger(self.log)
        if np.count_nonzero(at(policy, log.actions)) < limits.FEWEST_SHOWN:
            return None, [f"fewer than {limits.FEWEST_SHOWN} rows match it, so a model was used"]
        found = off_policy_estimates(
            log, policy.__getitem__, CONFIDENCE, None, self._random, seen=self._extremes
        )
        warnings = found.warnings + found.of_uncovered * (found.uncovered > limits.MOST_UNCOVERED)
        return Range(*found.estimates["snips"][:3]), warnings

    def _environment(self, rows: slice) -> tuple[DisjointBandit, np.ndarray]:
        features, fitted = with_intercept(self.log).features(rows), self._posterior.central()
        model = DisjointBandit(features, fitted.arm_parameters, fitted.noise)
        return model, smoothed_behavior(features, self.log.actions[rows], self._rows / self.size)

    def _sample(self, most: int, subject: str) -> slice:
        if self.size > most:
            self._notes.append(f"{subject} was worked out on a random {most:,} rows.")
        return slice(most)


def smoothed_behavior(
    features: Float[np.ndarray, "rows d"],
    actions: Int[np.ndarray, " rows"],
    fractions: Float[np.ndarray, " arms"],
) -> Float[np.ndarray, "rows arms"]:
    """Each row's own arm, shrunk towards the arms' overall fractions as James and Stein would.

    The shrinkage is the part of the link between contexts and arms that noise explains. Without
    it, one rare category that an arm happened to miss would make C infinite.
    """
    chosen = 1.0 * (actions[:, None] == np.arange(len(fractions)))
    centred, logged = features - features.mean(axis=0), chosen.mean(axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(centred, chosen)
    link = ((centred @ slopes) ** 2).sum(axis=0)[logged > 0] @ (1 / logged[logged > 0])
    from_noise = rank * (np.count_nonzero(logged) - 1)
    shrinkage = from_noise / link if link > from_noise > 0 else 1.0
    return (1 - shrinkage) * chosen + shrinkage * fractions


def _ratings(learner: Learner, bounder: Learner, log: BanditLog) -> RatedActions:
    """An arm that was not on offer has bounds of −∞."""
    ratings = np.empty((len(RatedActions._fields), len(log), len(log.arms)))
    for rows in chunks(len(log), bounder.agent.row_entries):
        contexts, offered = log.offers(rows), log.offered(rows)
        bounds = bounder.agent.bounds(contexts)
        ratings[:2, rows] = among(np.array([bounds.lower, bounds.upper]), offered)
        ratings[2, rows] = learner.agent.recommend(contexts).probabilities(offered)
    return RatedActions(*ratings)
