// The data panel: column assignments, the estimate, falsification and sensitivity analysis.

import { renderFixButton, renderRows, renderStatement } from "./analysis.js";
import { renderButton, renderDisclosure, renderNote, renderSection } from "./components.js";
import { h, renderHtml } from "./dom.js";
import { renderError, renderOptionField, renderReadFields } from "./fields.js";
import { importFile } from "./files.js";
import { cancelJob, isJobCurrent, startTask } from "./jobs.js";
import { renderColumnRows, renderHeldFields } from "./settings.js";

export function renderDataPanel(editor) {
  const { data, fields } = editor.state;
  const fileInput = h("input.visually-hidden", {
    type: "file",
    "aria-label": "Data file",
    onchange: async ({ target }) => {
      await importFile(editor, target.files[0]);
      target.value = "";
    },
  });
  if (!data) {
    const dropzone = h(
      "label.dropzone",
      null,
      h("strong", null, "Drop a data file here, or choose one"),
      h("span", null, editor.host.dataFormats ?? "CSV, Excel, Stata, SPSS, SAS, R or Parquet."),
      fileInput,
    );
    return [dropzone, editor.host.renderExampleData?.(editor)];
  }
  const readOptions = Object.entries(data.read_values).map(
    ([name, value]) => `${fields.by_name[name].label}: ${value}`,
  );
  return [
    h(
      "div.row.datafile",
      null,
      h("strong", null, data.name),
      h("span.grow.annotation", null, `${data.columns.length} columns`),
      h("label.button.borderless", null, "Replace", fileInput),
    ),
    data.failure && renderError(editor, data.failure),
    renderSection(
      { title: "Reading the file", annotation: readOptions.join("; "), open: Boolean(data.failure) },
      h("div.fields", null, renderReadFields(editor)),
    ),
    !data.failure && renderResults(editor),
  ];
}

function renderResults(editor) {
  const { view } = editor.state;
  const missingCount = view.graph.nodes.filter((node) => node.missing_columns.length).length;
  const [basicFields, advancedFields] = view.field_names.map((names) =>
    names.map((name) => renderOptionField(editor, name)),
  );
  return [
    renderSection(
      {
        title: "Columns",
        annotation: missingCount ? `${missingCount} to assign` : "all found",
        open: missingCount > 0,
      },
      renderColumnRows(editor),
    ),
    renderSection(
      { title: "Estimate" },
      h("div.fields", null, basicFields, renderHeldFields(editor)),
      renderDisclosure("More options", h("div.fields", null, advancedFields)),
      renderTask(editor, "estimate", renderEstimate) ?? renderNote("Mark an exposure and an outcome."),
    ),
    renderSection(
      { title: "Test of the diagram" },
      renderTask(editor, "falsify", renderFalsification) ?? renderNote("Draw an arrow first."),
    ),
    editor.state.jobs.estimate &&
      !editor.state.jobs.estimate.error &&
      renderSection({ title: "Sensitivity" }, renderTask(editor, "sensitivity", renderSensitivity)),
  ];
}

/** Render the result of `task`. A previous result is shown only as stale. */
function renderTask(editor, task, renderResult) {
  const job = editor.state.jobs[task];
  if (!job) return undefined;
  const result = job.result ?? (job.runId && job.previousResult);
  const stale = result && !(job.result && isJobCurrent(editor, task));
  return h(
    "div.task-output",
    { "data-task": task },
    renderJobStatus(editor, task, stale ? "Out of date. Recomputing…" : "Computing…"),
    job.cancelled &&
      h(
        "div.row",
        null,
        "Cancelled.",
        renderButton("Run", () => startTask(editor, task)),
      ),
    result && h("div.result", { class: { stale }, inert: Boolean(stale) }, renderResult(result, editor)),
  );
}

export function renderJobStatus(editor, jobName, label) {
  const { runId, progress, error, suggestions } = editor.state.jobs[jobName] ?? {};
  if (!runId) return error && renderError(editor, { error, suggestions });
  const progressProps = progress?.total ? { key: "bar", max: progress.total, value: progress.done } : null;
  return h(
    "div.row.job-progress",
    null,
    h("span.grow", null, label, h("small", null, progress?.task)),
    h("progress", { "aria-label": label, ...progressProps }),
    renderButton("Cancel", () => cancelJob(editor, jobName), { kind: "borderless" }),
  );
}

function renderEstimate({ estimate, interval, unadjusted, headline, method_summary, notes, tables, html }, editor) {
  return [
    h(
      "div.estimates",
      null,
      h("div", null, h("strong.point-estimate", null, estimate), h("small", null, interval)),
      unadjusted && h("div", null, h("span", null, unadjusted), h("small", null, "unadjusted")),
    ),
    h("p", null, headline),
    tables && renderHtml(tables),
    [method_summary, ...notes].map(renderNote),
    renderDetails(editor, "Diagnostics", html, "plots"),
  ];
}

function renderSensitivity({ headline, html }, editor) {
  return [h("p", null, headline), renderDetails(editor, "Details", html, "contours")];
}

function renderDetails(editor, title, html, task) {
  const ontoggle = ({ target }) =>
    editor.setState({ expandedPlots: { ...editor.state.expandedPlots, [task]: target.open } });
  const plots = renderTask(editor, task, (result) => renderHtml(result.html));
  return h("details.disclosure", { ontoggle }, h("summary", null, title), plots, renderHtml(html));
}

function renderFalsification(result, editor) {
  const headline = h("p", null, result.headline);
  const details = renderDisclosure("Details", renderHtml(result.html));
  const failed = result.failed.map((failure) => renderStatement(editor, failure));
  const repairs = result.repairs.map((repair) => renderFixButton(editor, repair));
  return [headline, h("div.failed", null, renderRows(failed)), h("div.buttons", null, repairs), details];
}
