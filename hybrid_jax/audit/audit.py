"""One call that says what a real log is worth: read, fit, measure, render."""

from collections.abc import Callable

import numpy as np

from hybrid_jax.analysis.fitted import as_fittable
from hybrid_jax.audit.destinations import destination
from hybrid_jax.audit.fit.case import Case, Request
from hybrid_jax.audit.fit.decisions import Decisions
from hybrid_jax.audit.fit.episodes import Episodes
from hybrid_jax.audit.measure.measure import measure
from hybrid_jax.audit.phrases import count
from hybrid_jax.audit.render.report import Audit
from hybrid_jax.core import checks
from hybrid_jax.core.files import StrPath
from hybrid_jax.core.logs import Log
from hybrid_jax.core.oracle import Oracle

MAX_ONLINE = 1_000_000
#: What reads and fits each kind of log.
CASES: dict[str, Callable[..., Case]] = {"bandit": Decisions, "episodic": Episodes}


def audit(
    log: Log,
    out: StrPath | None = None,
    *,
    oracle: Oracle | None = None,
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
        oracle: The learner's oracle: any that fits the log, your own included. By default
            `LinUCB()` or `UCBVI()`.
        title: The log's name, for the heading.
        n_online: The decisions, or episodes, to forecast; 0 for no forecast. By default 10,000
            decisions or 1,000 episodes, and fewer if the model is large.
        horizon: The steps in an episode. By default, those of the log's longest.
        stationary: Whether an episodic world is the same at every step.
        seed: Picks the held-out rows and the simulated worlds.
        quiet: Print nothing.

    >>> import hybrid_jax as hj
    >>> log = hj.BanditLog.from_arrays(None, ["a", "b"] * 500, [1.0, 3.0, 2.0, 4.0] * 250)
    >>> report = audit(log, n_online=0, quiet=True)
    >>> report.policy["recommended"].item(), round(report.worth.gap_size)
    ('b', 500)
    """
    horizon = as_fittable(log).checked_horizon(horizon)
    stationary, quiet = checks.flag("stationary", stationary), checks.flag("quiet", quiet)
    n_online = None if n_online is None else checks.integer("n_online", n_online, 0, MAX_ONLINE)
    out = None if out is None else destination(out)
    random, future = np.random.default_rng(checks.integer("seed", seed)).spawn(2)
    notes = [f"Left out for missing values: {count(log.dropped, 'row')}."] if log.dropped else []
    request = Request(oracle, horizon, stationary, random, notes)

    case = CASES[log.kind](log, request)
    findings = measure(case, request, str(title), n_online, future, False if quiet else None)
    report = Audit(**vars(findings))
    if not quiet:
        print(report)
    if out is not None:
        report.save(out)
    return report
