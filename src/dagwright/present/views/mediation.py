"""Views of natural direct and indirect effects, and of their identification."""

import math

from dagwright.effects.results.mediation import EffectDecomposition, Mediation
from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_number, format_percent
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.effect import describe_method, format_level, format_outcome
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes
from dagwright.reasoning.identification.mediation import MediationCheck


@view.register
def describe_mediation_check(result: MediationCheck) -> Document:
    verdict = "can" if result.valid else "cannot"
    controls = f", controlling for {format_list(result.controls)}" if result.controls else ""
    lead = f"The effect {verdict} be split at {format_list(result.mediators)}{controls}."
    return [Paragraph(lead, "lead"), Paragraph(result.explanation), *build_notes([result.population])]


@view.register
def describe_mediation(result: Mediation) -> Document:
    decompositions = [*result.contrasts, *result.groups]
    sentences = [f"Adjustment set: {format_list(result.controls) or 'none'}.", *describe_method(result)]
    if result.bootstrap:
        sentences.append("The bootstrap is of the indirect effect.")
    return [
        Paragraph(f"{_format_headline(result)} {_describe_proportion_mediated(result)}", "lead"),
        *(describe(result.missing_data) if result.missing_data else []),
        _build_table(decompositions, result.scale == "difference", result.by, len(result.contrasts) > 1),
        Paragraph(_format_effect_definitions(result)),
        Paragraph(" ".join(sentences)),
        *build_notes([result.population, *result.notes]),
        build_column_note(result.columns),
    ]


@view.register
def describe_effect_decomposition(result: EffectDecomposition) -> Document:
    return [_build_table([result], False, None, False)]


def _format_headline(result: Mediation) -> str:
    name, quantity = format_list(result.exposure), format_outcome(result.outcome, result.event)
    signed = result.scale == "difference"
    total, indirect, direct = (
        format_number(part.estimate, signed=signed) for part in (result.total, result.indirect, result.direct)
    )
    if result.scale == "odds-ratio":
        quantity = f"the odds that {result.outcome} is {result.event}"
    if result.level is None:
        cause = f"One more unit of {name}"
    else:
        level, reference = format_level(result.level), format_level(result.reference)
        cause = f"Setting {name} to {level} rather than {reference}"
    verb, conjunction = ("changes", "and") if signed else ("multiplies", "times")
    paths_text = f"{indirect} through {format_list(result.mediators)}, {conjunction} {direct} by other paths"
    return f"{cause} {verb} {quantity} by {total}: {paths_text}."


def _describe_proportion_mediated(result: EffectDecomposition) -> str:
    proportion = result.proportion_mediated
    lower, upper = proportion.interval
    if not math.isfinite(upper - lower):
        return "The total may be zero, so the proportion mediated is not informative."
    if not 0 <= proportion.estimate <= 1:
        return "The direct and indirect effects have opposite directions, so neither is a proportion of the total."
    interval_text = f"95% confidence interval {format_percent(lower)} to {format_percent(upper)}"
    return f"The proportion mediated is {format_percent(proportion.estimate)} ({interval_text})."


def _format_effect_definitions(result: Mediation) -> str:
    name, mediators = format_list(result.exposure), format_list(result.mediators)
    if result.level is None:
        mediator_text, exposure_text = "where it was", f"{name} where it was"
    else:
        mediator_text = f"as under {name} = {format_level(result.reference)}"
        exposure_text = f"{name} at {format_level(result.level)}"
    return (
        f"The direct effect changes {name} and leaves {mediators} {mediator_text}. The indirect effect "
        f"keeps {exposure_text} and changes {mediators} as {name} would."
    )


def _build_table(decompositions: list[EffectDecomposition], signed: bool, by: str | None, show_contrast: bool) -> Table:
    rows: list[list[Cell]] = []
    for decomposition in decompositions:
        labels = [] if decomposition.group is None else [f"{by} = {decomposition.group}"]
        if show_contrast:
            labels.append(f"{format_level(decomposition.level)} against {format_level(decomposition.reference)}")
        prefix = f"{', '.join(labels)}: " if labels else ""
        parts = {"direct": decomposition.direct, "indirect": decomposition.indirect, "total": decomposition.total}
        rows += [[prefix + name, *build_estimate_cells(part, signed=signed)] for name, part in parts.items()]
    return Table(["Effect", *ESTIMATE_HEADER], rows, is_main=True)
