"""What a fresh process waits for."""

import time

import jax

import hybrid_jax as hj
from jobs import instances

COMPILED = "/jax/core/compile/backend_compile_duration"


def trivial(repeats: int) -> dict[str, float]:
    """Nothing but the imports above and one tiny program, to hold a first run against."""
    jax.jit(abs)(-1).block_until_ready()
    return {"done": time.time()}


def first_run(env: str, size: int, vary: bool, repeats: int) -> dict[str, float]:
    """The first call with all that it imports, and how often calls with other settings compile."""
    if env == "linear":
        environment, oracle = hj.LinearBandit(*instances.linear()), hj.LinUCB
    else:
        environment, oracle = hj.TabularMDP(*instances.tabular()), hj.UCBVI
    usual = {"n_offline": size, "n_online": size, "trials": 100}

    start = time.time()
    hj.run(environment, oracle(beta=5.0, bonus_cap=1.0), **usual)
    done, events = time.time(), []

    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    others = [{"n_online": 3 * size}, {"n_offline": size // 2}]
    others += [{"trials": trials} for trials in (10, 30, 64, 200)]
    for changes in others if vary else []:
        hj.run(environment, oracle(beta=2.0, bonus_cap=1.0), **usual | changes)
    return {"first": done - start, "done": done, "compiles": events.count(COMPILED)}
