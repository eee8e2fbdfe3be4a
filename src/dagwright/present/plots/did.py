"""The event study, and the confidence interval under violations of parallel trends."""

from typing import TYPE_CHECKING

import numpy as np

from dagwright.checks.sensitivity.did import TrendSensitivity
from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_event_study(result: DifferenceInDifferences) -> Plot:
    effects = list(result.event_study.values())
    times, estimates = np.array(list(result.event_study)), np.array([effect.estimate for effect in effects])
    intervals, bands = np.array([e.interval for e in effects]), np.array([e.band for e in effects])

    def draw_axes(axes: "Axes") -> None:
        from matplotlib.ticker import MaxNLocator

        limits = _set_limits(axes, np.concatenate([estimates, bands.ravel()]))
        axes.axvline(times[times < 0].max() / 2, **style.REFERENCE_LINE)
        for label, marker, mask in (
            ("before", style.BEFORE_MARKER, times < 0),
            ("after", style.AFTER_MARKER, times >= 0),
        ):
            for ranges, width in ((bands, 0.7), (intervals, 2.2)):
                axes.vlines(times[mask], *ranges[mask].clip(*limits).T, color=marker["color"], linewidth=width)
            axes.plot(times[mask], estimates[mask], linestyle="", label=f"{label} adoption", **marker)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        style.set_axis_labels(axes, f"Periods since the adoption of {result.exposure}", f"Effect on {result.outcome}")
        style.add_legend(axes)

    description = (
        f"Event study: the effect of {result.exposure} on {result.outcome}, since the last untreated period. Thick "
        "bars are 95% confidence intervals. Thin bars are a band that covers all event times simultaneously."
    )
    return Plot(description=description, _draw=draw_axes)


def plot_trend_sensitivity(result: TrendSensitivity) -> Plot:
    trends = np.array([0, 1.3 * max(result.trend_to_null, result.largest_pretrend or 0) or 1])
    biases = trends * result.mean_horizon
    estimates = np.array([result.estimate - biases, result.estimate + biases])
    intervals = np.array([result.interval[0] - biases, result.interval[1] + biases])

    def draw_axes(axes: "Axes") -> None:
        limits = _set_limits(axes, np.append(estimates, intervals))
        for ranges, alpha, label in (
            (estimates, 0.28, "possible estimates"),
            (intervals, 0.13, "95% confidence interval"),
        ):
            axes.fill_between(trends, *ranges.clip(*limits), color=style.BLUE, alpha=alpha, lw=0, label=label)
        if result.largest_pretrend:
            axes.axvline(result.largest_pretrend, color=style.VERMILLION, label="largest change before adoption")
        axes.set_xlim(*trends)
        style.set_axis_labels(axes, "Largest difference in trends, per period", f"Effect on {result.outcome}")
        style.add_legend(axes)

    description = f"The effect of {result.exposure} if trends may differ, in either direction, by up to a given amount."
    return Plot(description=description, _draw=draw_axes)


def _set_limits(axes: "Axes", values: np.ndarray) -> tuple[float, float]:
    """Fit the vertical axis to 0 and the finite `values`, and draw the line at 0."""
    finite = np.append(values[np.isfinite(values)], 0)
    margin = 0.06 * np.ptp(finite) or 1
    axes.axhline(0, **style.REFERENCE_LINE)
    return axes.set_ylim(finite.min() - margin, finite.max() + margin)
