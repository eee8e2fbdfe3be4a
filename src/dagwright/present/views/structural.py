from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.numbers import format_number
from dagwright.simulation.equations.base import format_assignments
from dagwright.simulation.structural import StructuralModel


@view.register
def describe_structural_model(model: StructuralModel) -> Document:
    sentences = [
        f"The errors of {first_node} and {second_node} have correlation {format_number(value)}."
        for (first_node, second_node), value in model.correlations.items()
    ]
    if model.keep:
        sentences.append(f"Samples contain only units with {format_assignments(model.keep)}.")
    rows = [[name, str(equation)] for name, equation in model.equations.items()]
    table = Table(["Variable", "Equation"], rows, caption="Structural model")
    return [table, *map(Paragraph, sentences), *(Paragraph(note, "note") for note in model.notes)]
