"""One trial of Algorithm 1, cut into blocks of episodes. `simulate` and `run` both play these.

Every random number comes from (the trial's key, a stream, a block). A trial therefore does not
depend on the others, and all cells of a sweep meet the same draws, which pairs their comparisons.
"""

from typing import Generic, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int, PRNGKeyArray

from hybrid_jax.core import algorithm
from hybrid_jax.core.behaviors import Behavior
from hybrid_jax.core.calls import all_faults, first_state, pointing_to_conformance
from hybrid_jax.core.components import overrides
from hybrid_jax.core.environment import Environment, Measures
from hybrid_jax.core.oracle import Faults, Oracle
from hybrid_jax.core.policies import Rule
from hybrid_jax.core.spec import Spec, StateT
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import IN_RANGE, Array

# A block has at most these many bytes of draws.
BLOCK_BYTES = 2**19
# A block of the log is held whole, in at most so many numbers.
BLOCK_ENTRIES = 2**20
# No block has this number, so keys made from it are free for what happens outside the blocks.
NO_BLOCK = 2**31 - 1

Index = int | Int[Array, ""]
#: Each episode's measures, by name.
Records = dict[str, Float[Array, "episodes"]]


class Streams(NamedTuple):
    """A trial's independent sources of randomness."""

    environment: PRNGKeyArray
    log: PRNGKeyArray
    online: PRNGKeyArray
    oracle: PRNGKeyArray

    @classmethod
    def of(cls, key: PRNGKeyArray) -> Self:
        return cls(*threefry.split(key, len(cls._fields)))


class Block(NamedTuple):
    """The randomness of some online episodes, from number `first` on."""

    first: Index
    draws: object
    keys: PRNGKeyArray


class Played(NamedTuple, Generic[StateT]):
    """How far a block has come. The `notes` are those of the trial's shortcut."""

    state: StateT
    records: Records
    notes: object = None


class Trial(Generic[StateT]):
    """An oracle in the environment that its trial drew."""

    def __init__(
        self,
        env: Environment,
        oracle: Oracle[Spec, StateT],
        streams: Streams,
        rule: Rule = "optimism",
        takes_shortcut: bool = False,
    ) -> None:
        self.env = env.instance(streams.environment)
        self.oracle, self.streams, self.rule = oracle, streams, rule
        self.shortcut = self.env.shortcut(oracle, rule) if takes_shortcut else None

    def init(self, log_room: int | None = None) -> StateT:
        return first_state(self.oracle, environment_at(self.env, 0).spec.with_log_room(log_room))

    @pointing_to_conformance()
    def start(self, state: StateT) -> StateT:
        """The oracle's `start`, once the log has ended."""
        key = threefry.fold_in(self.streams.oracle, NO_BLOCK)
        return self.oracle.start(environment_at(self.env, 0).spec, state, key)

    @pointing_to_conformance()
    def learn_block(
        self,
        state: StateT,
        log_env: Environment,
        behavior: Behavior,
        number: Index,
        size: int,
        n_offline: Index,
    ) -> StateT:
        """Absorb a block of the log, as far as episode `n_offline`. `refresh` follows."""
        log_source = environment_at(log_env.instance(self.streams.environment), 0)
        log = behavior.collect(log_source, self.streams.log, jnp.asarray(number), size)
        wanted = jnp.arange(size) < n_offline - number * size
        log = log._replace(valid=log.valid & wanted[:, None])
        return algorithm.learn_from_log(environment_at(self.env, 0).spec, self.oracle, state, log)

    def draw_block(self, number: Index, size: int) -> Block:
        """Drawing for many episodes at once is far faster than drawing in each."""
        first, key = number * size, threefry.fold_in(self.streams.online, number)

        def own_draw(place: Int[Array, ""]) -> object:
            # Whatever part of the drawing does not change with the environment is done once.
            return _take(self.env.at(first + place).draw(key, size), place)

        changes = overrides(self.env, Environment, "at")
        draws = jax.vmap(own_draw)(jnp.arange(size)) if changes else self.env.draw(key, size)
        keys = threefry.split(threefry.fold_in(self.streams.oracle, number), size)
        return Block(first, draws, keys)

    def unplayed(self, state: StateT, episodes: int) -> Played[StateT]:
        records = {name: jnp.zeros(episodes) for name in self.env.result_names.of_episodes}
        return Played(state, records, self.shortcut and self.shortcut.blank_notes(state))

    @pointing_to_conformance()
    def play(self, played: Played, block: Block, start: Index, stop: Index) -> Played[StateT]:
        """Play a block's episodes from `start` up to `stop`, and fill in their records."""

        # `vmap` goes over a loop's body several times, but only once over a function under `jit`.
        @jax.jit
        def episode(place: Int[Array, ""], played: Played) -> Played:
            (state, records, notes), oracle = played, self.oracle
            draw, key = _take((block.draws, block.keys), place)
            env = environment_at(self.env, block.first + place)
            if self.shortcut:
                policy, notes = self.shortcut.policy(state, notes, draw)
                state, own = algorithm.learn_by_playing(env, oracle, policy, state, draw, key)
            else:
                state, own = algorithm.play_episode(env, oracle, self.rule, state, draw, key)
            records = {x: records[x].at[place].set(own[x], **IN_RANGE) for x in records}
            return Played(state, records, notes)

        return lax.fori_loop(start, stop, episode, played)

    @pointing_to_conformance()
    def measure(self, state: StateT, episode: Index, notes: object = None) -> Measures:
        """The pessimistic policy's measures, after so many online episodes."""
        if self.shortcut:
            return self.shortcut.measure(state, notes)
        env = environment_at(self.env, episode)
        key = threefry.fold_in(self.streams.online, NO_BLOCK)
        return algorithm.measure_final_policy(env, self.oracle, state, key)

    @pointing_to_conformance()
    def refresh(self, state: StateT, episode: Index) -> StateT:
        return self.oracle.refresh(environment_at(self.env, episode).spec, state)

    def faults(self, state: StateT, episode: Index) -> Faults:
        return all_faults(self.oracle, environment_at(self.env, episode).spec, state)


