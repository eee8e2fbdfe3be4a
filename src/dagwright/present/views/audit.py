"""Views of coefficient audits, for one model or a grid of models."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from dagwright.errors import format_list
from dagwright.formula.script import SkippedLine
from dagwright.present.describe import view
from dagwright.present.document import Bullets, Code, Document, Heading, Paragraph, Table
from dagwright.present.views.listing import format_full_list
from dagwright.reasoning.audit.repair import Repair
from dagwright.reasoning.audit.results import Audit, AuditGrid, CoefficientAudit, Verdict
from dagwright.spelling import format_option

_MAX_LISTED_OBSTACLES = 3
_OPENED_PATH_TEMPLATE = "{culprits} opens the path {path}."
_DISTORTED_PATH_TEMPLATE = "{culprits} is affected by a step of {path}, so holding it fixed distorts that path."
_BIAS_TEMPLATES = {
    "confounding": "The back-door path {path} is open.",
    "reverse causation": "The outcome causes it: {path}.",
    "invalid instrument": "The path {path} is open, apart from any effect of the instrumented variables.",
    "irrelevant instrument": "No open path connects an instrument to each instrumented variable.",
    "feedback": "The outcome affects a later value of a regressor ({path}), which biases unit fixed effects, most in "
    "short panels.",
    "carry-over": "The outcome depends on another wave of a regressor ({path}), which biases unit fixed effects.",
    "omitted columns": "The model lacks some of its columns, which may confound the rest.",
}
_LEGEND = (
    "total: the total effect. direct: the effect with the model's mediators held fixed. "
    "biased: no causal meaning. Blank: not in the model."
)


@view.register
def describe_audit(result: Audit) -> Document:
    rows = [[name, format_verdict(coefficient)] for name, coefficient in result.terms.items()]
    location = [Paragraph(f"{result.path}, line {result.line}:")] if result.path else []
    return [
        Paragraph(_summarise_verdicts(result.terms.values(), result.outcome), "lead"),
        *location,
        Code(result.formula),
        Table(["Variable", "Its coefficient is"], rows),
        *_build_bullets(f"{node}: {text}" for node, text in _generate_explanations(result)),
        *_describe_leading_repair(result),
        *(Paragraph(note, "note") for note in _list_notes(result)),
    ]


@view.register
def describe_audit_grid(result: AuditGrid) -> Document:
    by_diagram: dict[str, list[Audit]] = {}
    for audit in result:
        by_diagram.setdefault(audit.diagram, []).append(audit)
    is_script = all(audit.path for audit in result)
    if len(by_diagram) == len(result.audits) > 1 and not is_script:
        return [Code(result[0].formula), *_build_section(result.audits, list(by_diagram))]
    document: Document = []
    for diagram, audits in by_diagram.items():
        document += [Heading(f"Under {diagram}")] if len(by_diagram) > 1 else []
        document += _build_section(audits, [audit.model for audit in audits], is_script)
    if uncertain_count := len({audit.model for audit in result if audit.has_uncertain_sample}):
        warning = (
            f"The sample of {uncertain_count:,} {'model' if uncertain_count == 1 else 'models'} may differ from the "
            "audited one. Check the lines in the notes for restrictions that the verdicts omit."
        )
        document.insert(1, Paragraph(warning, "warning"))
    if refused_count := len({(line.path, line.line) for line in result.skipped if line.is_model}):
        lines = "1 line with a model was" if refused_count == 1 else f"{refused_count:,} lines with models were"
        document.insert(1, Paragraph(f"{lines} not audited. The reasons are at the end.", "warning"))
    return document + _describe_skipped_lines(result.skipped)


@view.register
def describe_coefficient_audit(result: CoefficientAudit) -> Document:
    lead = Paragraph(f"The coefficient of {result.variable} is {format_verdict(result)}.", "lead")
    return [lead, Paragraph(explain_bias(result))] if result.bias else [lead]


@view.register
def describe_repair(result: Repair) -> Document:
    return [Paragraph(_format_repair(result)), Code(result.formula)]


def format_verdict(coefficient: CoefficientAudit) -> str:
    if coefficient.bias:
        return f"biased ({coefficient.bias})"
    phrase = f"the {coefficient.verdict} effect"
    phrase += f", holding {format_list(coefficient.holding)} fixed" if coefficient.holding else ""
    phrase += ", as an odds ratio" if coefficient.odds_ratio_only else ""
    return phrase + ("; zero if the diagram is right" if coefficient.zero else "")


def explain_bias(coefficient: CoefficientAudit) -> str:
    """Return the cause of the coefficient's bias and its repairs, or "" if it is unbiased."""
    if coefficient.bias is None:
        return ""
    path = coefficient.open_path
    if coefficient.bias in _BIAS_TEMPLATES:
        cause = _BIAS_TEMPLATES[coefficient.bias]
    elif path is None or path.causal:
        cause = _DISTORTED_PATH_TEMPLATE
    else:
        cause = ("Sampling on " if coefficient.bias == "selection" else "Controlling for ") + _OPENED_PATH_TEMPLATE
    sentences = [cause.format(culprits=format_list(coefficient.culprits), path=path.text if path else "a causal path")]
    if coefficient.odds_ratio_only:
        sentences.append("If the outcome is binary, a logit would give the causal odds ratio.")
    # The first is the repair that a re-analysis fits.
    first = coefficient.repair
    others = (r for r in (coefficient.to_total, coefficient.to_direct) if r and first and r.effect != first.effect)
    repairs = [_format_repair(repair) for repair in (first, *others) if repair]
    if not repairs and coefficient.has_searched_repairs():
        repairs = ["No set of measured covariates repairs it."]
    return " ".join([*sentences, *repairs])


