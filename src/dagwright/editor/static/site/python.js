// The page's end of a worker: requests run one at a time, in order.

export class PythonWorker {
  #archives;
  #worker;
  #queue = Promise.resolve();
  #rejectCurrent;

  /** `getSetupRequests` returns the [request, bytes] pairs that restore the state of a new worker. */
  constructor(archives, getSetupRequests) {
    this.#archives = archives;
    this.getSetupRequests = getSetupRequests;
  }

  /** `task` gets a function that sends a request. No other request runs until it resolves. */
  enqueue(task) {
    const result = this.#queue.then(() => task((...message) => this.#send(...message)));
    this.#queue = result.catch(() => undefined);
    return result;
  }

  send(request, bytes) {
    return this.enqueue((send) => send(request, bytes));
  }

  /** Fail the current request. The next one starts a new worker. */
  terminate(reason) {
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#rejectCurrent?.(new Error(reason));
  }

  async #send(...message) {
    if (!this.#worker) {
      this.#worker = new Worker(new URL("worker.js", import.meta.url), { type: "module", name: this.#archives });
      for (const setup of this.getSetupRequests()) await this.#post(...setup);
    }
    return this.#post(...message);
  }

  #post(request, bytes, onProgress) {
    const fail = (cause) => this.terminate(`Python stopped in this page (${cause}). Your work is kept: reload it.`);
    return new Promise((resolve, reject) => {
      this.#rejectCurrent = reject;
      this.#worker.onerror = (event) => fail(event.message ?? "its files could not be loaded");
      this.#worker.onmessage = ({ data: { reply, progress, failure } }) => {
        if (reply) resolve(reply);
        else if (progress) onProgress?.(progress);
        else fail(failure.trim().split("\n").at(-1));
      };
      this.#worker.postMessage({ request, bytes });
    });
  }
}
