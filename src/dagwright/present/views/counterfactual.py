from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_number, to_number_cell
from dagwright.simulation.counterfactual import Counterfactual
from dagwright.simulation.equations.base import format_assignments


@view.register
def describe_counterfactual(result: Counterfactual) -> Document:
    antecedent = "Had " + format_list(f"{name} been {value}" for name, value in result.do.items())
    document: Document = [Paragraph(f"This unit has {format_assignments(result.observed)}.")]
    if result.value is not None:
        value = format_number(result.value) if isinstance(result.value, float) else result.value
        document.append(Paragraph(f"{antecedent}, {result.outcome} would have been {value}.", "lead"))
    else:
        lead = f"That does not determine its {result.outcome}. {antecedent}, "
        if result.probabilities:
            rows: list[list[Cell]] = [[v, to_number_cell(p)] for v, p in result.probabilities.items()]
            document.append(Paragraph(f"{lead}these would have been its probabilities.", "lead"))
            document.append(Table([result.outcome, "Probability"], rows))
        elif result.mean is not None and result.sd is not None:
            lead += f"such units would average {format_number(result.mean)} (sd {format_number(result.sd)})."
            document.append(Paragraph(lead, "lead"))
        error = format_number(result.monte_carlo_error, 2)
        document.append(Paragraph(f"The Monte Carlo error is {error}.", "note"))
    if result.thresholds:
        warning = (
            f"This assumes that a unit keeps its rank in {format_list(result.thresholds)}: making "
            "higher values likelier never lowers its own. No data can test that."
        )
        document.append(Paragraph(warning, "warning"))
    return document