def format_changes(add: Sequence[str], drop: Sequence[str]) -> str:
    changes = (("add", add), ("drop", drop))
    separator = ", and " if len(add) > 1 else " and "
    return separator.join(f"{verb} {format_full_list(names)}" for verb, names in changes if names)


def _format_repair(repair: Repair) -> str:
    holding = f" holding {format_list(repair.holding)} fixed" if repair.holding else ""
    add = [f"the rest of {node}" if node in repair.completes else node for node in repair.add]
    change = format_changes(add, repair.drop) or "change nothing"
    minimality_note = "" if repair.smallest else " (a smaller change may exist)"
    return f"For the {repair.effect} effect{holding}, {change}{minimality_note}."


def _describe_leading_repair(audit: Audit) -> Document:
    """Write out the repaired model for the first variable, which is by convention the one of interest."""
    first = next(iter(audit.terms.values()))
    return [Paragraph(f"Repaired for {first.variable}:"), Code(first.repair.formula)] if first.repair else []


def _describe_skipped_lines(skipped: Sequence[SkippedLine]) -> Document:
    document: Document = []
    for is_model, caption in ((True, "Models that were not audited"), (False, "Other lines that were skipped")):
        rows = [[f"{line.path}:{line.line}", line.text, line.reason] for line in skipped if line.is_model == is_model]
        document += [Table(["Line", "Code", "Reason"], rows, caption)] if rows else []
    return document


def _build_script_table(audits: Sequence[Audit]) -> Table:
    """A script has too many models for a column each."""
    rows = []
    for audit in audits:
        by_verdict = ([name for name, term in audit.terms.items() if term.verdict == v] for v in get_args(Verdict))
        rows.append([audit.model, audit.outcome, *map(", ".join, by_verdict), _format_uncertainty(audit)])
    headers, notes = ["Model", "Outcome", "Total", "Direct", "Biased"], [_LEGEND.partition(" Blank")[0]]
    if not any(row[-1] for row in rows):
        return Table(headers, [row[:-1] for row in rows], notes=notes)
    notes.append("Uncertain: what may differ from the audited model, because of a line that was not reproduced.")
    return Table([*headers, "Uncertain"], rows, notes=notes)


def _format_uncertainty(audit: Audit) -> str:
    names = audit.uncertain_variables
    if audit.has_uncertain_sample:
        return "sample and variables" if names else "sample"
    return format_list(names, max_items=3) if names else ""


def _list_notes(audit: Audit) -> list[str]:
    obstacles = list(audit.refit_obstacles[:_MAX_LISTED_OBSTACLES])
    if remaining_count := len(audit.refit_obstacles) - len(obstacles):
        obstacles.append(f"There are {remaining_count:,} more reasons.")
    subject = _format_uncertainty(audit)
    subject = f"Its {subject}" if audit.has_uncertain_sample else subject and f"Its values of {subject}"
    summary = "It can be audited but not refitted." + (f" {subject} may differ from what was audited." * bool(subject))
    refit_notes = [" ".join([summary, *obstacles])] if obstacles else []
    notes = [*_describe_omitted_columns(audit), *_generate_direct_effect_notes(audit), *audit.notes]
    if audit.restricted and any(term.bias == "selection" for term in audit.terms.values()):
        notes.append("Repairs retain the model's sample restrictions. Removing one may remove the selection bias.")
    return notes + refit_notes


