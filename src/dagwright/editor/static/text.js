// The text pane. It edits the same `doc` as the canvas.

import { fitIfClipped } from "./camera.js";
import { h } from "./dom.js";

const TOKENS = /("(?:[^"\\\n]|\\.)*"?|#.*|<->|->|<-)/;

export async function toggleText(editor) {
  editor.setState({ textOpen: !editor.state.textOpen });
  await editor.refreshView();
  fitIfClipped(editor);
  editor.findElement(".source textarea")?.focus();
}

export function renderTextPane(editor) {
  const { doc, parseError, view } = editor.state;
  const oninput = (event) => editor.updateDoc({ text: event.target.value }, "text");
  const lines = doc.text.split("\n");
  return h(
    "section.text",
    { "aria-label": "Text" },
    h(
      "div.scroller",
      { onMount: (scroller) => new ResizeObserver(() => revealCaret(scroller)).observe(scroller) },
      // The syntax-highlighted lines lie under a transparent textarea, and set its height.
      h(
        "div.source",
        null,
        h(
          "div.lines",
          { "aria-hidden": true },
          lines.map((line, index) =>
            parseError?.line === index + 1 ? renderErrorLine(line, parseError) : renderLine(line),
          ),
        ),
        h("textarea", {
          value: doc.text,
          "aria-label": "Diagram text",
          "aria-invalid": Boolean(parseError),
          spellcheck: "false",
          autocapitalize: "off",
          oninput,
        }),
      ),
    ),
    h(
      "div.diagnostics",
      { role: "status" },
      parseError
        ? h("p.error-message", null, parseError.line && `Line ${parseError.line}: `, parseError.message)
        : view?.warnings.map((warning) => h("p", null, warning)),
    ),
  );
}

/** The diagnostics take their space from the text, which could hide the line being typed. */
function revealCaret(scroller) {
  const textarea = scroller.querySelector("textarea:focus");
  const lineIndex = textarea && textarea.value.slice(0, textarea.selectionEnd).split("\n").length - 1;
  if (textarea) scroller.querySelector(".lines").children[lineIndex]?.scrollIntoView({ block: "nearest" });
}

function renderLine(line) {
  const getTokenType = (token) => ({ '"': "string", "#": "comment" })[token[0]] ?? "arrow";
  const tokens = line.split(TOKENS);
  return h(
    "div",
    null,
    tokens.map((token, index) => (index % 2 ? h(`span.${getTokenType(token)}`, null, token) : token)),
  );
}

function renderErrorLine(line, { column }) {
  const characters = [...line];
  const [before, after] = [characters.slice(0, column - 1), characters.slice(column - 1)];
  return h("div.error-line", null, before.join(""), h("mark", null, after.join("") || " "));
}
