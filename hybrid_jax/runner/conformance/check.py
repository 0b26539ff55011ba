"""Checks that a user's components keep to the protocols."""

import jax

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import as_environment, as_oracle
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.core.recorded import as_behavior, prepare
from hybrid_jax.maths.compiler import precision
from hybrid_jax.maths.disk_cache import keeping_programs
from hybrid_jax.runner.conformance.fields import check_fields
from hybrid_jax.runner.conformance.plays import check_values
from hybrid_jax.runner.conformance.traces import check_environment, check_oracle
from hybrid_jax.runner.settings import as_dtype


def check_conformance(
    env: Environment,
    oracle: Oracle | None = None,
    *,
    behavior: Behavior | None = None,
    dtype: object = "float32",
) -> None:
    """Raise unless `run` and `simulate` can rely on these components.

    Each setting must survive `grad` and `replace`. Every method is then traced, which checks that
    it is pure, works under `jit` and `vmap`, and gives the right shapes and types. Last, a short
    log is absorbed and some episodes are played, to check the values: trajectories against the
    spec, regret against the gap, that no NaN decides a choice, and that padding changes nothing.

    Args:
        env: A built-in environment, or your own.
        oracle: A built-in oracle, or your own. By default the one that `run` would choose.
        behavior: A behavior of your own, to check too.
        dtype: "float32" or "float64", as in `run`.

    Raises:
        ValueError: For the first fault found. It names the method and says what to change.
        TypeError: If an argument is not an environment, or not an oracle that fits it.

    >>> import hybrid_jax as hj
    >>> class Forgetful(hj.Wrapper):
    ...     def refresh(self, spec, state):
    ...         return state.pooled
    >>> check_conformance(hj.LinearBandit.random(2, 3, 2), Forgetful(hj.LinUCB()))
    Traceback (most recent call last):
    ValueError: Forgetful.refresh must give a state with the structure of init's, ...
    """
    with precision(as_dtype(dtype)), keeping_programs():
        check_fields(as_environment("env", env))
        episode = check_environment(env)
        oracle = as_oracle(env.spec, oracle, f"the env {type(env).__name__}")
        check_fields(oracle)
        environment = env.instance(jax.random.key(0))
        if environment is not env:
            check_fields(environment)
        if behavior is not None:
            check_fields(behavior := as_behavior(behavior))
            prepare(behavior, environment, 1)
        check_oracle(environment, oracle, episode)
        check_values(environment, oracle)
