"""What `read_log` was told of a table's columns, and of missing values in them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hybrid_jax.data.log import Label
from hybrid_jax.data.tables.columns import Need
from hybrid_jax.support import checks

ROLES = ("action", "reward", "context", "propensity", "id", "time", "position")
EPISODIC_ROLES = ("episode", "state", "next_state", "terminated", "step")
DROP_ADVICE = "Fill it in, or pass missing='drop' to leave such rows out"
ADVICE = {
    "context": f"{DROP_ADVICE}, or missing='fill' to keep them",
    "reward": "If such a decision earned nothing, pass default_reward=0. Only if its outcome is "
    "unknown, pass missing='drop': leaving out the failures makes every arm look better",
    "next_state": f"A termination needs a next state too, and any will do. {DROP_ADVICE}",
}


@dataclass(frozen=True)
class Roles:
    """The arguments of `read_log` that say what a table holds.

    Attributes:
        columns: The name of the column in each role.
        missing: "error", "drop" or "fill" for each role.
        vectors: The columns of `state` and of `next_state`, where those are lists.
    """

    columns: Mapping[str, Any]
    context: Sequence[Any]
    categorical: Sequence[Any]
    missing: Mapping[str, str]
    arms: Sequence[Label] | None
    max_levels: int | None
    is_cost: bool
    default_reward: float | None
    rewards: Any
    arm_features: Any
    arm_columns: Mapping[str, str]
    vectors: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def need(
        self, role: str, is_number: bool, name: Any = None, words: Collection[Label] = ()
    ) -> Need:
        name, drops = self.columns.get(role, name), self.missing[role] == "drop"
        return Need(name, is_number, drops, ADVICE.get(role, DROP_ADVICE), words)


def missing_by_role(missing: object) -> dict[str, str]:
    """One word, or a dict of them by role, as a word for every role.

    >>> [missing_by_role(given)["reward"] for given in ("drop", "fill", {"cost": "drop"})]
    ['drop', 'error', 'drop']
    """
    every = (*ROLES, *EPISODIC_ROLES)
    if not isinstance(missing, Mapping):
        word = checks.choice("missing", missing, ("error", "drop", "fill"))
        missing = {"context": word} if word == "fill" else dict.fromkeys(every, word)
    found = dict.fromkeys(every, "error")
    for key, word in missing.items():
        role = checks.choice("a role in missing", "reward" if key == "cost" else key, every)
        if (role, word) == ("reward", "fill"):
            raise ValueError("a missing reward is filled by default_reward=, and not by missing=")
        words = ("error", "drop", "fill") if role == "context" else ("error", "drop")
        found[role] = checks.choice(f"missing[{key!r}]", word, words)
    return found
