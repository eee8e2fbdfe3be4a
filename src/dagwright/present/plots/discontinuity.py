"""Plots of a regression discontinuity design."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from dagwright.effects.results.discontinuity import DiscontinuitySensitivity, RegressionDiscontinuity
from dagwright.errors import DagwrightError
from dagwright.models.inference.wald import Estimate
from dagwright.present.numbers import format_number
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.plots.intervals import build_forest_plot
from dagwright.present.views.effect import format_outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_binned_outcome(result: RegressionDiscontinuity) -> Plot:
    return _plot_bins(result, "outcome", format_outcome(result.outcome, result.event))


def plot_binned_exposure(result: RegressionDiscontinuity) -> Plot:
    if result.kind == "sharp":
        raise DagwrightError("A sharp design has no first stage to plot.")
    return _plot_bins(result, "exposure", format_outcome(result.exposure, result.level))


def plot_running_density(result: RegressionDiscontinuity) -> Plot:
    return _plot_bins(result, "density", f"the density of {result.running}")


def plot_bandwidths(result: RegressionDiscontinuity) -> Plot:
    rows = {f"bandwidth {format_number(each.bandwidth, 3)}": each for each in result.bandwidths}
    return _plot_estimates(rows, "The effect at each bandwidth.")


def plot_donuts(result: DiscontinuitySensitivity) -> Plot:
    labels = (f"beyond {format_number(radius, 3)}" for radius in result.radii)
    rows = {"all observations": result.effect, **dict(zip(labels, result.donuts, strict=True))}
    return _plot_estimates(rows, "The effect from the observations beyond each distance from the cutoff.")


def _plot_estimates(rows: Mapping[str, Estimate], subject: str) -> Plot:
    description = f"{subject} Bars are robust bias-corrected 95% confidence intervals."
    series = [("", style.AFTER_MARKER, list(rows.values()))]
    return build_forest_plot(list(rows), series, "Effect at the cutoff", description)


def _plot_bins(result: RegressionDiscontinuity, attribute: str, quantity: str) -> Plot:
    def draw_axes(axes: "Axes") -> None:
        axes.axvline(result.cutoff, **style.REFERENCE_LINE)
        positions, values = ([getattr(each, name) for each in result.bins] for name in ("running", attribute))
        axes.plot(positions, values, linestyle="", label="bins", **style.BEFORE_MARKER)
        if attribute != "density":
            for line, label in zip(result.lines, ("local linear fit", None), strict=True):
                axes.plot([result.cutoff, line.end], getattr(line, attribute), color=style.BLUE, label=label)
            style.add_legend(axes)
        else:
            axes.set_ylim(0, 1.1 * max(values))
        axes.grid(axis="y")
        style.set_axis_labels(axes, result.running, quantity[4].upper() + quantity[5:])

    marks = "A step there suggests sorting." if attribute == "density" else "The solid lines span the bandwidth."
    description = f"In bins of {result.running}: {quantity}. The dashed line is the cutoff. {marks}"
    return Plot(description=description, _draw=draw_axes)
