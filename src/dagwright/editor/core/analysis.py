"""The results that need only the diagram, recomputed after every edit."""

from collections.abc import Iterable, Iterator

from dagwright.editor.core.canvas import get_path_highlight
from dagwright.editor.core.formatting import serialize_independence, to_unicode_arrows
from dagwright.editor.core.state import EditorState, Json
from dagwright.editor.core.verdict import build_verdict, evaluate_controls, suggest_next_step
from dagwright.errors import DagwrightError
from dagwright.present.describe import describe
from dagwright.present.formats.html import to_fragment
from dagwright.present.views.implications import NO_INDEPENDENCIES_MESSAGE
from dagwright.present.views.instruments import IV_ASSUMPTION_NOTE
from dagwright.present.views.paths import format_path_status
from dagwright.reasoning.adjustment.sets import adjustment_sets
from dagwright.reasoning.graph.paths import Path, paths
from dagwright.reasoning.identification.identify import identify
from dagwright.reasoning.identification.instruments import instruments
from dagwright.reasoning.identification.results import Identification
from dagwright.reasoning.implications.independence import independencies

MAX_SETS, MAX_ITEMS = 6, 20


def analyze_diagram(state: EditorState) -> Json:
    try:
        analysis = _analyze_query(state) if state.has_query else {"verdict": suggest_next_step(state)}
        return analysis | ({"implications": _list_implications(state)} if state.diagram.links else {})
    except DagwrightError as error:
        return {"verdict": build_verdict("neutral", "This query cannot be evaluated.", str(error))}


def _analyze_query(state: EditorState) -> Json:
    diagram, holding = state.diagram, state.holding
    identification = identify(diagram.with_role("adjusted", ()), holding=holding)
    is_single_effect = len(diagram.exposures) == len(diagram.outcomes) == 1 and not holding
    return {
        "verdict": evaluate_controls(state, identification),
        "sets": _list_adjustment_sets(state, identification),
        **_list_paths(state),
        "formula": _render_formula(identification),
        "instruments": _list_instruments(state) if is_single_effect else None,
    }


def _build_listing(items: Iterable[Json], truncated: bool, *, empty_note: str = "", note: str = "") -> Json:
    item_list = list(items)
    return {"items": item_list, "truncated": truncated, "note": note if item_list else empty_note}


def _list_adjustment_sets(state: EditorState, identification: Identification) -> Json:
    minimal = adjustment_sets(state.diagram, holding=state.holding).showing(MAX_SETS)
    kinds = {nodes: ["minimal"] for nodes in minimal.shown}
    if identification.optimal:
        kinds.setdefault(identification.controls, []).append("most precise")
    items = (
        {"nodes": nodes, "kind": ", ".join(kind), "applied": list(nodes) == state.query_kwargs.get("controls")}
        for nodes, kind in kinds.items()
    )
    return _build_listing(items, minimal.cut_short, empty_note="No adjustment set identifies this effect.")


def _list_paths(state: EditorState) -> Json:
    """List causal paths separately, so that non-causal paths cannot use up `MAX_ITEMS`."""
    conditioning_set = state.controls + state.holding
    causal = paths(state.diagram, given=conditioning_set, kind="causal").showing(MAX_ITEMS)
    all_paths = paths(state.diagram, given=conditioning_set).showing(MAX_ITEMS)
    biasing = [path for path in all_paths.shown if path.open and not path.causal]
    blocked = [path for path in all_paths.shown if not path.open and not path.causal]

    def serialize_sorted(path_group: Iterable[Path]) -> Iterator[Json]:
        return map(_serialize_path, sorted(path_group, key=lambda path: (not path.open, len(path.nodes), path.text)))

    # Open paths are generated first, so their list is complete if a blocked path has been reached.
    is_biasing_truncated = all_paths.cut_short and bool(biasing) and all_paths.shown[-1].open
    return {
        "biasing": _build_listing(serialize_sorted(biasing), is_biasing_truncated) if biasing else None,
        "causal": _build_listing(serialize_sorted(causal.shown), causal.cut_short, empty_note="The diagram has none."),
        "blocked": _build_listing(serialize_sorted(blocked), all_paths.cut_short) if blocked else None,
    }


def _serialize_path(path: Path) -> Json:
    return {
        "text": to_unicode_arrows(path.text),
        "status": "" if path.open and not path.colliders else format_path_status(path),
        "kind": "blocked" if not path.open else "causal" if path.causal else "biasing",
        "highlight": get_path_highlight(path),
    }


def _render_formula(identification: Identification) -> Json | None:
    if identification.formula is None:
        return None
    html = to_fragment(describe(identification.formula), include_style=False)
    return {"html": html, "note": " ".join(identification.get_explanation_sentences())}


def _list_instruments(state: EditorState) -> Json:
    listing = instruments(state.diagram).showing(MAX_ITEMS)
    items = (
        {
            "text": instrument.text,
            "annotation": "only if every effect is linear" * instrument.follows_exposure,
            "nodes": [instrument.node, *instrument.given],
        }
        for instrument in listing.shown
    )
    return _build_listing(items, listing.cut_short, empty_note="The diagram has none.", note=IV_ASSUMPTION_NOTE)


def _list_implications(state: EditorState) -> Json:
    listing = independencies(state.diagram).showing(MAX_ITEMS)
    return _build_listing(
        map(serialize_independence, listing.shown), listing.cut_short, empty_note=NO_INDEPENDENCIES_MESSAGE
    )
