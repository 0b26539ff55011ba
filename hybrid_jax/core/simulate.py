"""One trial as a pure function of a key."""

import math
import operator
from typing import Any, Generic, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import ADVICE, as_environment, as_log_environment, as_oracle
from hybrid_jax.core.edition import Edition, edition
from hybrid_jax.core.environment import Environment, MeasureNames
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Rule
from hybrid_jax.core.recorded import as_behavior, default_log_size, prepare
from hybrid_jax.core.spec import Spec, StateT
from hybrid_jax.core.trial import Index, Records, Streams, Trial, block_sizes, dry_run
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.compiler import is_tracing, promotion, tuned_jit
from hybrid_jax.maths.disk_cache import keeping_programs
from hybrid_jax.maths.sampling import as_key
from hybrid_jax.maths.sums import running_total
from hybrid_jax.support import checks

EXPLORING_RULES: tuple[Rule, ...] = ("optimism", "uncertainty")
NOT_FINITE = (
    "look for NaN or overflow in the rewards, the features or the oracle's scores, for an action "
    f"out of range, or for probabilities that do not sum to 1. {ADVICE}"
)

Carry = tuple[StateT, Faults]


class NumericalError(ArithmeticError):
    """A trial broke down. From `run`, the message names the trial and the episode.

    >>> issubclass(NumericalError, ArithmeticError)
    True
    """


class Simulation(NamedTuple, Generic[StateT]):
    """What one trial gave.

    Attributes:
        regret: The cumulative regret after each online episode.
        gap: That of the pessimistic policy at the end.
        state: The oracle's, at the end.
        faults: Whether each kind of failure happened, as flags by message.
    """

    regret: Float[Array, "n_online"]
    gap: Float[Array, ""]
    state: StateT
    faults: Faults


class StepSimulation(NamedTuple, Generic[StateT]):
    """What one trial in a `StepEnvironment` gave. Without V*, `regret` and `gap` are None.

    Attributes:
        value: The pessimistic policy's mean return at the end.
        reward, steps: The totals after each online episode.
    """

    regret: Float[Array, "n_online"] | None
    gap: Float[Array, ""] | None
    state: StateT
    faults: Faults
    value: Float[Array, ""]
    reward: Float[Array, "n_online"]
    steps: Float[Array, "n_online"]


@promotion()
def simulate(
    env: Environment,
    oracle: Oracle[Spec, StateT] | None,
    key: PRNGKeyArray,
    *,
    n_online: int = 1000,
    behavior: object = None,
    n_offline: int | None = None,
    explore: str = "optimism",
    log_env: Environment | None = None,
) -> Simulation[StateT] | StepSimulation[StateT]:
    """One trial of Algorithm 1, as a pure function that works under `jit`, `vmap` and `grad`.

    Trial i of `run(..., seed=s)` is this with the key `jax.random.fold_in(jax.random.key(s), i)`.
    It computes in JAX's current precision.

    Args:
        env: The environment of the online episodes.
        oracle: The oracle, or None for the default.
        key: Decides the instance, the log and all that happens online.
        n_online: N1. Like `n_offline`, it cannot be traced.
        behavior: What makes the log: a `Behavior`, a table of probabilities or a real log.
            Uniform by default.
        n_offline: N0. By default all of a real log, and 0 if there is no behavior.
        explore: "optimism" plays V̂ + Û. "uncertainty" plays Û alone.
        log_env: The environment that the log comes from, if not `env`.

    Returns:
        The cumulative `regret` over [n_online], the final `gap`, the oracle's final `state`, and
        `faults`, a flag for each kind of failure. A `StepEnvironment` adds the final `value`, and
        the cumulative `reward` and `steps`.

    Raises:
        NumericalError: If the trial breaks down. Traced code cannot raise, so there the regret and
            the gap are NaN, and `faults` says why.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> simulate(env, hj.LinUCB(beta=0), jax.random.key(0), n_online=3).regret.tolist()
    [0.5, 0.5, 0.5]
    """
    wants_log = behavior is not None or log_env is not None
    env, behavior = as_environment("env", env), as_behavior(behavior)
    spec, log_env = env.spec, as_log_environment(env, log_env)
    n_online = checks.integer("n_online", n_online, 0, spec.max_episodes)
    n_offline = default_log_size([behavior], wants_log) if n_offline is None else n_offline
    n_offline = checks.integer("n_offline", n_offline, 0, spec.max_episodes - n_online)
    oracle = as_oracle(spec, oracle, f"the env {type(env).__name__}")
    rule = checks.choice("explore", explore, EXPLORING_RULES)
    parts = env, log_env, oracle, prepare(behavior, log_env, n_offline)
    code = edition(
        lambda *parts: dry_run(rule, *parts)[1], *parts[:3], parts[3] if n_offline else None
    )
    room = spec.log_room(n_offline, behavior.n_steps)
    program = _simulate.plain if is_tracing((parts, key)) else _simulate
    with keeping_programs():
        trial = program(*parts, as_key(key), code, n_offline, n_online, rule, room)
    for problem, failed in trial["faults"].items():
        if not checks.is_traced(failed) and failed:
            raise NumericalError(f"the trial failed: {problem}")
    if env.result_names == MeasureNames():
        return Simulation(**trial)
    return StepSimulation._make(map(trial.get, StepSimulation._fields))


