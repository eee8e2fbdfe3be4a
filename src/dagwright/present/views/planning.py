import math

from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Bullets, Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_number, format_percent, to_number_cell
from dagwright.present.views.truth import format_headline
from dagwright.simulation.planning import Performance, StudyPlan

_HEADER = ["Adjustment set", "Valid", "n", "Bias", "Bias MCSE", "Empirical SE", "Coverage", "Power"]


@view.register
def describe_study_plan(plan: StudyPlan) -> Document:
    methods_text = f" Estimates are by {format_list(plan.methods, 'or')}." if plan.methods else ""
    errors = [e for r in plan.results for e in (r.power_error, r.coverage_error) if e >= 0]
    max_error = max(*errors, 0.5 / math.sqrt(plan.repetitions))
    notes = [
        "The empirical SE is the standard deviation of the estimates. Coverage is how often the 95% confidence "
        "interval contains the true effect, and power how often it excludes no effect. Bias alone can give power.",
        f"Bias MCSE is the Monte Carlo standard error of the bias. That of coverage and power is at most "
        f"{100 * max_error:.1f} points, and that of the empirical SE about "
        f"{format_percent(1 / math.sqrt(2 * (plan.repetitions - 1)))} of it.",
    ]
    document: Document = [
        Paragraph(format_headline(plan.truth), "lead"),
        Paragraph(f"Each row summarises {plan.repetitions:,} simulated studies.{methods_text}"),
        Table(_HEADER, [_build_row(result) for result in plan.results], notes=notes),
    ]
    named_sets = {r.name: r.controls for r in plan.results if r.name != (", ".join(r.controls) or "none")}
    if named_sets:
        document.append(
            Bullets([f"{name}: {format_list(controls) or 'none'}" for name, controls in named_sets.items()])
        )
    if failed_results := [result for result in plan.results if result.refused]:
        counts = format_list(f"{r.refused:,} with {r.name} at n = {r.n:,}" for r in failed_results)
        text = (
            f"Some studies gave no estimate, and count only against power: {counts}. The first "
            f"error was: {failed_results[0].refusal}"
        )
        document.append(Paragraph(text, "warning"))
    return [*document, *(Paragraph(note, "note") for note in plan.notes)]


def _build_row(result: Performance) -> list[Cell]:
    return [
        result.name,
        {True: "yes", False: "no", None: "?"}[result.valid],
        result.n,
        to_number_cell(result.bias, signed=True),
        FormattedNumber(result.bias_error, format_number(result.bias_error, 2)),
        to_number_cell(result.spread),
        *(FormattedNumber(p, "–" if math.isnan(p) else format_percent(p)) for p in (result.coverage, result.power)),
    ]
