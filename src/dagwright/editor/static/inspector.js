// The panel that edits the selected node or edge.

import * as actions from "./actions.js";
import { renderButton, renderIconButton, renderTextField } from "./components.js";
import { h } from "./dom.js";

export function renderInspector(editor) {
  const [node, edge] = [actions.getSelectedNode(editor), actions.getSelectedEdge(editor)];
  if (!node && !edge) return undefined;
  const onkeydown = (event) => {
    if (event.key === "Enter" && event.target.matches("input")) actions.focusCanvas(editor);
  };
  return h(
    "div.overlay.inspector",
    { key: node ? "node" : "edge", role: "group", "aria-label": "Selection", onkeydown },
    node ? renderNodeRows(editor, node) : renderEdgeRows(editor, edge),
  );
}

const renderDeleteButton = (editor) =>
  renderIconButton("remove", "Delete", "Del", () => actions.removeSelection(editor));

function renderNodeRows(editor, node) {
  const setAttribute = (attribute) => (value) =>
    editor.applyChange({ kind: "set_node_attribute", node: node.name, attribute, value });
  const setName = (name) => actions.renameNode(editor, node, name);
  const renderRole = ({ role, key, label, hint }) =>
    renderButton([h(`i.swatch.${role}`), label], (event) => actions.toggleRole(editor, node, role, event.shiftKey), {
      kind: "role",
      title: `${hint} (${key.toUpperCase()})`,
      "aria-pressed": node.roles.includes(role),
    });
  return [
    h(
      "div.row",
      null,
      renderTextField("Name", node.name, setName),
      renderTextField("Label", node.label, setAttribute("label"), { placeholder: node.name }),
      renderTextField("Columns", node.columns, setAttribute("columns"), { placeholder: node.name }),
      renderTextField("Observes", node.observes, setAttribute("observes"), { placeholder: "incomplete column" }),
      renderIconButton("arrow", "Draw an arrow", "A", () => actions.promptForHead(editor, node, "->")),
      renderIconButton("bidirected", "Draw an unmeasured confounder", "H", () =>
        actions.promptForHead(editor, node, "<->"),
      ),
      renderDeleteButton(editor),
    ),
    h("div.row.roles", null, actions.ROLES.map(renderRole)),
    node.roles.includes("outcome") && renderFollowUpRow(node.follow_up, setAttribute),
    node.roles.includes("selected") &&
      h(
        "div.row",
        null,
        renderTextField("Selection weights", node.weights, setAttribute("weights"), {
          placeholder: "Column of inverse probabilities, if they are known",
        }),
      ),
  ];
}

/** Render the attributes of a time to event, or of a rate. Entry and censoring apply only with a follow-up time. */
function renderFollowUpRow({ time, entry, censored, person_time: personTime }, setAttribute) {
  const isDeclared = time && time !== "none";
  return h(
    "div.row",
    null,
    renderTextField("Follow-up time", time, setAttribute("time"), { placeholder: "Column, for a time to event" }),
    isDeclared && renderTextField("Entry time", entry, setAttribute("entry"), { placeholder: "At time 0" }),
    isDeclared && renderTextField("Censored level", censored, setAttribute("censored"), { placeholder: "0 or no" }),
    (personTime || !isDeclared) &&
      renderTextField("Person-time", personTime, setAttribute("person_time"), { placeholder: "Column, for a rate" }),
  );
}

function renderEdgeRows(editor, edge) {
  const edgeTuple = actions.toEdgeTuple(edge);
  const isDirected = edge.mark === "->";
  const setReason = (why) => editor.applyChange({ kind: "set_edge_reason", edge: edgeTuple, why });
  const toggleType = () => editor.applyChange({ kind: "toggle_edge_type", edge: edgeTuple }, { select: true });
  const straighten = () => editor.applyChange({ kind: "set_control_point", edge: edgeTuple, position: null });
  const placeholder = isDirected ? `Why does ${edge.tail} affect ${edge.head}?` : "What is the unmeasured confounder?";
  return [
    h(
      "div.row",
      null,
      h("strong.grow", null, `${edge.tail} ${isDirected ? "→" : "↔"} ${edge.head}`),
      edge.control_point && renderButton("Straighten", straighten, { kind: "borderless" }),
      isDirected &&
        renderButton("Reverse", () => actions.reverseEdge(editor, edge), {
          kind: "borderless",
          icon: "reverse",
        }),
      renderButton(isDirected ? "Make bidirected" : "Make directed", toggleType, {
        kind: "borderless",
        icon: isDirected ? "bidirected" : "arrow",
      }),
      renderDeleteButton(editor),
    ),
    h("div.row", null, renderTextField("Reason", edge.why, setReason, { name: "why", placeholder })),
  ];
}
