"""Forest plots: one estimate and confidence interval per row."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dagwright.checks.comparison import Comparison
from dagwright.checks.reanalysis.result import Reanalyses, Reanalysis
from dagwright.effects.results.effect import Effect
from dagwright.effects.results.mediation import Mediation
from dagwright.errors import DagwrightError, format_list
from dagwright.models.inference.wald import Estimate
from dagwright.present.plots import style
from dagwright.present.plots.chart import Plot
from dagwright.present.views.effect import format_contrast, format_horizon, format_outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Point = Estimate | float | None
Series = tuple[str, Mapping[str, Any], Sequence[Point]]
"""A legend label, a marker style, and a point for each row."""

_ERROR_BAR_NOTE = "Bars are 95% confidence intervals."


def plot_effect(result: Effect) -> Plot:
    contrasts = [*result.contrasts, *result.groups]
    has_multiple_contrasts = len(result.contrasts) > 1
    labels = [format_contrast(contrast) for contrast in result.contrasts] + [
        f"{result.variation[-1].across} = {contrast.group}" + f": {format_contrast(contrast)}" * has_multiple_contrasts
        for contrast in result.groups
    ]
    series: list[Series] = [
        ("unadjusted", style.BEFORE_MARKER, [contrast.unadjusted for contrast in contrasts]),
        ("adjusted", style.AFTER_MARKER, contrasts),
    ]
    description = f"The effect of {format_list(result.exposure)} on {result.outcome}. {_ERROR_BAR_NOTE}"
    return build_forest_plot(labels, series, _format_axis_label(result), description, result.scale != "difference")


def plot_effects(effects: Sequence[tuple[str, Effect]], subject: str) -> Plot:
    """Show the first contrast of several estimates of one effect."""
    labels, main = [name for name, _ in effects], effects[0][1]
    series: list[Series] = [("", style.AFTER_MARKER, [effect for _, effect in effects])]
    return build_forest_plot(
        labels, series, _format_axis_label(main), f"{subject}. {_ERROR_BAR_NOTE}", main.scale != "difference"
    )


def plot_comparison(result: Comparison) -> Plot:
    effects = []
    for alternative in result.rivals:
        arrows = [f"with {a}" for a in alternative.present] + [f"without {a}" for a in alternative.absent]
        if alternative.effect is not None:
            effects.append((", ".join([alternative.diagram, *arrows]), alternative.effect))
    if not effects:
        raise DagwrightError("No diagram has an estimate to plot. Give compare some data.")
    return plot_effects(effects, "The effect under each diagram that gives an estimate")


def plot_corrections(result: Reanalysis | Reanalyses) -> Plot:
    models = list(result) if isinstance(result, Reanalyses) else [result]
    rows = [
        (f"{model.model}: " * (len(models) > 1) + correction.variable, correction)
        for model in models
        for correction in model.variables.values()
    ]
    is_deduplicated = len(rows) > style.MAX_ROW_COUNT
    if is_deduplicated:
        first_corrections = {correction.variable: correction for _, correction in reversed(rows)}
        rows = [(text, correction) for text, correction in rows if first_corrections[correction.variable] is correction]
    labels = [
        text + " (direct)" * (correction.corrected is not None and correction.corrected.effect == "direct")
        for text, correction in rows
    ]
    series: list[Series] = [
        ("original", style.BEFORE_MARKER, [correction.original for _, correction in rows]),
        ("corrected", style.AFTER_MARKER, [correction.corrected for _, correction in rows]),
    ]
    outcomes = format_list(dict.fromkeys(model.outcome for model in models), "or")
    description = (
        "Average marginal effects in the original model, and in the nearest model that is "
        f"valid under the diagram. Effects are total unless marked direct. {_ERROR_BAR_NOTE}"
    )
    description += " Each variable is shown in the first model that contains it." * is_deduplicated
    return build_forest_plot(labels, series, f"Average marginal effect on {outcomes}", description)


def plot_mediation(result: Mediation) -> Plot:
    labels = ["total", "direct", f"through {format_list(result.mediators)}"]
    series: list[Series] = [("", style.AFTER_MARKER, [result.total, result.direct, result.indirect])]
    description = f"The natural direct and indirect effects of {format_list(result.exposure)}. {_ERROR_BAR_NOTE}"
    return build_forest_plot(labels, series, _format_axis_label(result), description, result.scale != "difference")


def _format_axis_label(result: Effect | Mediation) -> str:
    horizon = format_horizon(result) if isinstance(result, Effect) else ""
    if result.scale == "odds-ratio":
        return f"Ratio of the odds that {result.outcome} is {result.event}{horizon}"
    relation = "Difference in" if result.scale == "difference" else "Ratio of"
    return f"{relation} {format_outcome(result.outcome, result.event)}{horizon}"


def build_forest_plot(
    labels: list[str], series: Sequence[Series], axis_label: str, description: str, is_ratio: bool = False
) -> Plot:
    if len(labels) > style.MAX_ROW_COUNT:
        description += f" Only the first {style.MAX_ROW_COUNT} of {len(labels)} rows are shown."
        labels = labels[: style.MAX_ROW_COUNT]
    series = [entry for entry in series if any(point is not None for point in entry[2])]

    def draw_axes(axes: "Axes") -> None:
        axes.axvline(int(is_ratio), **style.REFERENCE_LINE)
        for index, (name, marker, points) in enumerate(series):
            row_offset = 0.32 * (index - (len(series) - 1) / 2)
            _draw_points(axes, name, marker, points[: len(labels)], row_offset)
        if is_ratio:
            style.set_log_scale(axes)
        _clip_to_axis_limits(axes)
        style.set_row_labels(axes, labels)
        style.set_axis_labels(axes, axis_label)
        if len(series) > 1:
            style.add_legend(axes)

    height = style.compute_plot_height(labels, 1.5 if len(series) > 1 else 1.2)
    return Plot(description=description, _draw=draw_axes, _height=height)


def _clip_to_axis_limits(axes: "Axes") -> None:
    """Matplotlib would leave out an unbounded interval, such as a weak instrument gives."""
    limits = axes.set_xlim(axes.get_xlim())
    for line in axes.lines:
        line.set_xdata(np.clip(np.asarray(line.get_xdata(), float), *limits))


def _draw_points(
    axes: "Axes", name: str, marker: Mapping[str, Any], points: Sequence[Point], row_offset: float
) -> None:
    rows, values = [], []
    for row, point in enumerate(points):
        if isinstance(point, Estimate):
            axes.plot(point.interval, [row + row_offset] * 2, color=marker["color"])
        if point is not None:
            rows.append(row + row_offset)
            values.append(point.estimate if isinstance(point, Estimate) else point)
    axes.plot(values, rows, linestyle="", label=name, **marker)
