"""The view of a causal effect: the estimate, then its method and diagnostics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dagwright.effects.registry import get_estimator
from dagwright.effects.results.effect import Contrast, Effect, HeterogeneityTest, Mean
from dagwright.effects.results.mediation import Mediation
from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell, to_p_value_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.confounding import summarise_sensitivity
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes

POPULATION_LABELS = {
    "all": "",
    "treated": " among the exposed",
    "untreated": " among the unexposed",
    "overlap": " in the overlap population",
}
ESTIMAND_LABELS = {
    "all": "the average treatment effect (ATE)",
    "treated": "the average treatment effect on the treated (ATT)",
    "untreated": "the average treatment effect on the untreated (ATU)",
    "overlap": "the average treatment effect in the overlap population (ATO)",
}
_BALANCE_THRESHOLD = 0.1


@view.register
def describe_effect(result: Effect) -> Document:
    return [
        Paragraph(format_headline(result), "lead"),
        *(describe(result.missing_data) if result.missing_data else []),
        build_effect_table(result),
        *_build_means_table(result),
        *_describe_heterogeneity(result),
        *(describe(result.regimes) if result.regimes else []),
        *_describe_controls(result),
        Paragraph(" ".join([f"Estimand: {format_estimand(result)}.", *describe_method(result)])),
        *([Paragraph(text)] if (text := " ".join(describe_diagnostics(result))) else []),
        *([Paragraph(sensitivity_text)] if (sensitivity_text := summarise_sensitivity(result)) else []),
        *(describe(result.details) if result.details else []),
        *build_notes([result.population, *result.notes]),
        build_column_note(result.columns),
    ]


def format_headline(result: Effect) -> str:
    contrast, quantity = result.contrasts[0], format_quantity(result)
    estimate_text = format_number(contrast.estimate, signed=True)
    interval = f"95% confidence interval {format_interval(contrast.interval)}"
    if result.scale == "difference":
        change = f"changes {quantity} by {estimate_text}"
    else:
        odds = f"the odds that {result.outcome} is {result.event}{format_horizon(result)}"
        change = (
            f"multiplies {odds if result.scale == 'odds-ratio' else quantity} by {format_number(contrast.estimate)}"
        )
    name = format_list(result.exposure)
    if contrast.level is None:
        cause = f"One more unit of {name}"
    else:
        cause = f"Setting {name} to {format_level(contrast.level)} rather than {format_level(contrast.reference)}"
    held_text = f", with {format_held_values(contrast.holding)} held fixed," if contrast.holding else ""
    population_text = format_population(result.target, result.exposure, contrast)
    if getattr(result.details, "unmatched", 0):
        population_text = (
            f"{population_text or ' among those'}{' and' * (' whose ' in population_text)} who have a close match"
        )
    if result.method == "iv":
        population_text = " among compliers"
        if getattr(result.details, "weak", False):
            weak_instrument_text = "The instrument is too weak to give a point estimate"
            return f"{weak_instrument_text} for the effect of {name} on {result.outcome} ({interval})."
    return f"{cause}{held_text} {change}{population_text} ({interval})."


def format_estimand(result: Effect) -> str:
    if result.method == "iv":
        return "the local average treatment effect (LATE)"
    if result.strategy == "odds-ratio":
        return "the conditional odds ratio"
    if result.method == "partially linear":
        return "the exposure's coefficient in a partially linear model"
    contrast, label = result.contrasts[0], ESTIMAND_LABELS[result.target]
    if contrast.holding or contrast.level is None:
        label = "the controlled direct effect" if contrast.holding else "the average slope"
        label += POPULATION_LABELS[result.target]
    if getattr(result.details, "unmatched", 0):
        return f"{label}, restricted to the matched observations"
    label += ", on rates standardised to that population's person-time" * bool(result.person_time)
    return f"{label}, in the sampled population" if result.population else label


def format_population(target: str, exposure: Sequence[str], contrast: Any) -> str:
    """Name the target population, with the `reference` or `level` of `contrast` that defines it."""
    if target not in ("treated", "untreated"):
        return POPULATION_LABELS[target]
    level = contrast.level if target == "treated" else contrast.reference
    return f" among those whose {format_list(exposure)} {'are' if exposure[1:] else 'is'} {format_level(level)}"


def format_outcome(outcome: str, event: Any) -> str:
    return f"the average {outcome}" if event is None else f"the probability that {outcome} is {event}"


def format_horizon(result: Effect) -> str:
    """Return " by days = 365" for a time-to-event outcome, and otherwise nothing."""
    details: Any = result.details
    return f" by {details.time} = {details.horizon:g}" if hasattr(details, "horizon") else ""


def format_quantity(result: Effect) -> str:
    if result.person_time:
        return f"the rate of {result.outcome} per unit of {result.person_time}"
    if horizon := format_horizon(result):
        return f"the risk that {result.outcome} is {result.event}{horizon}"
    return format_outcome(result.outcome, result.event)


def format_level(level: Any) -> str:
    return f"({', '.join(map(str, level))})" if isinstance(level, tuple) else str(level)


def format_held_values(holding: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in holding.items())


def format_contrast(contrast: Contrast) -> str:
    if contrast.level is None:
        label = "per unit"
    else:
        label = f"{format_level(contrast.level)} against {format_level(contrast.reference)}"
    return f"{label}, {format_held_values(contrast.holding)}" if contrast.holding else label


def build_effect_table(result: Effect) -> Table:
    signed = result.scale == "difference"
    rows = []
    for contrast in result.contrasts:
        unadjusted = _to_optional_cell(contrast.unadjusted, signed)
        rows.append([format_contrast(contrast), unadjusted, *build_estimate_cells(contrast, signed=signed)])
    return Table([format_list(result.exposure), "Unadjusted", "Effect", *ESTIMATE_HEADER[1:]], rows, is_main=True)


def describe_method(result: Effect | Mediation) -> Iterator[str]:
    clustered = f" in {result.clusters:,} clusters" if result.clusters else ""
    yield f"Estimated by {get_estimator(result).label}, on {result.n:,} observations{clustered}."
    for name, model in result.models.items():
        yield f"Model of {name}: {model}."
    if bootstrap := result.bootstrap:
        failed = f", of which {bootstrap.failed:,} failed" if bootstrap.failed else ""
        yield (
            f"A bootstrap ({bootstrap.replicates:,} samples{failed}) gives a standard error of "
            f"{format_number(bootstrap.se)} and a 95% confidence interval of {format_interval(bootstrap.interval)}."
        )


def describe_diagnostics(result: Effect) -> Iterator[str]:
    if result.overlap and result.controls and not result.overlap.share_without_counterpart:
        yield "Positivity: no violation was found."
    if result.regimes and result.regimes.regimes[0].effective_n is not None:
        return
    if (overlap := result.overlap) and result.effective_n < 0.995 * result.n:
        sizes = zip(overlap.effective_n, overlap.cases, overlap.arms, strict=True)
        arms = dict.fromkeys(f"{size:,.0f} of {count:,} with {arm}" for size, count, arm in sizes)
        yield f"Effective sample size: {format_list(arms)}."
    elif result.effective_n < 0.995 * result.n:
        yield f"Effective sample size: {result.effective_n:,.0f}."
    if not result.balance:
        return
    before = max(result.balance, key=lambda balance: abs(balance.before))
    if before.after is None:
        yield (f"The covariate most correlated with the exposure is {before.variable} ({before.before:+.2f}).")
        return
    after = max(result.balance, key=lambda balance: abs(balance.after or 0))
    max_difference = abs(after.after or 0)
    procedure = "matching" if result.method == "matching" else "weighting"
    excess = f" ({after.variable}), above the usual limit of {_BALANCE_THRESHOLD}"
    yield (
        f"Balance: the largest standardised mean difference is {abs(before.before):.2f} ({before.variable}) "
        f"before {procedure}, and {max_difference:.2f} after{'' if max_difference < _BALANCE_THRESHOLD else excess}."
    )


def _to_optional_cell(value: float | None, signed: bool = False) -> FormattedNumber | None:
    return None if value is None else to_number_cell(value, signed=signed)


def format_intervention(mean: Mean) -> str:
    return ", ".join(filter(None, [format_level(mean.exposure), format_held_values(mean.holding)]))


def _build_means_table(result: Effect) -> Document:
    if not result.means:
        return []
    rows: list[list[Cell]] = []
    for mean in result.means:
        unadjusted = _to_optional_cell(mean.unadjusted)
        rows.append(
            [format_intervention(mean), unadjusted, to_number_cell(mean.estimate), format_interval(mean.interval)]
        )
    quantity = format_quantity(result)
    caption = f"{quantity[0].upper()}{quantity[1:]} under each exposure"
    return [Table([format_list(result.exposure), "Unadjusted", "Adjusted", "95% CI"], rows, caption)]


def _describe_heterogeneity(result: Effect) -> Document:
    document: Document = []
    if result.groups:
        has_multiple_contrasts, signed = len(result.contrasts) > 1, result.scale == "difference"
        rows = []
        for contrast in result.groups:
            label = f"{contrast.group}: {format_contrast(contrast)}" if has_multiple_contrasts else str(contrast.group)
            rows.append([label, *build_estimate_cells(contrast, signed=signed)])
        header = [result.variation[-1].across, "Effect", *ESTIMATE_HEADER[1:]]
        document.append(Table(header, rows, "The effect within each group"))
    return document + [Paragraph(_format_heterogeneity_test(test, result.scale)) for test in result.variation]


def _format_heterogeneity_test(variation: HeterogeneityTest, scale: str) -> str:
    p = to_p_value_cell(variation.p).text
    verdict = "differs" if variation.p < 0.05 else "does not clearly differ"
    text = f"The effect {verdict} with {variation.across} (p {p if p[0] == '<' else f'= {p}'})"
    if len(variation.differences) > 1:
        return f"{text}."
    (change,) = variation.differences
    relation = "minus" if scale == "difference" else "divided by"
    estimate_text = format_number(change.estimate, signed=scale == "difference")
    return f"{text}: the second {relation} the first is {estimate_text} ({format_interval(change.interval)})."


def _describe_controls(result: Effect) -> Document:
    if not result.reasons:
        return [Paragraph("The diagram calls for no adjustment.")] if result.strategy == "adjustment" else []
    notes = []
    if result.optimal:
        notes.append("This is the optimal adjustment set: no other valid set gives a more precise estimate.")
    if result.minimal is not None and result.minimal != result.controls:
        notes.append(f"A minimal adjustment set is {format_list(result.minimal) or 'the empty set'}.")
    title = "Adjustment set" if set(result.reasons) <= set(result.controls) else "Variable"
    return [Table([title, "Why"], list(result.reasons.items()), notes=notes)]
