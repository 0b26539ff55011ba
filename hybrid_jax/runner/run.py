"""One call for one experiment."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import jax

from hybrid_jax.core.environment import Environment
from hybrid_jax.core.oracle import Oracle
from hybrid_jax.maths.compiler import precision, promotion
from hybrid_jax.maths.disk_cache import keeping_programs
from hybrid_jax.runner import processes
from hybrid_jax.runner.dataset import to_dataset, versions
from hybrid_jax.runner.folder import as_begun, claim, describe_sizes
from hybrid_jax.runner.grids import Grid
from hybrid_jax.runner.programs import Metric
from hybrid_jax.runner.schedule import execute
from hybrid_jax.runner.settings import as_folder, check_settings
from hybrid_jax.runner.sizing import choose_sizes
from hybrid_jax.runner.tasks import Components
from hybrid_jax.support.atomic import StrPath

if TYPE_CHECKING:
    import xarray as xr

Environments = Environment | Sequence[Environment] | Mapping[Any, Environment]
Oracles = Oracle | Grid | None


def run(
    env: Environments,
    oracle: Oracles | Sequence[Oracles] | Mapping[Any, Oracles] = None,
    *,
    behavior: object = None,
    n_offline: int | Sequence[int] | None = None,
    n_online: int = 1000,
    trials: int = 10,
    seed: int = 0,
    explore: str = "optimism",
    checkpoints: Sequence[int] | None = None,
    dtype: object = None,
    log_env: Environments | None = None,
    metrics: Mapping[str, Metric] | None = None,
    resume: StrPath | None = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Run Algorithm 1 for every environment, oracle, behavior and log size, on all cores.

    After `jax.distributed.initialize`, make the same call in every process. They share the work,
    and each returns the whole result.

    Args:
        env: The environment of the online episodes. A list or dict of them adds the dimension
            `env`. Each has noise of its own, and those of one shape compile once.
        oracle: One oracle or `grid`, a list, or a dict by name. By default `LinUCB()`, `UCBVI()`,
            `LSVIUCB()` or `EnsembleQ()`, whichever fits.
        behavior: What makes the log: a `Behavior`, a table of probabilities, a real log from
            `read_log`, or a list or dict of those. Uniform by default.
        n_offline: N0, the episodes in the log: one size or a list. By default all of a real log,
            and 0 if there is no behavior. A smaller log is the start of a larger one.
        n_online: N1, the episodes played online.
        trials: Independent repeats. Within an env, all cells share each trial's random numbers.
        seed: The same seed gives the same result.
        explore: "optimism" plays V̂ + Û, as Algorithm 1 does. "uncertainty" plays Û alone.
        checkpoints: The numbers of finished online episodes to report at. By default 0,
            `n_online` and about 200 between.
        dtype: "float32" or "float64". By default float32, unless that would blur the env's
            features or rewards, as it would a Unix time, for an oracle that needs no units.
        log_env: The environment that the log comes from, if not `env`. Or one for each env. For a
            single `env`, a list or dict adds the dimension `log_env`, whose entries share their
            random numbers.
        metrics: More to record at checkpoints, as `{name: function(env, oracle, state)}`. Each
            function is JAX code for one trial, and returns a number or an array.
        resume: A folder to save progress in. After Ctrl-C or a crash, the same call goes on from
            there, to the same bits as an unbroken run.
        progress: Whether to show a bar. By default in terminals and notebooks, not in pipes.

    Returns:
        Cumulative `regret`, the pessimistic policy's `gap` and any metrics, over
        (oracle, behavior, n_offline, trial, episode), after any `env` or `log_env`. A
        `StepEnvironment` gives that policy's `value` and the cumulative `reward` and `steps`, and
        the regret and gap only if it knows V*. The settings are the result's attributes.

    Raises:
        ValueError, TypeError: For a bad argument, before anything compiles.
        NumericalError: If a trial breaks down.
        OSError: If progress cannot be saved.
        RuntimeError: If another process fails or is lost.

    >>> import hybrid_jax as hj
    >>> env = hj.LinearBandit([[[0.5], [1.0]]], theta=[1.0], noise=0)
    >>> result = run(env, hj.LinUCB(beta=0), n_online=100, trials=2)
    >>> result["regret"].sel(episode=100).mean().item()
    0.5
    """
    with processes.together(), keeping_programs(), promotion(), ExitStack() as stack:
        settings = check_settings(
            env,
            oracle,
            behavior=behavior,
            n_offline=n_offline,
            n_online=n_online,
            trials=trials,
            seed=seed,
            explore=explore,
            checkpoints=checkpoints,
            dtype=dtype,
            log_env=log_env,
            metrics=metrics,
        )
        if resume is not None:
            settings = as_begun(as_folder("resume", resume), settings, has_dtype=dtype is not None)
        stack.enter_context(precision(settings.dtype))
        sizes, components, folder = choose_sizes(settings), Components.of(settings), None
        if jax.process_count() > 1:
            processes.agree(settings.identity() | versions() | {"resume": resume is None})
        if resume is not None:
            folder = stack.enter_context(claim(as_folder("resume", resume), settings, sizes))
            sizes = folder.sizes
        processes.agree(describe_sizes(sizes))
        return to_dataset(settings, execute(settings, sizes, components, folder, progress))
