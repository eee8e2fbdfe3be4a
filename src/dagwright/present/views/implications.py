"""Independencies, separators and Markov blankets."""

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.views.listing import build_truncation_note, format_count, format_full_list
from dagwright.reasoning.implications.independence import (
    Independence,
    Independencies,
    LocalIndependence,
    LocalMarkov,
    MarkovBlanket,
    Separators,
)

HEADER = ["Variable", "Is independent of", "Given"]
NO_INDEPENDENCIES_MESSAGE = "The diagram implies no independence among its measured variables."


@view.register
def describe_independence(result: Independence | LocalIndependence) -> Document:
    x, y, given = _build_row(result)
    return [Paragraph(f"{x} is independent of {y}" + (f" given {given}" if result.given else ""))]


@view.register
def describe_independencies(result: Independencies) -> Document:
    if not result.shown:
        restricted_message = "No set of the allowed nodes separates any pair of measured variables."
        return [Paragraph(NO_INDEPENDENCIES_MESSAGE if result.allowed is None else restricted_message, "lead")]
    count_text = format_count(result, "independence", "independencies")
    separator_text = "every minimal set" if result.every else "one smallest set"
    return [
        Paragraph(f"The diagram implies {count_text} that data could test.", "lead"),
        Paragraph(f"Each pair is shown with {separator_text} that separates it."),
        *_build_statement_table(result),
    ]


@view.register
def describe_local_markov(result: LocalMarkov) -> Document:
    if not result.shown:
        lead = "No node is independent of its measured non-descendants, given its Markov blanket."
        return [Paragraph(NO_INDEPENDENCIES_MESSAGE if result.basis else lead, "lead")]
    scope = "Every other independence of the diagram follows from these."
    if not result.basis:
        scope = "With unmeasured confounders or selection, the diagram may imply others that do not follow."
    lead = f"The diagram has {format_count(result, 'local Markov statement', 'local Markov statements')}."
    return [Paragraph(lead, "lead"), Paragraph(scope), *_build_statement_table(result)]


@view.register
def describe_separators(result: Separators) -> Document:
    pair = f"{format_list(result.x)} from {format_list(result.y)}"
    pair += f", given {format_list(result.given)}" if result.given else ""
    if not result.shown:
        return [Paragraph(f"No set of usable nodes separates {pair}.", "lead")]
    if result.shown == ((),) and not result.cut_short:
        lead = f"Nothing further is needed to separate {pair}."
    else:
        noun = "set" if result.kind == "all" else f"{result.kind} set"
        lead = f"To separate {pair}: {format_count(result, noun, f'{noun}s')}."
    rows = [(format_full_list(separator, "(none)"), len(separator)) for separator in result.shown]
    return [Paragraph(lead, "lead"), Table(["Separator", "Size"], rows), *build_truncation_note(result)]


@view.register
def describe_markov_blanket(result: MarkovBlanket) -> Document:
    node = format_list(result.node)
    if not result.blanket:
        return [Paragraph(f"No measured variable helps to predict {node}.", "lead")]
    return [
        Paragraph(f"To predict {node}, you need {format_full_list(result.blanket)}.", "lead"),
        Paragraph(
            "This is its Markov blanket: given it, no other measured variable adds anything. It "
            "serves prediction, and is not an adjustment set for an effect."
        ),
    ]


def _build_statement_table(result: Independencies | LocalMarkov) -> Document:
    notes = [f"All hold among those selected on {format_list(result.selected)}."] if result.selected else []
    table = Table(HEADER, [_build_row(statement) for statement in result.shown], notes=notes)
    return [table, *build_truncation_note(result)]


def _build_row(statement: Independence | LocalIndependence) -> list[str]:
    others = statement.y if isinstance(statement, Independence) else format_full_list(statement.y)
    return [statement.x, others, format_full_list(statement.given, "(nothing)")]
