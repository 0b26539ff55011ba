"""What LinUCB asks of the regression behind it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxtyping import Float

from hybrid_jax.core.agent import Agent
from hybrid_jax.core.oracle import Faults
from hybrid_jax.core.policies import Bounds, Rule
from hybrid_jax.core.trajectory import Trajectory
from hybrid_jax.families.linear.ridge import Ridge
from hybrid_jax.families.linear.spec import LinearSpec
from hybrid_jax.maths.arrays import Array
from hybrid_jax.maths.frame import Frame

if TYPE_CHECKING:
    from hybrid_jax.families.linear.linucb import LinUCB

#: Features, a column for each arm if the model is shared, and for each context if it is disjoint.
Columns = Float[Array, "d n"]
Values = Float[Array, "models n"]


class LinUCBState(NamedTuple):
    """The fit to all data and, under `max_bias`, the fit to online data alone."""

    pooled: Any
    online: Any = None

    def map(self, change: Callable[[Any], Any]) -> "LinUCBState":
        return LinUCBState(
            change(self.pooled), None if self.online is None else change(self.online)
        )


class Learning(ABC):
    """How a fit takes in rows. States may be NumPy's, which `update` changes in place, or JAX's."""

    @abstractmethod
    def init(self, spec: LinearSpec, xp: ModuleType) -> Any: ...

    @abstractmethod
    def absorb(self, state: Any, steps: Trajectory) -> Any: ...

    def extend(self, state: Any, steps: Trajectory) -> Any:
        """`absorb`, for rows that came online."""
        return self.absorb(state, steps)

    @abstractmethod
    def update(self, state: Any, pull: Trajectory) -> Any: ...

    @abstractmethod
    def refresh(self, state: Any) -> Any: ...

    @abstractmethod
    def enlarged(self, state: Any, larger: LinearSpec) -> Any: ...


class Regression(Learning):
    """An oracle's settings, put to work."""

    def __init__(self, oracle: "LinUCB") -> None:
        self.oracle = oracle

    @abstractmethod
    def absorb(self, state: LinUCBState, steps: Trajectory, weights: Array = None) -> Any: ...

    @abstractmethod
    def parts(self, fit: Any) -> tuple[Ridge, Float[Array, "d"], Frame | None]:
        """A fit's sums, the diagonal of its penalty, and the frame of its scores if it has one."""

    @abstractmethod
    def with_sums(self, fit: Any, sums: Ridge) -> Any: ...

    @abstractmethod
    def faults(self, state: LinUCBState) -> Faults: ...

    @abstractmethod
    def agent(self, spec: LinearSpec) -> Agent: ...

    @abstractmethod
    def interval(self, state: LinUCBState, features: Columns, n_arms: int) -> Bounds: ...

    def estimates(self, state: LinUCBState, features: Columns) -> Values:
        return self.interval(state, features, 1).estimate

    @abstractmethod
    def scores(self, state: LinUCBState, features: Columns, n_arms: int, rule: Rule) -> Values:
        """What a rule maximises: its bound, or anything that puts the arms in the same order."""

    @abstractmethod
    def marginals(self, state: LinUCBState, features: Columns) -> tuple[Values, Values]:
        """The posterior mean and standard deviation of the mean rewards, in any one unit."""

    @abstractmethod
    def draw(
        self, state: LinUCBState, features: Float[Array, "*rows d arms"], normal: Callable
    ) -> Float[Array, "*rows arms"]:
        """A shared model's mean rewards, each row under a θ of its own, from `normal(shape)`."""

    def unclipped_lower(self, state: LinUCBState, features: Columns) -> Values | None:
        """What decides among pessimistic scores that clipping has made equal, if it can."""
        return None

    @abstractmethod
    def doubts(self, state: LinUCBState) -> Iterator[str]:
        """What the bounds had to assume."""
