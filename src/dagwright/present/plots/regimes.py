"""The plot of how many observations follow each regime, stage by stage."""

from itertools import cycle
from typing import TYPE_CHECKING

from dagwright.effects.results.effect import Effect
from dagwright.errors import DagwrightError
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.regimes import format_regime

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_regimes(result: Effect) -> Plot:
    if (summary := result.regimes) is None:
        raise DagwrightError("This estimate has no regimes to plot. That needs a repeated, discrete exposure.")

    def draw_axes(axes: "Axes") -> None:
        styles = zip(cycle((style.VERMILLION, style.BLUE, style.NEAR_BLACK)), cycle(("--", "-", ":", "-.")))
        for regime, (colour, line_style) in zip(summary.regimes, styles, strict=False):
            label = style.wrap_label(format_regime(regime), 30)
            counts = (result.n, *regime.by_stage, regime.followers)
            axes.plot(counts, color=colour, linestyle=line_style, marker="o", markersize=3, label=label)
        labels = ["start", *(style.wrap_label(stage, 12) for stage in summary.stages), "outcome"]
        axes.set_xticks(range(len(labels)), labels, rotation=90 * (len(labels) > 8))
        axes.set_ylim(bottom=0)
        style.set_axis_labels(axes, "Stage", "Observations that follow the regime")
        style.add_legend(axes)

    description = (
        "Regimes. The number of observations that have followed each regime so far. "
        "Where few remain, the estimate rests on its models."
    )
    return Plot(description=description, _draw=draw_axes)
