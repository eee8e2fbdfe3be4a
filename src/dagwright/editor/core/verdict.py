"""The verdict on the marked adjustment set, and the fixes that the page offers."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from dagwright.editor.core.canvas import get_path_highlight
from dagwright.editor.core.formatting import extract_paragraphs, to_unicode_arrows
from dagwright.editor.core.state import EditorState, Json
from dagwright.errors import DagwrightError, format_list
from dagwright.present.describe import describe
from dagwright.present.views.audit import format_changes
from dagwright.reasoning.adjustment.check import ControlCheck, check_controls
from dagwright.reasoning.audit.audit import audit
from dagwright.reasoning.audit.repair import Repair
from dagwright.reasoning.audit.results import Audit
from dagwright.reasoning.graph.paths import paths
from dagwright.reasoning.identification.results import Identification

MAX_LABEL_NODES = 4
"""The maximum number of nodes in a button's label."""
_MAX_INSPECTED_PATHS = 200
_REMOVE_CONTROLS = {"kind": "set_controls", "nodes": ()}


def build_verdict(status: str, headline: str, detail: str, **extra_fields: Any) -> Json:
    verdict = {"status": status, "headline": headline, "detail": to_unicode_arrows(detail)}
    return verdict | {"highlight": None, "fixes": []} | extra_fields


def suggest_next_step(state: EditorState) -> Json:
    if len(state.diagram.nodes) < 2:
        detail = "Add the exposure, the outcome and their causes. Results appear here."
        return build_verdict("neutral", "Start with two variables.", detail)
    role = "outcome" if state.diagram.exposures else "exposure"
    detail = f"Select a variable, then click {role.capitalize()} or press {role[0].upper()}."
    return build_verdict("neutral", f"Which variable is the {role}?", detail)


def evaluate_controls(state: EditorState, identification: Identification) -> Json:
    if identification.obstacle and identification.obstacle.kind == "censoring":  # No adjustment set can repair it.
        return build_verdict("error", identification.verdict, identification.obstacle.explanation)
    check = check_controls(state.diagram, controls=state.controls, holding=state.holding)
    headline, *details = extract_paragraphs(describe(check), "lead", "plain", "note")
    fixes = [*_generate_fixes(check), *_generate_direct_effect_fixes(state, check)]
    status = "success" if check.valid else "error"
    if check.valid and identification.no_effect:
        details = identification.get_explanation_sentences()[:1]
    elif check.valid and (missing_data := identification.missing_data):
        status = "success" if missing_data.population_wide else "warning" if missing_data.recoverable else "error"
        headline = headline if missing_data.recoverable else identification.verdict
        details = [*details, missing_data.explanation]
    elif not check.fixable and not fixes and identification.strategy and state.controls:
        details = [*details, f"Without adjustment: {identification.verdict}"]
        fixes = [{"label": "Remove the adjustment", "nodes": state.controls, "change": _REMOVE_CONTROLS}]
    elif not check.fixable and not fixes:
        status = "warning" if identification.strategy else "error"
        headline, details = identification.verdict, identification.get_explanation_sentences()
        if harmful := _find_harmful_controls(state):
            details = [f"Adjusting for {format_list(harmful)} adds bias.", *details]
            change = {"kind": "set_controls", "nodes": sorted({*state.controls} - {*harmful})}
            fixes = [{"label": "Remove the adjustment", "nodes": harmful, "change": change}]
    return build_verdict(
        status, headline, " ".join(details), highlight=get_path_highlight(check.open_path), fixes=fixes
    )


def _find_harmful_controls(state: EditorState) -> list[str]:
    """Return the adjusted nodes that distort a causal path, or open a non-causal one."""
    diagram, given = state.diagram, state.controls + state.holding
    harmful = set(check_controls(diagram, controls=state.controls, holding=state.holding).forbidden)
    open_paths = takewhile(lambda path: path.open, islice(paths(diagram, given=given), _MAX_INSPECTED_PATHS))
    for path in open_paths:
        harmful.update(*({collider, *diagram.descendants(collider)} for collider in path.colliders))
    return [name for name in state.controls if name in harmful]


def _generate_fixes(check: ControlCheck) -> Iterator[Json]:
    """Yield the full fix and, if it has 2 to `MAX_LABEL_NODES` steps, each step alone."""
    steps: list[tuple[tuple[str, ...], tuple[str, ...]]] = [((name,), ()) for name in check.add]
    steps += [((), (name,)) for name in check.drop]
    full_fix = [(check.add, check.drop)] if steps else []
    for add, drop in [*full_fix, *(steps if 1 < len(steps) <= MAX_LABEL_NODES else ())]:
        label = _format_fix_label(add, drop)
        change = {"kind": "set_controls", "nodes": sorted({*check.controls, *add} - {*drop})}
        yield {"label": label[0].upper() + label[1:], "nodes": [*add, *drop], "change": change}


def _generate_direct_effect_fixes(state: EditorState, check: ControlCheck) -> Iterator[Json]:
    """Yield a fix for the direct effect, which a user who adjusts for a mediator may intend."""
    is_applicable = not check.valid and (check.forbidden or (not check.fixable and state.holding))
    if not is_applicable or (repair := _find_direct_effect_repair(state)) is None:
        return
    covariates = {*state.controls, *state.holding, *repair.add} - {*repair.drop}
    controls = sorted(covariates - {*repair.holding})
    if check_controls(state.diagram, controls=controls, holding=repair.holding):
        phrase = _format_fix_label(repair.add, repair.drop) or "keep these variables"
        yield {
            "label": f"For a direct effect, {phrase}",
            "nodes": [*repair.add, *repair.drop, *repair.holding],
            "change": {"kind": "set_controls", "nodes": controls, "holding": repair.holding},
        }


def _find_direct_effect_repair(state: EditorState) -> Repair | None:
    try:
        result = audit(state.diagram, state.implied_formula)
    except DagwrightError:  # The marked nodes define no regression, for example if one is latent.
        return None
    assert isinstance(result, Audit)
    return next(iter(result.terms.values())).to_direct


def _format_fix_label(add: tuple[str, ...], drop: tuple[str, ...]) -> str:
    return format_changes(add, drop) if len(add + drop) <= MAX_LABEL_NODES else "apply the fix"
