// The editor as a notebook widget. It runs the same modules as the page.

const TIMEOUT_MS = 60_000;
const TIMEOUT_MESSAGE = "Python is not responding. It may be busy with a cell, or the kernel has stopped.";

/** A notebook serves no files, so each module is a blob whose imports are rewritten to blob URLs. */
function getModuleUrl(name, sources, urls = new Map()) {
  if (!urls.has(name)) {
    const source = sources[name].replace(
      /from "\.\/([\w.]+)"/g,
      (_, dependency) => `from "${getModuleUrl(dependency, sources, urls)}"`,
    );
    urls.set(name, URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  }
  return urls.get(name);
}

function createSender(model) {
  const resolvers = new Map();
  model.on("msg:custom", ({ id, reply }) => resolvers.get(id)?.(reply));
  return (request, bytes) => {
    const id = Math.random();
    return new Promise((resolve, reject) => {
      resolvers.set(id, resolve);
      setTimeout(() => reject(new Error(TIMEOUT_MESSAGE)), TIMEOUT_MS);
      model.send({ id, request }, undefined, bytes ? [bytes] : []);
    }).finally(() => resolvers.delete(id));
  };
}

async function render({ model, el }) {
  const { mountEditor } = await import(getModuleUrl("app.js", model.get("_modules")));
  const drafts = {
    loadDraft: () => model.get("_draft"),
    saveDraft(_, { sketch, saved }) {
      model.set("_draft", { sketch, saved });
      model.save_changes();
    },
  };
  // This element isolates the editor from the notebook's styles and shortcuts.
  const container = el.appendChild(document.createElement("div"));
  container.dataset.lmSuppressShortcuts = "true";
  container.onkeydown = (event) => event.stopPropagation();
  const shadow = container.attachShadow({ mode: "open" });
  shadow.appendChild(document.createElement("style")).textContent = model.get("_style");
  const root = shadow.appendChild(document.createElement("div"));
  const controller = new AbortController();
  mountEditor(root, { send: createSender(model), drafts, embedded: true }, controller.signal);
  return () => controller.abort();
}

export default { render };
