"""The tasks that need data: estimation, sensitivity analysis and falsification."""

import hashlib
from typing import TYPE_CHECKING, Any

import dagwright as dw
from dagwright.diagram.edges import Edge
from dagwright.editor.core.data_store import LoadedData
from dagwright.editor.core.formatting import extract_paragraphs, serialize_independence, to_unicode_arrows
from dagwright.editor.core.state import EditorState, Json
from dagwright.effects.registry import get_estimator
from dagwright.present.describe import describe
from dagwright.present.document import Document, Table
from dagwright.present.formats.html import to_fragment
from dagwright.present.numbers import format_interval, format_number, to_p_value_cell
from dagwright.present.views.listing import format_full_list

if TYPE_CHECKING:
    from dagwright.effects.results.effect import Effect

MAX_LEVELS, MAX_REPAIRS = 12, 3


def compute_cache_keys(state: EditorState) -> dict[str, str]:
    """Return, for each task that `state` defines, a key that changes whenever its result may change."""
    diagram = state.diagram
    edges = list(diagram.links)
    nodes = {name: sorted(attrs.items() - {("pos", attrs.get("pos"))}) for name, attrs in diagram.attributes.items()}
    inputs: dict[str, object] = {"falsify": (nodes, edges, state.falsify_kwargs)} if edges else {}
    if state.has_query:
        inputs["estimate"] = inputs["plots"] = (nodes, edges, state.design, sorted(state.estimate_kwargs.items()))
        inputs["sensitivity"] = inputs["contours"] = (inputs["estimate"], state.sensitivity_kwargs)
    return {task: hashlib.sha256(repr(value).encode()).hexdigest() for task, value in inputs.items()}


def run_estimate(state: EditorState, data: LoadedData) -> Json:
    effect = _get_or_estimate_effect(state, data)
    if state.design:
        return _summarize_document(describe(effect)) | {
            "estimate": format_number(effect.estimate, signed=True),
            "interval": f"95% confidence interval {format_interval(effect.interval)}",
            "method_summary": f"From {effect.n:,} observations, by {state.design.label}.",
            "notes": list(effect.notes),
        }
    signed = effect.scale == "difference"
    document = describe(effect)
    # The headline gives one contrast, so the tables of the others and of the subgroups must not be folded away.
    tables: Document = [part for part in document if isinstance(part, Table) and "Effect" in part.header]
    tables = tables if len(effect.contrasts) > 1 else tables[1:]
    missing_data_notes = extract_paragraphs(describe(effect.missing_data), "plain") if effect.missing_data else []
    controls_source = "as marked" if state.controls else "chosen from the diagram"
    controls = f", adjusting for {format_full_list(effect.controls)} ({controls_source})" if effect.controls else ""
    return _summarize_document([part for part in document if all(part is not table for table in tables)]) | {
        "estimate": format_number(effect.estimate, signed=signed),
        "interval": f"95% confidence interval {format_interval(effect.interval)}",
        "unadjusted": effect.unadjusted is not None and format_number(effect.unadjusted, signed=signed),
        "method_summary": f"From {effect.n:,} observations, by {get_estimator(effect).label}{controls}.",
        "notes": [*missing_data_notes, *effect.notes],
        "tables": to_fragment(tables, include_style=False) if tables else None,
        "levels": {
            "exposure": _list_levels(state, effect, state.diagram.exposures),
            "outcome": _list_levels(state, effect, state.diagram.outcomes),
        },
    }


def run_sensitivity(state: EditorState, data: LoadedData) -> Json:
    return _summarize_document(
        describe(dw.sensitivity(_get_or_estimate_effect(state, data), **state.sensitivity_kwargs))
    )


def run_falsification(state: EditorState, data: LoadedData) -> Json:
    result = dw.falsify(state.diagram, data.table, **state.falsify_kwargs)
    failed = [
        serialize_independence(test, "is associated with", f"adjusted p {to_p_value_cell(test.p_adjusted or 0).text}")
        for test in result.failures()
    ]
    repairs = []
    for repair in result.repairs[:MAX_REPAIRS]:
        edge = Edge(repair.tail, "->" if repair.kind == "arrow" else "<->", repair.head)
        label = f"Draw {to_unicode_arrows(repair.link)}"
        repairs.append({"label": label, "nodes": [edge.tail, edge.head], "change": {"kind": "add_edge", "edge": edge}})
    return _summarize_document(describe(result)) | {"failed": failed, "repairs": repairs}


def render_diagnostic_plots(state: EditorState, data: LoadedData) -> Json:
    effect = _get_or_estimate_effect(state, data)
    if state.design:
        return _render_all_plots(effect)
    drawable = {
        "curves": getattr(effect, "curves", ()),
        "overlap": effect.controls and effect.overlap and effect.overlap.histograms,
        "balance": len(effect.balance) > 1,
        "regimes": effect.regimes,
        "first-stage": getattr(effect.details, "jackknife", None),
    }
    figures: Document = [dw.plot(effect, kind).figure() for kind in drawable if drawable[kind]]
    return {"html": to_fragment(figures, include_style=False)}


def render_contour_plot(state: EditorState, data: LoadedData) -> Json:
    return _render_all_plots(dw.sensitivity(_get_or_estimate_effect(state, data), **state.sensitivity_kwargs))


def _render_all_plots(result: object) -> Json:
    from dagwright.present.plots.plot import plot_all_kinds

    return {"html": to_fragment([plot.figure() for plot in plot_all_kinds(result).values()], include_style=False)}


DATA_TASKS = {
    "estimate": run_estimate,
    "sensitivity": run_sensitivity,
    "falsify": run_falsification,
    "plots": render_diagnostic_plots,
    "contours": render_contour_plot,
}


def _get_or_estimate_effect(state: EditorState, data: LoadedData) -> Any:
    """Return the effect. The latest one is cached on `data`, since the sensitivity analysis reuses it."""
    if (key := compute_cache_keys(state)["estimate"]) not in data.effect_cache:
        if state.design:
            state.design.validate_options(state.estimate_kwargs)
        function = state.design.load_function() if state.design else dw.estimate
        data.effect_cache = {key: function(state.diagram, data.table, **state.estimate_kwargs)}
    return data.effect_cache[key]


def _summarize_document(document: Document) -> Json:
    """Return the lead paragraph as `headline`, and the rest as `html`."""
    (headline,) = extract_paragraphs(document[:1], "lead")
    return {"headline": headline, "html": to_fragment(document[1:], include_style=False)}


def _list_levels(state: EditorState, effect: "Effect", nodes: tuple[str, ...]) -> list[str]:
    """Return the levels of `nodes` if they are one column with at most `MAX_LEVELS` levels."""
    names = [column.name for node in nodes for column in state.diagram.columns(node)]
    levels = next((column.levels for column in effect.columns if [column.name] == names), ())
    return list(map(str, levels)) if len(levels) <= MAX_LEVELS else []
