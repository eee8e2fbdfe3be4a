"""The sections of a report on a study design, such as difference-in-differences."""

from collections.abc import Iterator

from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.plots.plot import plot_all_kinds
from dagwright.present.report.analysis_plan import format_option_value
from dagwright.present.report.parts import build_section_body, describe_missing_part, try_build_figure
from dagwright.present.report.results import ReportResults


def build_design_sections(results: ReportResults) -> dict[str, Document]:
    """Return the sections that replace those of the same headings."""
    request, estimate = results.request, results.design_estimate
    if request.design is None:
        return {}
    wording = request.design.load_module("present.report.designs")
    rows = [[name, format_option_value(value)] for name, value in sorted(request.options.items())]
    plan: Document = [Paragraph(" ".join(describe_design_methods(results)))]
    plan.append(Table(["Option", "Value"], rows, "Options fixed in advance"))
    return {
        "Question and estimand": wording.describe_estimand(request, estimate),
        "Identification and adjustment set": wording.describe_assumptions(request, estimate),
        "Planned analysis": plan if request.table is None else [],
        "Estimate": _describe_result(results, "estimate", estimate),
        "Sensitivity to unmeasured confounding": [],
        "Sensitivity analysis": _describe_result(results, "sensitivity", results.design_sensitivity),
    }


def describe_design_methods(results: ReportResults) -> Iterator[str]:
    if design := results.request.design:
        wording = design.load_module("present.report.designs")
        yield from wording.describe_methods(results.request, results.design_estimate)


def _describe_result(results: ReportResults, part: str, result: object) -> Document:
    if result is None:
        return describe_missing_part(results, part)
    parts = build_section_body(result, f"The {part}")
    for kind, plot in plot_all_kinds(result).items():
        parts += try_build_figure(results, f"{kind} plot", plot.figure)
    return parts
