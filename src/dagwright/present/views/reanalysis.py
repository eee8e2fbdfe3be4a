"""A re-analysis in the form of Tables 3 to 5 of VanderWeele and Staudt (2011)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dagwright.checks.reanalysis.result import AuditedEstimate, Correction, ModelSummary, Reanalyses, Reanalysis
from dagwright.errors import format_list
from dagwright.models.inference.wald import CONFIDENCE_LEVEL, Estimate
from dagwright.models.regression.result import exponentiate_estimate, format_marginal_effects_title
from dagwright.present import document as doc
from dagwright.present.describe import view
from dagwright.present.document import Document, FormattedInterval, FormattedNumber, Heading, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.views.audit import format_changes
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.inference import build_notes
from dagwright.present.views.regression import build_skipped_models, format_error_type

_VERDICT_TEMPLATES = {"total": "T {}", "direct": "D {}", "biased": "[{}]"}
_LEGEND = (
    "T: total effect. D: direct effect, with the mediators in that column held fixed. [Brackets]: "
    "biased, so not an effect. Standard errors in parentheses; * p < 0.10, ** p < 0.05."
)
_AT_MEANS_NOTE = (
    "Effects at the means move when a variable is added, even without confounding. The comparisons "
    "use average marginal effects."
)
_CHANGE_HEADER = ("Verdict", "Original", "Corrected", "Effect", "Difference (95% CI)")


@view.register
def describe_reanalysis(result: Reanalysis) -> Document:
    return [
        Paragraph(_format_headline(list(result.variables.values())), "lead"),
        _build_model_table(result),
        replace(_build_correction_table(list(result.variables.values())), is_main=True),
        *_build_hazard_ratio_table(result),
        _build_summary_table([result]),
        *build_notes(result.notes),
        build_column_note(result.columns),
    ]


@view.register
def describe_reanalyses(result: Reanalyses) -> Document:
    corrections = [correction for model in result for correction in model.variables.values()]
    document: Document = [Paragraph(_format_headline(corrections), "lead")]
    shared_notes = [note for note in result[0].notes if all(note in model.notes for model in result)]
    for model in result:
        model_notes = (note for note in model.notes if note not in shared_notes)
        changes = _build_correction_table(list(model.variables.values()))
        document += [Heading(model.model), _build_model_table(model), changes]
        document += [*_build_hazard_ratio_table(model), *build_notes(model_notes)]
    columns = {column.name: column for model in result for column in model.columns}
    summary_table = replace(_build_summary_table(result.models), is_main=True)
    column_note = build_column_note(list(columns.values()))
    document += [Heading("All models"), summary_table, *build_notes(shared_notes), column_note]
    return [*document, *build_skipped_models(result.skipped)]


@view.register
def describe_model_summary(result: ModelSummary) -> Document:
    rows = [[name, _format_effect_cell(cell)] for name, cell in result.effects.items()]
    return [doc.Code(result.formula), Table(["Variable", result.name], rows, notes=[_LEGEND])]


@view.register
def describe_correction(result: Correction) -> Document:
    lead = f"For {result.variable}, the original {_summarise_bias([result])}."
    return [Paragraph(lead, "lead"), _build_correction_table([result])]


def _format_headline(corrections: Sequence[Correction]) -> str:
    biased = [c for c in corrections if c.verdict == "biased"]
    if not biased:
        return "Under the diagram, no original estimate needs correcting."
    text = f"Original estimates that the diagram finds biased: {len(biased)} of {len(corrections)}."
    if changed_variables := dict.fromkeys(c.variable for c in biased if _is_significant_change(c)):
        text += f" Correction moves {format_list(changed_variables)} by more than sampling error."
    elif any(c.corrected for c in biased):
        text += " No correction is larger than sampling error could explain."
    if uncorrected_variables := dict.fromkeys(c.variable for c in biased if c.corrected is None):
        text += f" No regression on these data corrects {format_list(uncorrected_variables)}."
    return text


def _build_model_table(result: Reanalysis) -> Table:
    fits = result.fits
    labels = dict.fromkeys(label for fit in fits for label in fit.effects)
    rows = [
        [label, *(_format_effect_cell(fit.effects[label]) if label in fit.effects else "" for fit in fits)]
        for label in labels
    ]
    rows.append(["Observations", *(f"n = {fit.n:,}" for fit in fits)])
    changes = [f"{fit.name}: {format_changes(fit.added, fit.dropped) or fit.formula}." for fit in fits[1:]]
    title = format_marginal_effects_title(result.at, result.family, result.outcome)
    caption = f"{title} ({result.family}, {format_error_type(result.errors)} SEs)"
    notes = [*changes, _LEGEND, *([_AT_MEANS_NOTE] if result.at == "means" else [])]
    return Table(["Variable", *(fit.name for fit in fits)], rows, caption, notes)


def _build_hazard_ratio_table(result: Reanalysis) -> Document:
    rows: list[list[doc.Cell]] = []
    for name, correction in result.variables.items() if result.family == "cox" else ():
        rows.append([name])
        for estimate in (correction.original, correction.corrected):
            ratio = estimate and exponentiate_estimate(estimate)
            rows[-1] += [to_number_cell(ratio.estimate), format_interval(ratio.interval)] if ratio else [None, None]
    header = ["Variable", "Original", "Original 95% CI", "Corrected", "Corrected 95% CI"]
    return [Table(header, rows, "Hazard ratios, before and after correction")] if rows else []


def _format_effect_cell(cell: AuditedEstimate) -> str:
    stars = "**" if cell.p < 0.05 else "*" if cell.p < 0.1 else ""
    text = f"{_format_to_se_precision(cell.estimate, cell, '+')}{stars} ({_format_to_se_precision(cell.se, cell)})"
    return _VERDICT_TEMPLATES[cell.verdict].format(text)


def _format_to_se_precision(value: float, reference: Estimate, sign: str = "") -> str:
    """Round `value` to the second significant digit of `reference.se`, so that a row aligns."""
    if not 1e-7 < reference.se < 1e9:
        return format_number(value, signed=bool(sign))
    return f"{value:{sign},.{max(0, 1 - math.floor(math.log10(reference.se)))}f}"


def _build_correction_table(corrections: Sequence[Correction]) -> Table:
    rows = [[correction.variable, *_build_correction_cells(correction)] for correction in corrections]
    notes = ["The difference is the original minus the corrected.", *_describe_held_mediators(corrections)]
    caption = "Average marginal effects, before and after correction"
    return Table(["Variable", *_CHANGE_HEADER], rows, caption, notes)


def _build_correction_cells(correction: Correction) -> list[doc.Cell]:
    original, corrected, difference = correction.original, correction.corrected, correction.difference
    text = _format_to_se_precision(original.estimate, original)
    original_cell = FormattedNumber(original.estimate, f"[{text}]" if correction.verdict == "biased" else text)
    if corrected is None:
        return [correction.verdict, original_cell, None, "none", None]
    corrected_cell = FormattedNumber(corrected.estimate, _format_to_se_precision(corrected.estimate, original))
    interval_cell = _format_difference_interval(difference) if difference else None
    return [correction.verdict, original_cell, corrected_cell, corrected.effect, interval_cell]


def _format_difference_interval(difference: Estimate) -> FormattedInterval:
    if not difference.se:
        return format_interval(difference.interval)
    return FormattedInterval.from_limits(
        difference.interval, " to ".join(_format_to_se_precision(limit, difference) for limit in difference.interval)
    )


def _describe_held_mediators(corrections: Sequence[Correction]) -> Iterator[str]:
    variables: dict[tuple[str, ...], dict[str, None]] = {}
    for correction in corrections:
        if correction.corrected and correction.corrected.holding:
            variables.setdefault(correction.corrected.holding, {})[correction.variable] = None
    for holding, names in variables.items():
        yield f"Direct effects of {format_list(names)} hold {format_list(holding)} fixed."


def _build_summary_table(models: Sequence[Reanalysis]) -> Table:
    corrections_by_variable: dict[str, list[Correction]] = {}
    for model in models:
        for name, correction in model.variables.items():
            corrections_by_variable.setdefault(name, []).append(correction)
    rows = []
    for name, corrections in corrections_by_variable.items():
        frequency = _format_frequency(list(map(_is_significant_change, corrections)))
        rows.append([name, _summarise_bias(corrections), _format_significance_change(corrections), frequency])
    header = ["Variable", "The original", "Significance at 5%", "Significant change"]
    note = (
        "Percentages are of the corrected estimate. They mean little where it is near zero, or "
        "where the change is within sampling error."
    )
    return Table(header, rows, "Summary", [note])


def _summarise_bias(corrections: Sequence[Correction]) -> str:
    """Return the range of each type of bias, over the models that contain the variable."""
    errors_by_type: dict[str, list[float]] = {}
    for correction in corrections:
        fraction = correction.overestimate
        if correction.corrected is None:
            errors_by_type["cannot be corrected"] = []
        elif correction.verdict != "biased":
            errors_by_type["needs no correction"] = []
        elif correction.sign_changed or fraction is None:
            errors_by_type["has the opposite sign" if fraction else "falls to zero"] = []
        else:
            kind = "overestimates" if fraction > 0 else "underestimates"
            errors_by_type.setdefault(kind, []).append(abs(fraction))
    return "; ".join(
        f"{kind} by {_format_percent_range(fractions)}" if fractions else kind
        for kind, fractions in errors_by_type.items()
    )


def _format_percent_range(fractions: Sequence[float]) -> str:
    return "–".join(dict.fromkeys(f"{100 * limit:,.0f}" for limit in (min(fractions), max(fractions)))) + "%"


def _format_significance_change(corrections: Sequence[Correction]) -> str:
    changes = [correction.significance for correction in corrections if correction.significance]
    phrases = [
        kind if len(set(changes)) == 1 else f"{kind} in {changes.count(kind)} of {len(changes)}"
        for kind in ("gained", "lost")
        if kind in changes
    ]
    return "; ".join(phrases) or ("unchanged" if changes else "")


def _is_significant_change(correction: Correction) -> bool:
    return correction.difference is not None and correction.difference.p < 1 - CONFIDENCE_LEVEL


def _format_frequency(flags: Sequence[bool]) -> str:
    return "yes" if all(flags) else f"in {sum(flags)} of {len(flags)}" if any(flags) else "no"
