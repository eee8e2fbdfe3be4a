"""The diagram section: its picture, variable table and edge table."""

from typing import Any

import dagwright as dw
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.report.parts import try_build_figure
from dagwright.present.report.request import ReportRequest
from dagwright.present.report.results import ReportResults


def build_diagram_section(results: ReportResults) -> Document:
    request = results.request
    roles: dict[str, Any] = {"paths": False} if request.design else {}
    if results.identification is not None:
        roles = {"exposure": request.exposure, "outcome": request.outcome}
        controls = [node for node in results.controls if node in {*request.diagram.nodes} - {*request.diagram.latent}]
        roles |= {"controls": controls, "holding": request.holding}
        # Other strategies block no path by adjustment, so highlighting open paths would mislead.
        roles |= {"paths": results.check is not None or not (results.identification or request.options.get("matched"))}
    caption = "The causal diagram. An arrow allows a direct effect; a missing arrow denies one."
    return [
        *try_build_figure(results, "picture", lambda: dw.draw(request.diagram, **roles).figure(caption)),
        *_build_variable_table(request),
        *_build_edge_table(request),
        *(Paragraph(warning, "warning") for warning in request.diagram.doubts),
    ]


def _build_variable_table(request: ReportRequest) -> Document:
    diagram, rows = request.diagram, []
    for node in diagram.order:
        label, columns = request.get_label(node), (column.to_text() for column in diagram.columns(node))
        column_text = "(unmeasured)" if node in diagram.latent else ", ".join(columns)
        rows.append((node if label == node else f"{node}: {label}", column_text))
    if all(name == column_text for name, column_text in rows):
        return []
    note = "C( ) marks a number that is read as a category."
    notes = [note] * any("C(" in column_text for _, column_text in rows)
    return [Table(["Variable", "Columns of the data"], rows, "The variables", notes)]


def _build_edge_table(request: ReportRequest) -> Document:
    diagram, node_index = request.diagram, {n: i for i, n in enumerate(request.diagram.order)}
    heads: dict[tuple[str, str, str], list[str]] = {}
    for edge in sorted(diagram.links, key=lambda edge: (node_index[edge.tail], edge.mark, node_index[edge.head])):
        head = f"{edge.head} (lag {edge.lag})" if edge.lag else edge.head
        heads.setdefault((edge.tail, edge.mark, diagram.links[edge].get("why", "")), []).append(head)
    rows = [
        [tail, "→" if edge_type == "->" else "↔", ", ".join(names), reason]
        for (tail, edge_type, reason), names in heads.items()
    ]
    unexplained_count = sum(not attributes.get("why") for attributes in diagram.links.values())
    notes = ["↔ is an unmeasured confounder."] * bool(diagram.bidirected)
    notes += [f"No reason is recorded for {unexplained_count:,} of the {len(diagram.links):,} arrows."] * (
        unexplained_count > 0
    )
    column_count = 3 if unexplained_count == len(diagram.links) else 4
    table = Table(["From", "", "To", "Why"][:column_count], [r[:column_count] for r in rows], "The arrows", notes)
    return [table] if rows else []
