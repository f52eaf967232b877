// The page of images, with the transfers that are under way.

import { ifMatch } from './api.js';
import { ask } from './dialog.js';
import { button, h, iconButton, keyed, notice } from './dom.js';
import { downloadRows } from './download.js';
import { bytes, date, plural } from './format.js';
import { byName, store } from './store.js';
import { taskRows } from './taskrows.js';
import { runTask } from './tasks.js';
import { importDisk, pull } from './transfers.js';
import { create } from './verbs.js';

function remove({ name, id }) {
  ask({
    title: `Remove ${name}?`,
    text: 'VMs that were made from it keep working. Its data is deleted once nothing needs it.',
    verb: 'Remove',
    danger: true,
    cancellable: false,
    act: () => runTask('DELETE', `images/${encodeURIComponent(name)}`, { headers: ifMatch(id) }),
  });
}

const row = (image) => h('tr',
  h('th', { scope: 'row' }, image.name, image.config?.warm ? h('span.muted', { title: 'It holds the RAM of a running guest too.' }, ' (warm)') : ''),
  h('td.mono.muted.secondary', { title: image.id }, image.id.replace('sha256:', '').slice(0, 12)),
  h('td', bytes(image.size)),
  h('td.secondary', bytes(image.virtual_size)),
  h('td.muted.secondary', date(image.created_at)),
  h('td', h('div.actions', button('New VM', 'plus', () => create(image.name), 'compact'), iconButton(`Remove ${image.name}`, 'trash', () => remove(image)))));

const table = (images) => h('table.panel',
  h('thead', h('tr', h('th', 'Name'), h('th.secondary', 'Digest'), h('th', 'Size'), h('th.secondary', 'Disk'), h('th.secondary', 'Stored'), h('th', h('span.unseen', 'Actions')))),
  h('tbody', images.map(row)));

export function imagesPage() {
  const summary = h('p.muted');
  const transfers = taskRows({ imagePull: (ref) => ref, vmCommit: (name) => `Saving ${name} as an image` });
  const downloads = downloadRows();
  const body = h('div');
  const showBody = keyed(body);
  const none = () => transfers.element.childElementCount === 0 && notice('layers', 'No images yet',
    'Pull one from a registry or a URL, or upload a disk.', button('Pull an image', 'download', pull, 'primary'));

  function update() {
    const images = byName(store.images);
    summary.textContent = images.length ? `${plural(images.length, 'image')} on this host` : 'None on this host';
    transfers.update([...store.transfers, ...downloads(images)]);
    const listed = images.map(({ download: _, ...image }) => image); // progress must not redraw the table, and take its focus
    showBody(JSON.stringify(images.length ? listed : transfers.element.childElementCount), () => (images.length ? table(images) : none()));
  }

  const heading = h('div.heading', h('div.grow', h('h1', 'Images'), summary), button('Upload', 'upload', importDisk), button('Pull image', 'download', pull, 'primary'));
  return { title: 'Images', element: h('div.listing', heading, transfers.element, body), update };
}
