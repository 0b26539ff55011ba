"""Learners that go on learning, compared on a log by rejection sampling (Li et al., 2011)."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from hybrid_jax.agents.compiled_agent import make_agent
from hybrid_jax.analysis.evaluation import balance, reliability
from hybrid_jax.analysis.evaluation.estimators import check_log, reward_limits
from hybrid_jax.analysis.evaluation.partitions import FEW_ROWS, menu_sizes, propensities_of
from hybrid_jax.analysis.evaluation.weighing import PerRow, pulls
from hybrid_jax.core.agent import Agent
from hybrid_jax.core.calls import as_oracle
from hybrid_jax.core.components import by_label
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data import row_order
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import chunks
from hybrid_jax.maths.bootstrap import Limits, average
from hybrid_jax.support import checks
from hybrid_jax.support.warn import warn

# No arm's rows are thinned to match those of one that had under this fraction of a uniform
# probability.
LEAST_PROBABILITY = 0.1


def replay(
    log: BanditLog,
    oracles: Oracle | list[Oracle] | Mapping[str, Oracle] | None = None,
    *,
    n_offline: int = 0,
    confidence: float = 0.95,
    seed: int = 0,
    reward_range: Limits | None = None,
) -> xr.Dataset:
    """What learners would have earned online, had they met a log's contexts in order of time.

    Each one picks among the arms on offer in every row. Where it picks the logged arm, the row
    counts and it learns the reward. Rows are thinned by their propensities, so that every arm is as
    likely to count. The rows that count are then those of a real online run of that length.

    Args:
        log: A log of decisions. Without propensities, its arms must have been drawn evenly.
        oracles: One, a list, or a dict by name. By default `LinUCB()`.
        n_offline: So many of the earliest rows are each learner's log, and are not scored.
        confidence: Of the two-sided intervals.
        seed: For the thinning, which all learners share, and for their ties and draws.
        reward_range: As for `evaluate`.

    Returns:
        Over `oracle`: the mean reward as `value`, with its `lower` and `upper`, and the `rows`
        that counted. Over (oracle, against): the paired `difference`, with its `difference_lower`
        and `difference_upper`. Each limit that the log puts on them is a `DataWarning`.

    >>> import hybrid_jax as hj
    >>> arms = np.random.default_rng(0).integers(2, size=2000)
    >>> log = BanditLog.from_arrays(None, arms, arms, np.full(2000, 0.5))
    >>> replay(log, {"ucb": hj.LinUCB()})["value"].sel(oracle="ucb").item() > 0.95
    True
    """
    check_log(log)
    n_offline = checks.integer("n_offline", n_offline, 0, len(log) - 1)
    confidence = checks.confidence(confidence)
    given = checks.optional_interval("reward_range", reward_range)
    spec = LinearSpec.of_log(log)
    limits = reward_limits(log.rewards, given)
    named = by_label("oracles", oracles, lambda each: as_oracle(spec, each, "a bandit log"))
    thinning, choosing = np.random.SeedSequence(
        checks.integer("seed", seed, 0, 2**32 - 1), spawn_key=tuple(b"replay")
    ).spawn(2)

    determined = balance.check_logger(log)
    log = balance.without_columns(log, determined)
    reasons = list(reliability.of_log(log, determined))
    log = log.take(row_order.in_time(log))
    probabilities, least = propensities_of(log), LEAST_PROBABILITY / menu_sizes(log).max()
    level = max(float(probabilities[n_offline:].min()), least)
    is_kept = np.random.default_rng(thinning).random(len(log)) * probabilities < level
    rows = n_offline + np.flatnonzero(is_kept[n_offline:])
    weights = np.zeros((len(named), len(log)))
    for own, (name, oracle) in zip(weights, named.items(), strict=True):
        agent = make_agent(oracle, spec)
        offline = [np.arange(n_offline)[part] for part in chunks(n_offline, spec.n_features)]
        agent.learn((pulls(log, part) for part in offline), offline=True)
        agent.start(rng := np.random.default_rng(choosing))
        counted = rows[_play(agent, log, rows, rng) == log.actions[rows]]
        own[counted] = np.maximum(level / probabilities[counted], 1)
        if not len(counted) or _reach(own[n_offline:] / level, level) < 1:
            raise balance.InvalidLogError(
                f"{name} keeps picking arms that the logger did not take there, so the log cannot "
                "show what it would earn. Name the arms that the logger could take in each row "
                "with available=, or leave out of arms= those that it never took"
            )
        if len(counted) < FEW_ROWS:
            reasons.append(f"only {len(counted)} rows counted for {name}")

    result = _compared(log.rewards, weights, limits, confidence).assign_coords(
        oracle=list(named), against=list(named)
    )
    reasons += reliability.of_rewards(log.rewards, weights.max(axis=0), given)
    if (probabilities[n_offline:] < level).any():
        reasons.append(
            f"some arms were logged with a probability below {level:.2g}, so the learners found "
            "out about those more slowly than they would online"
        )
    for reason in reasons:
        warn(reason)
    settings = {"confidence": confidence, "seed": seed, "n_offline": n_offline}
    return result.assign_attrs(settings, warnings="\n".join(reasons))


def _play(
    agent: Agent, log: BanditLog, rows: Int[np.ndarray, " n"], rng: np.random.Generator
) -> Int[np.ndarray, " n"]:
    """Its pick in each row. Until one counts nothing is learned, so several are asked at once."""
    size = min(len(log.arms), max(2**18 // agent.row_entries, 1)) if agent.explores_freely else 1
    picks, done = np.empty(len(rows), int), 0
    while done < len(rows):
        part, before = rows[done : done + size], agent.state
        chosen = agent.explore(log.offers(part), rng)[0].choose(log.offered(part), rng)
        matches = np.flatnonzero(chosen == log.actions[part])
        picks[done : done + len(part)] = chosen
        done += matches[0] + 1 if len(matches) else len(part)
        if len(matches):
            agent.learn_pull(pulls(log, part[matches[:1]]))
        elif not agent.explores_freely:
            agent.state = before
    return picks


def _reach(weights: PerRow, level: float) -> float:
    """The most that weights can average, which is 1 if the logger could take every pick."""
    return average(weights, (0, 1 / level), 1 - balance.SURPRISE).upper + balance.TOLERANCE


def _compared(
    rewards: PerRow, weights: Float[np.ndarray, "oracles n"], limits: Limits, confidence: float
) -> xr.Dataset:
    """A difference's interval joins the two own ones, as correlated as their rows' errors are."""
    found = [average(rewards[w > 0], limits, confidence, w[w > 0]).within(limits) for w in weights]
    value, lower, upper, _ = np.transpose(found)
    errors = weights * (rewards - value[:, None])
    # One pseudo-row that only one learner counted keeps equal runs from passing for certain.
    products = errors @ errors.T + np.diag(np.full(len(value), rewards.var() + 1e-300))
    correlation = products / np.sqrt(np.outer(*[products.diagonal()] * 2))
    down, up = (value - lower)[:, None], (upper - value)[None]
    below = np.sqrt(np.maximum(down**2 + up**2 - 2 * correlation * down * up, 0))
    below *= 1 - np.eye(len(value))
    difference, pairs = value[:, None] - value, ("oracle", "against")
    return xr.Dataset(
        {
            "value": ("oracle", value),
            "lower": ("oracle", lower),
            "upper": ("oracle", upper),
            "rows": ("oracle", np.count_nonzero(weights, axis=1)),
            "difference": (pairs, difference),
            "difference_lower": (pairs, difference - below),
            "difference_upper": (pairs, difference + below.T),
        }
    )
