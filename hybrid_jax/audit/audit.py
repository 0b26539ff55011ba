"""One call that says what a real log is worth."""

import math

import numpy as np

from hybrid_jax.analysis.bracket import concentrability_bracket
from hybrid_jax.analysis.concentrability import concentrability
from hybrid_jax.analysis.fitted import as_log, checked_horizon
from hybrid_jax.audit import limits
from hybrid_jax.audit.destinations import destination
from hybrid_jax.audit.findings import HeldOut, Worth
from hybrid_jax.audit.fit.decisions import Decisions
from hybrid_jax.audit.fit.episodes import Episodes
from hybrid_jax.audit.measure import next_log
from hybrid_jax.audit.measure.coverage import FEWEST_EPISODES, count, shortfalls
from hybrid_jax.audit.measure.forecast import forecast
from hybrid_jax.audit.render.report import Audit
from hybrid_jax.core import checks
from hybrid_jax.core.files import StrPath
from hybrid_jax.data.log import BanditLog, EpisodicLog

MAX_ONLINE = 1_000_000


def audit(
    log: BanditLog | EpisodicLog,
    out: StrPath | None = None,
    *,
    title: str = "the log",
    n_online: int | None = None,
    horizon: int | None = None,
    stationary: bool = True,
    seed: int = 0,
    quiet: bool = False,
) -> Audit:
    """What a log covers, what is safe to do now, what it is worth online, and what to log next.

    Prints a short summary. The result holds the numbers, and shows as a page in a notebook.

    Args:
        log: From `read_log`.
        out: Where to write the page, as for `Audit.save`.
        title: The log's name, for the heading.
        n_online: The decisions, or episodes, to forecast; 0 for no forecast. By default 10,000
            decisions or 1,000 episodes, and fewer if the model is large.
        horizon: The steps in an episode. By default, those of the log's longest.
        stationary: Whether an episodic world is the same at every step.
        seed: Picks the held-out rows and the simulated worlds.
        quiet: Print nothing.

    >>> log = BanditLog.from_arrays(None, ["a", "b"] * 500, [1.0, 3.0, 2.0, 4.0] * 250)
    >>> report = audit(log, n_online=0, quiet=True)
    >>> report.policy["recommended"].item(), round(report.worth.gap_size)
    ('b', 500)
    """
    horizon = checked_horizon(as_log(log), horizon)
    stationary, quiet = checks.flag("stationary", stationary), checks.flag("quiet", quiet)
    n_online = None if n_online is None else checks.integer("n_online", n_online, 0, MAX_ONLINE)
    out = None if out is None else destination(out)
    random, future = np.random.default_rng(checks.integer("seed", seed)).spawn(2)

    notes = [f"Left out for missing values: {count(log.dropped, 'row')}."] if log.dropped else []
    case: Decisions | Episodes
    if isinstance(log, BanditLog):
        case = Decisions(limits.trim_decisions(log, random, notes), random, notes)
    else:
        log, horizon = limits.trim_episodes(log, horizon, stationary, random, notes)
        case = Episodes(log, horizon, stationary, random)

    rewards, cautions = case.log.rewards, list[str]()
    thin = list(shortfalls(case.size, rewards, case.n_actions, case.n_unknowns, case.episodic))
    coverage, undecided = case.coverage()
    held_out = worth = simulated = None
    if np.ptp(rewards) == 0 and np.ptp(case.returns) == 0:
        thin.insert(0, f"Every reward is {rewards[0]:g}, so no choice looks better than another.")
    elif case.size >= FEWEST_EPISODES:
        held_out = _hold_out(case, cautions)
        worth = _worth(case, case.default_online if n_online is None else n_online)
        if isinstance(case, Decisions):
            cautions += case.doubts()
        if case.n_actions > 1:
            simulated = forecast(case, n_online, future, notes, False if quiet else None)

    designed = simulated is not None and not thin and case.design_work <= limits.DESIGN_WORK
    if simulated is not None and designed:
        coverage["log_next"] = next_log.designed(case, simulated.n_online)
    else:
        coverage["log_next"] = next_log.least_logged(coverage)

    report = Audit(
        title=str(title),
        description=case.description,
        episodic=case.episodic,
        size=case.size,
        thin=tuple(thin),
        coverage=coverage,
        designed=designed,
        undecided=undecided,
        policy=case.policy(),
        held_out=held_out,
        worth=worth,
        forecast=simulated,
        cautions=tuple(cautions),
        notes=tuple(notes),
    )
    if not quiet:
        print(report)
    if out is not None:
        report.save(out)
    return report


def _hold_out(case: Decisions | Episodes, cautions: list[str]) -> HeldOut:
    held_out = case.hold_out(cautions)
    if held_out.promised > held_out.policy.upper:
        cautions.append(
            "The learner's own lower bound promised more than the held-out rows bear out. Trust "
            "the held-out figure, and not the learner's bounds."
        )
    return held_out


def _worth(case: Decisions | Episodes, n_online: int) -> Worth:
    model, behavior = case.logged_world()
    gap = concentrability(model, behavior)
    # The paper's ε is for rewards of size 1.
    epsilon = case.returns.std() / math.sqrt(case.size + n_online)
    low, high = concentrability_bracket(model, behavior, epsilon)
    if high == 0:
        # That no policy looks ε worse says more about the fit than about the world: count all.
        low, high = concentrability_bracket(model, behavior, 0)

    def size(coefficient: float) -> float:
        return case.size / coefficient if coefficient else math.inf

    return Worth(gap, size(gap), (float(low), float(high)), (size(float(high)), size(float(low))))
