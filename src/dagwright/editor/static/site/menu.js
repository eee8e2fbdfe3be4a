// The static page's own controls: open a file, choose an example, and share a link.

import { renderButton, renderNote } from "../components.js";
import { h } from "../dom.js";
import { importFile } from "../files.js";
import { createLink, getExampleName } from "./documents.js";

export function renderMenu(editor) {
  const openFile = async ({ target }) => {
    await importFile(editor, target.files[0]);
    target.value = "";
  };
  const openExample = ({ target }) =>
    location.assign(location.pathname + (target.value === "own" ? "" : `?example=${target.value}`));
  const examples = Object.entries(editor.state.gallery ?? {});
  const fileInput = h("input.visually-hidden", { type: "file", "aria-label": "Open", onchange: openFile });
  return h(
    "div.row.site-menu",
    null,
    h(
      "select",
      { value: "", "aria-label": "Examples", onchange: openExample },
      h("option", { value: "", hidden: true }, "Examples"),
      examples.map(([value, { title }]) => h("option", { value }, title)),
      h("option", { value: "own" }, "My own diagram"),
    ),
    editor.state.file && h("label.button.borderless", { title: "Open a diagram, data or a script" }, "Open", fileInput),
    editor.state.file && renderButton("Share", () => shareDiagram(editor), { kind: "borderless" }),
  );
}

export function renderExampleData(editor) {
  const example = editor.state.gallery?.[getExampleName()];
  const loadData = async () => {
    const response = await fetch(new URL(`../examples/${example.data}`, import.meta.url));
    await importFile(editor, new File([await response.blob()], example.data));
  };
  return [
    renderNote("Your data stay in this browser. They are never uploaded."),
    example?.data && h("div.buttons", null, renderButton("Load the example's data", loadData, { kind: "primary" })),
    example?.paragraphs.map((paragraph) => h("p.note.example-description", null, paragraph)),
  ];
}

async function shareDiagram(editor) {
  const link = await createLink(editor.state.doc.text, editor.state.file.name);
  try {
    await navigator.clipboard.writeText(link);
    editor.showToast("The link was copied. It holds the diagram, and none of your data.");
  } catch {
    window.prompt("Copy this link. It holds the diagram, and none of your data.", link);
  }
}
