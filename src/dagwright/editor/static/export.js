// The export panel: the figure, the report, and the code that reproduces the results.

import { renderButton, renderNote, renderSection } from "./components.js";
import { renderJobStatus } from "./data.js";
import { h } from "./dom.js";
import { exportFile } from "./jobs.js";

const FIGURE_FORMATS = { svg: "SVG", png: "PNG", pdf: "PDF", tex: "TikZ" };
const REPORT_FORMATS = { html: "HTML", pdf: "PDF", docx: "Word" };

export function renderExportPanel(editor) {
  const { code } = editor.state.view;
  const renderFormats = (title, task, labels, style) =>
    h(
      "div.row.formats",
      { role: "group", "aria-label": title },
      h("span.grow", null, title),
      Object.entries(labels).map(([format, label]) =>
        renderButton(label, () => exportFile(editor, task, format, style)),
      ),
    );
  return [
    renderSection(
      { title: "Download" },
      renderFormats("Figure", "figure", FIGURE_FORMATS, "default"),
      renderFormats("Figure in black and white", "figure", FIGURE_FORMATS, "plain"),
      renderFormats("Report", "report", REPORT_FORMATS),
      renderFormats("Diagram", "diagram", { dag: "Dagwright", dagitty: "DAGitty" }),
      renderJobStatus(editor, "export", "Writing…"),
    ),
    renderCode(editor, "Python", code.python),
    code.commands && renderCode(editor, "Command line", code.commands, editor.isDirty),
  ];
}

function renderCode(editor, title, code, isDirty) {
  const copyCode = async () => {
    try {
      await navigator.clipboard.writeText(code);
      editor.showToast("Copied.");
    } catch {
      editor.showToast("The browser refused to copy. Select the code instead.", { isError: true });
    }
  };
  return renderSection(
    { title },
    h("div.code", null, h("pre", { tabindex: 0, "aria-label": title }, code), renderButton("Copy", copyCode)),
    isDirty && renderNote("These commands read the file, so save it first."),
  );
}
