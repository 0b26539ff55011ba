"""What to do with a log: deploy its policy, keep exploring, or collect more."""

from typing import NamedTuple

from hybrid_jax.auditing.findings import COLLECT, DEPLOY, EXPLORE, Action, HeldOut

SUPPORTED = "The log supports a better policy than the one that made it."
NOT_SHOWN = "The log does not show that a new policy would beat the one that made it."
DOUBTFUL = "The log hints at a better policy than the one that made it, but does not show one."
INVALID = "The log cannot show what a new policy would earn, as the cautions explain."
UNFIT = "The model does not fit the log, as the cautions explain"


class Advice(NamedTuple):
    action: Action
    reason: str
    details: tuple[str, ...] = ()


def decide(
    *,
    thin: tuple[str, ...],
    n_actions: int,
    episodic: bool,
    held_out: HeldOut | None,
    fits: bool,
    drifts: bool,
    trusts_bounds: bool,
    undecided: float,
) -> Advice:
    """Only rows that the policy never saw, or a model that fits, can speak for deploying it."""
    choice = "action" if episodic else "arm"
    if thin or held_out is None:
        return Advice(COLLECT, f"The data are too thin to rank the {choice}s.", thin)
    if n_actions == 1:
        reason = f"The log holds one {choice}, so there is nothing to choose between."
        return Advice(COLLECT, reason)
    if drifts or held_out.refusal:
        return Advice(COLLECT, INVALID)

    if held_out.beats_log:
        if held_out.method == "model" and not fits:
            return Advice(COLLECT, DOUBTFUL, (f"{UNFIT}, and the gain rests on its word alone.",))
        if held_out.warnings:
            return Advice(COLLECT, DOUBTFUL, ("The cautions say why the gain is in doubt.",))
        measured = f"{UNFIT}. The gain was measured without it, but a better model may gain more."
        return Advice(DEPLOY, SUPPORTED, () if fits else (measured,))

    if not fits:
        return Advice(COLLECT, NOT_SHOWN, (f"{UNFIT}, so a learner may not find one either.",))
    if not held_out.comparable:
        return Advice(COLLECT, NOT_SHOWN, ("Its episodes stop too early to compare the two.",))
    if held_out.policy.upper < held_out.logged.lower:
        return Advice(COLLECT, NOT_SHOWN, ("The present policy did better, so keep it for now.",))
    if not undecided and trusts_bounds and not held_out.warnings:
        settled = f"Every other {choice} is ruled out, though, so exploring has nothing to add."
        return Advice(DEPLOY, NOT_SHOWN, (settled,))
    return Advice(EXPLORE, NOT_SHOWN, ("An online learner that starts from it can find out.",))
