from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph
from dagwright.simulation.writing import WrittenSample


@view.register
def describe_written_sample(result: WrittenSample) -> Document:
    return [
        Paragraph(f"Wrote {result.n:,} simulated rows to {result.path} (seed {result.seed}).", "lead"),
        Paragraph(f"Columns: {format_list(result.columns, max_items=30)}."),
        *(Paragraph(note, "note") for note in result.notes),
    ]
