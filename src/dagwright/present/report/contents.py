"""The report's sections, in order."""

from dagwright.present.document import Bullets, Document, Heading, Paragraph, Title
from dagwright.present.report import analysis_plan, assumptions, controls, estimand, result_sections
from dagwright.present.report.design_sections import build_design_sections
from dagwright.present.report.methods import build_methods_paragraph
from dagwright.present.report.parts import ASCII_SYMBOL_PATTERN, get_lead_sentence, to_unicode_symbols, transform_text
from dagwright.present.report.provenance import build_provenance_section
from dagwright.present.report.references import find_cited_references
from dagwright.present.report.results import ReportResults


def build_document(results: ReportResults, checksum: str | None) -> Document:
    is_plan = results.request.table is None
    sections: dict[str, Document] = {
        "Question and estimand": estimand.build_estimand_section(results),
        "Causal diagram": assumptions.build_diagram_section(results),
        "Identification and adjustment set": controls.build_controls_section(results),
        "Arrows assumed absent": controls.build_absent_edges_section(results),
        "Planned analysis": analysis_plan.build_plan_section(results) if is_plan else [],
        "Estimate": result_sections.build_estimate_section(results),
        "Audit of the regressions": result_sections.build_audit_section(results),
        "Alternative diagrams": result_sections.build_comparison_section(results),
        "Tests of the diagram": result_sections.build_tests_section(results),
        "Sensitivity to unmeasured confounding": result_sections.build_sensitivity_section(results),
        "Sensitivity analysis": [],  # That of a study design, which varies other assumptions.
        "Methods paragraph": [Paragraph(build_methods_paragraph(results))],
        "Reproducing this report": build_provenance_section(results.request.long_format or results.request, checksum),
    }
    sections |= build_design_sections(results)
    document = [_build_title(results), *_build_summary(results)]
    nonempty_sections = [(name, parts) for name, parts in sections.items() if parts]
    for number, (name, parts) in enumerate(nonempty_sections, 1):
        document += [Heading(f"{number}. {name}"), *parts]
    if not any(ASCII_SYMBOL_PATTERN.search(f" {node} ") for node in results.request.diagram.nodes):
        document = [transform_text(part, to_unicode_symbols) for part in document]
    references = [Paragraph(entry, "note") for entry in find_cited_references(document)]
    return [*document, Heading("References"), *references]


def _build_title(results: ReportResults) -> Title:
    request = results.request
    kind = "Pre-registration plan" if request.table is None else "Causal methods appendix"
    if request.title:
        return Title(request.title, kind)
    if results.identification is None and request.design is None:
        return Title("A causal diagram", kind)
    return Title(f"T{estimand.format_effect_name(request)[1:]}", kind)


def _build_summary(results: ReportResults) -> Document:
    verdicts = results.check, results.instruments, results.identification
    results_by_topic = {
        "Identification": next((result for result in verdicts if result is not None), None),
        "Estimate": results.effect or results.design_estimate,
        "Regressions": results.audit,
        "Alternative diagrams": results.comparison,
        "Tests": results.implications if results.tests is None else results.tests,
        "Bounds": results.bounds,
        "Sensitivity": results.sensitivity or results.design_sensitivity,
    }
    leads = [
        f"{topic}. {get_lead_sentence(result)}" for topic, result in results_by_topic.items() if result is not None
    ]
    if results.strategy == "odds-ratio":
        leads[0] = "Identification. A case-control sample identifies only an odds ratio."
    if results.sensitivity is not None:
        # The sensitivity view begins by repeating the estimate.
        remainder = leads[-1].partition("). ")[2] or get_lead_sentence(
            results.sensitivity.e_value or results.sensitivity
        )
        leads[-1] = f"Sensitivity. {remainder}"
    leads += [f"Not computed: {', '.join(results.missing)}."] * bool(results.missing)
    return [Heading("Summary"), Bullets(leads)] if leads else []
