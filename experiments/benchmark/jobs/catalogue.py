"""A decision with its propensity, among items that have features."""

import random
import time

import numpy as np
import pandas as pd

from jobs.clock import best_seconds

# The sizes of the Open Bandit Dataset's campaign for men.
ITEMS, ITEM_LEVELS, VISITOR_LEVELS, ROWS = 34, (7, 16, 4), (3, 5, 9, 9), 10_000


def hybrid_jax(oracle: str, steps: int, repeats: int) -> dict[str, float]:
    import hybrid_jax as hj

    visitors, items, arms, clicks = _problem()
    table, columns = visitors.assign(item=arms, click=clicks), list(visitors)
    log = hj.read_log(table, action="item", reward="click", context=columns, arm_features=items)
    learner = hj.Learner.from_log(log, getattr(hj, oracle)())
    rows = visitors[:steps].to_dict("records")

    def play() -> None:
        for row in rows:
            learner.act(row, return_probability=True)

    return {"step": best_seconds(play, repeats, time.process_time) / steps}


def vowpal_wabbit(steps: int, repeats: int) -> dict[str, float]:
    """With the same products of features. Rows are written out beforehand."""
    from vowpalwabbit import Workspace

    def words(row: pd.Series) -> str:
        return " ".join(
            f"{x}={v}" if isinstance(v, str) else f"{x}:{v:.4g}" for x, v in row.items()
        )

    visitors, items, arms, clicks = _problem()
    offers = [f"|a {words(row)} |i item={item}" for item, row in items.iterrows()]
    rows = [[f"shared |s {words(row)}", *offers] for _, row in visitors[:steps].iterrows()]
    learner = Workspace("--cb_explore_adf -q sa --quiet")
    for row, arm, click in zip(rows, arms.tolist(), clicks, strict=False):
        learner.learn(
            [f"0:{-click}:{1 / ITEMS} " * (at == arm + 1) + x for at, x in enumerate(row)]
        )

    def play() -> None:
        for row in rows:
            random.choices(range(ITEMS), learner.predict(row))

    return {"step": best_seconds(play, repeats, time.process_time) / steps}


def _problem() -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)

    def levels(name: str, counts: tuple[int, ...], n: int) -> pd.DataFrame:
        codes = (rng.permutation(n) % count for count in counts)
        return pd.DataFrame({f"{name}{i}": [f"v{x}" for x in own] for i, own in enumerate(codes)})

    items = levels("item", ITEM_LEVELS, ITEMS).assign(price=rng.normal(size=ITEMS))
    arms, clicks = rng.integers(ITEMS, size=ROWS), 1 * (rng.random(ROWS) < 0.007)
    return levels("visitor", VISITOR_LEVELS, ROWS), items.rename_axis("item"), arms, clicks
