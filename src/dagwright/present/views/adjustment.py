"""Views of adjustment sets, their checks, and node roles."""

from collections.abc import Sequence

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Bullets, Document, Paragraph, Table
from dagwright.present.views.listing import build_truncation_note, format_count, format_full_list
from dagwright.reasoning.adjustment.check import ControlCheck
from dagwright.reasoning.adjustment.default_set import ControlChoice
from dagwright.reasoning.adjustment.disjunctive import DisjunctiveCause
from dagwright.reasoning.adjustment.roles import Roles
from dagwright.reasoning.adjustment.sets import AdjustmentSets
from dagwright.reasoning.graph.query_result import QueryResult

SET_TYPE_DESCRIPTIONS = {
    "minimal": "In a minimal set, no covariate can be removed.",
    "all": "Every valid set is counted, including those that are not minimal.",
    "canonical": "This is the canonical set: every usable cause of the exposure or the outcome.",
    "optimal": "This is the optimal adjustment set: no other valid set gives a more precise estimate.",
    "smallest": "No valid set is smaller.",
    "cheapest": "No valid set costs less. A node with no cost attribute costs 1.",
}


def format_analysis_phrase(controls: Sequence[str]) -> str:
    return f"Controlling for {format_list(controls)}" if controls else "An analysis without adjustment"


def format_effect_phrase(result: QueryResult) -> str:
    effect = f"effect of {format_list(result.exposure)} on {format_list(result.outcome)}"
    if result.holding:
        return f"the direct {effect}, holding {format_list(result.holding)} fixed"
    return f"the {effect}"


@view.register
def describe_adjustment_sets(result: AdjustmentSets) -> Document:
    effect, sets = format_effect_phrase(result), result.shown
    notes = _build_notes(
        result.include and f"Only sets that contain {format_list(result.include)} are considered.",
        result.exclude and f"Sets that contain {format_list(result.exclude, 'or')} are ruled out.",
        result.population,
    )
    if not sets:
        lead = "No set is proven optimal for" if result.exists else "No adjustment set identifies"
        return [Paragraph(f"{lead} {effect}.", "lead"), Paragraph(result.explanation or ""), *notes]
    if len(sets) > 1 or result.cut_short:
        noun = f"{'minimal' if result.kind == 'minimal' else 'valid'} adjustment set"
        lead = f"For {effect}, use any one of {format_count(result, noun, f'{noun}s')}."
    elif sets[0]:
        lead = f"For {effect}, control for {format_list(sets[0])}."
    else:
        lead = f"No adjustment is needed for {effect}."
    document: Document = [Paragraph(lead, "lead")]
    if any(sets) or result.cut_short:
        document.append(Paragraph(SET_TYPE_DESCRIPTIONS[result.kind]))
    rows = [(format_full_list(adjustment_set, "(none)"), len(adjustment_set)) for adjustment_set in sets]
    return [*document, Table(["Adjustment set", "Size"], rows), *build_truncation_note(result), *notes]


@view.register
def describe_control_check(result: ControlCheck) -> Document:
    action = format_analysis_phrase(result.controls)
    verdict = "identifies" if result.valid else "does not identify"
    criterion = "Pearl's back-door criterion"
    if not result.backdoor:
        criterion = "the complete adjustment criterion, though not Pearl's stricter one"
    notes = _build_notes(result.valid and f"The set meets {criterion}.", result.population)
    return [
        Paragraph(f"{action} {verdict} {format_effect_phrase(result)}.", "lead"),
        Paragraph(result.explanation),
        *notes,
    ]


@view.register
def describe_control_choice(result: ControlChoice) -> Document:
    if not result.controls:
        return [Paragraph("No adjustment is needed.", "lead"), *_build_notes(result.population)]
    minimal_note = f"A minimal adjustment set is {format_full_list(result.minimal, 'the empty set')}."
    optimal_note = result.optimal and SET_TYPE_DESCRIPTIONS["optimal"]
    notes = _build_notes(optimal_note, result.precision_only and minimal_note, result.population)
    table = Table(["Adjustment set", "Why"], list(result.reasons.items()))
    return [Paragraph(f"Control for {format_list(result.controls)}.", "lead"), table, *notes]


@view.register
def describe_roles(result: Roles) -> Document:
    rows = [
        [node, node_role.role if node_role.measured else f"{node_role.role} (unmeasured)", node_role.reason]
        for node, node_role in result.nodes.items()
    ]
    note = "Each role describes one node. Covariates act jointly, so check the adjustment set as a whole."
    lead = f"The role of each node in {format_effect_phrase(result)}."
    return [Paragraph(lead, "lead"), Table(["Node", "Role", "Why"], rows, notes=[note])]


@view.register
def describe_disjunctive_cause(result: DisjunctiveCause) -> Document:
    exposure, outcome = set(result.causes_of_exposure), set(result.causes_of_outcome)
    rows = []
    for node in sorted(exposure | outcome):
        caused = "exposure" if node not in outcome else "both" if node in exposure else "outcome"
        rows.append([node, caused, "no: a known instrument" if node in result.instruments else "yes"])
    lead = f"By the disjunctive cause criterion, control for {format_list(result.controls) or 'nothing'}."
    tables = [Table(["Variable", "Causes", "Adjusted"], rows)] if rows else []
    return [Paragraph(lead, "lead"), *tables, Paragraph("This assumes:"), Bullets(result.assumptions)]


def _build_notes(*texts: object) -> Document:
    return [Paragraph(str(text), "note") for text in texts if text]
