"""Checks on arguments. Each returns the clean value, or raises an error that names the argument.

A tracer has no value yet, so it is checked for its shape alone and handed back as it is.
"""

import difflib
import math
import numbers
import sys
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

OptionT = TypeVar("OptionT", bound=str)

# Wide enough for probabilities that were normalised in float32.
SUM_TOLERANCE = 1e-5
MAX_TABLE_ENTRIES = 300_000_000


def is_traced(*values: object) -> bool:
    """Whether `jit`, `vmap` or `grad` is tracing any part of the values."""
    # Reading a file needs these checks too, and should not wait for JAX to load.
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(values))


def integer(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> int:
    """A whole number in a range. Floats such as 1e6 are welcome."""
    if is_traced(value):
        raise TypeError(f"{name} must be a plain whole number, and cannot be traced by JAX")
    whole = _scalar(name, value, "a whole number")
    if not isinstance(whole, numbers.Integral) and not float(whole).is_integer():
        raise ValueError(f"{name} must be a whole number, not {whole}")
    if whole < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {whole}")
    if maximum is not None and whole > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {whole:,}")
    return int(whole)


def number(
    name: str,
    value: Any,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    exclusive: bool = False,
    infinite: bool = False,
) -> float:
    """A real number in a range, whose ends are left out if `exclusive`."""
    if type(value) is not float:
        if is_traced(value):
            if getattr(value, "shape", None) != ():
                raise TypeError(f"{name} must be a number, not {value!r}")
            return value.astype(float)
        value = float(_scalar(name, value, "a number"))
    if math.isnan(value) or (math.isinf(value) and not infinite):
        raise ValueError(f"{name} must be a {'' if infinite else 'finite '}number, not {value}")
    if value < minimum or (exclusive and value == minimum):
        bound = "above" if exclusive else "at least"
        raise ValueError(f"{name} must be {bound} {minimum:g}, not {value:g}")
    if value > maximum or (exclusive and value == maximum):
        bound = "below" if exclusive else "at most"
        raise ValueError(f"{name} must be {bound} {maximum:g}, not {value:g}")
    return value


def optional_number(name: str, value: object, minimum: float) -> float | None:
    return None if value is None else number(name, value, minimum)


def confidence(value: object) -> float:
    return number("confidence", value, 0, 1, exclusive=True)


def interval(name: str, value: object) -> tuple[float, float]:
    """A (low, high) pair."""
    ends = array(name, value, ends=2)
    if is_traced(ends):
        return ends[0], ends[1]
    low, high = ends.tolist()
    if low > high:
        raise ValueError(f"{name} must be (low, high), not ({low:g}, {high:g})")
    return low, high


def optional_interval(name: str, value: object) -> tuple[float, float] | None:
    return None if value is None else interval(name, value)


def shape(**sizes: object) -> tuple[int, ...]:
    """The sizes of a table that is about to be built."""
    clean = tuple(integer(name, size, 1) for name, size in sizes.items())
    if math.prod(clean) > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"{' × '.join(sizes)} is {math.prod(clean):,} entries, "
            f"past the limit of {MAX_TABLE_ENTRIES:,}"
        )
    return clean


def random_state(seed: object) -> np.random.RandomState:
    """NumPy's legacy generator, whose streams never change, so that a seed names one instance."""
    return np.random.RandomState(integer("seed", seed, 0, 2**32 - 1))


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, options: Collection[OptionT]) -> OptionT:
    for option in options:
        if isinstance(value, str) and value == option:
            return option
    listed = ", ".join(map(repr, options))
    raise ValueError(f"{name} must be one of {listed}, not {value!r}.{suggestion(value, options)}")


def array(name: str, value: object, **axes: int | None) -> Float[np.ndarray, "..."]:
    """A read-only float64 copy: finite, and with the named axes (None is any size but 0)."""
    try:
        values = _real(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if axes and (
        values.ndim != len(axes)
        or any(
            want not in (None, got) for want, got in zip(axes.values(), values.shape, strict=True)
        )
    ):
        shape = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
        raise ValueError(f"{name} must have shape [{shape}], not {list(values.shape)}")
    if values.size == 0:
        raise ValueError(f"{name} is empty: its shape is {list(values.shape)}")
    if is_traced(values):
        return values
    if not np.isfinite(values).all():
        where = _first(~np.isfinite(values))
        raise ValueError(f"{name} must be finite, but {_entry(name, where)} is {values[where]}")
    values.flags.writeable = False
    return values


def is_frozen(value: object) -> bool:
    """Whether it is an array that nothing can change, as those from `array` are."""
    return type(value) is np.ndarray and value.flags.owndata and not value.flags.writeable


def probabilities(name: str, value: object, **axes: int | None) -> Float[np.ndarray, "..."]:
    """An array whose last axis holds distributions."""
    values = array(name, value, **axes)
    if values.ndim == 0:
        raise ValueError(f"{name} must be an array of probabilities, not the number {value}")
    if is_traced(values):
        return values
    if (values < 0).any():
        where = _first(values < 0)
        raise ValueError(f"{name} must not be negative: {_entry(name, where)} is {values[where]:g}")
    sums = values.sum(axis=-1)
    if (off := abs(sums - 1) > SUM_TOLERANCE).any():
        where = _first(off)
        raise ValueError(
            f"{name} must sum to 1 over its last axis, but {_entry(name, where)} sums to "
            f"{sums[where]:.6g}"
        )
    return values


def suggestion(word: object, options: Collection[str]) -> str:
    """A sentence that names the option nearest to `word`, or nothing if none is near."""
    nearest = difflib.get_close_matches(str(word).lower(), list(options), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    items = list(items)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def kind_of(value: object) -> str:
    """What was given in place of a component, for a message."""
    if isinstance(value, type):
        return f"the class {value.__name__} (call it)"
    return type(value).__name__


def unmasked(value: Any) -> Any:
    """Converting a masked array would bring back what its mask hides."""
    if hasattr(value, "fill_value") and np.ma.is_masked(value):
        raise ValueError("some of its entries are masked: fill them in, or leave those rows out")
    return value


def _real(value: Any) -> np.ndarray:
    traced = is_traced(value)
    values = sys.modules["jax"].numpy.asarray(value) if traced else unmasked(value)
    if np.iscomplexobj(values):
        raise TypeError("it is complex")
    if traced:
        return values.astype(float)
    return np.array(values, dtype=np.float64, copy=None if is_frozen(values) else True)


def _scalar(name: str, value: Any, wanted: str) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {wanted}, not {value!r}")
    return value  # type: ignore[return-value]


def _first(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(np.argmax(mask), np.shape(mask)))


def _entry(name: str, where: tuple[int, ...]) -> str:
    return f"{name}{list(where)}" if where else name
