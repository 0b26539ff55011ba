"""The oracles that are timed, by name."""

from typing import Any

import hybrid_jax as hj


def named(name: str) -> Any:
    class Own(hj.Wrapper):
        """A class of the user's, which changes nothing."""

    return {
        "fixed": lambda: hj.LinUCB(beta=1.0),
        "wide": lambda: hj.LinUCB(beta=2.0),
        "default": hj.LinUCB,
        "kernel": hj.KernelUCB,
        "posterior": hj.PosteriorSampling,
        "wrapper": lambda: Own(hj.LinUCB()),
    }[name]()
