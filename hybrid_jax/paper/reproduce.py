"""One call for each of the paper's experiments."""

import tempfile
from pathlib import Path

import xarray as xr

from hybrid_jax.paper import experiments as paper
from hybrid_jax.paper import neural
from hybrid_jax.paper.budget import Budget
from hybrid_jax.paper.lower_bound import DIVISORS, run_lower_bound
from hybrid_jax.paper.names import EXPERIMENTS
from hybrid_jax.paper.saving import save
from hybrid_jax.paper.sweeps import run_experiment
from hybrid_jax.runner.settings import as_folder
from hybrid_jax.support import checks
from hybrid_jax.support.atomic import StrPath

QUICK_TRIALS, QUICK_EPISODES = 4, 500
# Its errors are so skewed that a handful of trials would give intervals that mean nothing.
QUICK_LOWER_BOUND_TRIALS = 128
QUICK_CAVEAT = "A quick run is too small to judge the paper by: at full size, verdicts may differ."


def reproduce(
    name: str,
    *,
    out: StrPath | None = None,
    quick: bool = False,
    ratings: StrPath | None = None,
    seed: int = 0,
    trials: int | None = None,
    n_online: int | None = None,
    resume: StrPath | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run one of the paper's experiments, and judge its claims.

    Args:
        name: "linear", "tabular", "movielens", "mountain-car" or "lower-bound". Or, beyond
            the paper, "linear-mdp" or "neural", which put its claims to other models.
        out: A folder for the figures (PNG and PDF), the data (netCDF), a CSV summary and the
            verdicts. Without it nothing is written.
        quick: Run a few short trials, to see that everything works.
        ratings: For "movielens", a ratings file, folder or zip. By default it is downloaded.
        seed: Seeds the trials. The environment is the same for every seed.
        trials, n_online: Sizes to use in place of the paper's, or of `quick`'s.
        resume: A folder to save progress in, and to continue from.
        progress: Whether to show a bar. By default in terminals and notebooks, not in pipes.

    Returns:
        A Dataset that `plot` draws. As from `run`, it has `regret` and `gap` for each behavior,
        with and without the log. `gap_uncertainty` is the gap under the authors' exploration, the
        variables named `*_by_size` sweep `log_size` at the middle behavior, and `verdict` and
        `difference` are over `claim`. "lower-bound" has a run for each `n_offline` and `episode`.
        "neural" has `value`, `reward` and `steps` for every behavior at every size.
        `attrs["verdicts"]` is the verdict table, ready to print.

    Raises:
        ValueError, TypeError: For a bad argument or ratings file, before any trial runs.
        OSError: If `out` cannot be written, or MovieLens cannot be downloaded.

    >>> result = reproduce("lower-bound", quick=True)
    >>> "verdict" in result, "verdicts" in result.attrs
    (True, True)
    """
    name = checks.choice("name", name, EXPERIMENTS)
    if checks.flag("quick", quick):
        few = QUICK_LOWER_BOUND_TRIALS if name == "lower-bound" else QUICK_TRIALS
        trials = few if trials is None else trials
        short = neural.QUICK_EPISODES if name == "neural" else QUICK_EPISODES
        n_online = short if n_online is None else n_online
    fewest = max(DIVISORS) if name == "lower-bound" else 1
    budget = Budget(
        trials=None if trials is None else checks.integer("trials", trials, 1),
        n_online=None if n_online is None else checks.integer("n_online", n_online, fewest, 10**9),
        seed=checks.integer("seed", seed),
        resume=None if resume is None else as_folder("resume", resume) / name,
        progress=None if progress is None else checks.flag("progress", progress),
    )
    folder = None if out is None else _writable_folder(out)

    if name == "lower-bound":
        result = run_lower_bound(budget)
    elif name == "neural":
        result = neural.run_neural(budget, quick)
    else:
        result = run_experiment(_experiment(name, quick, ratings), budget)
    result.attrs["experiment"] = name
    if quick:
        result.attrs["verdicts"] += f"\n* {QUICK_CAVEAT}"
    if folder is not None:
        save(result, folder)
    return result


def _experiment(name: str, quick: bool, ratings: StrPath | None) -> paper.Experiment:
    if name == "movielens":
        return paper.movielens(ratings)
    if name == "mountain-car":
        return paper.mountain_car(quick)
    return {"linear": paper.linear, "tabular": paper.tabular, "linear-mdp": paper.linear_mdp}[
        name
    ]()


def _writable_folder(out: object) -> Path:
    """Tried now, so that a mistake does not come to light after minutes of work."""
    folder = as_folder("out", out)
    if folder.is_file():
        raise ValueError(f"out must be a folder, but {folder} is a file")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise type(error)(f"out: cannot write in {folder}: {error.strerror}") from None
    return folder
