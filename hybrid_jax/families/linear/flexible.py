"""What the kernel and the logistic oracles have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

from hybrid_jax.families.linear import widths
from hybrid_jax.families.linear.composed import Composed
from hybrid_jax.families.linear.memory import Memory
from hybrid_jax.families.linear.parts import Fit, Width
from hybrid_jax.families.linear.sizes import BanditSizes
from hybrid_jax.families.linear.weighted import as_max_bias, memory_of
from hybrid_jax.oracles import usual_settings


class Flexible(Composed):
    """It needs no units, and explores with less optimism than its bounds have.

    A subclass has the settings `confidence`, `max_bias` and `half_life`.
    """

    def __post_init__(self: Any) -> None:
        if not isinstance(self.max_bias, str | None):
            raise ValueError('max_bias must be "learn" or None: only LinUCB takes a number for it')
        self._set(**usual_settings.checked(self, "half_life"), max_bias=as_max_bias(self.max_bias))

    @abstractmethod
    def new_fit(self) -> Fit: ...

    @cached_property
    def memory(self: Any) -> Memory:
        return memory_of(self.new_fit(), self.max_bias, self.half_life)

    @property
    def is_scale_free(self) -> bool:
        return True

    def width(self, spec: BanditSizes) -> Width:
        return widths.OneSigma(self.traits.confidence, rivals=spec.n_arms)
