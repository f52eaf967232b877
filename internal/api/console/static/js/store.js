// What the pages show: the server's VMs, images, jobs and limits, kept up to date by its event stream.

import { lines, request } from './api.js';

export const store = {
  loaded: false,
  streamProblem: null, // why the event stream is down
  pollProblem: null, // why the server did not list its tasks
  get problem() { return this.streamProblem ?? this.pollProblem; },
  vms: new Map(),
  images: new Map(),
  jobs: new Map(), // by id
  limits: undefined, // with their use and the queue, if the host has any
  tasks: new Map(), // those that run, by id
  busy: new Map(), // what this tab is doing to a VM, by its name
  transfers: new Set(), // the rows of this tab's uploads and failed pulls
};

const changes = new EventTarget();

/** Tells whatever shows the store that it has changed. */
export const changed = () => changes.dispatchEvent(new Event('change'));

/**
 * @param {() => void} listener
 * @param {AbortSignal} [signal] removes it
 */
export const onChange = (listener, signal) => changes.addEventListener('change', listener, { signal });

export const byName = (items) => [...items.values()].sort((a, b) => collator.compare(a.name, b.name));

const collator = new Intl.Collator(undefined, { numeric: true });
const retryDelay = 2000;
const longestSilence = 45000; // the server sends something every 15 seconds

let connection;

function apply({ type, inventory, vm, image, job, limits }) {
  if (inventory) {
    store.vms = new Map(inventory.vms.map((item) => [item.name, item]));
    store.images = new Map(inventory.images.map((item) => [item.name, item]));
    store.jobs = new Map(inventory.jobs.map((item) => [item.id, item]));
    store.limits = inventory.limits;
    Object.assign(store, { loaded: true, streamProblem: null });
    return;
  }
  const track = (items, key, item) => (type.endsWith('.removed') ? items.delete(key) : items.set(key, item));
  if (vm) track(store.vms, vm.name, vm);
  if (image) track(store.images, image.name, image);
  if (job) track(store.jobs, job.id, job);
  if (type === 'limits.changed') store.limits = limits;
}

/** Follows the event stream, in place of any earlier call, until unfollow. */
export async function follow() {
  unfollow();
  connection = new AbortController();
  const { signal } = connection;
  const reconnect = () => {
    if (!signal.aborted) follow();
  };
  let silence = setTimeout(reconnect, longestSilence);
  try {
    const response = await request('GET', 'events', { signal, accept: 'text/event-stream' });
    for await (const batch of lines(response, signal)) {
      clearTimeout(silence);
      silence = setTimeout(reconnect, longestSilence);
      batch.filter((line) => line.startsWith('data: ')).forEach((line) => apply(JSON.parse(line.slice('data: '.length))));
      changed();
    }
    throw new Error('the server has stopped');
  } catch (error) {
    clearTimeout(silence);
    if (signal.aborted) return;
    store.streamProblem = error.message;
    changed();
    setTimeout(reconnect, retryDelay);
  }
}

export function unfollow() {
  connection?.abort();
}
