"""The first stage and the reduced form of a judge design."""

from typing import TYPE_CHECKING

from dagwright.effects.results.effect import Effect
from dagwright.errors import DagwrightError
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_leniency(result: Effect) -> Plot:
    if (jackknife := getattr(result.details, "jackknife", None)) is None:
        raise DagwrightError("This estimate has no leniency to plot. That needs an instrument, and UJIVE.")

    def draw_axes(axes: "Axes") -> None:
        figure, leniency = axes.figure, [each.leniency for each in jackknife.bins]
        axes.remove()
        panels = zip(figure.subplots(1, 2), ("exposure", "outcome"), (result.exposure[0], result.outcome), strict=True)
        for panel, attribute, name in panels:
            panel.plot(leniency, [getattr(each, attribute) for each in jackknife.bins], ls="", **style.AFTER_MARKER)
            panel.grid(axis="y")
            style.set_axis_labels(panel, "Leave-out leniency", f"Average {name}")

    description = (
        f"The first stage and the reduced form: {result.exposure[0]} and {result.outcome}, adjusted for the "
        "covariates, in quantile bins of the leniency. The effect is the ratio of the two slopes."
    )
    return Plot(description=description, _draw=draw_axes)
