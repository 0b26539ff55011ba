"""One table that may lie in several files, each of which is read and checked by itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hybrid_jax.data.tables.columns import Columns, Numbers, read_columns
from hybrid_jax.data.tables.labels import Labels, joined
from hybrid_jax.data.tables.table import NoRowsError, Table

Opener = Callable[[object], AbstractContextManager[Table]]


@dataclass
class Parts:
    """Columns go by their places in `first`, and are found in the other files by name."""

    first: Table
    others: Sequence[object]
    opener: Opener

    def read(
        self,
        numbers: Sequence[Numbers],
        labels: Sequence[Labels],
        check: Callable[[Table, Sequence[Labels], Columns], None] = lambda *_: None,
        **options: Any,
    ) -> Columns:
        def read(table: Table) -> Columns:
            def moved(column: Any) -> Any:
                name = self.first.names[column.index]
                return column if table is self.first else replace(column, index=table.find(name))

            own = [*map(moved, labels)]
            found = read_columns(table, [*map(moved, numbers)], own, **options)
            check(table, own, found)
            return found

        parts = [read(self.first)]
        for source in self.others:
            with _filled(self.opener, source) as table:
                parts += [read(table)] if table else []
        if len(parts) == 1:
            return parts[0]
        return Columns(
            np.concatenate([part.numbers for part in parts]),
            tuple(map(joined, zip(*(part.labels for part in parts), strict=True))),
            np.concatenate([part.left_out for part in parts]),
            parts[0].decimal,
        )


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
        yield Parts(table, [], opener)


@contextmanager
def _filled(opener: Opener, source: object) -> Iterator[Table | None]:
    with ExitStack() as stack:
        try:
            table = stack.enter_context(opener(source))
        except NoRowsError:
            table = None
        yield table if table and len(table.fetch(["1"], 1)) else None
