from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import to_number_cell
from dagwright.simulation.exact.moments import Covariance, TrueRegression


@view.register
def describe_covariance(result: Covariance) -> Document:
    rows: list[list[Cell]] = [
        [name, to_number_cell(mean), *map(to_number_cell, row)]
        for name, mean, row in zip(result.variables, result.means, result.matrix, strict=True)
    ]
    return [Table(["Variable", "Mean", *result.variables], rows, "Exact means and covariances")]


@view.register
def describe_true_regression(result: TrueRegression) -> Document:
    rows: list[list[Cell]] = []
    for name, term in result.terms.items():
        values = (term.coefficient, term.total_effect, term.bias, term.direct_effect, term.direct_bias)
        rows.append([name, *(to_number_cell(0.0 if abs(value) < 1e-13 else value) for value in values)])
    header = ["Variable", "Coefficient", "Total effect", "Bias", "Direct effect", "Direct bias"]
    return [
        Table(header, rows, f"The regression of {result.outcome} in the population"),
        Paragraph(
            "Bias is the coefficient minus the total effect. The direct effect holds the "
            "regression's other variables fixed.",
            "note",
        ),
    ]
