"""The view of instrument strength, the confidence interval method, and the compliers."""

from collections.abc import Iterator

from dagwright.effects.results.instrumental import WEAK_STRENGTH_THRESHOLD, InstrumentSummary, JackknifeSummary
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, format_percent, to_p_value_cell
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells
from dagwright.present.views.placebo import describe_placebo_tests, format_p_value

_MAX_ROW_COUNT = 12


@view.register
def describe_instrument_summary(result: InstrumentSummary) -> Document:
    rows = [[name, *build_estimate_cells(estimate, signed=True)] for name, estimate in result.first_stage.items()]
    caption = f"First stage: the regression of {result.exposure} on the instruments"
    table = Table(["Instrument", *ESTIMATE_HEADER], rows, caption)
    return [
        *([table] if len(rows) <= _MAX_ROW_COUNT else []),
        Paragraph(" ".join(_describe_instrument_strength(result))),
        *(Paragraph(text, "warning") for text in _generate_warnings(result)),
        *(_describe_judge_checks(result, result.jackknife) if result.jackknife else []),
        Paragraph(_describe_compliers(result)),
    ]


def _describe_instrument_strength(result: InstrumentSummary) -> Iterator[str]:
    has_multiple_instruments = len(result.first_stage) > 1
    effective_f_text = f" (effective F {format_number(result.effective_f, 3)})" if has_multiple_instruments else ""
    if result.jackknife:
        yield from _describe_jackknife(result, result.jackknife)
    else:
        yield f"The first stage's robust F is {format_number(result.f, 3)}{effective_f_text}."
    confidence_set = format_list(map(format_interval, result.anderson_rubin)) or "empty"
    if result.interval_method == "anderson-rubin":
        yield (
            "The confidence interval and p-value are those of Anderson and Rubin, which hold however weak the "
            f"instrument; the Wald confidence interval is {format_interval(result.wald)}."
        )
        if len(result.anderson_rubin) > 1:
            yield f"Their confidence set is disconnected: it is {confidence_set}."
    elif result.interval_method == "both":
        yield (
            f"That is too low to trust the Wald confidence interval ({format_interval(result.wald)}) alone, so the one "
            f"reported also spans the Anderson-Rubin confidence set ({confidence_set})."
        )
    else:
        yield f"The Anderson-Rubin confidence set, which allows for weak instruments, is {confidence_set}."
    if (p := result.agreement_p) is not None and p >= 0.05:
        yield f"The instruments do not clearly disagree (p = {to_p_value_cell(p).text})."


def _describe_jackknife(result: InstrumentSummary, jackknife: JackknifeSummary) -> Iterator[str]:
    instruments = format_list(result.instruments, max_items=4)
    unit = f"its cluster of {jackknife.left_out_cluster}" if jackknife.left_out_cluster else "that observation"
    yield (
        f"The first stage has {jackknife.instrument_count:,} instrument(s), from {instruments}. Each of "
        f"{jackknife.n:,} observations has a leniency: its {result.exposure} as predicted without {unit}."
    )
    if jackknife.nesting_cluster:
        yield (
            f"The clusters of {jackknife.nesting_cluster} contain the levels of the instrument, so they are used for "
            "the standard error but cannot be left out."
        )
    yield (
        f"The effective F is {format_number(result.f, 3)}, and the many-instrument strength is "
        f"{format_number(jackknife.strength, 3)}, where under {WEAK_STRENGTH_THRESHOLD} is weak."
    )


def _describe_judge_checks(result: InstrumentSummary, jackknife: JackknifeSummary) -> Document:
    caption = f"Balance: the estimated effect of {result.exposure} on variables that it cannot affect"
    consequence = "The instrument is not as if random, given the covariates."
    sentences, violations = [], []
    if subgroups := jackknife.subgroups:
        lowest = min(subgroups, key=lambda test: test.estimate)
        sentences.append(
            f"Of {len(subgroups)} subgroups, the first stage is lowest in {lowest.variable}: "
            f"{format_number(lowest.estimate, signed=True)} ({format_interval(lowest.interval)})."
        )
        negative = [test.variable for test in subgroups if test.estimate < 0 and test.p * len(subgroups) < 0.1]
        violations += [f"the first stage is negative in {format_list(negative)}"] * bool(negative)
    if probabilities := jackknife.complier_probabilities:
        unexposed, exposed = (f"{format_number(p.estimate, 3)} ({format_interval(p.interval)})" for p in probabilities)
        sentences.append(
            f"The compliers' probability of a high outcome, which must lie from 0 to 1, is {unexposed} if unexposed "
            f"and {exposed} if exposed."
        )
        if not result.weak and any(p.interval[0] > 1 + 1e-9 or p.interval[1] < -1e-9 for p in probabilities):
            violations.append("a probability is outside 0 to 1")
    warning = f"Monotonicity or exclusion fails: {format_list(violations)}. Some effects then have negative weights."
    return [
        *describe_placebo_tests(jackknife.balance, caption, consequence),
        *([Paragraph(" ".join(["Monotonicity.", *sentences]))] if sentences else []),
        *([Paragraph(warning, "warning")] if violations else []),
    ]


def _generate_warnings(result: InstrumentSummary) -> Iterator[str]:
    if result.weak:
        defect = "unstable" if result.jackknife else "biased towards the confounded association"
        yield (
            f"The first stage is weak. The estimate is {defect} and its standard error means little: report the "
            "confidence interval."
        )
    if weak_groups := [summary.group for summary in result.groups if summary.weak]:
        yield (
            f"The first stage is weak in group {format_list(weak_groups)}, so the test of a difference "
            "between groups cannot be trusted."
        )
    if result.agreement_p is not None and result.agreement_p < 0.05:
        yield (
            f"The instruments disagree ({format_p_value(result.agreement_p)}): one is not valid, or "
            f"their compliers have different effects.{' Try each alone.' * (not result.jackknife)}"
        )


def _describe_compliers(result: InstrumentSummary) -> str:
    instruments, complier_fraction = format_list(result.instruments, "or"), result.compliers
    fraction_text = f" (about {format_percent(complier_fraction)} of all)" if complier_fraction else ""
    return (
        f"This is the effect among compliers, those whose {result.exposure} is changed by "
        f"{instruments}{fraction_text}, weighted by the size of the change. It assumes monotonicity: "
        "nobody responds the opposite way. The effect for others may differ."
    )
