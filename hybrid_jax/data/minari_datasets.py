"""Minari datasets with discrete actions, as episodic logs or vector logs."""

import json
import os
from pathlib import Path
from typing import Any, cast

import numpy as np

from hybrid_jax.data.bandit_log import MAX_ARMS
from hybrid_jax.data.episode_order import as_tuples
from hybrid_jax.data.episodic_log import MAX_STATES, EpisodicLog
from hybrid_jax.data.vector_log import VectorLog
from hybrid_jax.support.atomic import StrPath


def is_dataset(source: object) -> bool:
    """Whether `source` is a Minari dataset, or the folder of one."""
    if isinstance(source, str | os.PathLike):
        return _data_folder(source) is not None
    return hasattr(type(source), "iterate_episodes")


def read(source: object) -> EpisodicLog | VectorLog:
    """The dataset's transitions. The labels of a `Discrete` space are all of it, visited or not."""
    try:
        return _transitions(_load(source) if isinstance(source, str | os.PathLike) else source)
    except (AssertionError, KeyError, OSError, ValueError) as error:
        raise ValueError(f"cannot read the Minari dataset: {error}") from None


def _transitions(dataset: Any) -> EpisodicLog | VectorLog:
    from gymnasium.spaces import Box

    is_vector = isinstance(space := dataset.observation_space, Box)
    labels = {} if is_vector else {"state_labels": _labels("observations", space, MAX_STATES)}
    action_labels = _labels("actions", dataset.action_space, MAX_ARMS)
    episodes = list(dataset.iterate_episodes())
    if not episodes:
        raise ValueError("it has no episodes")
    seen = [_rows(episode.observations) for episode in episodes]
    for episode, observations in zip(episodes, seen, strict=True):
        _check_lengths(episode, observations)
    build: Any = VectorLog.from_arrays if is_vector else EpisodicLog.from_arrays
    return build(
        episodes=np.repeat(np.arange(len(episodes)), [len(e.rewards) for e in episodes]),
        states=np.concatenate([observations[:-1] for observations in seen]),
        actions=as_tuples(np.concatenate([_rows(episode.actions) for episode in episodes])),
        rewards=np.concatenate([episode.rewards for episode in episodes]),
        next_states=np.concatenate([observations[1:] for observations in seen]),
        terminated=np.concatenate([episode.terminations for episode in episodes]),
        action_labels=action_labels,
        **labels,
    )


def _rows(values: Any) -> np.ndarray:
    """A row for each step. Minari stores a tuple as an array for each of its parts."""
    rows = (
        np.column_stack([*map(_rows, values)]) if isinstance(values, tuple) else np.asarray(values)
    )
    return rows[:, 0] if rows.shape[1:] == (1,) else rows


def _check_lengths(episode: Any, observations: np.ndarray) -> None:
    """Joined up, one episode's spare entry would shift every row until another's lack of one."""
    n_steps = len(episode.rewards)
    for name, values, length in [
        ("observations", observations, n_steps + 1),
        ("actions", _rows(episode.actions), n_steps),
        ("terminations", episode.terminations, n_steps),
    ]:
        if (found := len(values)) != length:
            raise ValueError(
                f"episode {episode.id} has {n_steps:,} rewards, so it needs {length:,} {name}, "
                f"but has {found:,}"
            )


def _data_folder(path: StrPath) -> Path | None:
    folder = Path(path).expanduser()
    for each in (folder / "data", folder):
        if (file := each / "metadata.json").is_file() and b'"total_episodes"' in file.read_bytes():
            return each
    return None


def _load(path: StrPath) -> Any:
    try:
        import minari
    except ImportError:
        raise ImportError("this needs Minari: pip install 'minari[hdf5]'") from None
    data = cast(Path, _data_folder(path))
    # Where the spaces are not stored, Minari would import and build whatever the file names.
    stored = json.loads((data / "metadata.json").read_text(encoding="utf-8"))
    if not {"observation_space", "action_space"} <= set(stored):
        raise ValueError("its metadata lacks the observation and action spaces")
    return minari.MinariDataset(data)


def _labels(name: str, space: Any, limit: int) -> range | None:
    """None for a space of several parts, whose labels are those that occur, as in a table."""
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple):
        for part in space:
            _labels(name, part, limit)
    if isinstance(space, spaces.Tuple | spaces.MultiDiscrete | spaces.MultiBinary):
        return None
    if not isinstance(space, spaces.Discrete):
        more = ", or else one Box" * (name == "observations")
        raise ValueError(f"its {name} must be Discrete, or tuples of those{more}, not {space}")
    if space.n > limit:
        raise ValueError(f"it has {space.n:,} {name}, and the limit is {limit:,}")
    return range(int(space.start), int(space.start + space.n))
