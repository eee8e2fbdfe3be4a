"""Results specific to matching."""

from dagwright.result import Result, result_dataclass


@result_dataclass
class MatchSummary(Result):
    """Distances are in standard deviations: of the score's log odds, or by Mahalanobis."""

    match_on: str
    """"covariates" or "propensity"."""
    neighbours: int
    caliper: float | None
    matched: int
    """The number of matched observations in the target population."""
    unmatched: int
    """The number excluded because they have no match within the caliper."""
    donors: int
    """The number of observations used as a match."""
    largest_distance: float
    errors: str
    """"abadie-imbens" or, with clusters or sampling weights, "linear form"."""
