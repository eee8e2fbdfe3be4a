// The editor as a static page.

import { mountEditor } from "../app.js";
import * as drafts from "../drafts.js";
import { Backend } from "./backend.js";
import { loadGallery, openDocument } from "./documents.js";
import { renderExampleData, renderMenu } from "./menu.js";

const gallery = loadGallery();
const showError = (message) => queueMicrotask(() => editor.showToast(message, { isError: true, isSticky: true }));
const backend = new Backend(openDocument(gallery, showError));
const host = {
  send: (request, bytes) => backend.send(request, bytes),
  drafts,
  renderMenu,
  renderExampleData,
  dataFormats: "CSV, Excel or Stata. Other formats need the installed version.",
  largeFileRemedy: "It needs the installed version of Dagwright.",
};
const editor = mountEditor(document.querySelector("#root"), host, new AbortController().signal);
gallery.then((examples) => editor.setState({ gallery: examples }));
window.addEventListener("hashchange", () => location.reload());

// Caching the site would compete with the first answer, so it waits.
let isCached = false;
editor.subscribe(() => {
  if (isCached || !editor.state.view) return;
  isCached = true;
  navigator.serviceWorker?.register("service-worker.js").catch(() => undefined);
});