def dry_run(
    rule: Rule, env: Environment, log_env: Environment, oracle: Oracle, behavior: Behavior | None
) -> tuple[Trial, tuple]:
    """One online episode, after a logged one if there is a behavior: every method of a trial."""
    trial = Trial(env, oracle, Streams.of(jax.random.key(0)), rule)
    state = trial.init()
    state = state if behavior is None else trial.learn_block(state, log_env, behavior, 0, 1, 1)
    played = trial.unplayed(trial.start(trial.refresh(state, 0)), 1)
    state, records, _ = trial.play(played, trial.draw_block(0, 1), 0, 1)
    return trial, (state, records, trial.measure(state, 1), trial.faults(state, 1))


def environment_at(env: Environment, episode: Index) -> Environment:
    return env.at(jnp.asarray(episode)) if overrides(env, Environment, "at") else env


def block_sizes(env: Environment, log_env: Environment) -> tuple[int, int]:
    """The episodes in an online block and in a block of the log.

    They decide which random numbers an episode gets, so they depend on the environments alone.
    """
    online = min(BLOCK_BYTES / draw_bytes(env), env.spec.block_episodes)
    logged = min(BLOCK_BYTES / draw_bytes(log_env), BLOCK_ENTRIES / log_env.spec.episode_entries)
    return _round(online), _round(logged)


def _round(episodes: float) -> int:
    return next((size for size in (1000, 500, 100, 50, 10, 5) if size <= episodes), 1)


def draw_bytes(env: Environment) -> int:
    """Of one episode, at four bytes a number, so that float32 and float64 have the same blocks."""
    return 4 * max(sum(part.size for part in jax.tree.leaves(_draw_one.eval_shape(env))), 1)


@jax.jit
def _draw_one(env: Environment) -> object:
    key = jax.random.key(0)
    return env.instance(key).draw(key, 1)


def _take(tree: Array, place: Int[Array, ""]) -> Array:
    def one(part: Array) -> Array:
        return lax.dynamic_index_in_dim(part, place, keepdims=False, allow_negative_indices=False)

    return jax.tree.map(one, tree)
