"""The arms on offer in each decision, and the features that they had in it. Both are sparse."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64
from pandas.util import hash_array
from scipy.sparse import csr_array

from hybrid_jax.data.labels import NUMPY_SCALAR, QUOTED, Coded, cell_label, literal
from hybrid_jax.data.log import Label
from hybrid_jax.data.values import is_missing


@dataclass(frozen=True)
class Menus:
    """Sets of arms, and which of them each row had.

    Attributes:
        table: True where a set holds an arm, of shape [menus, arms].
    """

    table: csr_array
    codes: Int[np.ndarray, " n"]

    @classmethod
    def of(cls, listed: "Listed", places: Int[np.ndarray, " items"], n_arms: int) -> Self:
        """From lists of labels, given the arm of each of their items. No list means all arms."""
        sizes = np.array([*listed.sizes, n_arms * bool((listed.codes < 0).any())])
        arms = np.r_[places, np.arange(sizes[-1], dtype=np.int32)]
        table = csr_array(
            (np.ones(len(arms), bool), arms, np.r_[0, sizes.cumsum()]), (len(sizes), n_arms)
        )
        table.sum_duplicates()
        return cls(table, listed.codes % np.int32(len(sizes)))

    def take(self, rows: Any) -> Self | None:
        """Of these rows, or None if each of them had every arm."""
        codes, ends = self.codes[rows], self.table.indptr
        is_full = (ends[codes + 1] - ends[codes] == self.table.shape[1]).all()
        return None if is_full else type(self)(self.table, codes)

    @property
    def marks(self) -> UInt64[np.ndarray, " n"]:
        """A number for each row's menu, whichever way that is stored."""
        of_arms = hash_array(1 + np.arange(self.table.shape[1])) >> np.uint64(20)
        return (self.table @ of_arms)[self.codes]

    @property
    def sizes(self) -> Int[np.ndarray, " n"]:
        return np.diff(self.table.indptr)[self.codes]

    def rows(self, rows: Any = slice(None)) -> csr_array:
        return self.table[self.codes[rows]]

    def holds(self, rows: Any, arms: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
        """Whether each of these rows had its arm on offer."""
        return entries(self.table, self.codes[rows], arms)


class Listed:
    """Cells that list labels, with each different list read once.

    Attributes:
        typed: The labels that came with a type, as those in JSON do.
        sizes: The length of each list.
        codes: Each cell's list, or −1 for a missing value.
    """

    def __init__(self, cells: Iterable[Any], known: Collection[Label] = ()) -> None:
        self.typed: set[Label] = set()
        self.sizes: list[int] = []
        self._levels: dict[Label, int] = {}
        self._items, lists, codes = bytearray(), dict[bytes, int](), []
        for cell in cells:
            if is_missing(cell) and not (isinstance(cell, str) and cell in known):
                codes.append(-1)
                continue
            items = self._read(cell, known)
            own = [self._levels.setdefault(item, len(self._levels)) for item in items]
            key = np.array(sorted(own), np.int32).tobytes()
            if key not in lists:
                lists[key] = len(lists)
                self._items += key
                self.sizes.append(len(own))
            codes.append(lists[key])
        self.codes = np.array(codes, np.int32)

    @property
    def items(self) -> Coded:
        """The labels of all the lists, end to end."""
        return Coded(tuple(self._levels), np.frombuffer(self._items, np.int32))

    def _read(self, cell: Any, known: Collection[Label]) -> Sequence[Label]:
        if isinstance(cell, str):
            if (text := cell.strip()) in known:
                return [text]
            cell = literal(text) if text.startswith(("[", "(", "{")) else None
            if not isinstance(cell, list | tuple | set | dict):
                return _separated(text)
        if isinstance(cell, Mapping):
            cell = [label for label, is_on in cell.items() if is_on]
        items = cell.tolist() if hasattr(cell, "tolist") else cell
        items = list(items) if isinstance(items, Collection) else [items]
        kinds = set(map(type, items))
        # Zeros and ones that repeat were meant as a mask.
        is_mask = kinds <= {int, float} and len(set(items)) < len(items)
        is_mask = is_mask and set(items) in ({1}, {0, 1})
        if is_mask or not kinds.isdisjoint((bool, np.bool_, type(None))):
            raise ValueError(f"available must list the labels of arms, not {str(items)[:60]}")
        if not (kinds <= {str, int, float} and self.typed.issuperset(items)):
            items = [cell_label("available", item) for item in items]
            self.typed.update(items)
        return items


def _separated(text: str) -> list[str]:
    """The labels in a|b, a;b, a,b or a b, in brackets or not, as NumPy and databases print them."""
    inside = NUMPY_SCALAR.sub(
        r"\1", text[1:-1] if text[0] + text[-1] in ("[]", "()", "{}") else text
    )
    separator = next((x for x in "|;," if x in QUOTED.sub("", inside)), r"\s")
    found = re.findall(rf"\s*({QUOTED.pattern}|[^{separator}]+)", inside)
    labels = [str(cell_label("available", x[1:-1] if QUOTED.fullmatch(x) else x)) for x in found]
    if "..." in labels:
        raise ValueError(f"available holds {text[:60]!r}, which was cut short when it was printed")
    return [label for label in labels if label]


def entries(
    table: csr_array, rows: Int[np.ndarray, " n"], columns: Int[np.ndarray, " n"]
) -> np.ndarray:
    """One entry of each of these rows."""
    return table[rows, columns] if len(rows) else np.zeros(0, table.dtype)


def sparse_values(
    found: Iterable[tuple[Int[np.ndarray, " k"], Any, Float[np.ndarray, " k"]]],
    shape: tuple[int, int],
) -> csr_array:
    """A table of shape [rows, arms × q], from (rows, column, values) of entries that are not 0."""
    parts = [np.broadcast_arrays(*part) for part in found]
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((values, (rows, columns)), shape)
