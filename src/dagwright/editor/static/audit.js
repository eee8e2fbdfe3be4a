// The audit panel: the causal interpretation of each coefficient of a regression.

import { highlightOnHover, renderButton, renderNote } from "./components.js";
import { h } from "./dom.js";
import { renderScriptAudit } from "./scripts.js";

export function subscribeAudit(editor) {
  let isPending = false;
  editor.subscribe(async () => {
    const { doc, audit, offline } = editor.state;
    if (isPending || offline || !editor.isCurrent || !doc.model.trim()) return;
    if (audit?.doc === doc) return;
    isPending = true;
    const reply = await editor.sendRequest({ type: "audit_model", doc });
    isPending = false;
    if (!reply.networkError) editor.setState({ audit: { ...reply, doc } });
  });
}

export function getCurrentAudit({ state }) {
  return state.audit?.doc === state.doc ? state.audit : null;
}

export function renderAuditPanel(editor) {
  const { doc, view } = editor.state;
  const audit = doc.model.trim() && editor.state.audit;
  const stale = !getCurrentAudit(editor);
  const suggested = view.suggested_model;
  const useModel = (model) => () => (!audit || !stale) && editor.updateDoc({ model });
  return [
    renderScriptAudit(editor),
    h(
      "label.field.model",
      null,
      h("span", null, "Regression, as a formula or a Stata command"),
      h("textarea", {
        value: doc.model,
        rows: 2,
        placeholder: "outcome ~ exposure + covariate",
        "aria-label": "Regression",
        spellcheck: "false",
        oninput: (event) => editor.updateDoc({ model: event.target.value }, "model"),
      }),
    ),
    !audit &&
      renderNote("Type a model to see which of its coefficients are causal effects, or drop a do-file or an R script."),
    !audit && suggested && renderButton("Use the marked variables", useModel(suggested)),
    h(
      "div.terms",
      { class: { stale }, "aria-busy": stale },
      audit?.error && h("p.error-message", null, audit.error),
      audit?.terms?.map((term) => renderTerm(editor, term, useModel)),
      audit?.notes?.map(renderNote),
    ),
  ];
}

function renderTerm(editor, { node, variables, verdict, label, detail, highlight, repairs }, useModel) {
  return h(
    "div.term",
    { tabindex: 0, "data-node": node, ...highlightOnHover(editor, highlight) },
    h(
      "div.row",
      null,
      h("strong", null, node),
      h("span.grow.columns", { title: variables }, variables),
      h(`span.tag.${verdict}`, null, label),
    ),
    renderNote(detail),
    h(
      "div.buttons",
      null,
      repairs.map((repair) => renderButton(repair.label, useModel(repair.model), { title: repair.model })),
    ),
  );
}