def _build_section(audits: Sequence[Audit], names: Sequence[str], is_script: bool = False) -> Document:
    variables = dict.fromkeys(name for audit in audits for name in audit.terms)
    node_of = {name: coefficient.node for audit in audits for name, coefficient in audit.terms.items()}
    nodes = list(dict.fromkeys(node_of.values()))
    rows = [
        [name, *(audit.terms[name].verdict if name in audit.terms else "" for audit in audits)]
        for name in sorted(variables, key=lambda name: nodes.index(node_of[name]))
    ]
    models_by_explanation: dict[tuple[str, str], list[str]] = {}
    models_by_note: dict[str, list[str]] = {}
    for name, audit in zip(names, audits, strict=True):
        for node, text in _generate_explanations(audit, include_verdict=True):
            models_by_explanation.setdefault((node, text), []).append(name)
        for note in _list_notes(audit):
            models_by_note.setdefault(note, []).append(name)
    coefficients = [coefficient for audit in audits for coefficient in audit.terms.values()]
    sorted_explanations = sorted(models_by_explanation.items(), key=lambda item: nodes.index(item[0][0]))
    return [
        Paragraph(
            _summarise_verdicts(coefficients, format_list(dict.fromkeys(a.outcome for a in audits), "or")), "lead"
        ),
        _build_script_table(audits) if is_script else Table(["Variable", *names], rows, notes=[_LEGEND]),
        *_build_bullets(f"{node} in {format_list(models)}: {text}" for (node, text), models in sorted_explanations),
        *(
            Paragraph(note if len(models) == len(names) else f"{format_list(models)}: {note}", "note")
            for note, models in models_by_note.items()
        ),
    ]


def _summarise_verdicts(coefficients: Iterable[CoefficientAudit], outcome: str) -> str:
    biased = [coefficient.verdict == "biased" for coefficient in coefficients]
    if not any(biased):
        return f"Under the diagram, every coefficient is an effect on {outcome}."
    if all(biased):
        return f"Under the diagram, no coefficient is an effect on {outcome}."
    verb = "is" if sum(biased) == 1 else "are"
    return f"Under the diagram, {sum(biased):,} of {len(biased):,} coefficients {verb} biased."


def _index_by_node(audit: Audit) -> dict[str, CoefficientAudit]:
    return {coefficient.node: coefficient for coefficient in audit.terms.values()}


def _generate_explanations(audit: Audit, include_verdict: bool = False) -> Iterator[tuple[str, str]]:
    for node, coefficient in _index_by_node(audit).items():
        prefix = f"{format_verdict(coefficient)}. " if include_verdict else ""
        if coefficient.bias:
            yield node, prefix + explain_bias(coefficient)
        elif include_verdict and (coefficient.holding or coefficient.zero or coefficient.odds_ratio_only):
            yield node, prefix.strip()


def _describe_omitted_columns(audit: Audit) -> Iterator[str]:
    for node, columns in audit.missing.items():
        yield (
            f"{node} blocks no path, since the model does not hold {format_list(columns)} fixed. If "
            f"that is not part of {node} here, declare its columns with {format_option('columns')}."
        )


def _generate_direct_effect_notes(audit: Audit) -> Iterator[str]:
    direct = {node: term for node, term in _index_by_node(audit).items() if term.verdict == "direct"}
    if backdoor_nodes := [node for node, coefficient in direct.items() if coefficient.backdoor]:
        yield (
            f"For {format_list(backdoor_nodes)}, both back-door conditions hold, so the model gives the "
            "controlled direct effect in the whole population."
        )
    if non_backdoor_nodes := [node for node, coefficient in direct.items() if not coefficient.backdoor]:
        yield (
            f"For {format_list(non_backdoor_nodes)}, the two back-door conditions do not both hold, so the direct "
            "effect may differ from the controlled direct effect in the whole population."
        )


def _build_bullets(items: Iterable[str]) -> Document:
    return [Bullets(texts)] if (texts := list(items)) else []
