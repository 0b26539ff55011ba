"""Networks and optimisers, as the pairs of pure functions that Flax, Haiku and Optax use."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import optax
from jax import lax
from jaxtyping import Float, PRNGKeyArray

from hybrid_jax.families.neural.sizes import VectorSizes
from hybrid_jax.maths import threefry
from hybrid_jax.maths.arrays import Array
from hybrid_jax.support import checks

Params = Any
Layer = tuple[Float[Array, "outputs inputs"], Float[Array, "outputs"]]

# Biases that differ put each unit's bend in a place of its own.
BIAS_SPREAD = 0.5
# The value that all actions share is far larger than their differences, so it moves faster.
SHARED_GAIN = 3.0


class Network(NamedTuple):
    """`init(key, observation)` gives parameters, and `apply(params, observation)` the outputs."""

    init: Callable[[PRNGKeyArray, Float[Array, "d"]], Params]
    apply: Callable[[Params, Float[Array, "d"]], Float[Array, "actions"]]


class Optimizer(NamedTuple):
    """Optax's two functions. Those print alike at any setting, so the `constants` that they were
    made with tell results and resume folders apart."""

    init: Callable[..., optax.OptState]
    update: Callable[..., tuple[optax.Updates, optax.OptState]]
    constants: tuple[float, ...]


def as_optimizer(given: object) -> Optimizer:
    if not isinstance(given, optax.GradientTransformation | Optimizer):
        kind = checks.kind_of(given)
        raise TypeError(f"optimizer must be one of Optax's, such as optax.adam(1e-3), not {kind}")
    return Optimizer(given.init, given.update, tuple(_closed_over(given.update)))


def as_network(given: Any) -> Network:
    """From a pair of functions, or from anything that has both as methods."""
    is_pair = isinstance(given, tuple | list)
    parts = given if is_pair else [getattr(given, name, None) for name in Network._fields]
    if len(parts) != 2 or not all(map(callable, parts)):
        raise TypeError(
            "network must be a pair of functions, init(key, observation) and apply(params, "
            f"observation), or a module with those methods, not {checks.kind_of(given)}"
        )
    return Network(*parts)


def checked(network: Network, spec: VectorSizes) -> Network:
    def outputs(observation: Float[Array, "d"]) -> Array:
        return network.apply(network.init(jax.random.key(0), observation), observation)

    found = jax.eval_shape(outputs, spec.blank_context())
    if getattr(found, "shape", None) != (spec.n_actions,):
        raise ValueError(
            f"the network's apply must give a number for each of the {spec.n_actions} actions, "
            f"from one observation, not {jax.tree.map(lambda part: list(part.shape), found)}"
        )
    return network


def perceptron(hidden: tuple[int, ...], n_actions: int) -> Network:
    """Rectifiers after RMS normalisation, under a duelling head (Wang et al., 2016)."""

    def init(key: PRNGKeyArray, observation: Float[Array, "d"]) -> list[Layer]:
        sizes = list(pairwise([len(observation), *hidden, n_actions + 1]))
        # One draw for all, since each draw adds to the wait for the compiler.
        draws = threefry.normal(key, (sum(m * (n + 1) for n, m in sizes),))
        layers = []
        for n, m in sizes:
            own, draws = draws[: m * (n + 1)].reshape(m, n + 1), draws[m * (n + 1) :]
            layers.append((own[:, 1:] / n**0.5, BIAS_SPREAD * own[:, 0]))
        return layers

    return Network(init, _perceptron)


def _perceptron(layers: list[Layer], x: Float[Array, "d"]) -> Float[Array, "actions"]:
    for weights, bias in layers[:-1]:
        x = weights @ x + bias
        x = jax.nn.relu(x * lax.rsqrt((x * x).mean() + 1e-5))
    outputs = layers[-1][0] @ x + layers[-1][1]
    return outputs[1:] + SHARED_GAIN * outputs[0]


def _closed_over(value: Any, depth: int = 12) -> Iterator[float]:
    """The numbers that some functions, and the functions in those, were made with."""
    if isinstance(value, int | float):
        yield value
    elif depth:
        cells = (cell.cell_contents for cell in getattr(value, "__closure__", None) or ())
        for part in value if isinstance(value, tuple | list) else cells:
            yield from _closed_over(part, depth - 1)
