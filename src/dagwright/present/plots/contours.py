"""Contours of the estimate by the strength of an unmeasured confounder (Cinelli and Hazlett 2020)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dagwright.checks.sensitivity.result import BiasBound, Contour, Sensitivity
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.sensitivity import format_confounded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "sDo^vP<>X"


def plot_contours(result: Sensitivity) -> Plot:
    grid = result.contour(81)

    def draw_axes(axes: "Axes") -> None:
        _draw_levels(axes, grid, np.array(grid.estimates))
        _draw_null(axes, grid, grid.estimates, "no effect", style.VERMILLION, "-")
        _draw_null(axes, grid, grid.limits, "confidence limit at no effect", style.NEAR_BLACK, ":")
        _draw_benchmarks(axes, result.bounds)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(style.format_percent_tick)
        axes.set(xlim=(0, grid.r2_exposure[-1]), ylim=(0, grid.r2_outcome[-1]))
        x_label, y_label = (f"Partial R² with {name}" for name in (format_confounded(result), result.outcome))
        style.set_axis_labels(axes, x_label, y_label)
        axes.figure.legend(loc="outside right upper", handletextpad=0.5)

    description = (
        "Sensitivity. Each line gives the worst-case estimate under an unmeasured confounder that "
        "explains these fractions of the residual variance."
    )
    description += " Points are confounders as strong as a measured covariate." * any(
        bound.benchmark for bound in result.bounds
    )
    return Plot(description=description, _draw=draw_axes, _height=3.4)


def _draw_levels(axes: "Axes", grid: Contour, estimates: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    # The bias diverges as both R² values grow, so the levels ignore the last grid points.
    diagonal, axis = estimates.diagonal(), grid.r2_exposure
    diagonal = diagonal[np.isfinite(diagonal)]
    low, high = sorted(diagonal[[0, -min(8, len(diagonal))]])
    ticks = np.array(MaxNLocator(8, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    levels = ticks[(low < ticks) & (ticks < high) & (abs(ticks - grid.null) > (high - low) / 1e3)]
    if len(levels):
        line_options: dict[str, Any] = {"colors": style.GREY, "linewidths": 0.6, "linestyles": "-"}
        lines = axes.contour(axis, axis, estimates, levels, **line_options)
        # On the diagonal, each label touches exactly one contour.
        label_positions = [axis[abs(diagonal - level).argmin()] for level in levels]
        names = {level: f"{level:.4g}".replace("-", "−") for level in levels}
        axes.clabel(lines, fmt=names, fontsize=8, manual=[(position, position) for position in label_positions])


def _draw_null(axes: "Axes", grid: Contour, values: Any, name: str, colour: str, line_style: str) -> None:
    if np.min(values) < grid.null < np.max(values):
        axis = grid.r2_exposure, grid.r2_outcome
        axes.contour(
            *axis,
            np.nan_to_num(values, posinf=1e30, neginf=-1e30),
            [grid.null],
            colors=colour,
            linewidths=1.5,
            linestyles=line_style,
        )
        axes.plot([], [], color=colour, linestyle=line_style, linewidth=1.5, label=style.wrap_label(name, 18))


def _draw_benchmarks(axes: "Axes", bounds: Sequence[BiasBound]) -> None:
    names = dict.fromkeys(bound.benchmark for bound in bounds)
    for name, marker in zip(names, _MARKERS, strict=False):
        benchmark_bounds = [bound for bound in bounds if bound.benchmark == name]
        label = benchmark_bounds[0].label if len(benchmark_bounds) == 1 else str(name)
        points = [bound.r2_exposure for bound in benchmark_bounds], [bound.r2_outcome for bound in benchmark_bounds]
        legend_label = style.wrap_label(label, 22)
        axes.plot(
            *points, marker, color=style.BLUE, markerfacecolor="white", clip_on=False, zorder=3, label=legend_label
        )
        for bound in benchmark_bounds if len(benchmark_bounds) > 1 and len(names) < 3 else ():
            position = bound.r2_exposure, bound.r2_outcome
            axes.annotate(f"{bound.multiple:g}×", position, (4, 3), textcoords="offset points", size=8)
