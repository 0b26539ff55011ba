"""A labelled table as a bandit."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.core.components import static
from hybrid_jax.data.log import Label
from hybrid_jax.families.linear.environments.bandits import ClickBandit
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array, namespace
from hybrid_jax.maths.standardiser import rounding
from hybrid_jax.support import checks

MAX_FEATURES = MAX_ARMS = 1_000


class LabelledBandit(ClickBandit):
    """The arms are the labels. A row's own label earns 1, and any other 0.

    Rows are drawn evenly, with replacement. An oracle sees a constant 1 and then each column
    standardised, with a 0/1 column for each level of a category.

    Args:
        contexts: An array of numbers over [rows, columns], or a data frame.
        labels: One for each row, in the same order.
        arms: Every label, in the order of the arms. By default those of `labels`, sorted.

    >>> env = LabelledBandit([[0.2], [0.9], [0.4]], ["no", "yes", "no"])
    >>> env.arms, env.means.tolist()
    (('no', 'yes'), [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
    """

    contexts: Float[Array, "rows columns"]
    labels: Int[Array, "rows"]
    arms: tuple[Label, ...] = static(default=None)

    def __post_init__(self) -> None:
        contexts = checks.array("contexts", _numbers(self.contexts), rows=None, columns=None)
        arms, labels = _coded(self.labels, self.arms, getattr(self.contexts, "index", None))
        if len(labels) != len(contexts):
            raise ValueError(f"labels has {len(labels):,} rows, and contexts {len(contexts):,}")
        checks.shape(rows=len(labels), labels=len(arms))
        xp, moved = namespace(contexts), contexts - contexts.mean(axis=0)
        varies = abs(moved).max(axis=0) > rounding(contexts[0])
        scores = moved / xp.where(varies, moved.std(axis=0), xp.inf)
        features = xp.concatenate([xp.ones((len(scores), 1)), scores], axis=1)
        self._tabulate(features[:, :, None], labels[:, None] == np.arange(len(arms)))
        self._set(contexts=contexts, labels=labels, arms=arms)

    @property
    def spec(self) -> LinearSpec:
        return LinearSpec(len(self.arms), self.columns.shape[1], disjoint=True)

    def _arguments(self) -> dict[str, object]:
        return super()._arguments() | {
            "labels": [self.arms[i] for i in self.labels],
            "arms": self.arms,
        }

    def _defaults(self) -> dict[str, object]:
        return {"contexts": None, "labels": None}


def _numbers(contexts: Any) -> Any:
    """A data frame's numbers, and then its categories as 0/1 columns."""
    if not hasattr(contexts, "columns"):
        return contexts
    import pandas as pd  # a run that has no data frame should not wait for it

    for name, column in contexts.items():
        if (missing := column.isna()).any():
            raise ValueError(f"contexts has no {name!r} in row {missing.idxmax()!r}: fill it in")
    words = contexts.select_dtypes(exclude=["number", "bool"])
    if (levels := words.nunique()).sum() > MAX_FEATURES:
        raise ValueError(
            f"contexts has {levels.sum():,} levels of categories, and the limit is "
            f"{MAX_FEATURES:,}. {levels.idxmax()!r} alone has {levels.max():,}"
        )
    return pd.get_dummies(contexts, columns=words.columns, dtype=float)


def _coded(labels: Any, arms: Any, index: Any) -> tuple[tuple[Label, ...], Int[np.ndarray, " n"]]:
    import pandas as pd

    if np.ndim(labels) != 1:
        raise ValueError(f"labels must have shape [rows], not {list(np.shape(labels))}")
    own = labels.index if isinstance(labels, pd.Series) and isinstance(index, pd.Index) else None
    if own is not None and not own.equals(index) and own.sort_values().equals(index.sort_values()):
        raise ValueError("labels has the index of contexts in another order: reindex it")
    codes, found = pd.factorize(pd.Series(np.asarray(labels, object)), sort=True)
    arms = tuple(found.tolist() if arms is None else arms)
    if len(arms) > MAX_ARMS:
        raise ValueError(
            f"labels has {len(arms):,} different values, and the limit is {MAX_ARMS:,}"
        )
    places = np.append(pd.Index(arms).get_indexer(found), -1)[codes]
    if (places < 0).any():
        raise ValueError(f"labels[{places.argmin()}] is missing, or is not among the arms")
    return arms, places.astype("int32")
