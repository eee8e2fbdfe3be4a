// The option fields, which Python declares, and the buttons that apply what an error proposes.

import { renderButton, renderSelect, renderTextField } from "./components.js";
import { h } from "./dom.js";
import { setReadOptions } from "./files.js";

const toChoices = (values) => values.map((name) => [name, name]);

export const setOptions = (editor, values) => editor.applyChange({ kind: "set_options", values });

function getLevels(editor) {
  const job = editor.state.jobs.estimate;
  return (job?.result ?? job?.previousResult)?.levels ?? { exposure: [], outcome: [] };
}

export function renderOptionField(editor, name) {
  const { data, doc, fields, view } = editor.state;
  const field = fields.by_name[name];
  if (field.kind === "contrast") return renderContrast(editor, field.label);
  const valuesByKind = { column: data.columns, node: view.graph.nodes.map((node) => node.name) };
  const values = name === "event" ? getLevels(editor).outcome : valuesByKind[field.kind];
  return renderField(field, String(doc.options[name] ?? ""), values, (value) => setOptions(editor, { [name]: value }));
}

export function renderReadFields(editor) {
  const { data, fields } = editor.state;
  return fields.read.map((name) => {
    const commit = (value) => setReadOptions(editor, { [name]: value });
    return renderField(fields.by_name[name], data.read_values[name] ?? "", name === "sheet" && data.sheets, commit);
  });
}

/** Render a select if the field has choices or `values` to offer, else a text input. */
function renderField({ label, kind, placeholder, choices }, value, values, commit) {
  const text = value === "false" ? "False" : value;
  if (!["choice", "column", "node"].includes(kind) && !values?.length) {
    return renderTextField(label, text, commit, { placeholder });
  }
  return renderSelect(label, text, [["", placeholder], ...Object.entries(choices), ...toChoices(values || [])], commit);
}

/** Render an error, with a button for each option value that it proposes. */
export function renderError(editor, { error, suggestions = [] }) {
  const { data, doc, fields } = editor.state;
  const isUseful = ([name, value]) => {
    const { kind, choices } = fields.by_name[name];
    const exists =
      kind !== "column" || value in choices || value.split(",").every((column) => data?.columns.includes(column));
    return exists && String(value) !== String(doc.options[name] ?? "");
  };
  const applySuggestion = ({ values, is_read_option: isReadOption }) => {
    if (!isReadOption) return setOptions(editor, values);
    const [[name, value]] = Object.entries(values);
    const previous = fields.by_name[name].kind === "list" && data.read_values[name];
    return setReadOptions(editor, { [name]: previous ? `${previous}; ${value}` : value });
  };
  const buttons = suggestions
    .filter(({ values }) => Object.entries(values).some(isUseful))
    .map((suggestion) => renderButton(suggestion.label, () => applySuggestion(suggestion)));
  return [h("p.error-message", null, error), h("div.buttons", null, buttons)];
}

/** Render a select of the exposure's level pairs or, if the levels are unknown, two inputs. */
function renderContrast(editor, label) {
  const { options } = editor.state.doc;
  const job = editor.state.jobs.estimate;
  const levels = getLevels(editor).exposure;
  const [from, to] = options.contrast || ["", ""];
  const useSelect = options.contrast
    ? levels.includes(from) && levels.includes(to)
    : levels.length || !(job?.result ?? job?.previousResult ?? job?.error);
  if (!useSelect) {
    const setValue = (index) => (value) => {
      const pair = (editor.state.doc.options.contrast || ["", ""]).with(index, value);
      setOptions(editor, { contrast: pair.some(Boolean) ? pair : "" });
    };
    const placeholder = options.contrast ? "Required" : "";
    return h(
      "div.fields.pair",
      null,
      renderTextField(`${label} from`, from, setValue(0), { placeholder }),
      renderTextField("to", to, setValue(1), { placeholder, "aria-label": `${label} to` }),
    );
  }
  const pairs = levels.flatMap((level) =>
    levels
      .filter((reference) => reference !== level)
      .map((reference) => [JSON.stringify([reference, level]), `${level} against ${reference}`]),
  );
  const contrast = options.contrast ? JSON.stringify(options.contrast) : "";
  const setContrast = (value) => setOptions(editor, { contrast: value && JSON.parse(value) });
  return renderSelect(label, contrast, [["", "Automatic"], ...pairs], setContrast);
}
