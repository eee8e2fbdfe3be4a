"""The view of the probability of each outcome level under each exposure."""

from dagwright.effects.distribution import Distribution
from dagwright.effects.registry import ESTIMATORS
from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_interval, to_number_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.effect import format_contrast, format_intervention, format_population
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes


@view.register
def describe_distribution(result: Distribution) -> Document:
    exposure = format_list(result.exposure)
    probability_rows: list[list[Cell]] = []
    for arm in range(len(result.levels[0].chances)):
        for outcome_level in result.levels:
            mean = outcome_level.chances[arm]
            cells: list[Cell] = [to_number_cell(mean.estimate), format_interval(mean.interval)]
            probability_rows.append([format_intervention(mean), str(outcome_level.level), *cells])
    contrast_rows = [
        [format_contrast(contrast), str(outcome_level.level), *build_estimate_cells(contrast, signed=True)]
        for outcome_level in result.levels
        for contrast in outcome_level.contrasts
    ]
    population = format_population(result.target, result.exposure, result.levels[0].contrasts[0])
    lead = f"The probability of each {result.outcome} if {exposure} were set{population}."
    method = f"Estimated by {ESTIMATORS[result.method].label}, on {result.n:,} observations"
    return [
        Paragraph(lead, "lead"),
        *(describe(result.missing_data) if result.missing_data else []),
        Table([exposure, result.outcome, "Probability", "95% CI"], probability_rows),
        Table([exposure, result.outcome, "Effect", *ESTIMATE_HEADER[1:]], contrast_rows),
        Paragraph(f"{method}, controlling for {format_list(result.controls) or 'nothing'}."),
        *build_notes([result.population, *result.notes]),
        build_column_note(result.columns),
    ]
