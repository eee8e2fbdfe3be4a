"""The events and person-time behind an effect on a rate."""

from typing import Any

from dagwright.result import Result, result_dataclass


@result_dataclass
class ObservedEvents(Result):
    exposure: Any
    """None for all rows, if the exposure is continuous."""
    events: float
    person_time: float


@result_dataclass
class RateSummary(Result):
    observed: tuple[ObservedEvents, ...]
    """For each compared exposure, with any sampling weights."""
    aggregated: bool
    """Whether the rows were read as a table of strata, whose person-time is fixed."""
