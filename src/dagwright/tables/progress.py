"""Progress callbacks for long loops, so that the core never prints."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
ProgressCallback = Callable[[str, int, int], None]
"""Called with the task name, the completed steps and the total steps. It cancels the task by raising."""
NoticeCallback = Callable[[str], None]

_hooks: ContextVar[tuple[ProgressCallback | None, NoticeCallback | None]] = ContextVar("hooks", default=(None, None))


@contextmanager
def observe_progress(on_progress: ProgressCallback, on_notice: NoticeCallback | None = None) -> Iterator[None]:
    """Send this context's progress reports to `on_progress`, and its notices to `on_notice`."""
    token = _hooks.set((on_progress, on_notice))
    try:
        yield
    finally:
        _hooks.reset(token)


def report_progress(task: str, completed: int = 0, total: int = 0) -> None:
    """Report `completed` of `total` steps. A `total` of 0 reports only the start of `task`."""
    if on_progress := _hooks.get()[0]:
        on_progress(task, completed, total)


def emit_notice(notice: str) -> None:
    """Warn of an expensive operation before it starts."""
    if on_notice := _hooks.get()[1]:
        on_notice(notice)
    else:
        warnings.warn(notice, stacklevel=2)


def track_progress(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    """Yield the items, and report each one as a step."""
    report_progress(task, 0, total)
    for completed, item in enumerate(items, 1):
        yield item
        report_progress(task, completed, total)
