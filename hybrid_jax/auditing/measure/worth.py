"""How many online episodes a log counts for."""

import math

from hybrid_jax.analysis.concentrability import concentrability, concentrability_bracket
from hybrid_jax.auditing.findings import Worth
from hybrid_jax.auditing.fit.case import Case


def worth(case: Case, n_online: int) -> Worth:
    model, behavior = case.logged_environment()
    gap = concentrability(model, behavior)
    # The paper's ε is for rewards of size 1.
    epsilon = case.returns.std() / math.sqrt(case.size + n_online)
    low, high = concentrability_bracket(model, behavior, epsilon)
    if high == 0:
        # That no policy looks ε worse says more about the fit than about the truth: count all.
        low, high = concentrability_bracket(model, behavior, 0)

    def size(coefficient: float) -> float:
        return case.size / coefficient if coefficient else math.inf

    return Worth(gap, size(gap), (float(low), float(high)), (size(float(high)), size(float(low))))
