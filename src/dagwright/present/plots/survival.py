"""Adjusted risk curves."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

from dagwright.effects.results.survival import SurvivalEffect
from dagwright.errors import NotSupportedError, format_list
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.survival import format_curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = (style.BLUE, style.VERMILLION, style.NEAR_BLACK, style.GREY)
_MAX_STEPPED_POINTS = 20
"""A longer curve may skip event times, and steps would then lag behind the risk."""
_LINE_STYLES = ("solid", "dashed", "dashdot")


def plot_risk_curves(result: SurvivalEffect) -> Plot:
    if not result.curves:
        raise NotSupportedError(
            'Risk curves need a discrete exposure and a weighting method. Plot the kind "estimate" instead.'
        )
    name, time = format_list(result.exposure), result.details.time

    def draw_axes(axes: "Axes") -> None:
        for curve, colour, line_style in zip(result.curves, cycle(_COLOURS), cycle(_LINE_STYLES)):
            points = curve.points
            times = [points[0].time if result.details.entry else 0, *(point.time for point in points)]
            is_stepped = len(points) <= _MAX_STEPPED_POINTS
            line: dict[str, Any] = {"color": colour, "drawstyle": "steps-post" if is_stepped else "default"}
            label = style.wrap_label(f"{name} = {format_curve(curve)}")
            axes.plot(times, [0, *(point.estimate for point in points)], linestyle=line_style, label=label, **line)
            if result.controls:
                axes.plot(times, [0, *(point.unadjusted for point in points)], linestyle="dotted", lw=0.8, **line)
            for limits, alpha in (([p.interval for p in points], 0.18), ([p.band for p in points], 0.09)):
                low, high = zip((0, 0), *limits, strict=True)
                axes.fill_between(
                    times, low, high, step="post" if is_stepped else None, color=colour, alpha=alpha, lw=0
                )
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(style.format_percent_tick)
        axes.grid(axis="y")
        style.set_axis_labels(axes, time, f"Risk that {result.outcome} is {result.event}")
        style.add_legend(axes)

    description = (
        f"The risk over time if everyone in the target population had each level of {name}. The darker shading is the "
        "pointwise 95% confidence interval; the lighter is the band that covers the whole curve simultaneously."
        + " Dotted lines are unadjusted."
        * bool(result.controls)
    )
    return Plot(description=description, _draw=draw_axes)
