// The editor as a page of the local server.

import { mountEditor } from "./app.js";
import * as drafts from "./drafts.js";

const SERVER_STOPPED_MESSAGE =
  "The server has stopped. Your work is kept in this browser: start the editor again on the " +
  "same file, and open the URL that it prints.";

async function sendRequest(request, bytes) {
  const route = bytes ? `upload?${new URLSearchParams({ name: request.name })}` : "request";
  // This module's URL contains the token.
  const response = await fetch(new URL(route, import.meta.url), {
    method: "POST",
    body: bytes ?? JSON.stringify(request),
  }).catch(() => null);
  if (!response || response.status === 403) throw new Error(SERVER_STOPPED_MESSAGE);
  return response.ok ? response.json() : { error: await response.text() };
}

mountEditor(document.querySelector("#root"), { send: sendRequest, drafts }, new AbortController().signal);
