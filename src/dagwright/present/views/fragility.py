"""Views of the single-edge changes that would invalidate an adjustment set."""

from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Bullets, Document, Paragraph, Table
from dagwright.present.views.adjustment import format_analysis_phrase, format_effect_phrase
from dagwright.present.views.audit import format_changes
from dagwright.reasoning.fragility.analysis import Fragility, InvalidatingEdge
from dagwright.reasoning.fragility.signs import SIGN_ASSUMPTIONS, BiasDirection
from dagwright.spelling import format_option

_EDGE_TYPE_LABELS = {"hidden cause": "unmeasured confounder", "arrow": "omitted arrow", "reversal": "reversed arrow"}
_DIRECTION_LABELS = {"upward": "too high", "downward": "too low"}


@view.register
def describe_fragility(result: Fragility) -> Document:
    if not result.valid:
        return [*describe(result.check), *(view(result.bias) if result.bias else [])]
    action = format_analysis_phrase(result.controls)
    lead = f"{action} identifies {format_effect_phrase(result)}, if the diagram is right."
    edges = result.threats
    repairable_count = sum(edge.repairable for edge in edges)
    count = f"{'more than ' * result.cut_short}{len(edges):,}"
    text = (
        "The table lists ways in which the diagram could be wrong; each would invalidate the adjustment set. There "
        f"{'is' if count == '1' else 'are'} {count}, and a different set of measured covariates "
        f"would repair {f'{repairable_count:,}' if repairable_count else 'none'} of those listed."
    )
    rows = [
        [f"{edge.link} ({_EDGE_TYPE_LABELS[edge.kind]})", _format_consequence(edge), _format_repair(edge)]
        for edge in edges
    ]
    document: Document = [Paragraph(lead, "lead"), Paragraph(text), Table(["If the truth has", "Then", "Repair"], rows)]
    if result.cut_short:
        document.append(Paragraph(f"This list is cut short. For more, raise {format_option('limit')}.", "warning"))
    if any(edge.direction for edge in edges):
        text = (
            '"Too high" and "too low" are for an unmeasured confounder that moves both variables the same way. '
            "One that moves them apart has the opposite bias. This assumes:"
        )
        document += [Paragraph(text), Bullets(SIGN_ASSUMPTIONS)]
    return document


@view.register
def describe_bias_direction(result: BiasDirection) -> Document:
    if result.direction is None:
        return [Paragraph(f"The direction of the bias is not fixed: {result.reason}.")]
    bound = "an upper" if result.direction == "upward" else "a lower"
    text = (
        f"The bias is {result.direction}, since {result.reason}: the adjusted estimate is {bound} "
        "bound on the effect (VanderWeele, Hernán and Robins 2008). This assumes:"
    )
    return [Paragraph(text), Bullets(result.assumptions)]


def _format_consequence(edge: InvalidatingEdge) -> str:
    consequences = []
    if edge.forbidden:
        consequences.append(f"{format_list(edge.forbidden)} would lie on, or follow from, a causal path")
    elif edge.open_path:
        consequences.append(f"{edge.open_path.text} is open")
    if edge.direction:
        consequences.append(f"the estimate is {_DIRECTION_LABELS[edge.direction]}")
    return "; ".join(consequences)


def _format_repair(edge: InvalidatingEdge) -> str:
    return format_changes(edge.add, edge.drop) if edge.repairable else "none"
