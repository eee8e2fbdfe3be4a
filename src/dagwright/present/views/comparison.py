"""The view of one query under alternative diagrams."""

from collections.abc import Iterator

from dagwright.checks.comparison import AlternativeResult, Comparison
from dagwright.effects.registry import get_estimator
from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Bullets, Cell, Document, Heading, Paragraph, Table
from dagwright.present.numbers import format_interval, to_number_cell
from dagwright.present.views.adjustment import format_analysis_phrase, format_effect_phrase
from dagwright.present.views.effect import format_horizon
from dagwright.present.views.listing import format_full_list

_STRATEGY_LABELS = {
    "front-door": "the front-door formula",
    "g-formula": "the g-formula",
    "odds-ratio": "only an odds ratio",
}


@view.register
def describe_comparison(result: Comparison) -> Document:
    document: Document = [Paragraph(_format_headline(result), "lead")]
    if result.proposed is not None:
        document.append(Paragraph(_describe_proposed_controls(result)))
    document.append(_build_table(result))
    if not result.complete:
        text = (
            "The uncertain arrows lead to too many answers to list, so the table has the two "
            "extremes. An adjustment set that is valid with all of the arrows is valid with any of them."
        )
        document.append(Paragraph(text, "warning"))
    if result.decisive:
        rows = [[*row.present, _format_adjustment_set(row)] for row in result.decisive]
        caption = "Uncertain arrows that change the answer on their own"
        document.append(Table(["With only", "Minimal adjustment set"], rows, caption))
    if reasons := list(_generate_failure_reasons(result)):
        document.append(Bullets(reasons))
    document += [Paragraph(note, "note") for note in _generate_notes(result) if note]
    if result.audits:
        document += [Heading("The coefficients"), *describe(result.audits)]
    return document


def _format_headline(result: Comparison) -> str:
    effect, count = format_effect_phrase(result), result.implied
    scope = "the diagram" if count == 1 else "both diagrams" if count == 2 else f"all {count:,} diagrams"
    if result.common_controls is not None:
        if not result.common_controls:
            return f"Under {scope}, {effect} needs no adjustment."
        return f"Under {scope}, controlling for {format_full_list(result.common_controls)} identifies {effect}."
    if result.search_stopped:
        return f"The search for an adjustment set that identifies {effect} under {scope} was stopped unfinished."
    return f"No single adjustment set identifies {effect} under {scope}."


def _describe_proposed_controls(result: Comparison) -> str:
    action = format_analysis_phrase(result.proposed or ())
    valid_count = sum(alternative.covers for alternative in result.rivals if alternative.valid)
    if all(alternative.valid for alternative in result.rivals):
        return f"{action} is valid under every diagram."
    if not valid_count:
        return f"{action} is valid under none."
    count_text = f"{valid_count:,} of the {result.implied:,}" if result.complete else "some but not all of the"
    return f"{action} is valid under {count_text} diagrams."


def _build_table(result: Comparison) -> Table:
    alternatives = result.rivals
    columns: dict[str, list[Cell]] = {"Diagram": [_format_diagram_name(result, row) for row in alternatives]}
    if result.complete and result.implied > len(alternatives):
        columns["Diagrams covered"] = [row.covers for row in alternatives]
    columns["Minimal adjustment set"] = [_format_adjustment_set(row) for row in alternatives]
    if result.proposed is not None:
        columns["Proposed set"] = ["valid" if row.valid else "invalid" for row in alternatives]
    effects = [row.effect for row in alternatives]
    if any(effects):
        columns["Estimate"] = [to_number_cell(effect.estimate) if effect else None for effect in effects]
        columns["95% CI"] = [format_interval(effect.interval) if effect else None for effect in effects]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), is_main=True)


def _format_diagram_name(result: Comparison, alternative: AlternativeResult) -> str:
    edge_groups = (("with", alternative.present, "and"), ("without", alternative.absent, "or"))
    parts = [f"{word} {format_list(edges, joiner, max_items=6)}" for word, edges, joiner in edge_groups if edges]
    has_multiple_diagrams = any(candidate.diagram != alternative.diagram for candidate in result.rivals)
    return "; ".join([alternative.diagram, *parts] if has_multiple_diagrams or not parts else parts)


def _format_adjustment_set(alternative: AlternativeResult) -> str:
    if alternative.controls is not None:
        return format_full_list(alternative.controls, "none needed")
    if alternative.strategy is None:
        return "none exists; not identified" if alternative.supported else "none exists; no formula found"
    return f"none exists; use {_STRATEGY_LABELS.get(alternative.strategy, 'the identified formula')}"


def _generate_failure_reasons(result: Comparison) -> Iterator[str]:
    for alternative in result.rivals:
        name = _format_diagram_name(result, alternative)
        if alternative.fault:
            yield f"{name}: {alternative.fault}"
        if alternative.refusal:
            yield f"{name}: no estimate. {alternative.refusal}"


def _generate_notes(result: Comparison) -> Iterator[str]:
    if result.unshared:
        yield (
            f"Some diagrams lack {format_list(result.unshared)}, which therefore cannot be in the "
            "common adjustment set. Draw the same nodes in every diagram."
        )
    effects_by_diagram = {_format_diagram_name(result, row): row.effect for row in result.rivals if row.effect}
    if not effects_by_diagram:
        return

    diagrams_by_note: dict[str, list[str]] = {}
    for name, effect in effects_by_diagram.items():
        contrast = effect.contrasts[0]
        change = "one more unit" if contrast.level is None else f"{contrast.level} against {contrast.reference}"
        adjustment_text = f", controlling for {format_full_list(effect.controls)}" if effect.controls else ""
        event = "" if effect.event is None else f", and the event is {effect.outcome} = {effect.event}"
        event += format_horizon(effect)
        notes = (
            f"The estimate is the {effect.scale} for {change}{event}.",
            f"It uses {effect.n:,} observations.",
            f"It is by {get_estimator(effect).label}{adjustment_text}.",
            *effect.notes,
        )
        for note in notes:
            diagrams_by_note.setdefault(note, []).append(name)
    yield " ".join(note for note, names in diagrams_by_note.items() if len(names) == len(effects_by_diagram))
    for note, names in diagrams_by_note.items():
        if len(names) < len(effects_by_diagram):
            yield f"Under {format_list(names)}: {note}"
