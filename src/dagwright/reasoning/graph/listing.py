"""A lazy sequence of results, which may be too many for memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Generic, Self, TypeVar

from dagwright.errors import DagwrightError
from dagwright.result import Result, result_dataclass

Item = TypeVar("Item")
DEFAULT_DISPLAY_LIMIT = 50
MAX_FRAME_ROW_COUNT = 200_000


@result_dataclass
class Listing(Result, Generic[Item]):
    """Each iteration generates every item again. Printing and `to_dict` stop at a limit."""

    _limit: int | None = DEFAULT_DISPLAY_LIMIT

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError

    def __next__(self) -> Item:
        return next(self._iterator)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the generator, which cannot be pickled: `next` on a copy restarts at the first item."""
        return {name: value for name, value in vars(self).items() if name != "_iterator"}

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def showing(self, limit: int | None) -> Self:
        """Return the same listing, set to print this many items; None prints them all."""
        if limit is not None and limit < 1:
            raise DagwrightError(f"The limit must be at least 1, not {limit}.")
        return replace(self, _limit=limit)

    def to_frame(self, library: str = "polars") -> Any:
        """Return the items as a data frame, and raise instead of truncating it."""
        listing = self.showing(MAX_FRAME_ROW_COUNT)
        if listing.cut_short:
            raise DagwrightError(
                f"This listing has over {MAX_FRAME_ROW_COUNT:,} items, too many for a data frame. Iterate over it."
            )
        return Result.to_frame(listing, library)

    @property
    def shown(self) -> tuple[Item, ...]:
        """The items up to the limit."""
        return self._first_items[: self._limit]

    @property
    def cut_short(self) -> bool:
        """Whether there are more items than those shown."""
        return self._limit is not None and len(self._first_items) > self._limit

    @cached_property
    def _first_items(self) -> tuple[Item, ...]:
        return tuple(islice(self, None if self._limit is None else self._limit + 1))

    @cached_property
    def _iterator(self) -> Iterator[Item]:
        return iter(self)
