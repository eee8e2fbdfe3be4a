"""A published estimate and its confidence interval, validated once."""

import math
from dataclasses import dataclass
from numbers import Real

from dagwright.errors import DagwrightError

RATIO_SCALES = ("ratio", "odds-ratio", "hazard-ratio")


@dataclass(frozen=True)
class PublishedEstimate:
    estimate: float
    confidence_limit: float | None
    """The confidence limit nearer to the null, or the null value if the interval contains it."""

    @classmethod
    def from_interval(cls, estimate: float, low: float | None, high: float | None, scale: str) -> "PublishedEstimate":
        null = get_null_value(scale)
        require_number("estimate", estimate, lower_bound=0 if null else -math.inf)
        for name, limit in (("low", low), ("high", high)):
            if limit is not None and not (isinstance(limit, Real) and (limit >= 0 or not null)):
                raise DagwrightError(f"{name} must be a number{', not negative' * int(null)}.")
        if not ((low is None or low <= estimate) and (high is None or estimate <= high)):
            raise DagwrightError(
                f"The confidence interval must contain the estimate, {estimate:g}: give the estimate, then the "
                "lower limit, then the upper limit."
            )
        near_limit, limit_name = (low, "low") if estimate >= null else (high, "high")
        if near_limit is None and (low, high) != (None, None):
            raise DagwrightError(f"Give {limit_name}, the confidence limit nearer to the null.")
        if near_limit is not None and (near_limit - null) * (estimate - null) <= 0:
            near_limit = null
        return cls(float(estimate), None if near_limit is None else float(near_limit))


def get_null_value(scale: str) -> float:
    """Return the value of no effect: 1 on a ratio scale, otherwise 0."""
    return float(scale in RATIO_SCALES)


def require_number(name: str, value: object, lower_bound: float = -math.inf) -> None:
    if not (isinstance(value, Real) and lower_bound < float(value) < math.inf):
        expected = "a finite number" if lower_bound == -math.inf else f"a number above {lower_bound:g}"
        raise DagwrightError(f"{name} must be {expected}, not {value!r}.")


def parse_number_pair(name: str, value: object, description: str) -> tuple[float, float]:
    try:
        first, second = map(float, () if isinstance(value, str) else value)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise DagwrightError(f"{name} must be two numbers, {description}, not {value!r}.") from None
    return first, second
