// Keys typed on the canvas while Python applies a change are buffered, then replayed in order.
// Otherwise they would act on the old selection, and the letters of a name would run as commands.

import { sleep } from "./editor.js";

const MODIFIER_KEYS = ["Shift", "Control", "Alt", "Meta", "CapsLock"];
const EDITOR_SHORTCUTS = ["s", "y", "z"];

export function bufferTypeahead(editor, signal) {
  const buffer = [];
  const replayBuffer = async () => {
    editor.setState({ isReplayingKeys: true });
    while (buffer.length) {
      await editor.waitForChanges();
      await sleep(0); // The view is rendered, and a prompt takes the focus, in microtasks.
      replayKey(editor, buffer.shift());
    }
    editor.setState({ isReplayingKeys: false });
  };
  const onkeydown = (event) => {
    const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
    const isBrowserShortcut = (ctrlKey || metaKey) && !EDITOR_SHORTCUTS.includes(key.toLowerCase());
    if (!event.isTrusted || event.isComposing || isBrowserShortcut || MODIFIER_KEYS.includes(key)) return;
    if (key === "Tab" || /^F\d/.test(key)) return;
    if (!buffer.length && !(editor.hasPendingChanges && event.target.matches(".canvas"))) return;
    event.preventDefault();
    event.stopPropagation();
    if (buffer.push({ key, shiftKey, ctrlKey, metaKey, altKey }) === 1) replayBuffer();
  };
  editor.root.addEventListener("keydown", onkeydown, { capture: true, signal });
}

/** A synthetic event runs the handlers, but not the browser's default action. */
function replayKey(editor, init) {
  const target = editor.findElement(":focus");
  const event = new KeyboardEvent("keydown", { ...init, bubbles: true, cancelable: true });
  if (!target?.dispatchEvent(event) || !target.matches("input, textarea") || init.ctrlKey || init.metaKey) return;
  if (init.key === "Backspace") document.execCommand("delete");
  else if ([...init.key].length === 1) document.execCommand("insertText", false, init.key);
}
