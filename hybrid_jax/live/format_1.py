"""Reads the arrays of a saved learner in format 1, which had names and layouts of its own."""

from collections.abc import Callable, Mapping

import numpy as np

from hybrid_jax.core.records import Json

Arrays = Mapping[str, np.ndarray]


def upgrade(
    saved: Json, wanted: Arrays, read: Callable[[str, np.ndarray], np.ndarray]
) -> dict[str, np.ndarray]:
    """The arrays by key path. `read(name, like)` gives one of the file's."""
    is_tabular, arrays = saved["kind"] == "episodic", dict(wanted)
    for path, like in wanted.items():
        if path.startswith("agent."):
            name = ".".join(
                x for x in path.split(".")[1:] if x not in ("state", "moments", "rewards")
            )
            if is_tabular:  # stored over [..., states, actions], and not by pair
                sizes = [len(saved["learner"][labels]) for labels in ("states", "actions")]
                table = read(name, like.reshape(*like.shape[:-1], *sizes))
                arrays[path] = np.ascontiguousarray(table.mT).reshape(like.shape)
            else:
                arrays[path] = read(name, like)
    if not is_tabular:
        return arrays | {"rows": arrays["agent.state.pooled.rows"]}
    arrays["rows"] = arrays["agent.state.pooled.visits"].sum(dtype=np.int64)
    arrays["reward_range"] = read("reward_range", wanted["reward_range"])
    if read("has_drawn", wanted["plan.is_held"]):
        arrays |= {
            "plan.is_held": np.array(True),
            "plan.scores": read("drawn", wanted["plan.scores"]),
        }
    return arrays
