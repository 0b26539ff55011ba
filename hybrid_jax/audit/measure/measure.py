"""All the findings of a fitted log, as far as it has the data for them."""

import numpy as np

from hybrid_jax.audit import limits
from hybrid_jax.audit.findings import Findings, HeldOut
from hybrid_jax.audit.fit.case import Case, Request
from hybrid_jax.audit.measure import next_log
from hybrid_jax.audit.measure.coverage import coverage, safest, shortfalls
from hybrid_jax.audit.measure.forecast import forecast
from hybrid_jax.audit.measure.worth import worth


def measure(
    case: Case,
    request: Request,
    title: str,
    n_online: int | None,
    future: np.random.Generator,
    progress: bool | None,
) -> Findings:
    rewards, n_actions, cautions = case.log.rewards, len(case.actions), list[str]()
    thin = list(shortfalls(case.size, rewards, n_actions, case.n_unknowns, case.episodic))
    table, undecided = coverage(case)
    held_out = value = simulated = None
    if np.ptp(rewards) == 0 and np.ptp(case.returns) == 0:
        thin.insert(0, f"Every reward is {rewards[0]:g}, so no choice looks better than another.")
    elif case.size >= limits.FEWEST_EPISODES:
        held_out = _hold_out(case, cautions)
        value = worth(case, case.default_online if n_online is None else n_online)
        cautions += case.doubts()
        if n_actions > 1:
            simulated = forecast(case, n_online, future, request.notes, progress)

    designed = simulated is not None and not thin and case.design_work <= limits.DESIGN_WORK
    if simulated is not None and designed:
        table["log_next"] = next_log.designed(case, simulated.n_online)
    else:
        table["log_next"] = next_log.least_logged(table)

    return Findings(
        title=title,
        description=case.description,
        episodic=case.episodic,
        size=case.size,
        thin=tuple(thin),
        coverage=table,
        designed=designed,
        undecided=undecided,
        policy=safest(case),
        held_out=held_out,
        worth=value,
        forecast=simulated,
        cautions=tuple(cautions),
        notes=tuple(request.notes),
        oracle=None if request.oracle is None else repr(request.oracle),
    )


def _hold_out(case: Case, cautions: list[str]) -> HeldOut:
    held_out = case.hold_out(cautions)
    if held_out.promised > held_out.policy.upper:
        cautions.append(
            "The learner's own lower bound promised more than the held-out rows bear out. Trust "
            "the held-out figure, and not the learner's bounds."
        )
    return held_out
