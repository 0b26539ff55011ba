"""Which products of a context's features and an arm's a log's one model gets."""

import math
import zlib
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from hybrid_jax.data.arm_features import ArmFeatures
from hybrid_jax.data.bandit_log import BanditLog
from hybrid_jax.data.encoding import MAX_FEATURES, Encoding

# Each arm has slopes of its own if all then fit in so many features, and otherwise an intercept.
FEW_FEATURES = 300
# If not every arm can have one, those with so many rows do, up to so many arms × intercepts².
OWN_ROWS, OWN_WORK = 20, 1e8


def with_arm_features(
    log: BanditLog,
    encoding: Encoding | None = None,
    attributes: Float[np.ndarray, "arms _"] | None = None,
) -> BanditLog:
    """With `arm_features`, if its arms have these attributes, or values in each decision."""
    (n_rows, d), n_arms = (len(log), log.n_features), len(log.arms)
    if encoding is None or attributes is None:
        if log.arm_table is None:
            return log
        encoding, attributes = Encoding(()), np.ones((n_arms, 1))
    changing = log.arm_values(slice(None), log.actions)
    changing = np.zeros((n_rows, 0)) if changing is None else changing
    values = np.c_[attributes, np.tile(-changing.mean(axis=0), (n_arms, 1))]
    rows, q = np.bincount(log.actions, minlength=n_arms), values.shape[1]
    if d + q > MAX_FEATURES + 1:
        raise ValueError(
            f"the context makes {d:,} features and the arms {q:,}, and the limit is "
            f"{MAX_FEATURES:,} in all: use fewer columns, or max_levels="
        )

    own = d if d * (q + n_arms) <= FEW_FEATURES else int(d * q + n_arms <= MAX_FEATURES)
    with_own = np.arange(n_arms) if own else _most_logged(rows)[: MAX_FEATURES + 1 - d - q]
    pairs = np.array([(i, j) for j in range(q) for i in range(d)])
    if len(pairs) > (room := MAX_FEATURES - len(with_own)):
        held = np.r_[rows @ (attributes != 0), np.count_nonzero(changing, axis=0)]
        names = [*encoding.names, *log.arm_value_names]
        pairs = pairs[np.sort(_ranked(log, pairs, held, names)[:room])]
    indicators = [(i, q + arm) for arm in with_own for i in range(own or 1)]
    pairs = np.concatenate([pairs, np.array(indicators, int).reshape(-1, 2)])
    return replace(log, arm_features=ArmFeatures(encoding, values, pairs, own))


def _most_logged(rows: Int[np.ndarray, " arms"]) -> Int[np.ndarray, " some"]:
    most = min(np.count_nonzero(rows >= OWN_ROWS), math.isqrt(int(OWN_WORK / len(rows))))
    return np.argsort(-rows, kind="stable")[:most]


def _ranked(
    log: BanditLog, pairs: Int[np.ndarray, "p 2"], held: Int[np.ndarray, " q"], names: list[str]
) -> Int[np.ndarray, " p"]:
    """Each feature alone, and then the products that the most rows are expected to hold."""
    encoding = log.encoding
    levels = zip(encoding.categories, log.codes.T, strict=True)
    in_context = np.concatenate(
        [
            np.full(1 + len(encoding.numbers), len(log)),
            *(np.bincount(codes, minlength=len(column.levels)) for column, codes in levels),
        ]
    )
    # Names break ties, since the order of the columns must not.
    ties = [
        zlib.crc32(f"{encoding.names[i]}×{names[j]}".encode(errors="replace")) for i, j in pairs
    ]
    expected = in_context[pairs[:, 0]] * held[pairs[:, 1]].astype(float)
    return np.lexsort((np.array(ties), -expected, pairs.min(axis=1) > 0))
