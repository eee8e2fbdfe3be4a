"""Views of conditional independence tests, and of the edges that would explain failures."""

from dagwright.checks.falsification.result import Falsification, ImplicationTest, Repair, sort_by_p_value
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Bullets, Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import to_p_value_cell
from dagwright.present.views.listing import format_full_list

_METHOD_DESCRIPTIONS = {
    "flexible": "The tests allow for nonlinear relations. Size is a partial correlation",
    "partial-correlation": "The tests assume linear relations. Size is a partial correlation",
    "chi-square": "The tests are chi-square tests. Size is Cramér's V or a partial correlation",
}
_FAILURE_LABELS = {"curved": "fails (curved)", "varying": "fails (varying)"}


@view.register
def describe_falsification(result: Falsification) -> Document:
    document = _describe_verdict(result)
    if result.tests:
        document.append(_build_test_table(result))
    reasons: dict[str, list[str]] = {}
    for test in result.tests:
        if test.reason:
            reasons.setdefault(test.reason, []).append(f"{test.x} with {test.y}")
    if reasons:
        items = [f"Cannot be tested, since {reason}: {format_list(pairs)}." for reason, pairs in reasons.items()]
        document.append(Bullets(items))
    if result.repairs:
        document += _describe_repairs(result)
    return [*document, *(Paragraph(note, "note") for note in result.notes)]


@view.register
def describe_implication_test(test: ImplicationTest) -> Document:
    hypothesis = f"{test.x} is independent of {test.y}"
    hypothesis += f" given {format_full_list(test.given)}" if test.given else ""
    if test.p_adjusted is None:
        return [Paragraph(f"The hypothesis that {hypothesis} cannot be tested: {test.reason}.")]
    verdict = "fails" if test.rejected else "is not contradicted"
    statistics = f"size {_to_effect_size_cell(test).text}, adjusted p {to_p_value_cell(test.p_adjusted).text}"
    return [Paragraph(f"The hypothesis that {hypothesis} {verdict} ({statistics}).")]


@view.register
def describe_repair(repair: Repair) -> Document:
    failures = format_list(f"{x} with {y}" for x, y in repair.explains)
    return [Paragraph(f"Adding {repair.link} would explain the failure of {failures}.")]


def _describe_verdict(result: Falsification) -> Document:
    tested_count, failed_count = sum(test.testable for test in result.tests), len(result.failures())
    if not tested_count:
        reason = "it implies no independence among its measured variables"
        if result.tests:
            reason = "these data can check none of the independencies that it implies"
        return [
            Paragraph(f"The diagram cannot be tested: {reason}.", "lead"),
            Paragraph("That is no evidence for it. It rests on what is known of the subject."),
        ]
    count_text = f"{tested_count:,} testable {'independence' if tested_count == 1 else 'independencies'}"
    if failed_count:
        failure_text = f"{failed_count:,} of its {count_text} {'fails' if failed_count == 1 else 'fail'}"
        failure_text = "its one testable independence fails" if tested_count == 1 else failure_text
        return [Paragraph(f"The data contradict the diagram: {failure_text}.", "lead")]
    return [
        Paragraph(f"The data do not contradict the diagram, which implies {count_text}.", "lead"),
        Paragraph(
            "This does not confirm it. Weak dependence can go undetected, and other diagrams, with other "
            "unmeasured confounders or edge directions, imply the same independencies."
        ),
    ]


def _build_test_table(result: Falsification) -> Table:
    has_varying_n = any(test.n != result.n for test in result.tests)
    header = ["Variable", "Independent of", "Given", *["n"] * has_varying_n, "Size", "p", "Adjusted p"]
    rows: list[list[Cell]] = [
        [
            *_format_variable_names(test),
            format_full_list(test.given, "(nothing)"),
            *[test.n] * has_varying_n,
            None if test.effect is None else _to_effect_size_cell(test),
            *(None if p is None else to_p_value_cell(p) for p in (test.p, test.p_adjusted)),
            _format_test_status(test),
        ]
        for test in sort_by_p_value(result.tests)
    ]
    notes = [
        f"{result.n:,} observations. {_METHOD_DESCRIPTIONS[result.test]}; it has a sign where the dependence has one "
        f"direction. A test fails if its p-value, adjusted by Holm's method for the number of "
        f"tests, is at most {result.alpha:g}."
    ]
    if simplified_pairs := [f"{t.x} with {t.y}" for t in result.failures() if t.simplified]:
        notes.append(
            f"For {format_list(simplified_pairs)}, the sample was too small to estimate every interaction of the given "
            "columns. An omitted one that affects both variables could cause the failure."
        )
    if result.selected:
        notes.append(f"All tests are among those selected on {format_list(result.selected)}.")
    return Table([*header, "Result"], rows, notes=notes, is_main=True)


def _format_variable_names(test: ImplicationTest) -> list[str]:
    """Return the two node names. For a rejected test, add the dependent column if its name differs."""
    columns = test.columns if test.rejected and test.columns else (test.x, test.y)
    pairs = zip((test.x, test.y), columns, strict=True)
    return [node if node == column else f"{node} ({column})" for node, column in pairs]


def _to_effect_size_cell(test: ImplicationTest) -> FormattedNumber:
    effect = test.effect or 0.0
    return FormattedNumber(effect, f"{effect:+.3f}" if test.signed else f"{effect:.3f}")


def _format_test_status(test: ImplicationTest) -> str:
    if test.rejected:
        return _FAILURE_LABELS.get(test.shape or "", "fails")
    return "passes" if test.testable else "cannot be tested"


def _describe_repairs(result: Falsification) -> Document:
    failed_count = len(result.failures())
    lead = "Each edge below, if added, would explain some of the failures."
    if len(result.repairs[0].explains) == failed_count:
        lead = f"One added edge would explain {'the failure' if failed_count == 1 else 'every failure'}."
    header = ["Added edge", "Failures explained", "Passed tests no longer implied"]
    rows: list[list[Cell]] = [[r.link, len(r.explains), r.gives_up] for r in result.repairs]
    if result.exposure:
        effect = f"the effect of {format_list(result.exposure)} on {format_list(result.outcome)}"
        if result.controls is None:
            lead += f" No adjustment set identifies {effect}, with or without it."
        else:
            lead += f" As drawn, {effect} is identified by controlling for {format_full_list(result.controls)}."
            header.append("Adjustment set")
            for row, repair in zip(rows, result.repairs, strict=True):
                row.append(_format_control_changes(result.controls, repair))
    note = (
        "<-> is an unmeasured confounder. The data seldom tell these edges apart, so the choice "
        "rests on what is known of the subject. A revised diagram has yet to be tested."
    )
    return [Paragraph(lead), Table(header, rows, notes=[note])]


def _format_control_changes(controls: tuple[str, ...], repair: Repair) -> str:
    if repair.controls is None:
        return "no set is valid"
    changes = {
        "add": [name for name in repair.controls if name not in controls],
        "drop": [name for name in controls if name not in repair.controls],
    }
    steps = [f"{verb} {format_full_list(names)}" for verb, names in changes.items() if names]
    return "; ".join(steps) or "still valid"
