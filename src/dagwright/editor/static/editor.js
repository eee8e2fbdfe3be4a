// The editor's state, and every method that changes `doc`.
//
// `doc` is the user's document: the diagram's text, the node positions (`places`), the audited model
// and the options. Drafts store its keys. Python derives `view` from it: the graph and the analysis.

const MAX_UNDOS = 200;
const UNDO_MERGE_MS = 1000;
const TOAST_DURATION_MS = 7000;

export const EMPTY_DOC = { text: "", places: [], scale: 1, holding: [], model: "", options: {} };

export const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));

export class Editor {
  state = {
    doc: EMPTY_DOC,
    view: null,
    parseError: null,
    undoStack: [],
    redoStack: [],
    pendingCount: 0,
    file: null,
    fields: null,
    saved: null,
    conflict: null,
    restored: false,
    offline: null,
    data: null,
    audit: null,
    script: null,
    scriptAudit: null,
    jobs: {},
    expandedPlots: {},
    selection: null,
    highlight: null,
    pendingEdge: null,
    dragPreview: null,
    prompt: null,
    toast: null,
    camera: { x: 0, y: 0, zoom: 1.5 },
    tab: "Analysis",
    textOpen: false,
    sidebarOpen: true,
    otherDrafts: [],
    isReplayingKeys: false,
  };
  #listeners = [];
  #scheduled = false;
  #queue = Promise.resolve();
  #lastInput = { field: null, time: 0 };
  #toastTimer = 0;
  #pendingChanges = new Set();

  constructor(host, root) {
    this.host = host;
    this.root = root;
  }

  /** Whether `view` was derived from the current `doc` and `data`. */
  get isCurrent() {
    const { view, doc, data } = this.state;
    return view?.doc === doc && view.data === (data?.id ?? null);
  }

  get isDirty() {
    return this.state.saved !== null && this.state.doc.text !== this.state.saved.text;
  }

  get hasPendingChanges() {
    return this.#pendingChanges.size > 0;
  }

  async waitForChanges() {
    await Promise.allSettled(this.#pendingChanges);
  }

  findElement(selector) {
    return this.root.querySelector(selector);
  }

  subscribe(listener) {
    this.#listeners.push(listener);
  }

  setState(changes) {
    this.state = { ...this.state, ...changes };
    if (this.#scheduled) return;
    this.#scheduled = true;
    queueMicrotask(() => {
      this.#scheduled = false;
      for (const listener of this.#listeners) listener();
    });
  }

  showToast(text, options) {
    clearTimeout(this.#toastTimer);
    if (!options?.isSticky) this.#toastTimer = setTimeout(() => this.setState({ toast: null }), TOAST_DURATION_MS);
    this.setState({ toast: { text, ...options } });
  }

  /** Send `request` to Python. On any failure, including a network error, the reply has `error`. */
  async sendRequest(request, bytes) {
    try {
      const reply = await this.host.send(request, bytes);
      if (this.state.offline) this.setState({ offline: null });
      return reply;
    } catch (error) {
      this.setState({ offline: error.message });
      return { error: error.message, networkError: true };
    }
  }

  /** Run `task` after the queued tasks, so that each starts from the previous one's `doc`. */
  enqueue(task) {
    this.setState({ pendingCount: this.state.pendingCount + 1 });
    const result = this.#queue.then(task);
    this.#queue = result.catch(reportError).then(() => this.setState({ pendingCount: this.state.pendingCount - 1 }));
    return result;
  }

  /** Apply `change` in Python; `select` selects the added element. Resolves to true on success. */
  applyChange(change, { select = false } = {}) {
    return this.#enqueueChange(async () => {
      let doc;
      let reply;
      while (doc !== this.state.doc) {
        doc = this.state.doc;
        reply = await this.sendRequest({ type: "edit_diagram", doc, change });
      }
      if (reply.parse_error) {
        this.setState({ textOpen: true });
        this.showToast("The text has an error. Fix it, or undo, before you draw.", {
          isError: true,
        });
      } else if (reply.error) {
        this.showToast(reply.error, { isError: true, cycle: reply.cycle });
      } else {
        if (JSON.stringify(reply.doc) !== JSON.stringify(doc)) this.#pushUndo();
        this.setState({ toast: null, highlight: null });
        this.#setView(reply, select);
      }
      return Boolean(reply.doc);
    });
  }

  /** Merge `changes` into `doc`. Edits of one `field` within `UNDO_MERGE_MS` are one undo step. */
  updateDoc(changes, field = null) {
    const { field: lastField, time } = this.#lastInput;
    if (!field || field !== lastField || Date.now() - time > UNDO_MERGE_MS) this.#pushUndo();
    this.#lastInput = { field, time: Date.now() };
    this.setState({ doc: { ...this.state.doc, ...changes } });
    return this.refreshView();
  }

  refreshView() {
    return this.enqueue(() => this.#syncView());
  }

  undo() {
    return this.#moveInHistory("undoStack", "redoStack");
  }

  redo() {
    return this.#moveInHistory("redoStack", "undoStack");
  }

  async #syncView() {
    const { doc, parseError } = this.state;
    if (parseError?.doc === doc) return;
    const reply = this.isCurrent ? this.state.view : await this.sendRequest({ type: "edit_diagram", doc });
    if (doc !== this.state.doc || reply.networkError) return;
    if (reply.doc) this.#setView(reply);
    else this.setState({ parseError: { message: reply.error, ...reply.parse_error, doc } });
  }

  #setView(view, selectNew) {
    const getIds = ({ graph }) => [...graph.nodes, ...graph.edges].map((element) => element.id);
    const previousIds = selectNew && new Set(this.state.view && getIds(this.state.view));
    const addedId = previousIds && getIds(view).find((id) => !previousIds.has(id));
    const selection = addedId || getIds(view).find((id) => id === this.state.selection) || null;
    this.setState({ doc: view.doc, view, parseError: null, selection });
  }

  #pushUndo() {
    this.#lastInput = { field: null, time: 0 };
    this.setState({
      undoStack: [...this.state.undoStack, this.state.doc].slice(-MAX_UNDOS),
      redoStack: [],
    });
  }

  #enqueueChange(task) {
    const result = this.enqueue(task).finally(() => this.#pendingChanges.delete(result));
    this.#pendingChanges.add(result);
    return result;
  }

  #moveInHistory(from, to) {
    return this.#enqueueChange(async () => {
      const { doc, [from]: source, [to]: target } = this.state;
      if (!source.length) return;
      this.#lastInput = { field: null, time: 0 };
      this.setState({ doc: source.at(-1), [from]: source.slice(0, -1), [to]: [...target, doc] });
      this.setState({ toast: null, highlight: null });
      await this.#syncView();
    });
  }
}
