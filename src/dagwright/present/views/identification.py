"""Views of an identification result and its formula."""

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Math, Paragraph, Table
from dagwright.present.views.listing import format_full_list
from dagwright.reasoning.identification.formula import Formula
from dagwright.reasoning.identification.results import Identification


@view.register
def describe_formula(result: Formula) -> Document:
    return [Math(result.text, result.latex)]


@view.register
def describe_identification(result: Identification) -> Document:
    document: Document = [Paragraph(result.verdict, "lead")]
    document += map(Paragraph, result.get_explanation_sentences())
    if result.stages:
        rows = [[format_full_list(stage.controls, "(nothing more)"), stage.node] for stage in result.stages]
        document.append(Table(["Control for", "Then set"], rows))
    if result.reasons:
        document.append(Table(["Adjustment set", "Why"], list(result.reasons.items()), notes=_build_notes(result)))
    if result.formula and result.strategy != "adjustment":
        document += view(result.formula)
    if (check := result.adjusted) is not None:
        subject = f"The nodes marked adjusted ({format_list(check.controls) or 'none but the held mediators'})"
        reason = f" {check.explanation}" if result.identified else ""
        warning = Paragraph(f"{subject} are not a valid adjustment set.{reason}", "warning")
        document.append(Paragraph(f"{subject} are a valid adjustment set.") if check.valid else warning)
    return document


def _build_notes(result: Identification) -> list[str]:
    notes = []
    if result.minimal and result.minimal != result.controls:
        notes.append(f"To remove bias alone, {format_full_list(result.minimal)} would be enough.")
    if result.optimal:
        notes.append("No other valid adjustment set gives a more precise estimate.")
    return notes
