// Drafts in browser storage. The keys and the JSON are a stored format: do not rename them.
//
// The sessionStorage copy, with undo history, survives a reload. The localStorage copy outlives the
// tab and the server. Its key includes `PAGE_ID`, so that tabs do not overwrite each other.

const MAX_STORED_UNDOS = 20;
const createId = () => crypto.getRandomValues(new Uint32Array(3)).join("-"); // `randomUUID` needs HTTPS.
const PAGE_ID = createId();

const getUnsavedKey = (fileId, page = "") => `dagwright unsaved ${fileId} ${page}`;
const getLatestKey = (fileId) => `dagwright latest ${fileId}`;
const readJson = (storage, key) => JSON.parse(storage.getItem(key));
const serializeDraft = ({ sketch, saved }) => JSON.stringify({ sketch, saved, time: Date.now() });

let unsavedItem = null;

// Another tab cannot tell whether this one is open, so it may take this one's draft. Store it again.
for (const type of ["storage", "pagehide", "pageshow"]) {
  window.addEventListener(type, () => {
    if (unsavedItem && localStorage.getItem(unsavedItem[0]) === null) localStorage.setItem(...unsavedItem);
  });
}

export function saveDraft(fileId, { sketch, saved, past }) {
  const item = [getUnsavedKey(fileId, PAGE_ID), serializeDraft({ sketch, saved })];
  unsavedItem = sketch.text === saved.text ? null : item;
  if (unsavedItem) {
    localStorage.setItem(...item);
  } else {
    localStorage.removeItem(item[0]);
    localStorage.setItem(getLatestKey(fileId), item[1]);
  }
  const tabDraft = { sketch, saved, past: past.slice(-MAX_STORED_UNDOS), page: PAGE_ID };
  sessionStorage.setItem(getLatestKey(fileId), JSON.stringify(tabDraft));
}

/** Return this tab's draft, else the newest unsaved draft of another tab, else the last saved one. */
export function loadDraft(fileId) {
  const tabDraft = readJson(sessionStorage, getLatestKey(fileId));
  const draft = tabDraft ?? listDrafts(fileId)[0] ?? readJson(localStorage, getLatestKey(fileId));
  if (draft) removeDrafts(fileId, draft.sketch.text);
  return draft;
}

/** Return the unsaved drafts of other tabs, open or closed, newest first and one for each text. */
export function listDrafts(fileId) {
  const drafts = listOtherKeys(fileId).map((key) => readJson(localStorage, key));
  drafts.sort((a, b) => b.time - a.time);
  return drafts.filter((draft) => draft === drafts.find(({ sketch }) => sketch.text === draft.sketch.text));
}

export function removeDrafts(fileId, text) {
  for (const key of listOtherKeys(fileId)) {
    if (readJson(localStorage, key)?.sketch.text === text) localStorage.removeItem(key);
  }
}

/** Store `draft` as if its tab had been closed. */
export function archiveDraft(fileId, draft) {
  localStorage.setItem(getUnsavedKey(fileId, createId()), serializeDraft(draft));
}

function listOtherKeys(fileId) {
  const isOther = (key) => key.startsWith(getUnsavedKey(fileId)) && key !== getUnsavedKey(fileId, PAGE_ID);
  return Object.keys(localStorage).filter(isOther);
}
