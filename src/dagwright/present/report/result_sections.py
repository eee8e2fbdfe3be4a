"""The sections on the estimate, audit, alternative diagrams, tests and sensitivity."""

from functools import partial
from pathlib import Path
from typing import Any

import dagwright as dw
from dagwright.effects.registry import ESTIMATORS
from dagwright.effects.results.effect import Effect
from dagwright.errors import format_list
from dagwright.present.describe import describe
from dagwright.present.document import Cell, Document, Figure, Heading, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.plots.intervals import plot_effects
from dagwright.present.report.missing_data import build_missing_data_section
from dagwright.present.report.parts import build_section_body, describe_missing_part, try_build_figure
from dagwright.present.report.request import ReportRequest
from dagwright.present.report.results import ReportResults
from dagwright.present.views.effect import format_contrast
from dagwright.reasoning.audit.results import AuditGrid


def build_estimate_section(results: ReportResults) -> Document:
    if (effect := results.effect) is None:
        return describe_missing_part(results, "estimate")
    reasons = list(effect.reasons.items())
    parts = build_section_body(effect, "The estimated effect")
    parts = [part for part in parts if not (isinstance(part, Table) and part.rows == reasons)]
    if getattr(effect, "curves", ()):
        parts += _build_plot_parts(results, "risk curves", effect, "curves")
    if results.curve is not None:
        parts += _build_plot_parts(results, "dose-response", results.curve)
    parts += describe_missing_part(results, "dose-response") if results.curve is None else []
    if effect.overlap and effect.overlap.histograms and effect.controls:
        parts += _build_plot_parts(results, "overlap plot", effect, "overlap")
    if effect.regimes:
        parts += _build_plot_parts(results, "regimes plot", effect, "regimes")
    if len(effect.balance) > 1:
        parts += _build_plot_parts(results, "balance plot", effect, "balance")
    if getattr(effect.details, "jackknife", None):
        parts += _build_plot_parts(results, "first-stage plot", effect, "first-stage")
    return [*parts, *build_missing_data_section(results), *_describe_alternatives(results, effect)]


def _build_plot_parts(results: ReportResults, part: str, result: Any, kind: str | None = None) -> Document:
    return try_build_figure(results, part, lambda: dw.plot(result, kind).figure())


def _describe_alternatives(results: ReportResults, main_effect: Effect) -> Document:
    alternatives = [(name, effect) for name, effect in results.alternatives if effect is not None]
    if not alternatives:
        return []
    effects = [(f"Main: {ESTIMATORS[main_effect.method].label}", main_effect)]
    effects += [(name[0].upper() + name[1:], effect) for name, effect in alternatives]
    signed = main_effect.scale == "difference"
    rows: list[list[Cell]] = []
    for name, effect in effects:
        estimate_cell = to_number_cell(effect.estimate, signed=signed)
        rows.append([name, estimate_cell, to_number_cell(effect.se), format_interval(effect.interval), effect.n])
    inapplicable_methods = [name for name, effect in results.alternatives if effect is None]
    notes = [f"These data or options do not allow {format_list(inapplicable_methods, 'or')}."] * bool(
        inapplicable_methods
    )
    low, high = (format_number(extremum(effect.estimate for _, effect in effects)) for extremum in (min, max))
    range_text = f"Every method gives {low}" if low == high else f"The estimates range from {low} to {high}"
    contrast = format_contrast(main_effect.contrasts[0])
    caption = f"The effect of {format_list(main_effect.exposure)} ({contrast}) by each method"
    parts: Document = [
        Heading("Other methods", 3),
        Paragraph(f"{range_text}. All rest on the same diagram, so none guards against its mistakes."),
        Table(["Method", "Effect", "Std. error", "95% CI", "Observations"], rows, caption, notes),
    ]
    if low != high:
        parts += try_build_figure(results, "methods plot", plot_effects(effects, caption).figure)
    return parts


def build_audit_section(results: ReportResults) -> Document:
    if results.audit is None:
        return describe_missing_part(results, "audit")
    parts = build_section_body(results.audit, "What each coefficient means")
    if isinstance(results.audit, AuditGrid) and len(results.audit.audits) > 1:
        models = [[audit.model, audit.formula] for audit in results.audit]
        parts.insert(1, Table(["Model", "Specification"], models, "The models"))
    if results.reanalysis is None:
        return parts + describe_missing_part(results, "re-analysis")
    body = build_section_body(results.reanalysis, "Original and corrected estimates", parent_level=3)
    plot_parts = _build_plot_parts(results, "re-analysis plot", results.reanalysis)
    return [*parts, Heading("Re-analysis", 3), *body, *plot_parts, *_describe_cox_models(results)]


def _describe_cox_models(results: ReportResults) -> Document:
    parts: Document = []
    for model in results.cox_models:
        if model.proportional_hazards:
            parts += [Paragraph(model.formula), *describe(model.proportional_hazards)]
            parts += _build_plot_parts(results, "proportional hazards plot", model, "proportional-hazards")
            parts += build_section_body(dw.sensitivity(model), "E-values", parent_level=3)
    return [Heading("Checks of the Cox models", 3), *parts] if parts else []


def build_comparison_section(results: ReportResults) -> Document:
    if (comparison := results.comparison) is None:
        return describe_missing_part(results, "rival diagrams")
    parts = build_section_body(comparison, "The answer under each diagram")
    for file in results.request.alternative_diagrams:
        parts += try_build_figure(results, f"picture of {file}", partial(_draw_alternative_dag, results.request, file))
    return parts


def _draw_alternative_dag(request: ReportRequest, file: str) -> Figure:
    diagram = request.alternative_diagrams[file]
    picture = dw.draw(
        diagram, exposure=request.exposure, outcome=request.outcome, controls=(), paths=False, legend=False
    )
    return picture.figure(f"The alternative diagram {Path(file).stem}.")


def build_tests_section(results: ReportResults) -> Document:
    if results.implications is not None:
        parts = build_section_body(results.implications, "Independencies to be tested")
        plan = "Each will be tested, with a correction for their number (Holm 1979)."
        return [*parts, Paragraph(plan)] if results.implications.shown else parts
    if results.tests is None:
        return describe_missing_part(results, "tests")
    parts = build_section_body(results.tests, "Tests of the independencies that the diagram implies")
    if sum(test.testable for test in results.tests.tests) > 2:
        parts += _build_plot_parts(results, "tests plot", results.tests)
    return parts


def build_sensitivity_section(results: ReportResults) -> Document:
    bounds: Document = []
    if results.bounds is not None:
        bounds = build_section_body(results.bounds, "Bounds that assume nothing about confounding (Manski 1990)")
    if results.sensitivity is None:
        return bounds or describe_missing_part(results, "sensitivity")
    parts = build_section_body(results.sensitivity, "Sensitivity to an unmeasured confounder")
    if results.sensitivity.robustness_value is not None:
        parts += _build_plot_parts(results, "sensitivity plot", results.sensitivity)
    return parts + bounds
