"""Instruments, and checks of them."""

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.views.adjustment import format_effect_phrase
from dagwright.present.views.listing import build_truncation_note, format_count, format_full_list
from dagwright.reasoning.identification.instruments import Instrument, InstrumentCheck, Instruments

IV_ASSUMPTION_NOTE = (
    "An instrument gives a point estimate only under a further assumption: that the effect is linear and "
    "the same for all, or that nobody responds to the instrument the opposite way (monotonicity)."
)


@view.register
def describe_instrument(result: Instrument) -> Document:
    return [Paragraph(result.text)]


@view.register
def describe_instruments(result: Instruments) -> Document:
    effect, exposure = format_effect_phrase(result), format_list(result.exposure)
    if not result.shown:
        reason = (
            f"No measured variable is associated with {exposure} and, apart from its effect, independent "
            f"of {format_list(result.outcome)}."
        )
        return [Paragraph(f"There is no instrument for {effect}.", "lead"), Paragraph(reason)]
    notes = [IV_ASSUMPTION_NOTE]
    if descendants := [instrument.node for instrument in result.shown if instrument.follows_exposure]:
        notes.append(f"As {exposure} affects {format_list(descendants)}, those hold only in a linear model.")
    rows = [[instrument.node, format_full_list(instrument.given, "(none)")] for instrument in result.shown]
    count_text = format_count(result, "instrument", "instruments")
    table = Table(["Instrument", "Required covariates"], rows, notes=notes)
    return [Paragraph(f"The diagram has {count_text} for {effect}.", "lead"), table, *build_truncation_note(result)]


@view.register
def describe_instrument_check(result: InstrumentCheck) -> Document:
    controls = f", controlling for {format_full_list(result.controls)}," if result.controls else ""
    verdict = "is valid" if result.valid else "is not valid"
    lead = f"Instrumenting with {format_list(result.instruments)}{controls} {verdict}"
    notes = [Paragraph(IV_ASSUMPTION_NOTE, "note")] if result.valid else []
    return [Paragraph(f"{lead} for {format_effect_phrase(result)}.", "lead"), Paragraph(result.explanation), *notes]
