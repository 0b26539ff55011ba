"""One call that says what a real log is worth: read, fit, measure, render."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from hybrid_jax.analysis.fitted import as_fittable
from hybrid_jax.auditing.destinations import destination
from hybrid_jax.auditing.fit.bandit_case import DecisionsCase
from hybrid_jax.auditing.fit.case import AuditSettings, Case
from hybrid_jax.auditing.fit.mdp_case import EpisodesCase
from hybrid_jax.auditing.measure.measure import measure
from hybrid_jax.auditing.phrases import count, sentence
from hybrid_jax.auditing.render.report import Audit
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.data.log import Log
from hybrid_jax.maths.compiler import promotion
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath
from hybrid_jax.support.warn import collected

MAX_ONLINE = 1_000_000
#: What reads and fits each kind of log.
CASES: dict[str, Callable[..., Case]] = {"bandit": DecisionsCase, "episodic": EpisodesCase}


def audit(
    log: Log,
    out: StrPath | None = None,
    *,
    oracle: Oracle | None = None,
    title: str = "the log",
    n_online: int | None = None,
    horizon: int | None = None,
    stationary: bool | None = None,
    seed: int = 0,
    quiet: bool = False,
    cautions: Iterable[str] = (),
) -> Audit:
    """Whether to deploy a log's policy, keep exploring or collect more, and what the log is worth.

    Prints a short summary. The result holds the numbers, and shows as a page in a notebook.

    Args:
        log: From `read_log`.
        out: Where to write the page, as for `Audit.save`.
        oracle: The learner's oracle: any that fits the log, your own included. By default the
            one that `Learner.from_log` chooses.
        title: The log's name, for the heading.
        n_online: The decisions, or episodes, to forecast; 0 for no forecast. By default 10,000
            decisions or 1,000 episodes, and fewer if the model is large.
        horizon: The steps in an episode. By default, those of the log's longest.
        stationary: Whether an episodic environment is the same at every step. By default a test
            of the log decides.
        seed: Picks the held-out rows and the simulated environments.
        quiet: Print nothing.
        cautions: More for the page's cautions, such as what `read_log` warned of.

    >>> import hybrid_jax as hj
    >>> log = hj.BanditLog.from_arrays(None, ["a", "b"] * 500, [1.0, 3.0, 2.0, 4.0] * 250)
    >>> report = audit(log, n_online=0, quiet=True)
    >>> report.decision.action, report.policy["recommended"].item()
    ('deploy', 'b')
    """
    horizon = as_fittable(log).checked_horizon(horizon)
    stationary = None if stationary is None else checks.flag("stationary", stationary)
    quiet = checks.flag("quiet", quiet)
    n_online = None if n_online is None else checks.integer("n_online", n_online, 0, MAX_ONLINE)
    out = None if out is None else destination(out)
    random, future = np.random.default_rng(checks.integer("seed", seed)).spawn(2)
    given = [cautions] if isinstance(cautions, str) else list(map(str, cautions))
    dropped = f"Left out as incomplete, as totals or as repeated ids: {count(log.dropped, 'row')}."
    request = AuditSettings(oracle, horizon, stationary, random, [dropped] if log.dropped else [])

    with collected() as warned, promotion():
        case = CASES[log.kind](log, request)
        found = measure(case, request, str(title), n_online, future, False if quiet else None)
    cautions = dict.fromkeys([*map(sentence, given + warned), *found.cautions])
    report = replace(Audit(**vars(found)), cautions=tuple(cautions))
    if not quiet:
        print(report)
    if out is not None:
        report.save(out)
    return report
