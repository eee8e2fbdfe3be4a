// The document that the page's URL names: a shared link, an example, or the user's own diagram.
// The keys and the JSON in browser storage are a stored format, as is a link.

import { downloadFile } from "../components.js";

export const EMPTY_TEXT = "dag {\n}\n";
const MAX_LINK_BYTES = 4_000_000;

/** Stands for the server's diagram file. Saving downloads the text, and keeps it as the saved version. */
class StoredDocument {
  constructor(key, name, text, storage) {
    this.id = `${new URL(".", location.href).pathname} ${key}`;
    this.initial = { name, text, version: text === EMPTY_TEXT ? "" : "first" };
    this.storage = storage;
  }

  get #record() {
    return JSON.parse(this.storage.getItem(`dagwright file ${this.id}`)) ?? this.initial;
  }

  get name() {
    return this.#record.name;
  }

  get snapshot() {
    const { text, version } = this.#record;
    return { text, version };
  }

  save(text, expectedVersion) {
    if (this.snapshot.version !== expectedVersion) return { conflict: this.snapshot };
    downloadFile(this.name, text);
    const record = { name: this.name, text, version: String(Math.random()) };
    this.storage.setItem(`dagwright file ${this.id}`, JSON.stringify(record));
    return { disk: this.snapshot };
  }
}

export const loadGallery = async () => (await fetch(new URL("../examples/gallery.json", import.meta.url))).json();

export const getExampleName = () => new URLSearchParams(location.search).get("example");

/** A link or an example opens as it was published, so its saved version lasts only as long as the tab. */
export async function openDocument(gallery, showError) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [encoded, exampleName] = [parameters.get("diagram"), getExampleName()];
  if (encoded !== null) {
    try {
      const text = await decodeText(encoded);
      const name = `${(parameters.get("name") ?? "").replace(/\.dag$|[\\/]/g, "") || "diagram"}.dag`;
      return new StoredDocument(`link ${hashText(`${name} ${text}`)}`, name, text, sessionStorage);
    } catch {
      showError("This link is incomplete or damaged. Ask for it again, and copy all of it.");
    }
  } else if (exampleName !== null) {
    const examples = await gallery;
    if (Object.hasOwn(examples, exampleName)) {
      const { text } = examples[exampleName];
      return new StoredDocument(`example ${exampleName}`, `${exampleName}.dag`, text, sessionStorage);
    }
    showError(`There is no example ${exampleName}. The examples are ${Object.keys(examples).join(", ")}.`);
  }
  return new StoredDocument("own", "diagram.dag", EMPTY_TEXT, localStorage);
}

/** Return a link with the diagram in its fragment, which a browser never sends to the host. */
export async function createLink(text, name) {
  const stream = new Blob([text]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const diagram = base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return `${location.origin}${location.pathname}#${new URLSearchParams({ name, diagram })}`;
}

async function decodeText(encoded) {
  const binary = atob(encoded.replaceAll("-", "+").replaceAll("_", "/"));
  let size = 0;
  const limiter = new TransformStream({
    transform(chunk, controller) {
      size += chunk.length;
      if (size > MAX_LINK_BYTES) throw new RangeError("The link is too large.");
      controller.enqueue(chunk);
    },
  });
  const stream = new Blob([Uint8Array.from(binary, (character) => character.charCodeAt(0))]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("deflate")).pipeThrough(limiter)).text();
}

/** FNV-1a. `crypto.subtle` is missing on a host without HTTPS. */
function hashText(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16);
}
