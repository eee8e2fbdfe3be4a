"""The sections on identification and on the edges that it assumes absent."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import dagwright as dw
from dagwright.errors import format_list
from dagwright.present.describe import describe
from dagwright.present.document import Bullets, Document, Paragraph, Table
from dagwright.present.report.parts import build_section_body, describe_missing_part
from dagwright.present.report.request import ReportRequest
from dagwright.present.report.results import ReportResults
from dagwright.present.views.listing import format_full_list
from dagwright.reasoning.identification.expression import build_probability, build_sum
from dagwright.reasoning.identification.formula import Formula

_FORMULA_STRATEGIES = ("front-door", "g-formula", "id-formula")


def build_controls_section(results: ReportResults) -> Document:
    identification, check = results.identification, results.check
    if identification is None:
        return []
    if results.instruments is not None:
        return [*build_section_body(results.instruments, "The instruments"), *_build_role_table(results)]
    if check is None:
        return [*build_section_body(identification, "How the effect is identified"), *_build_role_table(results)]
    parts = [*describe(check), *_build_role_table(results)]
    if check.valid and identification.formula is not None:
        parts += _describe_adjustment_formula(results, identification.formula)
    return parts


def _build_role_table(results: ReportResults) -> Document:
    request, source = results.request, results.effect or results.identification
    assert source is not None
    roles = dw.roles(request.diagram, request.exposure, request.outcome, request.holding)
    rows = list(_generate_role_rows(results, roles.nodes, source.reasons))
    notes = []
    if results.check and source.controls == results.controls:
        notes += ["No other valid adjustment set gives a more precise estimate."] * source.optimal
        if source.minimal is not None and source.minimal != source.controls:
            notes.append(f"A minimal adjustment set is {format_full_list(source.minimal, 'the empty set')}.")
    caption = "Why each variable is, or is not, in the adjustment set"
    return [Table(["Variable", "Adjusted", "Why"], rows, caption, notes)] if rows else []


def _generate_role_rows(
    results: ReportResults, roles: Mapping[str, Any], reasons: Mapping[str, str]
) -> Iterator[list[str]]:
    formula = None if results.identification is None else results.identification.formula
    covariates = [node for node in roles if roles[node].role not in ("exposure", "outcome")]
    for node in sorted(covariates, key=lambda node: node not in results.controls):
        role = roles[node].role
        reason = f"{role}: {roles[node].reason}"
        if node in results.controls or (results.effect and node in reasons):
            reason = reasons.get(node, reason)
        elif not roles[node].measured:
            reason = f"unmeasured; {reason}"
        elif results.strategy in _FORMULA_STRATEGIES and formula and node not in results.request.holding:
            reason = f"{role}; {'in' if node in formula.variables else 'not needed by'} the formula"
        elif role == "confounder" and results.check:
            reason = "the adjustment set already blocks its back-door paths"
        elif role == "improves precision" and results.check:
            reason = f"{roles[node].reason}; not needed to remove bias"
        yield [node, "yes" if node in results.controls else "no", reason]


def _describe_adjustment_formula(results: ReportResults, formula: Formula) -> Document:
    """Return the adjustment formula, with one symbol for an adjustment set of more than 2 nodes."""
    controls, symbol_note = results.controls, ""
    if len(controls) > 2:
        symbol = "z"
        while symbol in results.request.diagram.attributes:
            symbol += "z"
        controls, symbol_note = (symbol,), f", where {symbol} stands for the adjustment set"
    outcome = build_probability(formula.outcome, (*formula.intervened, *controls))
    adjustment_formula = replace(formula, expression=build_sum(controls, build_probability(controls), outcome))
    return [Paragraph(f"The effect follows from the adjustment formula{symbol_note}:"), *describe(adjustment_formula)]


def build_absent_edges_section(results: ReportResults) -> Document:
    if results.fragility is not None:
        # The view opens by repeating whether the adjustment set is valid.
        _, *parts = build_section_body(
            results.fragility, "Changes to the diagram that would invalidate the adjustment set"
        )
        return [Paragraph("The adjustment set is valid so long as the diagram is right."), *parts]
    if results.strategy and results.check is None:
        return _describe_nonadjacent_pairs(results.request)
    return describe_missing_part(results, "fragility")


def _describe_nonadjacent_pairs(request: ReportRequest) -> Document:
    diagram = request.diagram
    relevant = {*request.outcome, *diagram.ancestors(request.outcome)}
    nodes = [node for node in diagram.order if node in relevant]
    items = [
        f"No arrow joins {node} with {format_list(nonadjacent_nodes, 'or')}."
        for index, node in enumerate(nodes)
        if (nonadjacent_nodes := [n for n in nodes[index + 1 :] if n not in diagram.children(node)])
    ]
    text = "The analysis takes the diagram to show every unmeasured confounder"
    return [Paragraph(f"{text}, and assumes that:"), Bullets(items)] if items else [Paragraph(f"{text}.")]
