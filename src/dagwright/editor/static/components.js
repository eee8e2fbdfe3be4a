// UI components shared by the views.

import { h } from "./dom.js";

const ICONS = {
  add: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  undo: "M6 3 2.5 6.5 6 10M2.5 6.5H10a3.5 3.5 0 0 1 0 7H7",
  redo: "m10 3 3.5 3.5L10 10m3.5-3.5H6a3.5 3.5 0 0 0 0 7h3",
  layout: "M1.5 6.5h3v3h-3zM11.5 2h3v3h-3zM11.5 11h3v3h-3zM4.5 8H8m3.5-4.5H8v9h3.5",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  text: "M5.5 4.5 2 8l3.5 3.5m5-7L14 8l-3.5 3.5",
  sidebar: "M2 3h12v10H2zm8 0v10",
  help: "M5.5 6a2.5 2.5 0 1 1 3.8 2.1C8.5 8.6 8 9 8 10m0 2.8v.2",
  close: "m4 4 8 8m0-8-8 8",
  remove: "M3 4.5h10M6 4.5v-2h4v2m-5.5 0 .5 9h6l.5-9",
  arrow: "M3 8h10M9 4l4 4-4 4",
  bidirected: "M2 8h12M5 5 2 8l3 3m6-6 3 3-3 3",
  reverse: "M3 5h10l-2.5-2.5M13 11H3l2.5 2.5",
  success: "m3.5 8.5 3 3 6-7",
  error: "M8 3.5V9m0 3.3v.2",
  neutral: "M8 7v5.5m0-9v.2",
};

export const getIconPath = (name) => ICONS[name];

export function renderIcon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));
}

export function renderButton(label, onclick, { kind = "", icon, ...props } = {}) {
  return h(
    "button.button",
    { type: "button", class: { [kind]: kind }, onclick, ...props },
    icon && renderIcon(icon),
    label,
  );
}

export function renderIconButton(icon, label, shortcut, onclick, props) {
  const title = shortcut ? `${label} (${shortcut})` : label;
  return renderButton("", onclick, {
    kind: "borderless",
    icon,
    title,
    "aria-label": label,
    ...props,
  });
}

/** `open` is only the initial state; the user toggles it afterwards. */
export function renderSection({ title, annotation, open = true }, ...children) {
  const onMount = (details) => details.toggleAttribute("open", open);
  return h(
    "details.section",
    { key: title, onMount },
    h("summary", null, h("h3", null, title), h("span.annotation", null, annotation)),
    children,
  );
}

export const renderDisclosure = (title, ...content) =>
  h("details.disclosure", null, h("summary", null, title), content);

export const renderNote = (text) => text && h("p.note", null, text);

export function renderTextField(label, value, commit, props) {
  const onchange = (event) => commit(event.target.value.trim());
  return h(
    "label.field",
    null,
    h("span", null, label),
    h("input", { value, onchange, autocomplete: "off", spellcheck: "false", ...props }),
  );
}

/** `choices` are [value, label] pairs. */
export function renderSelect(label, value, choices, commit) {
  const options = choices.some(([option]) => option === value) ? choices : [...choices, [value, value]];
  return h(
    "label.field",
    null,
    h("span", null, label),
    h(
      "select",
      { value, "aria-label": label, onchange: (event) => commit(event.target.value) },
      options.map(([option, text]) => h("option", { value: option }, text)),
    ),
  );
}

/** Return props that apply `highlight` to the diagram while the element is hovered or focused. */
export function highlightOnHover(editor, highlight) {
  const show = () => editor.setState({ highlight });
  const hide = () => editor.setState({ highlight: null });
  return { onpointerenter: show, onfocus: show, onpointerleave: hide, onblur: hide };
}

export function downloadFile(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
