"""Timing `hj.run`."""

import resource
from typing import Any

import jax

import hybrid_jax as hj
from jobs import instances
from jobs.clock import best_seconds
from jobs.oracles import named

COMPILED = "/jax/core/compile/backend_compile_duration"


def steady(env: str, oracle: str, repeats: int, **sizes: int) -> dict[str, float]:
    call = Run(env, None, oracle, sizes)
    cold, warm = best_seconds(call), best_seconds(call, repeats)
    return {"compile": cold - warm, "episode": warm / call.episodes}


def one_trial(
    env: str, shape: list[int], n_online: int, repeats: int, oracle: str = "paper"
) -> dict[str, float]:
    call = Run(env, shape, oracle, {"trials": 1, "n_online": n_online}, last_only=True)
    call()
    return {"episode": best_seconds(call, min(repeats, 2)) / call.episodes}


def tenfold(
    env: str, shape: list[int] | None, grown: str, repeats: int, **sizes: int
) -> dict[str, float]:
    """A tenth of the work, and then all of it."""
    full = {"trials": 1} | sizes
    call = Run(env, shape, "paper", full | {grown: full[grown] // 10}, last_only=True)
    cold, small = best_seconds(call), best_seconds(call, repeats)
    before, call.sizes, compiles = _peak_bytes() - call.result_bytes, full, []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiles.append(event == COMPILED)
    )
    large = best_seconds(call)
    if any(compiles):  # more trials can mean batches of another size
        large = best_seconds(call)
    return {
        "compile": cold - small,
        "episode": large / call.episodes,
        "tenfold": large / small,
        "growth_bytes": _peak_bytes() - call.result_bytes - before,
    }


class Run:
    """One call of `hj.run`, with its model built and JAX started beforehand."""

    def __init__(
        self,
        env: str,
        shape: list[int] | None,
        oracle: str,
        sizes: dict[str, int],
        last_only: bool = False,
    ) -> None:
        self.env, paper = _build(env, shape or [])
        self.oracle = paper if oracle == "paper" else None if oracle == "default" else named(oracle)
        self.sizes, self.last_only, self.result_bytes = sizes, last_only, 0
        self.run = hj.run  # the package imports lazily
        jax.devices()

    @property
    def episodes(self) -> int:
        return self.sizes["trials"] * (self.sizes.get("n_offline", 0) + self.sizes["n_online"])

    def __call__(self) -> None:
        checkpoints = [self.sizes["n_online"]] if self.last_only else None
        result = self.run(self.env, self.oracle, checkpoints=checkpoints, **self.sizes)
        self.result_bytes = result.nbytes


def _build(env: str, shape: list[int]) -> tuple[Any, Any]:
    """An environment, and the paper's oracle for it."""
    if env == "linear":
        oracle = hj.LinUCB(beta=instances.LINEAR_BETA, bonus_cap=1.0)
        return hj.LinearBandit(*instances.linear(*shape)), oracle
    if env == "tabular":
        oracle = hj.UCBVI(beta=instances.TABULAR_BETA, bonus_cap=1.0)
        return hj.TabularMDP(*instances.tabular(*shape)), oracle
    if env == "linear_mdp":
        return hj.LinearMDP(*instances.linear_mdp(*shape)), hj.LSVIUCB(beta=instances.LSVI_BETA)
    if env == "disjoint":
        return hj.DisjointBandit(*instances.disjoint()), hj.LinUCB(beta=instances.DISJOINT_BETA)
    return hj.MountainCar(), hj.UCBVI(beta=0.2, bonus_cap=1.0)


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
