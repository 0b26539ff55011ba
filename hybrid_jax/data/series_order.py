"""Arguments are paired by position, which is wrong where pandas would pair them by label."""

import pandas as pd

_LABELLED = (pd.Series, pd.DataFrame)


def refuse_other_orders(**named: object) -> None:
    """Raise if two Series or data frames have the same index labels in different orders.

    Anything else among `named` is passed over. Indexes with different labels say nothing, since
    a fresh 0, 1, 2, … beside a filtered frame's is usual.
    """
    indexes = [(name, x.index) for name, x in named.items() if isinstance(x, _LABELLED)]
    for position in range(1, len(indexes)):
        name, index = indexes[position]
        for first, other in indexes[:position]:
            if is_reordering(index, other):
                raise ValueError(
                    f"{name} has the index of {first} in another order, but rows are paired by "
                    f"position. To pair them by index, pass {name}.loc[{first}.index]; if the "
                    f"positions are right, pass {name}.to_numpy()"
                )


def is_reordering(index: pd.Index, other: pd.Index) -> bool:
    """Whether two indexes hold the same labels in different orders.

    >>> is_reordering(pd.Index([3, 1]), pd.Index([1, 3])), is_reordering(*[pd.Index([1, 3])] * 2)
    (True, False)
    """
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def first_index(*values: object) -> pd.Index | None:
    """The index of the first Series or data frame, if there is one."""
    return next((x.index for x in values if isinstance(x, _LABELLED)), None)