@tuned_jit(static_argnames=("n_offline", "n_online", "rule", "log_room"))
def _simulate(
    env: Environment,
    log_env: Environment,
    oracle: Oracle[Spec, StateT],
    behavior: Behavior,
    key: PRNGKeyArray,
    code: Edition,
    n_offline: int,
    n_online: int,
    rule: Rule,
    log_room: int | None,
) -> dict[str, Any]:
    trial, (size, log_size) = Trial(env, oracle, Streams.of(key), rule), block_sizes(env, log_env)

    def checked(state: StateT, faults: Faults, played: Index) -> Carry[StateT]:
        return state, jax.tree.map(operator.or_, faults, trial.faults(state, played))

    def learn(block: Index, carry: Carry[StateT]) -> Carry[StateT]:
        state = trial.learn_block(carry[0], log_env, behavior, block, log_size, n_offline)
        return checked(trial.refresh(state, 0), carry[1], 0)

    def play(state: StateT, block: Index, count: int) -> tuple[StateT, Records]:
        return trial.play(trial.unplayed(state, count), trial.draw_block(block, size), 0, count)[:2]

    def play_whole(carry: Carry[StateT], block: Index) -> tuple[Carry[StateT], Records]:
        (state, records), played = play(carry[0], block, size), (block + 1) * size
        return checked(trial.refresh(state, played), carry[1], played), records

    state, records, _ = trial.unplayed(trial.init(log_room), 0)
    faults = dict.fromkeys(trial.faults(state, 0), jnp.array(False))
    if n_offline:
        state, faults = lax.fori_loop(0, math.ceil(n_offline / log_size), learn, (state, faults))
    state, faults = checked(trial.start(state), faults, 0)
    # The last block, whole or not, is played apart: as in `run`, the gap precedes its refresh.
    if earlier := max(n_online - 1, 0) // size:
        (state, faults), records = lax.scan(play_whole, (state, faults), jnp.arange(earlier))
    if n_online:
        state, last = play(state, earlier, n_online - earlier * size)
        records = jax.tree.map(jnp.append, records, last)
    final = trial.measure(state, n_online)
    if n_online:
        state, faults = checked(trial.refresh(state, n_online), faults, n_online)

    total = sum(part.sum() for part in jax.tree.leaves((records, final)))
    names = " or the ".join(env.result_names.all)
    faults[f"the {names} is not finite: {NOT_FINITE}"] = ~jnp.isfinite(total)
    spoiled = jnp.where(jnp.array(list(faults.values())).any(), jnp.nan, 0)
    found = {name: running_total(each) for name, each in records.items()} | final
    return {name: x + spoiled for name, x in found.items()} | {"state": state, "faults": faults}
