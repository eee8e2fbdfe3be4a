// A web worker that runs an editor session in Pyodide. Its name lists the archives to load.

// biome-ignore lint/correctness/noUnresolvedImports: the build writes this file.
import { createPyodideModule, loadGraphviz, loadPyodide, specialFunctions, unzipSync } from "./vendor.js";

const PACKAGE_DIRECTORY = "/packages";

async function fetchArchive(name) {
  const response = await fetch(`${name}.zip`);
  if (!response.ok) throw new Error(`${name}.zip: ${response.status}`);
  return unzipSync(new Uint8Array(await response.arrayBuffer()));
}

async function createSession() {
  const indexURL = new URL(".", import.meta.url).href;
  const [pyodide, graphviz, ...archives] = await Promise.all([
    loadPyodide({ indexURL, createPyodideModule, env: { PYTHONPATH: PACKAGE_DIRECTORY } }),
    loadGraphviz(),
    ...self.name.split(" ").map(fetchArchive),
  ]);
  // Pyodide's own `unpackArchive` runs in Python, and would take a quarter of the start-up.
  for (const [path, content] of archives.flatMap(Object.entries)) {
    if (path.endsWith("/")) pyodide.FS.mkdirTree(`${PACKAGE_DIRECTORY}/${path}`);
    else pyodide.FS.writeFile(`${PACKAGE_DIRECTORY}/${path}`, content, { canOwn: true });
  }
  pyodide.runPython("import importlib; importlib.invalidate_caches()");
  pyodide.registerJsModule("dagwright_special", specialFunctions);
  return pyodide.pyimport("dagwright.editor.hosts.static.worker").WorkerSession({
    renderGraphviz: (source, engine) => graphviz.renderString(source, { format: "json0", engine }),
    reportProgress: (task, done, total) => self.postMessage({ progress: { task, done, total } }),
  });
}

const session = createSession();

self.onmessage = async ({ data: { request, bytes } }) => {
  try {
    self.postMessage({ reply: JSON.parse((await session).handle_message(JSON.stringify(request), bytes)) });
  } catch (error) {
    self.postMessage({ failure: String(error.message ?? error) });
  }
};
