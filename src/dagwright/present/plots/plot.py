"""`plot`: the picture of a result."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from dagwright.checks.comparison import Comparison
from dagwright.checks.falsification.result import Falsification
from dagwright.checks.reanalysis.result import Reanalyses, Reanalysis
from dagwright.checks.sensitivity.did import TrendSensitivity
from dagwright.checks.sensitivity.result import Sensitivity
from dagwright.effects.dose import DoseResponse
from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.effects.results.discontinuity import DiscontinuitySensitivity, RegressionDiscontinuity
from dagwright.effects.results.effect import Effect
from dagwright.effects.results.mediation import Mediation
from dagwright.effects.results.survival import SurvivalEffect
from dagwright.errors import DagwrightError, require_choice
from dagwright.files import FilePath
from dagwright.models.regression.result import Regression
from dagwright.present.plots import discontinuity
from dagwright.present.plots.chart import Plot
from dagwright.present.plots.contours import plot_contours
from dagwright.present.plots.diagnostics import plot_balance, plot_overlap
from dagwright.present.plots.did import plot_event_study, plot_trend_sensitivity
from dagwright.present.plots.dose import plot_dose_response
from dagwright.present.plots.independence import plot_independence_tests
from dagwright.present.plots.intervals import plot_comparison, plot_corrections, plot_effect, plot_mediation
from dagwright.present.plots.leniency import plot_leniency
from dagwright.present.plots.missing_data import plot_tipping_points
from dagwright.present.plots.regimes import plot_regimes
from dagwright.present.plots.regression import plot_coefficients, plot_hazard_ratios_over_time
from dagwright.present.plots.survival import plot_risk_curves

PLOT_FUNCTIONS: Mapping[type, Mapping[str, Callable[[Any], Plot]]] = {
    Effect: {
        "estimate": plot_effect,
        "overlap": plot_overlap,
        "balance": plot_balance,
        "tipping-point": plot_tipping_points,
        "regimes": plot_regimes,
        "first-stage": plot_leniency,
    },
    Regression: {"coefficients": plot_coefficients, "proportional-hazards": plot_hazard_ratios_over_time},
    SurvivalEffect: {
        "curves": plot_risk_curves,
        "tipping-point": plot_tipping_points,
        "estimate": plot_effect,
        "overlap": plot_overlap,
        "balance": plot_balance,
    },
    Reanalysis: {"corrections": plot_corrections},
    Reanalyses: {"corrections": plot_corrections},
    Comparison: {"estimate": plot_comparison},
    Mediation: {"estimate": plot_mediation},
    DoseResponse: {"dose-response": plot_dose_response},
    Sensitivity: {"contours": plot_contours, "tipping-point": plot_tipping_points},
    DifferenceInDifferences: {"event-study": plot_event_study},
    TrendSensitivity: {"trends": plot_trend_sensitivity},
    Falsification: {"tests": plot_independence_tests},
    RegressionDiscontinuity: {
        "estimate": discontinuity.plot_binned_outcome,
        "first-stage": discontinuity.plot_binned_exposure,
        "density": discontinuity.plot_running_density,
        "bandwidth": discontinuity.plot_bandwidths,
    },
    DiscontinuitySensitivity: {"donut": discontinuity.plot_donuts},
}
"""The plots of each type of result. The first is the default."""


def plot_all_kinds(result: object) -> dict[str, Plot]:
    """Leave out the kinds that this result does not have."""
    plots = {}
    for kind, plot_function in PLOT_FUNCTIONS.get(type(result), {}).items():
        with suppress(DagwrightError):
            plots[kind] = plot_function(result)
    return plots


def plot(result: Any, kind: str | None = None, path: FilePath | None = None) -> Plot:
    """Return a plot of a result, and save it if `path` is given (.svg, .png or .pdf).

    The result of `estimate` has the kinds "estimate", "overlap", "balance", "regimes", "curves" and "first-stage". That
    of `regression_discontinuity` has "estimate", "first-stage", "density" and "bandwidth". Those of
    `reanalyze`, `compare`, `mediate`, `dose_response`, `sensitivity` and `falsify` have one each.
    """
    if (plot_functions := PLOT_FUNCTIONS.get(type(result))) is None:
        raise DagwrightError(
            "plot takes the result of estimate, regress, reanalyze, compare, mediate, dose_response, "
            f"sensitivity, falsify or a design, not a {type(result).__name__}. For a diagram, use dw.draw."
        )
    if kind is None:
        kind = "estimate" if isinstance(result, SurvivalEffect) and not result.curves else next(iter(plot_functions))
    require_choice("For this result, kind", kind, plot_functions)
    result_plot = plot_functions[kind](result)
    if path is not None:
        result_plot.save(path)
    return result_plot
