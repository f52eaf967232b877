// Changes run on the server as tasks. A task holds none of the browser's six connections to the host,
// goes on through a reload, and has an outcome that says whether a Cancel came in time.
// Asking for the tasks every few seconds is also how a server that has frozen is noticed.

import { answerTimeout, Failure, request } from './api.js';
import { changed, store } from './store.js';
import { showError, showNotice, showWarnings } from './toast.js';

/**
 * @typedef {{label: string, done: number, total: number}} Progress
 * @typedef {object} Task
 * @property {string} id
 * @property {string} operation
 * @property {string} subject
 * @property {'running' | 'succeeded' | 'failed' | 'cancelled'} state
 * @property {Progress} [progress]
 * @property {string} [retry]
 * @property {string[]} [notices]
 * @property {string[]} [warnings]
 * @property {object} [result]
 * @property {{kind: string, message: string, field?: string}} [error]
 * @typedef {{signal?: AbortSignal, report?: (progress?: Progress, retry?: string) => void}} Watch
 */

const awaitedKey = 'cocoon-macos.tasks';
const busyDelay = 200;
const idleDelay = 2000;

/** @type {Map<string, Watch & {resolve: Function, reject: Function, noticesShown: number}>} this tab's tasks, by id */
const awaited = new Map();

let polling;
let pollSoon = () => {};

const rememberAwaited = () => sessionStorage.setItem(awaitedKey, JSON.stringify([...awaited.keys()]));

export const awaitsTasks = () => awaited.size > 0;

/**
 * Begins a task.
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, headers?: Record<string, string>}} [options]
 * @returns {Promise<Task>}
 */
export async function submit(method, path, { body, headers } = {}) {
  const response = await request(method, path, { body, headers: { ...headers, Prefer: 'respond-async' }, keepalive: true });
  const task = await response.json();
  store.tasks.set(task.id, task);
  return task;
}

/** @param {string} id */
export async function cancelTask(id) {
  await request('POST', `tasks/${id}/cancel`, { keepalive: true });
  pollSoon();
}

/**
 * Waits for a task's result. The signal asks the server to cancel it, and the wait goes on until the server says how it ended.
 * @param {string} id
 * @param {Watch} [watch]
 * @returns {Promise<object>} which rejects with a Failure; its kind is "cancelled" if the task was
 */
export function outcome(id, { signal, report } = {}) {
  const cancel = () => cancelTask(id).catch(() => {}); // the next poll asks again
  if (signal?.aborted) cancel();
  signal?.addEventListener('abort', cancel);
  return new Promise((resolve, reject) => {
    awaited.set(id, { signal, report, resolve, reject, noticesShown: 0 });
    rememberAwaited();
    pollSoon();
  });
}

/**
 * Begins a task, and waits for its result.
 * @param {string} method
 * @param {string} path
 * @param {Watch & {body?: object, headers?: Record<string, string>}} [options]
 * @returns {Promise<object>}
 */
export async function runTask(method, path, options = {}) {
  options.signal?.throwIfAborted();
  const { id } = await submit(method, path, options);
  return outcome(id, options);
}

/** @param {Task} task one that this tab awaits */
function deliver(task) {
  const waiter = awaited.get(task.id);
  if (!waiter) return; // an earlier poll has delivered its outcome
  const notices = task.notices ?? [];
  notices.slice(waiter.noticesShown).forEach(showNotice);
  waiter.noticesShown = notices.length;
  if (task.state === 'running') {
    waiter.report?.(task.progress, task.retry);
    return;
  }
  awaited.delete(task.id);
  rememberAwaited();
  showWarnings(task.warnings);
  if (task.state === 'succeeded') waiter.resolve(task.result);
  else waiter.reject(new Failure(task.error ?? { kind: 'cancelled', message: 'it was cancelled' }));
}

const forgotten = { kind: 'failed', message: 'the server has been restarted, and no longer knows how this ended' };

/** @param {AbortSignal} stopped */
async function poll(stopped) {
  const send = (method, path) => request(method, path, { signal: AbortSignal.any([stopped, AbortSignal.timeout(answerTimeout)]) });
  const get = async (path) => (await send('GET', path)).json();
  const running = new Map((await get('tasks')).map((task) => [task.id, task]));
  const own = [];
  for (const [id, { signal }] of awaited) {
    const task = running.get(id) ?? await get(`tasks/${id}`).catch((error) => {
      if (error.kind !== 'not_found') throw error;
      return { id, state: 'failed', error: forgotten };
    });
    if (task.state === 'running') running.set(id, task); // it may have begun after the list was made
    if (task.state === 'running' && signal?.aborted) await send('POST', `tasks/${id}/cancel`);
    own.push(task);
  }
  store.tasks = running;
  own.forEach(deliver);
}

/** Keeps the store's tasks up to date, in place of any earlier call, until unfollowTasks. */
export async function followTasks() {
  unfollowTasks();
  polling = new AbortController();
  const { signal } = polling;
  while (!signal.aborted) {
    const problem = await poll(signal).then(() => null, (error) => error.message);
    if (signal.aborted) return;
    store.pollProblem = problem;
    changed();
    await new Promise((wake) => {
      pollSoon = wake;
      setTimeout(wake, store.tasks.size > 0 && !problem ? busyDelay : idleDelay);
    });
  }
}

export function unfollowTasks() {
  polling?.abort();
}

// The tasks from before a reload have no dialog left to show their errors.
for (const id of JSON.parse(sessionStorage.getItem(awaitedKey) ?? '[]')) outcome(id).catch(showError);
