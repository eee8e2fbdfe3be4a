// The audit of a dropped do-file or R script.

import { renderButton, renderIconButton } from "./components.js";
import { h, renderHtml } from "./dom.js";
import { replaceDiagram } from "./files.js";

export function subscribeScriptAudit(editor) {
  let isPending = false;
  editor.subscribe(async () => {
    const { doc, script, scriptAudit, offline, tab } = editor.state;
    if (isPending || offline || !script || tab !== "Audit" || !editor.isCurrent) return;
    if (scriptAudit?.text === doc.text && scriptAudit.script === script) return;
    isPending = true;
    const reply = await editor.sendRequest({ type: "audit_script", doc, ...script });
    isPending = false;
    if (!reply.networkError) editor.setState({ scriptAudit: { ...reply, text: doc.text, script } });
  });
}

export function renderScriptAudit(editor) {
  const { doc, script, scriptAudit: audit } = editor.state;
  if (!script) return undefined;
  const stale = audit?.text !== doc.text || audit.script !== script;
  return h(
    "div.script-audit",
    null,
    h(
      "div.row",
      null,
      h("strong.grow", null, script.name),
      renderIconButton("close", "Close the script", "", () => editor.setState({ script: null, scriptAudit: null })),
    ),
    h(
      "div.terms",
      { class: { stale }, "aria-busy": stale },
      audit?.error && h("p.error-message", null, audit.error),
      audit?.draft && renderButton("Start a diagram from its variables", () => replaceDiagram(editor, audit.draft)),
      audit?.html && renderHtml(audit.html),
    ),
  );
}
