"""All the findings of a fitted log, as far as it has the data for them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from hybrid_jax.auditing import limits
from hybrid_jax.auditing.findings import DEPLOY, Decision, Findings, HeldOut
from hybrid_jax.auditing.fit.case import AuditSettings, Case, Diagnosis
from hybrid_jax.auditing.measure import next_log
from hybrid_jax.auditing.measure.decision import decide
from hybrid_jax.auditing.measure.forecast import forecast
from hybrid_jax.auditing.measure.sufficiency import coverage, safest, shortfalls
from hybrid_jax.auditing.measure.worth import worth
from hybrid_jax.auditing.phrases import sentence
from hybrid_jax.maths.compiler import with_callers_settings


def measure(
    case: Case,
    request: AuditSettings,
    title: str,
    n_online: int | None,
    future: np.random.Generator,
    progress: bool | None,
) -> Findings:
    rewards, n_actions, cautions = case.log.rewards, len(case.actions), list[str]()
    lacks = dict(shortfalls(case.size, rewards, n_actions, case.n_unknowns, case.episodic))
    table, undecided = coverage(case)
    held_out = value = simulated = design = None
    trials = episodes = 0
    if np.ptp(rewards) == 0 and np.ptp(case.returns) == 0:
        usual = f"{rewards[0]:g}" if len(rewards) >= limits.FEWEST_SHOWN else "the same"
        alike = f"Every reward is {usual}, so no choice looks better than another"
        lacks = {f"{alike}, and the scale of the rewards is unknown.": limits.BLIND_GROWTH} | lacks
    elif case.size >= limits.FEWEST_EPISODES:
        held_out = _hold_out(case, cautions)
        if case.no_theory:
            request.notes.append(
                f"Concentrability and design are not worked out for {case.no_theory}."
            )
        else:
            value = worth(case, case.default_online if n_online is None else n_online)
        if n_actions > 1:
            trials, episodes = limits.forecast_size(
                *case.seconds(), n_online, case.default_online, request.notes
            )
    thin, diagnosis = tuple(lacks), case.diagnosis()

    verdict = decide(
        thin=thin,
        n_actions=n_actions,
        episodic=case.episodic,
        held_out=held_out,
        fits=not diagnosis.misfit,
        drifts=diagnosis.drifts,
        trusts_bounds=not (diagnosis.warnings or (held_out and _overpromised(held_out))),
        undecided=undecided,
    )
    size = next_log.next_size(case.size, max(lacks.values(), default=1))
    n_rows = round(size * len(rewards) / case.size)
    is_settled = verdict.action == DEPLOY and not undecided and not diagnosis.misfit
    can_design = (
        not (thin or is_settled or diagnosis.misfit or case.no_theory)
        and case.design_work <= limits.DESIGN_WORK
    )
    # A design is mostly compiling, which leaves the interpreter to the forecast.
    with ThreadPoolExecutor(1) as pool:
        if episodes and can_design:
            job = with_callers_settings(next_log.designed)
            design = pool.submit(job, case, *case.pilot(), size, episodes)
        if episodes:
            simulated = forecast(case, trials, episodes, future, progress)
    if design is not None:
        fractions = design.result()
    elif diagnosis.misfit:
        fractions = np.full(len(table), 1 / len(table))
    else:
        fractions = next_log.levelled(
            table["rows"].to_numpy(), table["contender"].to_numpy(), n_rows
        )
    rows = next_log.whole_rows(fractions, 0 if is_settled or n_actions == 1 else n_rows)

    return Findings(
        decision=Decision(*verdict, 0 if is_settled else size, pd.Series(rows, table.index)),
        model=case.model,
        title=title,
        description=case.description,
        episodic=case.episodic,
        size=case.size,
        thin=thin,
        misfit=diagnosis.misfit,
        coverage=table.assign(log_next=fractions),
        designed=design is not None,
        undecided=undecided,
        policy=safest(case),
        held_out=held_out,
        worth=value,
        forecast=simulated,
        forecast_doubts=() if simulated is None else tuple(_forecast_warnings(diagnosis, thin)),
        cautions=(*diagnosis.misfit, *cautions, *diagnosis.warnings),
        notes=tuple(request.notes),
        oracle=None if request.oracle is None else repr(request.oracle),
    )


def _hold_out(case: Case, cautions: list[str]) -> HeldOut:
    held_out = case.hold_out(cautions)
    cautions += [sentence(held_out.refusal)] if held_out.refusal else []
    cautions += [f"In judging the policy, {warning}." for warning in held_out.warnings]
    if _overpromised(held_out):
        cautions.append(
            "The learner's own lower bound promised more than the held-out rows bear out. Trust "
            "the held-out figure, and not the learner's bounds."
        )
    return held_out


def _overpromised(held_out: HeldOut) -> bool:
    return held_out.promised > held_out.policy.upper


def _forecast_warnings(diagnosis: Diagnosis, thin: tuple[str, ...]) -> Iterator[str]:
    if diagnosis.misfit:
        yield "Do not rely on it: its model does not fit the log."
    elif thin:
        yield "With data this thin, it rests mostly on assumptions."
    else:
        yield from diagnosis.of_forecast
