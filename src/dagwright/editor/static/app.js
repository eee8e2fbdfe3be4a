// The root component. The host supplies `send` (requests to Python) and `drafts` (storage).
// The static page's host also supplies a menu, and its own remedies and list of data formats.

import { focusCanvas } from "./actions.js";
import { renderAnalysisPanel, renderVerdict } from "./analysis.js";
import { getCurrentAudit, renderAuditPanel, subscribeAudit } from "./audit.js";
import { subscribeCamera } from "./camera.js";
import { renderDataPanel } from "./data.js";
import { h, patchChildren } from "./dom.js";
import { Editor } from "./editor.js";
import { renderExportPanel } from "./export.js";
import { importFile, replaceDiagram, subscribeDrafts, watchFiles } from "./files.js";
import { guardDoubleClicks } from "./gestures.js";
import { renderBanners, renderHeader } from "./header.js";
import { renderHelp } from "./help.js";
import { getCurrentResult, subscribeTasks } from "./jobs.js";
import { handleEditorKey } from "./keyboard.js";
import { subscribeScriptAudit } from "./scripts.js";
import { renderTextPane } from "./text.js";
import { bufferTypeahead } from "./typeahead.js";
import { renderViewport } from "./viewport.js";

const PANELS = {
  Analysis: renderAnalysisPanel,
  Audit: renderAuditPanel,
  Data: renderDataPanel,
  Export: renderExportPanel,
};

/** Mount an editor in `root`. It runs until `signal` aborts. */
export function mountEditor(root, host, signal) {
  const editor = new Editor(host, root);
  const redraw = () => {
    const focused = editor.findElement(":focus");
    patchChildren(root, [renderApp(editor)]);
    // If the focused element was removed, refocus the canvas so that shortcuts still work.
    if (focused && !editor.findElement(":focus")) focusCanvas(editor);
  };
  document.addEventListener("paste", (event) => handlePaste(editor, event), {
    signal,
    capture: true,
  });
  editor.subscribe(redraw);
  subscribeDrafts(editor);
  subscribeTasks(editor);
  subscribeAudit(editor);
  subscribeScriptAudit(editor);
  subscribeCamera(editor);
  bufferTypeahead(editor, signal);
  guardDoubleClicks(editor, signal);
  if (!host.embedded) editor.subscribe(() => showTitle(editor));
  redraw();
  watchFiles(editor, signal);
  if (!host.embedded) focusCanvas(editor);
  return editor;
}

function showTitle({ isDirty, state }) {
  if (state.file) document.title = `${isDirty ? "• " : ""}${state.file.name} – Dagwright`;
}

function handlePaste(editor, event) {
  const text = event.clipboardData.getData("text");
  if (!text.trim() || !editor.findElement(":focus:not(input, textarea)")) return;
  event.preventDefault();
  event.stopPropagation();
  replaceDiagram(editor, text);
}

function renderApp(editor) {
  const { textOpen, sidebarOpen, isReplayingKeys, pendingCount, view, parseError } = editor.state;
  return h(
    "div.editor",
    {
      class: { embedded: editor.host.embedded },
      tabindex: -1,
      "aria-busy": !(view || parseError) || pendingCount > 0 || isReplayingKeys,
      onkeydown: (event) => handleEditorKey(editor, event),
      ondragover: (event) => {
        event.preventDefault();
      },
      ondrop: (event) => {
        if (!event.dataTransfer.files.length) return;
        event.preventDefault();
        importFile(editor, event.dataTransfer.files[0]);
      },
    },
    renderHeader(editor),
    renderBanners(editor),
    h("main", null, textOpen && renderTextPane(editor), renderViewport(editor), sidebarOpen && renderSidebar(editor)),
    renderHelp(editor),
  );
}

function renderSidebar(editor) {
  const { view, tab, parseError, offline } = editor.state;
  const stale = !editor.isCurrent;
  const staleNotice = parseError ? "Out of date: the text has an error." : "Out of date.";
  return h(
    "aside.sidebar",
    { class: { stale }, "aria-label": "Analysis" },
    stale && (parseError || offline) && h("p.stale-notice", null, staleNotice),
    !view && !parseError && !offline && h("p.stale-notice", null, "Loading…"),
    view && renderVerdict(editor),
    view && renderTabs(editor),
    view && h("div.panel", { key: tab, role: "tabpanel", "aria-label": tab }, PANELS[tab](editor)),
  );
}

function renderTabs(editor) {
  const names = Object.keys(PANELS);
  const selectTab = (tab) => editor.setState({ tab, highlight: null });
  const onkeydown = (event) => {
    const offset = { ArrowLeft: names.length - 1, ArrowRight: 1 }[event.key];
    if (!offset) return;
    const index = (names.indexOf(editor.state.tab) + offset) % names.length;
    selectTab(names[index]);
    event.currentTarget.children[index].focus();
  };
  const issueCounts = {
    Audit: getCurrentAudit(editor)?.terms?.filter((term) => term.verdict === "biased").length,
    Data: getCurrentResult(editor, "falsify")?.failed.length,
  };
  const renderTab = (name) => {
    const isActive = name === editor.state.tab;
    const props = { role: "tab", "aria-selected": isActive, tabindex: isActive ? 0 : -1 };
    const count = issueCounts[name] && h("span.count", null, String(issueCounts[name]));
    return h("button", { type: "button", ...props, onclick: () => selectTab(name) }, name, count);
  };
  return h("div.tabs", { role: "tablist", onkeydown }, names.map(renderTab));
}
