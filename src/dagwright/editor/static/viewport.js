// The canvas and its overlays: toolbars, prompt, inspector, legend and toasts.

import * as actions from "./actions.js";
import { fitLegibly, fitView, toScreen, zoomBy } from "./camera.js";
import { getVisibleFailures, renderCanvas } from "./canvas.js";
import { renderButton, renderIconButton } from "./components.js";
import { h } from "./dom.js";
import { renderInspector } from "./inspector.js";
import { getCurrentResult } from "./jobs.js";
import { toggleText } from "./text.js";

export function renderViewport(editor) {
  const { view, prompt, toast } = editor.state;
  const empty = view && !view.graph.nodes.length;
  return h(
    "div.viewport",
    null,
    renderToolbar(editor),
    renderZoomButtons(editor),
    renderCanvas(editor),
    empty && !prompt && renderEmptyState(editor),
    prompt && renderPrompt(editor, prompt),
    renderInspector(editor) ?? (!empty && renderLegend(editor)),
    h("div.toasts", { role: "alert" }, toast && renderToast(editor, toast)),
    h("div.visually-hidden", { role: "status" }, describeSelection(editor)),
  );
}

function renderToolbar(editor) {
  const renderTool = (label, icon, key, action, props) =>
    renderButton(label, action, { kind: "borderless", icon, title: `${label} (${key})`, ...props });
  return h(
    "div.overlay.tools",
    null,
    renderTool("Variable", "add", "N", () => actions.promptForNode(editor)),
    renderTool("Auto layout", "layout", "L", () => actions.applyAutoLayout(editor)),
    renderTool("Text", "text", "T", () => toggleText(editor), {
      "aria-pressed": editor.state.textOpen,
    }),
  );
}

function renderZoomButtons(editor) {
  return h(
    "div.overlay.zoom",
    null,
    renderIconButton("minus", "Zoom out", "-", () => zoomBy(editor, 1 / 1.2)),
    renderIconButton("add", "Zoom in", "+", () => zoomBy(editor, 1.2)),
    renderIconButton("fit", "Fit to the window", "0", () => fitView(editor)),
  );
}

function renderEmptyState(editor) {
  const addColumnNodes = async () => {
    if (await editor.applyChange({ kind: "add_column_nodes" })) fitLegibly(editor);
  };
  return h(
    "div.empty-state",
    null,
    h("h2", null, "Draw a causal diagram"),
    h("p", null, "Double-click to add a variable, then drag from its handle to draw an arrow."),
    h("p", null, "Or paste DAGitty code, or drop a data file here."),
    editor.state.data && renderButton("Start with one variable for each column", addColumnNodes),
  );
}

function renderPrompt(editor, prompt) {
  const closePrompt = (text) => {
    if (editor.state.prompt !== prompt) return;
    editor.setState({ prompt: null });
    if (text.trim()) prompt.submit(text.trim());
  };
  const onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    closePrompt(event.key === "Enter" ? event.target.value : "");
    actions.focusCanvas(editor);
  };
  const onMount = (input) => {
    const [x, y] = toScreen(editor.state.camera, prompt.position);
    const clampOffset = (offset, size) => `clamp(${size / 2 + 4}px, ${offset}px, 100% - ${size / 2 + 4}px)`;
    Object.assign(input.style, { left: clampOffset(x, input.offsetWidth), top: clampOffset(y, input.offsetHeight) });
    input.focus({ preventScroll: true });
    input.select();
  };
  const unusedColumns = editor.state.view?.unused_columns ?? [];
  const names = prompt.suggestNodes ? actions.getNodes(editor).map((node) => node.name) : unusedColumns;
  return h(
    "div",
    { key: prompt },
    h("input.prompt", {
      value: prompt.value ?? "",
      placeholder: prompt.label,
      "aria-label": prompt.label,
      list: "dagwright-names",
      autocomplete: "off",
      spellcheck: "false",
      onblur: (event) => closePrompt(event.target.value),
      onkeydown,
      onMount,
    }),
    h(
      "datalist",
      { id: "dagwright-names" },
      names.map((value) => h("option", { value })),
    ),
  );
}

function renderLegend(editor) {
  const edges = actions.getEdges(editor);
  const failedCount = getCurrentResult(editor, "falsify")?.failed.length;
  const visibleCount = getVisibleFailures(editor).length;
  const suffix = failedCount > visibleCount ? ` (${visibleCount} of ${failedCount} drawn)` : "";
  const entries = [
    ["causal", "causal path", edges.some((edge) => edge.causal)],
    ["biasing", "open biasing path", edges.some((edge) => edge.biasing)],
    ["bidirected", "unmeasured confounder", edges.some((edge) => edge.mark === "<->")],
    ["failed", `implied independence that the data reject${suffix}`, failedCount],
  ];
  const roles = actions.ROLES.filter(({ role }) => actions.getNodes(editor).some((node) => node.roles.includes(role)));
  return h(
    "div.legend",
    null,
    roles.map(({ role, label }) => h("span", null, h(`i.swatch.${role}`), label.toLowerCase())),
    entries.map(([kind, label, used]) => used && h("span", null, h(`i.stroke.${kind}`), label)),
  );
}

function renderToast(editor, { text, isError }) {
  const close = renderIconButton("close", "Dismiss", "", () => editor.setState({ toast: null }));
  return h("div.toast", { class: { error: isError } }, h("span", null, text), close);
}

function describeSelection(editor) {
  const [node, edge] = [actions.getSelectedNode(editor), actions.getSelectedEdge(editor)];
  if (node) return [node.name, ...node.roles].join(", ");
  if (edge?.mark === "<->") return `unmeasured confounder of ${edge.tail} and ${edge.head}`;
  return edge && `arrow from ${edge.tail} to ${edge.head}`;
}
