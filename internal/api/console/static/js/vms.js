// The page of all VMs.

import { condition, pauseReason } from './condition.js';
import { controls } from './controls.js';
import { arrange, button, h, icon, keyed, notice } from './dom.js';
import { downloadMeter } from './download.js';
import { bytes, memory, plural } from './format.js';
import { byName, store } from './store.js';
import { taskRows } from './taskrows.js';
import { thumbnails } from './thumbnails.js';
import { pull } from './transfers.js';
import { usage, usageLine } from './usage.js';
import { create, isOn, vmLink } from './verbs.js';

function card(name, pictures, stats) {
  const { pill, power, more, update } = controls(name);
  const frame = h('a.thumbnail', { href: vmLink(name), tabindex: -1, 'aria-hidden': 'true' }, icon('screen'));
  const hardware = h('p.muted.clip');
  const origin = h('p.muted.name');
  const inUse = h('p.muted.clip.usage');
  const cause = h('span');
  const paused = h('p.paused.row', icon('pause'), cause);
  const download = downloadMeter();
  const failedStart = h('p.failed.row', icon('alert'), 'The last start failed');
  let shown;
  return {
    element: h('li.card.panel', { 'data-vm': name }, frame, h('div.card-body',
      h('div.row', h('h2.name', h('a', { href: vmLink(name) }, name)), pill),
      hardware, origin, inUse, paused, download.element, failedStart, h('div.actions', power, more))),
    update(vm) {
      update(vm);
      inUse.textContent = usageLine(stats.of(vm));
      if (vm === shown) return;
      shown = vm;
      pictures.set(frame, name, isOn(vm));
      hardware.textContent = vm.state === 'broken' ? 'Its record cannot be read.' : `${vm.cpus} CPUs · ${memory(vm)} · ${bytes(vm.storage)} disk`;
      origin.textContent = vm.image;
      paused.hidden = vm.state !== 'paused';
      cause.textContent = pauseReason(vm).cause;
      download.update(vm.download);
      failedStart.hidden = !vm.failed_start;
      failedStart.title = vm.failed_start?.reason ?? '';
    },
    close: () => pictures.set(frame, name, false),
  };
}

function emptyNotice(filter) {
  if (store.vms.size > 0) return notice('search', 'No VM matches', `No name, image or state contains “${filter}”.`);
  if (store.images.size > 0) return notice('screen', 'No VMs yet', 'Make one from a stored image. It takes a moment, and copies nothing.', button('New VM', 'plus', () => create(), 'primary'));
  return notice('screen', 'No VMs yet', 'This host has no image. Pull one, or choose New VM to install macOS from Apple.', button('Pull an image', 'download', pull, 'primary'));
}

/**
 * @param {{state: string}[]} vms
 * @returns {string} such as "3 VMs, 1 running, 1 paused"
 */
function census(vms) {
  const count = (state) => vms.filter((vm) => vm.state === state).length;
  const paused = count('paused') > 0 ? `, ${count('paused')} paused` : '';
  return `${plural(vms.length, 'VM')}, ${count('running')} running${paused}`;
}

export function vmsPage() {
  const pictures = thumbnails();
  const stats = usage('stats', () => [...store.vms.values()].some(isOn), update);
  const cards = new Map();
  const summary = h('p.muted');
  const filter = h('input', { type: 'search', placeholder: 'Filter', 'aria-label': 'Filter VMs', oninput: update });
  const making = taskRows({ vmCreate: () => 'Making a new VM', vmClone: (name) => `Cloning ${name}` });
  const list = h('ul.cards');
  const empty = h('div');
  const showEmpty = keyed(empty);

  function update() {
    for (const [name, gone] of cards) {
      if (store.vms.has(name)) continue;
      gone.close();
      cards.delete(name);
    }
    making.update();
    const all = byName(store.vms);
    const wanted = filter.value.trim().toLowerCase();
    const found = all.filter((vm) => `${vm.name} ${vm.image} ${vm.state} ${condition(vm).label}`.toLowerCase().includes(wanted));
    for (const vm of found) {
      if (!cards.has(vm.name)) cards.set(vm.name, card(vm.name, pictures, stats));
      cards.get(vm.name).update(vm);
    }
    arrange(list, found.map((vm) => cards.get(vm.name).element));
    summary.textContent = all.length ? census(all) : 'None on this host';
    filter.hidden = all.length === 0;
    showEmpty([found.length, all.length, store.images.size, wanted].join(), () => found.length === 0 && emptyNotice(wanted));
  }

  function close() {
    pictures.close();
    stats.close();
  }

  const heading = h('div.heading', h('div.grow', h('h1', 'Virtual machines'), summary), filter, button('New VM', 'plus', () => create(), 'primary'));
  return { title: 'VMs', element: h('div.listing', heading, making.element, list, empty), update, close };
}
