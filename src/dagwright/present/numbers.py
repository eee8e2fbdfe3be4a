"""Format numbers for display."""

import math

from dagwright.present.document import FormattedInterval, FormattedNumber


def format_number(value: float, digits: int = 4, *, signed: bool = False) -> str:
    """Return about `digits` significant digits, with over 4 decimals only to keep 3 significant digits."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    sign = "+" if signed else ""
    if value == 0:
        return "0"
    exponent = math.floor(math.log10(abs(value)))
    if not -7 < exponent < 12:
        return f"{value:{sign}.{digits - 2}e}"
    decimals = max(0, min(digits - 1 - exponent, 4), 2 - exponent)
    return f"{value:{sign},.{decimals}f}"


def to_number_cell(value: float, *, signed: bool = False) -> FormattedNumber:
    return FormattedNumber(value, format_number(value, signed=signed))


def format_interval(interval: tuple[float, float]) -> FormattedInterval:
    return FormattedInterval.from_limits(interval, f"{format_number(interval[0])} to {format_number(interval[1])}")


def to_p_value_cell(p: float) -> FormattedNumber:
    return FormattedNumber(p, "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}")


def format_percent(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction == 0 or abs(fraction) >= 0.1 else f"{fraction:.1%}"
