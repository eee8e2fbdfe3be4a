"""The coefficients of a regression, and the hazard ratios of a Cox model over time."""

from typing import TYPE_CHECKING

import numpy as np

from dagwright.errors import DagwrightError
from dagwright.models.regression.result import Regression
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.plots.intervals import build_forest_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = (style.AFTER_MARKER, style.BEFORE_MARKER, {"color": style.NEAR_BLACK, "marker": "^"})


def plot_coefficients(result: Regression) -> Plot:
    table = result.ratios or result.coefficients
    estimates = {term: value for term, value in table.items() if not term.startswith("Intercept")} or dict(table)
    description = f"{table._title} of the regression. Bars are 95% confidence intervals."
    series = [("", style.AFTER_MARKER, list(estimates.values()))]
    return build_forest_plot(list(estimates), series, table._title, description, result.ratios is not None)


def plot_hazard_ratios_over_time(result: Regression) -> Plot:
    """Show the first coefficient, and those whose variables depart most from proportional hazards."""
    if (hazards := result.proportional_hazards) is None or not hazards.by_period:
        raise DagwrightError("Only a Cox model with several event times has hazard ratios over time.")
    first, *others = [term for term in result.coefficients if term in hazards.by_period] or list(hazards.by_period)
    p_values = {term: hazards.terms[variable].p for term, variable in hazards._variables.items()}
    terms, positions = (
        [first, *sorted(others, key=p_values.__getitem__)][: len(_MARKERS)],
        np.arange(len(hazards.times)),
    )

    def draw_axes(axes: "Axes") -> None:
        axes.axhline(1, **style.REFERENCE_LINE)
        for index, (term, marker) in enumerate(zip(terms, _MARKERS, strict=False)):
            shifted, estimates = positions + 0.1 * (index - (len(terms) - 1) / 2), hazards.by_period[term]
            axes.vlines(shifted, *zip(*(each.interval for each in estimates), strict=True), color=marker["color"])
            axes.plot(shifted, [each.estimate for each in estimates], label=style.wrap_label(term), lw=0.6, **marker)
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        low, high = axes.get_ylim()
        axes.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
        axes.set_xticks(positions, [f"{time:.4g}" for time in hazards.times])
        style.set_axis_labels(axes, "Median event time of the period", "Hazard ratio")
        style.add_legend(axes)

    description = (
        "Hazard ratios in periods with equal numbers of events, from scaled Schoenfeld residuals. Under proportional "
        "hazards each line is flat. Bars are approximate 95% confidence intervals."
    )
    return Plot(description=description, _draw=draw_axes)
