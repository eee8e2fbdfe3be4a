"""Views of Markov equivalence classes and their diagrams."""

from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.views.listing import build_truncation_note, format_count
from dagwright.reasoning.implications.equivalence import EquivalenceClass, EquivalentDiagrams


@view.register
def describe_equivalence_class(result: EquivalenceClass) -> Document:
    rows = [[f"{a} -> {b}", "could be reversed"] for a, b in result.reversible]
    rows += [[f"{a} -> {b}", "fixed by the independencies"] for a, b in result.compelled]
    if not rows:
        return [Paragraph("The diagram has no arrows to orient.", "lead")]
    if result.reversible:
        lead = (
            f"Independencies in the data could never orient {len(result.reversible):,} of the "
            f"{len(rows):,} arrows. Their direction must rest on other knowledge, such as timing."
        )
    else:
        lead = "No other diagram on these nodes implies the same independencies."
    return [Paragraph(lead, "lead"), Table(["Arrow", "Direction"], rows)]


@view.register
def describe_equivalent_diagrams(result: EquivalentDiagrams) -> Document:
    original_edges = set(result.shown[0].edges)
    rows: list[list[Cell]] = [
        [number, "; ".join(f"{a} -> {b}" for a, b in diagram.edges if (a, b) not in original_edges) or "(yours)"]
        for number, diagram in enumerate(result.shown, 1)
    ]
    lead = f"The same independencies hold in {format_count(result, 'diagram', 'diagrams')}, yours included."
    table = Table(["Diagram", "Arrows that differ from yours"], rows)
    return [Paragraph(lead, "lead"), table, *build_truncation_note(result)]
