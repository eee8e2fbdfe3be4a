"""The estimate as the imputed values are shifted."""

from typing import TYPE_CHECKING

from dagwright.checks.sensitivity.result import Sensitivity
from dagwright.checks.sensitivity.tipping_point import compute_tipping_points
from dagwright.effects.results.effect import Effect
from dagwright.errors import DagwrightError
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.missing_data import format_scenario
from dagwright.spelling import format_option

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_tipping_points(result: Effect | Sensitivity) -> Plot:
    """Draw the first column's scenarios: the outcome's, or else those of the most incomplete column."""
    all_points = compute_tipping_points(result) if isinstance(result, Effect) else result.tipping_points
    if not all_points:
        raise DagwrightError(
            "This estimate has no tipping points, since Dagwright imputed none of its values. "
            f"Use {format_option('missing_data', 'impute')} on data with missing values."
        )
    column, levels = all_points[0].column, all_points[0].levels
    unit = f"fraction moved to {levels[0]} (−) or to {levels[1]} (+)" if levels else "standard deviations"

    def draw_axes(axes: "Axes") -> None:
        points = (point for point in all_points if point.column == column)
        for point, color in zip(points, (style.BLUE, style.VERMILLION), strict=False):
            shifts = [each.shift for each in point.estimates]
            estimates = [each.estimate for each in point.estimates]
            lower, upper = zip(*(each.interval for each in point.estimates), strict=True)
            axes.plot(shifts, estimates, color=color, marker="s", label=format_scenario(point))
            axes.fill_between(shifts, lower, upper, color=color, alpha=0.15, lw=0)
        axes.axhline(float(result.scale != "difference"), color=style.NEAR_BLACK, lw=0.8)
        axes.grid(axis="y")
        style.set_axis_labels(axes, f"Shift of the imputed {column}: {unit}", f"Effect on {result.outcome}")
        style.add_legend(axes)

    description = (
        f"Tipping points: the effect and its 95% confidence interval, if the missing values of {column} differ from "
        "their imputations. At a shift of 0 they are missing at random. The horizontal line is no effect."
    )
    return Plot(description=description, _draw=draw_axes)
