"""What a fresh process waits for."""

import time

import jax

import hybrid_jax as hj
from jobs import instances
from jobs.oracles import named

COMPILED = "/jax/core/compile/backend_compile_duration"


def trivial(repeats: int) -> dict[str, float]:
    """Nothing but the imports above and one tiny program, to hold a first run against."""
    jax.jit(abs)(-1).block_until_ready()
    return {"done": time.time()}


def first_run(oracle: str, size: int, repeats: int, vary: bool = False) -> dict[str, float]:
    """The first call with all that it imports, and how often calls with other settings compile."""
    environment, kind = hj.LinearBandit(*instances.linear()), hj.LinUCB
    if oracle == "tabular":
        environment, kind = hj.TabularMDP(*instances.tabular()), hj.UCBVI
    first = kind(beta=5.0) if oracle in ("fixed", "tabular") else named(oracle)
    usual = {"n_offline": size, "n_online": size, "trials": 100}
    usual = {"n_online": 10, "trials": 2} if oracle == "kernel" else usual

    start = time.time()
    hj.run(environment, first, **usual)
    done, events = time.time(), []

    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    others = [{"n_online": 3 * size}, {"n_offline": size // 2}]
    others += [{"trials": trials} for trials in (10, 30, 64, 200)]
    for changes in others if vary else []:
        hj.run(environment, kind(beta=2.0), **usual | changes)
    return {"first": done - start, "done": done, "compiles": events.count(COMPILED)}
