// The top bar, and the banners for connection errors, save conflicts and restored drafts.

import { downloadFile, renderButton, renderIconButton } from "./components.js";
import { h } from "./dom.js";
import { discardDraft, openDraft, revertTo, saveDiagram } from "./files.js";
import { showHelp, toggleSidebar } from "./keyboard.js";

export function renderHeader(editor) {
  const { file, saved, undoStack, redoStack, pendingCount } = editor.state;
  const needsSave = editor.isDirty || !saved?.version;
  const status = editor.isDirty ? "Unsaved changes" : needsSave ? "New file" : "Saved";
  return h(
    "header.top-bar",
    null,
    h(
      "svg.logo",
      { viewBox: "0 0 24 24", "aria-hidden": true },
      h("path", { d: "M5 18 12 6l7 12z" }),
      ["5 18", "12 6", "19 18"].map((position) => h("circle", { r: 3.2, transform: `translate(${position})` })),
    ),
    h("h1", null, file?.savable ? file.name : "Dagwright"),
    file?.savable && h("span.save-status", { class: { pending: needsSave } }, status),
    h("span.grow"),
    h("span.spinner", { class: { active: pendingCount }, "aria-hidden": true }),
    editor.host.renderMenu?.(editor),
    renderIconButton("undo", "Undo", "Ctrl+Z", () => editor.undo(), {
      "aria-disabled": !undoStack.length,
    }),
    renderIconButton("redo", "Redo", "Ctrl+Y", () => editor.redo(), {
      "aria-disabled": !redoStack.length,
    }),
    renderIconButton("sidebar", "Side panel", "P", () => toggleSidebar(editor), {
      "aria-pressed": editor.state.sidebarOpen,
    }),
    renderIconButton("help", "Shortcuts and gestures", "?", () => showHelp(editor)),
    file?.savable &&
      renderButton("Save", () => saveDiagram(editor), {
        kind: needsSave ? "primary" : "",
        title: "Ctrl+S",
      }),
  );
}

export function renderBanners(editor) {
  const { file, offline, conflict, restored, saved, doc } = editor.state;
  const renderBanner = (text, ...buttons) => h("div.banner", null, h("span.grow", null, text), buttons);
  const downloadButton = renderButton("Download mine", () => downloadFile(file?.name ?? "diagram.dag", doc.text));
  const dismissButton = renderIconButton("close", "Dismiss", "", () => editor.setState({ restored: false }));
  const otherDrafts = editor.state.otherDrafts.filter(({ sketch }) => ![doc.text, saved.text].includes(sketch.text));
  return h(
    "div",
    { role: "alert" },
    offline && renderBanner(offline, downloadButton),
    conflict &&
      renderBanner(
        `${file.name} was changed on disk or in another tab. Nothing has been overwritten.`,
        renderButton("Load that version", () => revertTo(editor, conflict)),
        renderButton("Overwrite with mine", () => saveDiagram(editor, conflict.version)),
        downloadButton,
      ),
    saved?.isDeleted && renderBanner(`${file.name} was deleted from disk. Save to write it again.`, downloadButton),
    otherDrafts.map((draft) =>
      renderBanner(
        `Another tab left different unsaved work (${new Date(draft.time).toLocaleString()}).`,
        renderButton("Open that work", () => openDraft(editor, draft)),
        renderButton("Discard it", () => discardDraft(editor, draft)),
      ),
    ),
    restored &&
      !saved.isDeleted &&
      editor.isDirty &&
      !conflict &&
      renderBanner(
        "Your unsaved work has been restored.",
        renderButton("Revert to the file", () => revertTo(editor, saved)),
        dismissButton,
      ),
  );
}
