"""Checks that a user's environment and oracle keep to the protocols."""

from typing import Any

from hybrid_jax.core import checks
from hybrid_jax.core.protocols import Environment, Oracle
from hybrid_jax.runner.conformance.traces import check_environment, check_oracle
from hybrid_jax.runner.conformance.values import check_values
from hybrid_jax.runner.programs import precision
from hybrid_jax.runner.settings import DTYPES, as_environment, as_oracle


def check_conformance(
    env: Environment, oracle: Oracle | None = None, *, dtype: Any = "float32"
) -> None:
    """Raise unless `run` can rely on this environment and this oracle.

    Every method is traced first, which checks that it is pure, works under `jit` and `vmap`, and
    gives the right shapes and types. Then a short log is absorbed and some episodes are played,
    to check the values: trajectories against the spec, regret against the gap, and that padding
    changes nothing.

    Args:
        env: A built-in environment, or your own.
        oracle: A built-in oracle, or your own. By default the one that `run` would choose.
        dtype: "float32" or "float64", as in `run`.

    Raises:
        ValueError: For the first fault found. It names the method and says what to change.
        TypeError: If an argument is not an environment, or not an oracle that fits it.
    """
    env = as_environment("env", env)
    with precision(checks.choice("dtype", getattr(dtype, "__name__", str(dtype)), DTYPES)):
        episode = check_environment(env)
        oracle = as_oracle(env, oracle)
        check_oracle(env, oracle, episode)
        check_values(env, oracle)
