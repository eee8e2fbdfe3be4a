"""The results of `falsify`."""

from collections.abc import Iterable
from typing import Literal

from dagwright.result import Result, result_dataclass

DependenceShape = Literal["straight", "curved", "varying"]


@result_dataclass
class ImplicationTest(Result):
    """The test of one implied conditional independence: of `x` and `y`, conditional on `given`."""

    x: str
    y: str
    given: tuple[str, ...]
    n: int
    """The number of observations that are complete in every column of this test."""
    p: float | None
    """None if the independence cannot be tested; `reason` then says why."""
    p_adjusted: float | None
    """Corrected by Holm's method for all the independencies that could be tested."""
    rejected: bool
    effect: float | None
    """A partial correlation, or Cramér's V. It has a sign only if `signed`."""
    signed: bool
    shape: DependenceShape | None
    """The kind of dependence with the most evidence; "varying" changes with the conditioning variables."""
    columns: tuple[str, str] | None
    """The column of `x` and the column of `y` with the most evidence."""
    statistic: float | None
    df: float | None
    """Of `statistic`: a chi-square for that shape and those columns, or an F."""
    reason: str | None
    simplified: bool
    """Whether the default test had too few rows to let every pair of given columns interact."""

    @property
    def testable(self) -> bool:
        return self.p is not None


@result_dataclass
class Repair(Result):
    """One added edge under which the diagram no longer implies some of the rejected independencies."""

    kind: Literal["arrow", "hidden cause"]
    tail: str
    head: str
    explains: tuple[tuple[str, str], ...]
    """The `x` and `y` of each failed test that it accounts for."""
    gives_up: int
    """The number of non-rejected independencies that it also removes."""
    changes_controls: bool | None
    """Whether the query's adjustment set becomes invalid. None if there is no query."""
    controls: tuple[str, ...] | None
    """The valid adjustment set with the edge that is nearest to the current one. None if none exists."""

    @property
    def link(self) -> str:
        return f"{self.tail} {'->' if self.kind == 'arrow' else '<->'} {self.head}"


@result_dataclass
class Falsification(Result):
    test: str
    alpha: float
    n: int
    tests: tuple[ImplicationTest, ...]
    """In order of the nodes' names."""
    repairs: tuple[Repair, ...]
    """The best first. Empty unless the diagram is rejected."""
    exposure: tuple[str, ...]
    outcome: tuple[str, ...]
    controls: tuple[str, ...] | None
    """The query's adjustment set in the unmodified diagram. None with no query or no valid set."""
    selected: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def rejected(self) -> bool:
        return any(test.rejected for test in self.tests)

    @property
    def verdict(self) -> Literal["rejected", "not rejected", "cannot be tested"]:
        if not any(test.testable for test in self.tests):
            return "cannot be tested"
        return "rejected" if self.rejected else "not rejected"

    def failures(self) -> list[ImplicationTest]:
        """The failed tests, with the strongest evidence first."""
        return sort_by_p_value(test for test in self.tests if test.rejected)


def sort_by_p_value(tests: Iterable[ImplicationTest]) -> list[ImplicationTest]:
    """Sort by p-value, then by effect where p-values underflow. Untested independencies come last."""
    return sorted(tests, key=lambda t: (2 if t.p is None else t.p, -abs(t.effect or 0)))
