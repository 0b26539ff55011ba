"""A small synthetic log whose truth is known, to try things on."""

import numpy as np
import pandas as pd

from hybrid_jax.support import checks

OFFERS = ("bundle", "discount", "free shipping", "gift card", "no offer")
DEVICES = ("desktop", "phone")
MAX_ROWS = 10_000_000

# Each offer's mean profit: a base, a slope for each year of age past 40, and a change on phones.
EFFECTS = np.array(
    [[5.0, 0.06, -1.0], [5.2, -0.05, 0.0], [4.2, 0.0, 1.6], [4.9, 0.02, 0.2], [3.6, 0.0, 0.0]]
)
# How often the shop made each offer, on each device. It has hardly tried gift cards.
HABITS = np.array([[0.25, 0.3, 0.1, 0.005, 0.345], [0.15, 0.3, 0.2, 0.005, 0.345]])
NOISE = 2.0


def example_log(n_rows: int = 4000, *, seed: int = 0, truth: bool = False) -> pd.DataFrame:
    """A synthetic shop's record of the offer that each visitor got, and the profit that followed.

    The columns are `age` and `device` (the context), `offer` (the action), `profit` (the reward)
    and `propensity`. The best offer depends on the visitor.

    Args:
        n_rows: The number of visitors.
        seed: The same seed gives the same table.
        truth: Add a column for each offer, named after it, with its true mean profit in that row.

    >>> list(example_log(10))
    ['age', 'device', 'offer', 'profit', 'propensity']
    """
    n_rows, random = checks.integer("n_rows", n_rows, 1, MAX_ROWS), checks.random_state(seed)
    age, device = random.randint(18, 71, n_rows), random.randint(len(DEVICES), size=n_rows)
    means = np.stack([np.ones(n_rows), age - 40, device], axis=1) @ EFFECTS.T
    passed = random.random_sample((n_rows, 1)) >= HABITS.cumsum(axis=1)[device, :-1]
    offer = passed.sum(axis=1)
    columns = {
        "age": age,
        "device": np.array(DEVICES, object)[device],
        "offer": np.array(OFFERS, object)[offer],
        "profit": random.normal(means[np.arange(n_rows), offer], NOISE).round(2),
        "propensity": HABITS[device, offer],
    }
    if checks.flag("truth", truth):
        columns |= dict(zip(OFFERS, means.T, strict=True))
    return pd.DataFrame(columns)
