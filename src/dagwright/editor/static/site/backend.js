// Answers the editor's requests in the browser. One worker answers edits. Another, started on first
// use, loads the numerical code, holds the data and runs the jobs.

import { EMPTY_TEXT } from "./documents.js";
import { PythonWorker } from "./python.js";
import { convertToPng } from "./raster.js";

const EDIT_REQUESTS = ["edit_diagram", "audit_model", "audit_script", "decode_text"];
/** A cancelled job may run for this long, since a new worker takes about as long to start. */
const TERMINATION_DELAY_MS = 3000;

export class Backend {
  #document;
  #text = EMPTY_TEXT;
  #data = null;
  /** The requests that loaded the data, which a restarted worker repeats. */
  #dataRequests = [];
  #jobs = new Map();
  #nextJobId = 1;
  #editWorker = new PythonWorker("editor", () => (this.#data ? [[{ type: "mirror_data", data: this.#data }]] : []));
  #dataWorker = new PythonWorker("editor numerical", () => this.#dataRequests);

  /** `document` is a promise of a `StoredDocument`. */
  constructor(document) {
    this.#document = document;
  }

  async send(request, bytes) {
    if (EDIT_REQUESTS.includes(request.type)) {
      const reply = await this.#editWorker.send(request);
      this.#text = reply.doc?.text.trim() || this.#text;
      return reply;
    }
    if (request.type === "read_files") {
      const reply = await this.#editWorker.send(request);
      const { id, name, snapshot } = await this.#document;
      return { ...reply, file: { ...reply.file, id, name, savable: true }, disk: snapshot };
    }
    if (request.type === "save_diagram") {
      const reply = await this.#editWorker.send(request);
      return reply.error ? reply : (await this.#document).save(request.text, request.expected_version);
    }
    if (request.type === "start_job") return this.#startJob(request);
    if (request.type === "poll_job") return this.#pollJob(request.job);
    if (request.type === "cancel_job") return this.#cancelJob(request.job);
    return this.#changeData(request, bytes);
  }

  async #getMirrorRequest() {
    return { type: "mirror_diagram", text: this.#text, name: (await this.#document).name };
  }

  #changeData(request, bytes) {
    return this.#dataWorker.enqueue(async (send) => {
      const mirrorRequest = await this.#getMirrorRequest();
      await send(mirrorRequest);
      const reply = await send(request, bytes);
      if (reply.data) {
        this.#data = reply.data;
        const upload = bytes ? [request, bytes] : this.#dataRequests[1];
        const values = reply.data.read_values;
        this.#dataRequests = [[mirrorRequest], upload];
        if (Object.keys(values).length) this.#dataRequests.push([{ type: "set_read_options", values }]);
        await this.#editWorker.send({ type: "mirror_data", data: reply.data });
      }
      return reply;
    });
  }

  #startJob(request) {
    const [id, job] = [this.#nextJobId++, { status: {} }];
    this.#jobs.set(id, job);
    this.#dataWorker.enqueue(async (send) => {
      try {
        job.status = await this.#runJob(id, job, request, send);
      } catch (error) {
        job.status = { error: error.message };
      }
      job.isRunning = false;
    });
    return { job: id };
  }

  async #runJob(id, job, request, send) {
    if (!this.#jobs.has(id)) return {};
    if (request.data !== (this.#data?.id ?? null)) return { error: "The data have just been replaced. Try again." };
    await send(await this.#getMirrorRequest());
    // A restarted worker has given the same data another id.
    const { data } = await send({ type: "read_files" });
    job.isRunning = this.#jobs.has(id);
    const setProgress = (progress) => Object.assign(job, { status: { progress } });
    if (!job.isRunning) return {};
    const format = request.format === "png" ? "svg" : request.format;
    const reply = await send({ ...request, format, data: data?.id ?? null }, undefined, setProgress);
    return reply.result && format !== request.format ? { result: await convertToPng(reply.result) } : reply;
  }

  #pollJob(id) {
    const status = this.#jobs.get(id)?.status ?? { error: "The job was cancelled." };
    if (status.result || status.error) this.#jobs.delete(id);
    return status;
  }

  #cancelJob(id) {
    const job = this.#jobs.get(id);
    this.#jobs.delete(id);
    setTimeout(() => job?.isRunning && this.#dataWorker.terminate("The job was cancelled."), TERMINATION_DELAY_MS);
    return {};
  }
}
