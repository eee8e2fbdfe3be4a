// The dialog that lists keyboard shortcuts and gestures.

import { ROLES } from "./actions.js";
import { renderIconButton } from "./components.js";
import { h } from "./dom.js";

const SHORTCUT_GROUPS = {
  Pointer: [
    ["Double-click", "Add a variable, or rename one"],
    ["Drag", "Move a variable or arrow, or pan"],
    ["Drag →", "Draw an arrow, or reverse one"],
    ["Drag ↔", "Draw an unmeasured confounder"],
    ["Ctrl+wheel", "Zoom"],
  ],
  "On the canvas": [
    ["N", "Add a variable"],
    ["← ↑ → ↓", "Select a variable; with Shift, move it"],
    ["Period, comma", "Step through variables and arrows"],
    ["/", "Go to a variable by name"],
    ["L", "Lay out automatically"],
    ["T", "Show or hide the text"],
    ["P", "Show or hide the side panel"],
    ["+ - 0", "Zoom in, out, or to fit"],
  ],
  "A selected variable": [
    ["A", "Draw an arrow from it"],
    ["H", "Draw an unmeasured confounder"],
    ...ROLES.map(({ key, label }) => [key.toUpperCase(), label]),
    ["Shift+E, O", "A further exposure or outcome"],
    ["Enter", "Rename"],
  ],
  "A selected arrow": [
    ["R", "Reverse"],
    ["Enter", "Edit the reason"],
  ],
  Anywhere: [
    ["Del", "Delete the selection"],
    ["Ctrl+Z, Y", "Undo, redo"],
    ["Ctrl+S", "Save"],
    ["Esc", "Back to the canvas"],
  ],
};

export function renderHelp(editor) {
  const renderRow = ([keys, action]) => h("div.row", null, h("kbd", null, keys), action);
  const renderGroup = ([title, rows]) => h("section", null, h("h3", null, title), rows.map(renderRow));
  return h(
    "dialog.help",
    { "aria-label": "Shortcuts and gestures" },
    h(
      "div.row",
      null,
      h("h2.grow", null, "Shortcuts and gestures"),
      renderIconButton("close", "Close", "Esc", () => editor.findElement("dialog").close()),
    ),
    h("div.groups", null, Object.entries(SHORTCUT_GROUPS).map(renderGroup)),
  );
}
