from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Table
from dagwright.present.numbers import to_number_cell
from dagwright.simulation.equations.base import format_assignments
from dagwright.simulation.exact.elimination import ExactDistribution


@view.register
def describe_exact_distribution(result: ExactDistribution) -> Document:
    condition_text = f", given {format_assignments(result.given)}" if result.given else ""
    rows: list[list[Cell]] = [
        [*values, to_number_cell(probability)]
        for values, probability in zip(result.values, result.probabilities, strict=True)
    ]
    caption = f"The exact distribution of {format_list(result.variables)}{condition_text}"
    return [Table([*result.variables, "Probability"], rows, caption)]
