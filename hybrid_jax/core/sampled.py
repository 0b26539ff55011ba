"""An environment that is drawn anew for each trial."""

import dataclasses
from collections.abc import Callable
from typing import NoReturn

import jax
from jaxtyping import PRNGKeyArray

from hybrid_jax.core.calls import as_environment
from hybrid_jax.core.components import as_function
from hybrid_jax.core.environment import Environment, MeasureNames
from hybrid_jax.core.spec import Spec


class Sampled(Environment):
    """Gives each trial an environment of its own, so that a result averages over instances.

    Args:
        make: A pure function from a key to an environment, always of the same sizes. It is traced,
            and only the values of one example are checked. Arrays bound to it with
            `jax.tree_util.Partial` are arguments of the compiled program, not constants in it.

    >>> import hybrid_jax as hj
    >>> Sampled(lambda key: hj.LinearBandit.random(10, 20, 5, seed=key)).spec
    LinearSpec(n_arms=20, n_features=5)
    """

    make: Callable[[PRNGKeyArray], Environment]
    # A function is recorded by its name alone, so what it makes tells two of them apart.
    example: Environment = dataclasses.field(init=False, metadata={"recorded": True})

    def __post_init__(self) -> None:
        self._set(make=as_function("make", self.make, "a key"))
        made = as_environment("what make(key) gives", self.make(key := jax.random.key(0)))
        self._set(example=made.instance(key))

    def instance(self, key: PRNGKeyArray) -> Environment:
        return self.make(key).instance(jax.random.fold_in(key, 1))

    @property
    def spec(self) -> Spec:
        """That of an example. An oracle is given that of its own trial's environment."""
        return self.example.spec

    @property
    def has_action_values(self) -> bool:  # type: ignore[override]
        return self.example.has_action_values

    @property
    def result_names(self) -> MeasureNames:
        return self.example.result_names

    def _refuse(self, *arguments: object, **named: object) -> NoReturn:
        raise TypeError("env is Sampled, and so many environments: take one with env.instance(key)")

    draw = play = follow = gap = truth = _refuse
