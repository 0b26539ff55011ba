"""The transition tables of Gymnasium's toy-text environments, as arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from hybrid_jax.support import checks

# Sparse counts pay from about so many states, if none leads to more than this fraction of them.
SPARSE_STATES, SPARSE_FRACTION = 100, 0.25
# They check, record or draw, and change no step. A time limit becomes the horizon.
HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
)


class Outcomes(NamedTuple):
    """A table's entries, one for each way that an action can turn out."""

    state: Int[np.ndarray, "outcomes"]
    action: Int[np.ndarray, "outcomes"]
    probability: Float[np.ndarray, "outcomes"]
    following: Int[np.ndarray, "outcomes"]
    reward: Float[np.ndarray, "outcomes"]
    ends: Bool[np.ndarray, "outcomes"]


def gymnasium_arrays(
    env: object, horizon: int | None = None, start: object = None
) -> dict[str, Any]:
    """The arguments of `TabularMDP` for a Gymnasium environment, or its id.

    The environment must hold `P[state][action]`, a list of (probability, next state, reward,
    terminated). States keep their numbers. If a termination cannot be told from the state that it
    arrives at, one more state is appended, and all terminations lead there.
    """
    env = _as_env(env)
    model = env.unwrapped
    n_states, n_actions = _sizes(env)
    horizon = _time_limit(env) if horizon is None else horizon
    checks.shape(states=n_states, actions=n_actions, next_states=n_states)
    start = checks.probabilities("start", _start(model) if start is None else start, S=n_states)
    outcomes = _read_table(model.P, n_states, n_actions)

    terminal = np.isin(np.arange(n_states), outcomes.following[outcomes.ends])
    if (terminal & _visited(outcomes, start)).any():
        outcomes = outcomes._replace(
            following=np.where(outcomes.ends, n_states, outcomes.following)
        )
        start, terminal = np.append(start, 0), np.arange(n_states + 1) == n_states

    transitions = np.zeros((len(start), n_actions, len(start)))
    transitions[n_states:, :, -1] = 1
    rewards = np.zeros(transitions.shape[:2])
    pair = (outcomes.state, outcomes.action)
    np.add.at(transitions, (*pair, outcomes.following), outcomes.probability)
    np.add.at(rewards, pair, outcomes.probability * outcomes.reward)
    successors = int(transitions.any(axis=1).sum(axis=1).max())
    is_sparse = n_states >= SPARSE_STATES and successors <= SPARSE_FRACTION * n_states
    return {
        "transitions": transitions,
        "rewards": rewards,
        "start": start,
        "horizon": horizon,
        "terminal": terminal if terminal.any() else None,
        "max_successors": successors if is_sparse else None,
    }


def _as_env(env: object) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ImportError("this needs Gymnasium: pip install gymnasium") from None

    if isinstance(env, str):
        try:
            return gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise ValueError(f"env {env!r} cannot be made: {error}") from None
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"env must be a Gymnasium environment or its id, not {type(env).__name__}")
    return env


def _sizes(env: Any) -> tuple[int, int]:
    """The numbers of states and actions, once the table is known to tell the whole story."""
    import gymnasium

    model, name = env.unwrapped, type(env.unwrapped).__name__
    if not hasattr(model, "P"):
        raise TypeError(f"env must expose its transition table, but {name} has no attribute P")
    if getattr(model, "fickle_passenger", False):
        raise ValueError("env has fickle_passenger=True, which its transition table leaves out")
    harmless = [getattr(gymnasium.wrappers, wrapper, None) for wrapper in HARMLESS_WRAPPERS]
    for wrapper in _wrappers(env):
        if type(wrapper) not in harmless and _changes_play(type(wrapper), gymnasium.Wrapper):
            raise ValueError(
                f"env is wrapped in {type(wrapper).__name__}, whose effect is not in its "
                "transition table: pass the environment without it"
            )
    for base in type(model).__mro__[1:]:
        is_theirs = base.__module__.startswith("gymnasium.envs.")
        if is_theirs and type(model).step is not getattr(base, "step", None):
            raise ValueError(
                f"{name} overrides the step of {base.__name__}, and what that changes is not in "
                "its transition table: change P instead"
            )
    spaces = (model.observation_space, model.action_space)
    for space in spaces:
        if not isinstance(space, gymnasium.spaces.Discrete) or space.start != 0:
            raise TypeError(f"env must have Discrete spaces that start at 0, not {space}")
    return int(spaces[0].n), int(spaces[1].n)


def _changes_play(wrapper: type, plain: type) -> bool:
    return any(getattr(wrapper, name) is not getattr(plain, name) for name in ("step", "reset"))


def _start(model: object) -> Any:
    if not hasattr(model, "initial_state_distrib"):
        raise ValueError(
            f"start must be given: {type(model).__name__} has no initial_state_distrib"
        )
    return model.initial_state_distrib


def _wrappers(env: Any) -> Iterator[Any]:
    while env is not env.unwrapped:
        yield env
        env = env.env


def _time_limit(env: Any) -> int:
    import gymnasium

    # `env.spec` knows only the outermost limit, and is None unless `gymnasium.make` built the env.
    timers = [each for each in _wrappers(env) if isinstance(each, gymnasium.wrappers.TimeLimit)]
    if not timers:
        raise ValueError(f"horizon must be given: {type(env.unwrapped).__name__} has no time limit")
    return min(timer._max_episode_steps for timer in timers)


def _read_table(table: Any, n_states: int, n_actions: int) -> Outcomes:
    rows = []
    for state, action in np.ndindex(n_states, n_actions):
        try:
            listed = [(float(p), int(s), float(r), bool(e)) for p, s, r, e in table[state][action]]
        except (LookupError, TypeError, ValueError):
            listed = []
        if not listed or not all(0 <= following < n_states for _, following, _, _ in listed):
            raise ValueError(
                f"env's P[{state}][{action}] must list (probability, next state, reward, "
                f"terminated), with next states from 0 to {n_states - 1}"
            )
        checks.probabilities(f"env's P[{state}][{action}]", [outcome[0] for outcome in listed])
        rows += [(state, action, *outcome) for outcome in listed if outcome[0] != 0]
    return Outcomes(*map(np.array, zip(*rows, strict=True)))


def _visited(outcomes: Outcomes, start: Float[np.ndarray, "states"]) -> Bool[np.ndarray, "states"]:
    """The states in which an episode can be under way."""
    visited, newest = start > 0, start > 0
    while newest.any():
        arrivals = outcomes.following[newest[outcomes.state] & ~outcomes.ends]
        newest = np.isin(np.arange(len(start)), arrivals) & ~visited
        visited = visited | newest
    return visited
