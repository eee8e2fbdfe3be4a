"""Serialize the audit of the user's regression: each coefficient's verdict and repairs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from dagwright.editor.core.canvas import get_path_highlight
from dagwright.editor.core.formatting import extract_paragraphs, to_unicode_arrows
from dagwright.editor.core.state import EditorState, Json
from dagwright.errors import DagwrightError, FormulaError
from dagwright.files import write_file
from dagwright.present.describe import describe
from dagwright.present.formats.html import to_fragment
from dagwright.present.views.audit import explain_bias, format_changes, format_verdict
from dagwright.reasoning.audit.audit import audit
from dagwright.reasoning.audit.results import Audit, CoefficientAudit


def audit_model(state: EditorState) -> Json:
    result = audit(state.diagram, state.model)
    assert isinstance(result, Audit)
    by_node: dict[str, list[CoefficientAudit]] = {}
    for coefficient in result.terms.values():
        by_node.setdefault(coefficient.node, []).append(coefficient)
    return {
        "terms": [_serialize_term(coefficients) for coefficients in by_node.values()],
        "notes": extract_paragraphs(describe(result), "note"),
    }


def audit_script(state: EditorState, name: str, text: str) -> Json:
    """If no model fits the diagram, the reply has a `draft` diagram with the script's variables."""
    from dagwright.formula.specifications import read_models
    from dagwright.reasoning.audit.draft import write_draft_diagram

    with TemporaryDirectory() as directory:
        path = Path(directory, Path(name).name)
        write_file(path, text)
        try:
            models = read_models(path)
        except FormulaError as error:
            return {"error": str(error).replace(str(path), path.name)}
    try:
        return {"html": to_fragment(describe(audit(state.diagram, models)), include_style=False)}
    except DagwrightError as error:
        return {"error": str(error), "draft": write_draft_diagram([model.formula for model in models])}


def _serialize_term(coefficients: list[CoefficientAudit]) -> Json:
    """Serialize the `coefficients` of one node, which share a verdict."""
    coefficient, variables = coefficients[0], ", ".join(item.variable for item in coefficients)
    phrase = format_verdict(coefficient)
    repairs = (coefficient.to_total, coefficient.to_direct if coefficient.bias else None)
    return {
        "node": coefficient.node,
        "variables": "" if variables == coefficient.node else variables,
        "verdict": coefficient.verdict,
        "label": phrase if coefficient.bias else f"{coefficient.verdict} effect",
        "detail": to_unicode_arrows(explain_bias(coefficient)) or f"This is {phrase}.",
        "highlight": get_path_highlight(coefficient.open_path) or {"nodes": [coefficient.node, *coefficient.holding]},
        "repairs": [
            {"label": f"{item.effect.capitalize()}: {format_changes(item.add, item.drop)}", "model": item.formula}
            for item in repairs
            if item and (item.add or item.drop)
        ],
    }
