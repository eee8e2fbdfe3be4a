"""Open a command's data file, and display the progress of long tasks."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from dagwright.errors import DataError
from dagwright.tables.progress import observe_progress

if TYPE_CHECKING:
    from dagwright.tables.backends.table import Table

_PROGRESS_DELAY_SECONDS = 1.0


@Parameter(name="*", group=Group("Reading the data", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options that resolve ambiguities in a data file."""

    decimal: Annotated[
        Literal[".", ","] | None, Parameter(help="The decimal mark, if a value such as 1,234 is ambiguous.")
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Parameter(help="Whether the day, the month or the year comes first.")
    ] = None
    missing: Annotated[
        list[str] | None,
        Parameter(help="A value that means missing, as -99 or income=-99. Repeat for more.", allow_leading_hyphen=True),
    ] = None
    real: Annotated[
        list[str] | None,
        Parameter(
            help="A value that is no missing-value code, as depth=-99, or a column of quantities. Repeat for more.",
            allow_leading_hyphen=True,
        ),
    ] = None
    footer: Annotated[int | None, Parameter(help="The number of final rows that are totals or notes.")] = None


def open_data(
    data: str,
    *,
    sheet: str | None = None,
    scheduler: str | None = None,
    expected: Iterable[str] = (),
    read_options: ReadOptions | None = None,
) -> "Table":
    from dagwright.tables.io.read import read_data

    if data == "-" and sys.stdin.isatty():
        raise DataError("The data file is -, but nothing is piped to standard input.")
    if data.lower().endswith((".dag", ".dagitty")):
        raise DataError(f"{data} is a diagram. Name the data file here, after one diagram.")
    source = sys.stdin.buffer if data == "-" else data
    options = vars(read_options) if read_options else {}
    return read_data(source, sheet=sheet, scheduler=scheduler, expected=expected, **options)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show long tasks on standard error: notices always, and a bar if it is a terminal."""
    bar = _ProgressBar()
    try:
        with observe_progress(bar.update_progress, bar.print_notice):
            yield
    finally:
        bar.clear()


class _ProgressBar:
    """A transient progress bar, cleared after each task so that it does not interleave with the result."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._progress: Any = None
        self._completed_passes = Counter[str]()

    def update_progress(self, task: str, completed: int, total: int) -> None:
        self._completed_passes[task] += 0 < total <= completed
        if not total or not sys.stderr.isatty() or time.monotonic() - self._start_time < _PROGRESS_DELAY_SECONDS:
            return
        if completed >= total:
            self.clear()
            return
        if self._progress is None:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            self._progress = Progress(console=Console(stderr=True), transient=True)
            pass_label = f", pass {pass_count + 1}" if (pass_count := self._completed_passes[task]) else ""
            self._progress.add_task(escape(task + pass_label), total=total, completed=completed)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], completed=completed, total=total)

    def print_notice(self, notice: str) -> None:
        self.clear()
        print(notice, file=sys.stderr)

    def clear(self) -> None:
        if self._progress is not None:
            self._progress.stop()
            self._progress = None
