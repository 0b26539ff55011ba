"""One table that may lie in several files, each of which is read and checked by itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hybrid_jax.data.tables.columns import (
    Columns,
    Glimpse,
    Numbers,
    glimpses,
    holds_numbers,
    read_columns,
)
from hybrid_jax.data.tables.files import is_path
from hybrid_jax.data.tables.labels import Labels, joined
from hybrid_jax.data.tables.partitions import with_partitions
from hybrid_jax.data.tables.table import SAMPLE_ROWS, NoRowsError, Table

Opener = Callable[[object], AbstractContextManager[Table]]
Result = TypeVar("Result")


@dataclass
class Parts:
    """Columns go by their places in `first`, and are found in the other files by name."""

    first: Table
    others: Sequence[object]
    opener: Opener

    def hold_numbers(self, indices: Sequence[int]) -> list[bool]:
        """Whether each column holds numbers, as if the files were one."""

        def look(table: Table) -> tuple[int, list[Glimpse]]:
            return glimpses(table, [self._place(index, table) for index in indices])

        seen, n_rows, is_filled = [], 0, np.zeros(len(indices), bool)
        for count, found in self._each(look) if indices else ():
            seen.append(found)
            n_rows, is_filled = n_rows + count, is_filled | [x.is_filled for x in found]
            if n_rows >= SAMPLE_ROWS and is_filled.all():
                break
        return list(map(holds_numbers, zip(*seen, strict=True)))

    def read(
        self,
        numbers: Sequence[Numbers],
        labels: Sequence[Labels],
        check: Callable[[Table, Sequence[Labels], Columns], None] = lambda *_: None,
        **options: Any,
    ) -> Columns:
        def read(table: Table) -> Columns:
            def moved(column: Any) -> Any:
                return replace(column, index=self._place(column.index, table))

            own, is_part = [*map(moved, labels)], bool(self.others)
            found = read_columns(
                table, [*map(moved, numbers)], own, may_be_empty=is_part, **options
            )
            if len(found.numbers):
                check(table, own, found)
            return found

        parts = list(self._each(read))
        if not any(len(part.numbers) for part in parts):
            raise ValueError(
                f"{self.first.name} and the other files have no rows left: each of their "
                f"{sum(part.dropped for part in parts):,} has a missing value"
            )
        if len(parts) == 1:
            return parts[0]
        return Columns(
            np.concatenate([part.numbers for part in parts]),
            tuple(map(joined, zip(*(part.labels for part in parts), strict=True))),
            np.concatenate([part.left_out for part in parts]),
            parts[0].decimal,
        )

    def _each(self, work: Callable[[Table], Result]) -> Iterator[Result]:
        """One file is open at a time, and an error in it names it."""
        yield work(self.first)
        for source in self.others:
            with _filled(self.opener, source) as table:
                results = [work(table)] if table else []
            yield from results

    def _place(self, index: int, table: Table) -> int:
        return index if table is self.first else table.find(self.first.names[index])


@contextmanager
def open_parts(sources: Sequence[object], opener: Opener) -> Iterator[Parts]:
    """Files with no rows are passed over, unless all are so."""
    for place, source in enumerate(sources[:-1]):
        with _filled(opener, source) as table:
            if table:
                table.index = None  # each file's would start again
                yield Parts(table, sources[place + 1 :], opener)
                return
    with opener(sources[-1]) as table:
        yield Parts(_placed(table, sources[-1]), [], opener)


@contextmanager
def _filled(opener: Opener, source: object) -> Iterator[Table | None]:
    with ExitStack() as stack:
        try:
            table = _placed(stack.enter_context(opener(source)), source)
        except NoRowsError:
            table = None
        yield table if table and len(table.fetch(["1"], 1)) else None


def _placed(table: Table, source: Any) -> Table:
    return with_partitions(table, Path(source)) if is_path(source) else table
