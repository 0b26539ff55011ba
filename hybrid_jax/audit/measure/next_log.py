"""What to log next."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from hybrid_jax.analysis.design.behavior import design_behavior
from hybrid_jax.audit.fit.case import Case

NEXT_SHARE = 0.25  # the next log's size, against this one's


def designed(case: Case, n_online: int) -> Float[np.ndarray, " cells"]:
    """The shares of a next log that, added to this one, lowers regret most in the fitted model."""
    model, visits = case.pilot()
    behavior = design_behavior(
        model,
        case.oracle,
        n_offline=max(round(NEXT_SHARE * case.size), 1),
        n_online=n_online,
        objective="regret",
        prior_visits=visits,
    )
    rows = case.by_cell(model.truth().occupancy(behavior.table))
    return rows / rows.sum()


def least_logged(coverage: pd.DataFrame) -> Float[np.ndarray, " cells"]:
    """Shares that trust no model: most for what could still be best and has the fewest rows.

    >>> least_logged(pd.DataFrame({"rows": [2, 0, 0], "contender": [1.0, 1.0, 0.0]}))
    array([0.25, 0.75, 0.  ])
    """
    need = (coverage["contender"] / (coverage["rows"] + 1)).to_numpy()
    return need / need.sum()
