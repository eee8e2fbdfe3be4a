"""The check of a rule of do-calculus."""

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Math, Paragraph
from dagwright.reasoning.identification.interventions import RuleCheck


@view.register
def describe_rule_check(result: RuleCheck) -> Document:
    removed_edges = {"into": result.cut_into, "out of": result.cut_out_of}
    removed = " and ".join(f"{direction} {format_list(nodes)}" for direction, nodes in removed_edges.items() if nodes)
    graph_text = f"With the arrows {removed} removed" if removed else "In the diagram as drawn"
    if result.given:
        graph_text += f", and given {format_list(result.given)}"
    if result.open_path is None:
        evidence = f"no open path joins {format_list(result.nodes)} to {format_list(result.outcome)}"
    else:
        evidence = f"the path {result.open_path.text} is open"
    lead = f"Rule {result.rule} {'allows' if result else 'does not allow'} this step."
    return [Paragraph(lead, "lead"), Math(result.equation, result.latex), Paragraph(f"{graph_text}, {evidence}.")]
