// The fields that assign columns to variables, and values to the mediators held fixed.

import { highlightOnHover, renderIconButton, renderTextField } from "./components.js";
import { h } from "./dom.js";
import { setOptions } from "./fields.js";

export function renderHeldFields(editor) {
  const { held = {} } = editor.state.doc.options;
  const heldNodes = editor.state.view.graph.nodes.filter((node) => node.roles.includes("held"));
  const values = new Map(Object.entries(held));
  const renderField = (column) => {
    const commit = (value) => setOptions(editor, { held: { ...held, [column]: value } });
    return renderTextField(`Hold ${column} at`, values.get(column) ?? "", commit, { placeholder: "Each value" });
  };
  return heldNodes.flatMap((node) => node.column_names).map(renderField);
}

export function renderColumnRows(editor) {
  const { view } = editor.state;
  const measured = view.graph.nodes.filter((node) => !node.roles.includes("latent"));
  const ordered = [...measured].sort((a, b) => a.name.localeCompare(b.name));
  return ordered.map((node) => {
    const assignColumn = (column, add) => editor.applyChange({ kind: "assign_column", node: node.name, column, add });
    const renderChip = (column) =>
      h(
        "span.chip",
        { class: { missing: node.missing_columns.includes(column) } },
        column,
        node.columns && renderIconButton("close", `Remove ${column}`, "", () => assignColumn(column, false)),
      );
    return h(
      "div.assignment",
      highlightOnHover(editor, { nodes: [node.name] }),
      h("span", null, node.name),
      h(
        "div.chips",
        null,
        (node.columns || !node.missing_columns.length) && node.column_names.map(renderChip),
        h(
          "select.column-select",
          {
            value: "",
            class: { missing: node.missing_columns.length },
            "aria-label": `Add a column to ${node.name}`,
            onchange: (event) => assignColumn(event.target.value, true),
          },
          h("option", { value: "" }, node.missing_columns.length ? "Choose a column" : "Add"),
          view.unused_columns.map((value) => h("option", { value }, value)),
        ),
      ),
    );
  });
}
