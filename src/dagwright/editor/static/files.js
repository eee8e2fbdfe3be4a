// Open and save the diagram, poll for changes on disk, and import dropped files.

import { fitLegibly } from "./camera.js";
import { EMPTY_DOC, sleep } from "./editor.js";

const POLL_INTERVAL_MS = 1500;
const DIAGRAM_FILE = /\.(dag|dagitty|dot|gv|gml|mmd)$/i;
const SCRIPT_FILE = /\.(do|r|rmd|qmd)$/i;
const MAX_TEXT_FILE_BYTES = 2_000_000;

/** The saved version of a file that has been deleted. No text equals it, so the work counts as unsaved. */
const DELETED_SNAPSHOT = { text: null, version: "", isDeleted: true };

async function openDiagram(editor) {
  await editor.enqueue(() => loadDocument(editor));
  if (!editor.state.file) return;
  await editor.refreshView();
  if (editor.state.parseError) editor.setState({ textOpen: true });
  fitLegibly(editor);
}

async function loadDocument(editor) {
  const { file, disk, data, fields, error } = await editor.sendRequest({ type: "read_files" });
  if (error) {
    editor.setState({ offline: error });
    return;
  }
  const draft = editor.host.drafts.loadDraft(file.id);
  const isDeleted = !disk.version && Boolean(draft?.saved.version || draft?.saved.isDeleted);
  const isDirty = isDeleted || (draft && draft.sketch.text !== draft.saved.text && draft.sketch.text !== disk.text);
  editor.setState({
    file,
    data,
    fields,
    saved: isDeleted ? DELETED_SNAPSHOT : isDirty ? draft.saved : disk,
    doc: { ...EMPTY_DOC, ...draft?.sketch, ...(isDirty ? {} : { text: disk.text }) },
    undoStack: draft?.past ?? [],
    restored: Boolean(isDirty) && file.savable,
    otherDrafts: editor.host.drafts.listDrafts?.(file.id) ?? [],
  });
}

/** Switch to another tab's `draft`. Any unsaved work in this tab takes its place in the list. */
export function openDraft(editor, draft) {
  const { file, doc, saved } = editor.state;
  if (editor.isDirty) editor.host.drafts.archiveDraft(file.id, { sketch: doc, saved });
  editor.setState({ saved: draft.saved, conflict: null, restored: true });
  editor.updateDoc({ ...EMPTY_DOC, ...draft.sketch });
  discardDraft(editor, draft);
}

export function discardDraft(editor, draft) {
  const { drafts } = editor.host;
  drafts.removeDrafts(editor.state.file.id, draft.sketch.text);
  editor.setState({ otherDrafts: drafts.listDrafts(editor.state.file.id) });
}

export function subscribeDrafts(editor) {
  let stored = {};
  editor.subscribe(() => {
    const { file, doc, saved, undoStack } = editor.state;
    if (!file || (doc === stored.sketch && saved === stored.saved)) return;
    stored = { sketch: doc, saved, past: undoStack };
    try {
      editor.host.drafts.saveDraft(file.id, stored);
    } catch {
      editor.showToast("Browser storage is full, so no draft was stored. Save soon.", {
        isError: true,
      });
    }
  });
}

/** Save, unless the version on disk differs from `expectedVersion` (default: the last one read). */
export function saveDiagram(editor, expectedVersion) {
  return editor.enqueue(async () => {
    const { doc, saved, file } = editor.state;
    if (!file?.savable) return;
    const reply = await editor.sendRequest({
      type: "save_diagram",
      text: doc.text,
      expected_version: expectedVersion ?? saved.version,
    });
    if (reply.error) editor.showToast(`Not saved. ${reply.error}`, { isError: true });
    else if (reply.conflict) editor.setState({ conflict: reply.conflict });
    else {
      editor.setState({ saved: reply.disk, conflict: null, restored: false });
      editor.host.drafts.removeDrafts?.(file.id, doc.text);
    }
  });
}

/** Replace the text with the snapshot `disk`, as an undoable step. */
export function revertTo(editor, disk) {
  editor.setState({ saved: disk, conflict: null, restored: false });
  return editor.updateDoc({ text: disk.text });
}

/** Poll the diagram and data files until `signal` aborts. */
export async function watchFiles(editor, signal) {
  while (!signal.aborted) {
    // In a notebook, poll only while the editor is in use, so that the kernel can idle.
    const inUse = !editor.host.embedded || editor.state.offline || editor.findElement(":hover, :focus");
    if (!editor.state.file) await openDiagram(editor);
    else if (inUse) await pollFiles(editor);
    await sleep(POLL_INTERVAL_MS);
  }
}

