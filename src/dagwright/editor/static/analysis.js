// The verdict, and the results that need only the diagram.

import {
  highlightOnHover,
  renderButton,
  renderDisclosure,
  renderIcon,
  renderNote,
  renderSection,
} from "./components.js";
import { h, renderHtml } from "./dom.js";
import { getCurrentResult } from "./jobs.js";

const VISIBLE_ROW_COUNT = 3;
const INTRO_STEPS = [
  "Add variables, and draw an arrow from each cause to its effect.",
  "Mark the exposure and the outcome.",
  "The adjustment sets and the biasing paths appear here.",
];

export function renderFixButton(editor, { label, change, nodes }, kind) {
  return renderButton(label, () => editor.applyChange(change), {
    kind,
    ...highlightOnHover(editor, { nodes }),
  });
}

export function renderVerdict(editor) {
  const { status, headline, detail, highlight, fixes } = editor.state.view.analysis.verdict;
  const contradicted = getCurrentResult(editor, "falsify")?.failed.length;
  const buttons = fixes.map((fix, index) => renderFixButton(editor, fix, index ? "" : "primary"));
  return h(
    `div.verdict.${status}`,
    { role: "status" },
    h("span.badge", null, renderIcon(status === "warning" ? "neutral" : status)),
    h(
      "div",
      null,
      h("h2", null, headline),
      h("p", highlightOnHover(editor, highlight), detail),
      contradicted && h("p.contradiction", null, "The data contradict this diagram. See the Data tab."),
      h("div.buttons", null, buttons),
    ),
  );
}

export function renderAnalysisPanel(editor) {
  const { analysis } = editor.state.view;
  const { formula } = analysis;
  const renderList = (title, name, renderRow) =>
    renderListing(title, analysis[name], (item) => renderRow(editor, item));
  return [
    !analysis.sets &&
      h(
        "ol.steps",
        null,
        INTRO_STEPS.map((step) => h("li", null, step)),
      ),
    renderList("Adjustment sets", "sets", renderAdjustmentSet),
    renderList("Open biasing paths", "biasing", renderPath),
    renderList("Causal paths", "causal", renderPath),
    renderList("Blocked paths", "blocked", renderPath),
    formula && renderSection({ title: "Formula" }, renderHtml(formula.html), renderNote(formula.note)),
    renderList("Instruments", "instruments", renderStatement),
    renderList("Testable implications", "implications", renderStatement),
  ];
}

function renderListing(title, listing, renderRow) {
  if (!listing) return undefined;
  const { items, truncated, note } = listing;
  const annotation = `${items.length}${truncated ? "+" : ""}`;
  return renderSection({ title, annotation }, renderRows(items.map(renderRow), truncated), renderNote(note));
}

/** Show the first `VISIBLE_ROW_COUNT` rows, and collapse the rest. */
export function renderRows(rows, truncated) {
  const collapsed = rows.length > VISIBLE_ROW_COUNT + 1 ? rows.slice(VISIBLE_ROW_COUNT) : [];
  const notice = truncated && renderNote("The list is truncated. The command line can give all of it.");
  return [
    h("div.rows", null, rows.slice(0, rows.length - collapsed.length)),
    collapsed.length ? renderDisclosure(`${collapsed.length} more`, h("div.rows", null, collapsed), notice) : notice,
  ];
}

function renderAdjustmentSet(editor, { nodes, kind, applied }) {
  return h(
    "button.item.adjustment-set",
    {
      type: "button",
      "aria-pressed": applied,
      onclick: () => editor.applyChange({ kind: "set_controls", nodes: applied ? [] : nodes, is_chosen_set: !applied }),
      ...highlightOnHover(editor, nodes.length ? { nodes } : null),
    },
    h("span.radio"),
    h("span.grow", null, nodes.join(", ") || "No covariates"),
    h("span.tag", null, kind),
  );
}

function renderPath(editor, { text, status, kind, highlight }) {
  return h(
    `div.item.path.${kind}`,
    { tabindex: 0, ...highlightOnHover(editor, highlight) },
    h(`i.stroke.${kind}`),
    h("span.grow", null, text, status && h("small", null, status)),
  );
}

export function renderStatement(editor, { text, annotation, nodes }) {
  return h(
    "div.item",
    { tabindex: 0, ...highlightOnHover(editor, { nodes }) },
    h("span.grow", null, text, annotation && h("small", null, annotation)),
  );
}
