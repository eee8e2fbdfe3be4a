// Background jobs, which Python runs while the editor stays responsive.
//
// Each job stores the cache key of its inputs. Its result is current only while that key equals
// the key in `view`.

import { downloadFile } from "./components.js";
import { sleep } from "./editor.js";

const DATA_TASKS = ["estimate", "sensitivity", "falsify"];
/** Plots are slow, so they are computed only while their section is expanded. */
const PLOT_TASKS = ["plots", "contours"];
const DEBOUNCE_MS = 200;
const POLL_INTERVAL_MS = 120;

/** Return the cache key of `task`, or null if `doc` lacks its inputs. */
export function getCacheKey(editor, task) {
  const { view, data } = editor.state;
  return data && view?.cache_keys[task] ? `${view.cache_keys[task]} ${data.id}` : null;
}

export function isJobCurrent(editor, task) {
  return editor.isCurrent && editor.state.jobs[task]?.key === getCacheKey(editor, task);
}

export function getCurrentResult(editor, task) {
  return isJobCurrent(editor, task) ? editor.state.jobs[task].result : undefined;
}

export function subscribeTasks(editor) {
  editor.subscribe(() => {
    if (!editor.isCurrent || editor.state.offline) return;
    for (const task of [...DATA_TASKS, ...PLOT_TASKS.filter((plot) => editor.state.expandedPlots[plot])]) {
      const job = editor.state.jobs[task];
      if (getCacheKey(editor, task) !== (job?.key ?? null) || job?.networkError) startTask(editor, task);
    }
  });
}

export function startTask(editor, task) {
  const key = getCacheKey(editor, task);
  const { result, previousResult } = editor.state.jobs[task] ?? {};
  if (key) runJob(editor, task, { key, previousResult: result ?? previousResult }, { task }, DEBOUNCE_MS);
  else setJob(editor, task, undefined);
}

export async function exportFile(editor, task, format, style) {
  await editor.refreshView();
  const file = await runJob(editor, "export", { task }, { task, format, style }, 0);
  if (!file) return;
  if (file.notes.length) editor.showToast(file.notes.join(" "));
  downloadFile(
    file.name,
    Uint8Array.from(atob(file.content), (character) => character.charCodeAt(0)),
  );
}

export function cancelJob(editor, jobName) {
  const { runId: _, ...job } = editor.state.jobs[jobName];
  setJob(editor, jobName, { ...job, cancelled: true });
}

function setJob(editor, jobName, job) {
  editor.setState({ jobs: { ...editor.state.jobs, [jobName]: job } });
}

/** Run a job until it ends or `jobs[jobName]` has another `runId`. Resolves to its result, if any. */
async function runJob(editor, jobName, metadata, request, delay) {
  const runId = Symbol(jobName);
  const isActive = () => editor.state.jobs[jobName]?.runId === runId;
  const { doc, data } = editor.state;
  setJob(editor, jobName, { ...metadata, runId });
  await sleep(delay);
  if (!isActive()) return undefined;
  let reply = await editor.sendRequest({
    type: "start_job",
    doc,
    data: data?.id ?? null,
    ...request,
  });
  const { job } = reply;
  while (isActive() && !reply.result && !reply.error) {
    setJob(editor, jobName, { ...metadata, runId, progress: reply.progress });
    await sleep(POLL_INTERVAL_MS);
    reply = await editor.sendRequest({ type: "poll_job", job });
  }
  if (!isActive()) {
    if (job) editor.sendRequest({ type: "cancel_job", job });
    return undefined;
  }
  setJob(editor, jobName, { ...metadata, ...reply });
  return reply.result;
}
