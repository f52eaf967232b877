// Pulls and uploads. A pull is a task of the server. An upload needs its tab, and one of that tab's few connections.

import { upload } from './api.js';
import { ask, field } from './dialog.js';
import { button, h, iconButton } from './dom.js';
import { sentence } from './format.js';
import { meter } from './meter.js';
import { changed, store } from './store.js';
import { outcome, submit } from './tasks.js';
import { showError, showSuccess } from './toast.js';
import { refuseStoredName } from './verbs.js';

/** @type {Set<AbortController>} the uploads that are under way, or wait for their turn */
const uploads = new Set();
let lastUpload = Promise.resolve();

export const isUploading = () => uploads.size > 0;

export function dropTransfers() {
  for (const each of uploads) each.abort();
  store.transfers.clear();
}

/**
 * Adds a row to the page of images.
 * @param {HTMLElement} row
 * @returns {() => void} removes it
 */
function addRow(row) {
  store.transfers.add(row);
  changed();
  return () => {
    store.transfers.delete(row);
    changed();
  };
}

/**
 * Shows a failed transfer in a row, which stays until it is dismissed.
 * @param {string} name
 * @param {Error & {kind?: string}} error
 * @param {() => void} retry
 */
function showFailure(name, error, retry) {
  if (error.kind === 'cancelled') return;
  if (location.hash !== '#/images') showError(error);
  const tryAgain = () => {
    dismiss();
    retry();
  };
  const dismiss = addRow(h('li.panel',
    h('div.row', h('h2.grow.name', name), button('Try again', null, tryAgain, 'quiet'), iconButton('Dismiss', 'close', () => dismiss())),
    h('p.problem', { role: 'alert' }, sentence(error.message))));
}

/**
 * Returns once the server has begun the pull, or has cancelled it for the signal.
 * @param {string} ref
 * @param {AbortSignal} [signal]
 */
async function beginPull(ref, signal) {
  const before = new Map(store.images);
  const task = await submit('POST', 'images/pull', { body: { ref, force: true } }); // a stored tag may have moved
  const pulled = outcome(task.id, { signal }).then((image) => {
    const earlier = before.get(image.name);
    if (!earlier) showSuccess(`Stored ${image.name}.`);
    else if (earlier.id === image.id) showSuccess(`${image.name} is up to date.`);
    else showSuccess(`Updated ${image.name}.`);
  });
  if (signal?.aborted) {
    await pulled;
    return;
  }
  pulled.catch((error) => showFailure(task.subject, error, () => beginPull(ref).catch(showError)));
  location.hash = '#/images';
  changed();
}

export function pull() {
  ask({
    title: 'Pull an image',
    text: 'It goes on if you close this tab. A stored name is checked against its source, and updated.',
    fields: [field('Reference or URL', 'ref', { required: true, placeholder: 'ghcr.io/cocoonstack/cocoon-macos/tahoe:26' })],
    verb: 'Pull',
    act: ({ ref }, { signal }) => beginPull(ref, signal),
  });
}

/**
 * Uploads a file after the earlier ones. Several at once would use up the connections, and block the page.
 * @param {string} ref
 * @param {File} file
 */
function queueUpload(ref, file) {
  const cancelled = new AbortController();
  const { signal } = cancelled;
  const progress = meter(isUploading() ? 'Waiting for the upload before it…' : 'Starting…');
  const cancel = button('Cancel', null, () => cancelled.abort(), 'quiet');
  const removeRow = addRow(h('li.panel', h('div.row', h('h2.grow.name', ref), cancel), progress.element));
  function end() {
    uploads.delete(cancelled);
    removeRow();
  }
  function report(update) {
    const sent = update.done === update.total; // from here the server may store it at any moment
    cancel.hidden = sent;
    progress.report(sent ? { ...update, label: 'checking and storing', total: 0 } : update);
  }
  async function send() {
    signal.throwIfAborted();
    try {
      return await upload(`images/import?ref=${encodeURIComponent(ref)}`, file, { signal, report, headers: { 'If-None-Match': '*' } });
    } catch (error) {
      // A browser that is still sending may see the refusal of a taken name as a broken connection.
      if (error.kind === 'unreachable') await refuseStoredName(ref, signal);
      throw error;
    }
  }
  uploads.add(cancelled);
  signal.addEventListener('abort', end);
  lastUpload = lastUpload.then(send).then(
    (image) => showSuccess(`Stored ${image.name}.`),
    (error) => signal.aborted || showFailure(ref, error, () => queueUpload(ref, file)),
  ).finally(end);
}

export function importDisk() {
  ask({
    title: 'Upload a disk',
    text: 'Keep this tab open until it is done.',
    fields: [
      field('File', 'file', { type: 'file', required: true, hint: 'qcow2, raw, vmdk, vhdx, vdi or dmg.' }),
      field('Image name', 'ref', { required: true, placeholder: 'e.g. sequoia:15' }),
    ],
    verb: 'Upload',
    async act({ file, ref }, { signal }) {
      await refuseStoredName(ref, signal);
      queueUpload(ref, file);
    },
  });
}
