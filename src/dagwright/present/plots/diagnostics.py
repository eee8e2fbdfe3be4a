"""Plots of propensity score overlap and covariate balance."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from dagwright.effects.results.effect import Effect
from dagwright.errors import DagwrightError
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BALANCE_THRESHOLD = 0.1
_COLOURS = (style.VERMILLION, style.BLUE, style.NEAR_BLACK)
_LINE_STYLES = ("--", "-", ":", "-.")


def plot_overlap(result: Effect) -> Plot:
    if (overlap := result.overlap) is None or not overlap.histograms:
        raise DagwrightError("This estimate has no overlap to plot. That needs a discrete exposure and covariates.")
    labels = overlap.histogram_arms or overlap.arms

    def draw_axes(axes: "Axes") -> None:
        line_styles = zip(cycle(_COLOURS), cycle(_LINE_STYLES))
        for arm, counts, (colour, line_style) in zip(labels, overlap.histograms, line_styles, strict=False):
            fractions = np.array(counts) / max(sum(counts), 1)
            bin_edges = np.linspace(0, 1, len(counts) + 1)
            name = style.wrap_label(f"{arm} (n = {sum(counts):,.0f})", 30)
            if len(labels) == 2:
                axes.stairs(fractions, bin_edges, color=colour, alpha=0.14, fill=True, linewidth=0)
            axes.stairs(fractions, bin_edges, color=colour, linestyle=line_style, linewidth=1.2, label=name)
        axes.set_xlim(0, 1)
        axes.yaxis.set_major_formatter(style.format_percent_tick)
        style.set_axis_labels(axes, f"Propensity score for {labels[1]}", "Percentage of the group")
        style.add_legend(axes)

    description = (
        "Overlap. The distribution of the propensity score in each exposure group. "
        "Where only one group has observations, positivity is in doubt."
    )
    return Plot(description=description, _draw=draw_axes, _height=2.3 + len(labels) / 10)


def plot_balance(result: Effect) -> Plot:
    if not result.balance:
        raise DagwrightError("This estimate has no balance to plot. That needs covariates.")
    rows = sorted(result.balance, key=lambda row: -max(abs(row.before), abs(row.after or 0)))
    rows = sorted(rows[: style.MAX_ROW_COUNT], key=lambda row: -abs(row.before))
    labels = [row.variable for row in rows]
    after = [abs(row.after) for row in rows if row.after is not None]
    procedure = "matching" if result.method == "matching" else "weighting"

    def draw_axes(axes: "Axes") -> None:
        before, row_indices = [abs(row.before) for row in rows], range(len(rows))
        axes.plot(before, row_indices, linestyle="", label="before", clip_on=False, **style.BEFORE_MARKER)
        if after:
            axes.plot(after, row_indices, ls="", label=f"after {procedure}", clip_on=False, **style.AFTER_MARKER)
            axes.axvline(BALANCE_THRESHOLD, **style.REFERENCE_LINE)
            style.add_legend(axes)
        axes.set_xlim(0, 1.08 * max(BALANCE_THRESHOLD, *before, *after))
        style.set_row_labels(axes, labels)
        measure = "standardised mean difference" if after else "correlation with the exposure"
        style.set_axis_labels(axes, f"Absolute {measure}")

    description = (
        f"Balance. How far the exposure groups differ in each covariate, before and after {procedure}. "
        f"The dashed line is the usual limit of {BALANCE_THRESHOLD}."
        if after
        else "Balance. How strongly each covariate is correlated with the exposure."
    )
    if len(rows) < len(result.balance):
        description += f" The {len(rows)} least balanced of {len(result.balance)} are shown."
    return Plot(description=description, _draw=draw_axes, _height=style.compute_plot_height(labels))
