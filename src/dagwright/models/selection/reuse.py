"""Select terms on one dataset, and reuse them on others that differ only in their imputed values."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from dagwright.tables.columns import Column

_Selection = TypeVar("_Selection")
_state: ContextVar[tuple[dict[Hashable, Any], Counter[Hashable]] | None] = ContextVar("selections", default=None)


@contextmanager
def reuse_selections(selections: dict[Hashable, Any]) -> Iterator[None]:
    """Run one analysis. Its kth selection with a given key is the kth of an earlier analysis, or else is stored."""
    token = _state.set((selections, Counter()))
    try:
        yield
    finally:
        _state.reset(token)


def get_or_select(key: Hashable, columns: Mapping[str, Column], select: Callable[[], _Selection]) -> _Selection:
    """Terms refer to level indices, so they are reused only where `columns` have the same levels."""
    if (state := _state.get()) is None:
        return select()
    selections, counts = state
    key = key, *((name, column.levels) for name, column in columns.items())
    counts[key] += 1
    if (numbered_key := (key, counts[key])) not in selections:
        selections[numbered_key] = select()
    selection: _Selection = selections[numbered_key]
    return selection