async function pollFiles(editor) {
  const previous = editor.state;
  const { disk, data, error } = await editor.sendRequest({ type: "read_files" });
  const { saved, conflict, doc, pendingCount } = editor.state;
  // Discard the reply if a save or an upload completed after the request was sent.
  if (error || pendingCount || saved !== previous.saved || editor.state.data !== previous.data) return;
  if (data?.id !== previous.data?.id) editor.setState({ data });
  if (!editor.isCurrent) editor.refreshView();
  if (disk.version === saved.version) {
    if (conflict) editor.setState({ conflict: null });
  } else if (!disk.version) {
    editor.setState({ saved: DELETED_SNAPSHOT, conflict: null });
  } else if (disk.text === doc.text) {
    editor.setState({ saved: disk, conflict: null });
  } else if (editor.isDirty) {
    if (disk.version !== conflict?.version) editor.setState({ conflict: disk });
  } else {
    revertTo(editor, disk);
    editor.showToast("The file changed on disk, so it was reloaded.");
  }
}

export async function importFile(editor, file) {
  if (!file) return;
  if (DIAGRAM_FILE.test(file.name) || SCRIPT_FILE.test(file.name)) {
    const { text, error } = await readTextFile(editor, file);
    if (error) editor.showToast(error, { isError: true });
    else if (DIAGRAM_FILE.test(file.name)) await replaceDiagram(editor, text);
    else editor.setState({ script: { name: file.name, text }, tab: "Audit", sidebarOpen: true });
    return;
  }
  const limit = editor.state.file.max_upload_bytes;
  if (file.size > limit) {
    const remedy = editor.host.largeFileRemedy ?? "Name it when you start the editor.";
    editor.showToast(`${file.name} is over ${limit / 1e6} MB. ${remedy}`, { isError: true });
    return;
  }
  editor.showToast(`Reading ${file.name}…`);
  const reply = await editor.sendRequest({ type: "upload_data", name: file.name }, await file.arrayBuffer());
  if (reply.error) editor.showToast(reply.error, { isError: true });
  else await showData(editor, reply.data);
}

/** Python detects the encoding, as it does for a file that is named at the start. */
async function readTextFile(editor, file) {
  if (file.size > MAX_TEXT_FILE_BYTES) return { error: `${file.name} is over ${MAX_TEXT_FILE_BYTES / 1e6} MB.` };
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoded = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return editor.sendRequest({ type: "decode_text", name: file.name, encoded });
}

export async function setReadOptions(editor, values) {
  const reply = await editor.enqueue(() => editor.sendRequest({ type: "set_read_options", values }));
  if (reply.error) editor.showToast(reply.error, { isError: true });
  else await showData(editor, reply.data);
}

/** Show `data`, and reset the options that name a column that it lacks. */
async function showData(editor, data) {
  const { doc, fields, data: previous } = editor.state;
  const toKey = (column) => column.trim().toLowerCase();
  const isAbsent = (column) => !data.columns.map(toKey).includes(toKey(column));
  const obsolete = Object.keys(doc.options).filter((name) => {
    const [field, value] = [fields.by_name[name], doc.options[name]];
    return (
      !data.failure &&
      field?.kind === "column" &&
      value &&
      !(value in field.choices) &&
      isAbsent(value) &&
      value.split(",").some(isAbsent)
    );
  });
  const dropped = Object.keys(previous?.read_values ?? {}).filter(
    (name) => previous.file_name !== data.file_name && previous.read_values[name] !== data.read_values[name],
  );
  editor.setState({ data });
  const options = Object.fromEntries(Object.entries(doc.options).filter(([name]) => !obsolete.includes(name)));
  await (obsolete.length ? editor.updateDoc({ options }) : editor.refreshView());
  editor.setState({ tab: "Data", sidebarOpen: true, toast: null });
  const labels = [...obsolete, ...dropped].map((name) => `“${fields.by_name[name].label}”`);
  if (labels.length) editor.showToast(`Reset for these data: ${labels.join(", ")}.`, { isSticky: true });
}

export async function replaceDiagram(editor, text) {
  if (await editor.applyChange({ kind: "replace_diagram", text })) {
    fitLegibly(editor);
    editor.showToast("The diagram was replaced. Undo restores the previous one.");
  } else if (/->|<-|→|\{/.test(text) && !editor.state.offline) {
    editor.setState({ textOpen: true });
    await editor.updateDoc({ text, places: [], holding: [] });
    const message = "The text has an error, which is marked. Undo restores the previous diagram.";
    editor.showToast(editor.state.parseError ? message : "The diagram was replaced.", {
      isError: editor.state.parseError,
    });
  }
}
