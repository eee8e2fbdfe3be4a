"""A dose-response curve."""

from typing import TYPE_CHECKING

from dagwright.effects.dose import DoseResponse
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.effect import format_outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_dose_response(result: DoseResponse) -> Plot:
    quantity = format_outcome(result.outcome, result.event)
    doses = [point.dose for point in result.doses]

    def draw_axes(axes: "Axes") -> None:
        marker = "s" if len(doses) < 10 else ""
        means = [point.estimate for point in result.doses]
        axes.plot(doses, means, color=style.BLUE, marker=marker, label="estimate")
        for limits, alpha, name in (
            ([point.interval for point in result.doses], 0.28, "95% confidence interval"),
            ([point.band for point in result.doses], 0.13, "95% confidence band"),
        ):
            low, high = zip(*limits, strict=True)
            axes.fill_between(doses, low, high, color=style.BLUE, alpha=alpha, lw=0, label=name)
        axes.grid(axis="y")
        style.set_axis_labels(axes, result.exposure, quantity[4].upper() + quantity[5:])
        style.add_legend(axes)

    description = (
        f"Dose-response: {quantity} if everyone had each value of {result.exposure}. The confidence band "
        "covers the whole curve simultaneously; each confidence interval covers only its own dose."
    )
    return Plot(description=description, _draw=draw_axes)
