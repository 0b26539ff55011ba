"""Calling components that may be anyone's: checks before, and checks after."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp

from hybrid_jax.core.components import overrides
from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.spec import Spec, SpecT, StateT
from hybrid_jax.core.truth import Truth
from hybrid_jax.core.wrappers import Forwarding
from hybrid_jax.support import checks

ADVICE = "If a component is your own, hj.check_conformance(env, oracle) names the fault"
HAS_NAN = "the oracle's state holds a NaN: look for NaN or overflow in the rewards and features"


def as_environment(name: str, env: object) -> Environment:
    if not isinstance(env, Environment):
        raise TypeError(
            f"{name} must be an Environment such as LinearBandit(...), not {checks.kind_of(env)}"
        )
    return env


def as_log_environment(env: Environment, log_env: object) -> Environment:
    """The environment that a log comes from, which by default is `env` itself."""
    if log_env is None:
        return env
    log_env = as_environment("log_env", log_env)
    if env.spec.outline != log_env.spec.outline:
        raise ValueError(
            f"log_env must have the kind and sizes of env, {env.spec}, not {log_env.spec}"
        )
    return log_env


def known_truth(env: Environment) -> Truth | None:
    """The model of an environment that is one environment, known in full and not being traced."""
    is_known = overrides(env, Environment, "truth") and not overrides(env, Environment, "instance")
    return env.truth() if is_known and not checks.is_traced(env) else None


def as_oracle(spec: Spec, oracle: object, environment: str) -> Oracle:
    """The oracle if it fits, or the default for None. `environment` is for messages."""
    default = spec.default_oracle()
    if oracle is None and default is None:
        raise TypeError(
            f"{environment} has no default oracle: pass one, or define {type(spec).__name__}"
            ".default_oracle"
        )
    oracle = default if oracle is None else oracle
    advice = "" if default is None else f": try {type(default).__name__}()"
    if not isinstance(oracle, Oracle):
        raise TypeError(f"oracle must be an Oracle, not {checks.kind_of(oracle)}{advice}")
    if not oracle.check_spec(spec):
        raise TypeError(f"oracle {oracle} does not fit {environment}{advice}")
    if not (defines(oracle, spec, "policy") or defines(oracle, spec, "bounds")):
        raise TypeError(f"oracle {oracle} must define `policy`, or else `bounds`")
    return oracle


def first_state(oracle: Oracle[SpecT, StateT], spec: SpecT) -> StateT:
    """`init`, with no weakly typed leaf, which would change type and compile everything twice."""
    return jax.tree.map(lambda part: jnp.array(part, jnp.result_type(part)), oracle.init(spec))


def all_faults(oracle: Oracle[SpecT, StateT], spec: SpecT, state: StateT) -> Faults:
    floats = [part for part in jax.tree.leaves(state) if jnp.issubdtype(part.dtype, jnp.floating)]
    has_nan = jnp.array([jnp.isnan(part).any() for part in floats], bool).any()
    return {**oracle.faults(spec, state), HAS_NAN: has_nan}


def answering(oracle: Oracle, spec: Spec, method: str) -> Oracle:
    """The oracle whose own method runs, past any wrappers that only forward it."""
    while isinstance(oracle, Forwarding) and not overrides(oracle, Forwarding, method):
        oracle = oracle.target(spec)
    return oracle


def defines(oracle: Oracle, spec: Spec, method: str) -> bool:
    """Whether an optional method does more than the protocol's default."""
    return overrides(answering(oracle, spec, method), Oracle, method)


@contextmanager
def pointing_to_conformance() -> Iterator[None]:
    """An error in a user's component often surfaces far from its cause."""
    try:
        yield
    except Exception as error:
        if ADVICE not in getattr(error, "__notes__", ()):
            error.add_note(ADVICE)
        raise
