// The page of one VM: its screen, its facts and its snapshots.

import { call, vmPath } from './api.js';
import { controls } from './controls.js';
import { failedStartBanner, listPanel, pendingRows } from './details.js';
import { button, fill, h, iconButton, keyed, notice } from './dom.js';
import { downloadMeter } from './download.js';
import { bytes, capital, date, memory, sentence } from './format.js';
import { store } from './store.js';
import { usage, usageRows } from './usage.js';
import * as verbs from './verbs.js';
import { viewer } from './viewer.js';

function facts(vm) {
  if (vm.state === 'broken') return h('dt', 'Its record cannot be read.');
  return [
    ['Image', vm.image],
    ['CPUs', `${vm.cpus}${vm.accel === 'tcg' ? ', emulated' : ''}`],
    ['Memory', memory(vm)],
    ['Disk', bytes(vm.storage)],
    ['Network', [vm.net_mode, vm.bridge_dev, vm.offline && 'offline', vm.egress !== 'open' && `egress ${vm.egress}`].filter(Boolean).join(', ')],
    ['Allowed', vm.allow.join(', ')],
    ['Denied', vm.deny.join(', ')],
    ['Address', vm.ip],
    ['SSH', vm.ssh_port && `${vm.ssh_listen}:${vm.ssh_port}`],
    ['VNC', vm.vnc >= 0 && `${vm.vnc_listen}:${5900 + vm.vnc}`],
    ['Ports', vm.publish.join(', ')],
    ['Mounts', vm.mounts.length && vm.mounts.map(mount => h('div', mount))],
    ['Model', vm.smbios.model],
    ['Serial', vm.smbios.serial],
    ['MAC', vm.mac],
    ['Created', date(vm.created)],
    ['Started', vm.started && date(vm.started)],
    ['Last exit', !verbs.isOn(vm) && !vm.failed_start && vm.last_exit && capital(vm.last_exit.reason)],
  ].filter(([, value]) => value).map(([label, value]) => [h('dt', label), h('dd', value)]);
}

function snapshotList(name) {
  const element = h('ul.snapshots');
  const act = (verb, tag) => () => verb(store.vms.get(name), tag);
  const row = ({ tag, created, live, unsynced }) => h('li.row',
    h('div.grow', h('p.name', tag), h('small', date(created), live && ' · live', unsynced && ' · the guest did not sync')),
    iconButton(`Restore ${tag}`, 'restore', act(verbs.restore, tag)),
    iconButton(`Delete ${tag}`, 'trash', act(verbs.deleteSnapshot, tag)));
  let shown;
  async function update(vm) {
    const key = [vm.vmid, vm.snapshots, store.problem].join();
    if (key === shown) return;
    shown = key;
    const rows = vm.snapshots.length === 0 ? h('p.muted', 'None yet. A snapshot lets you undo all later changes.')
      : await call('GET', vmPath(name, '/snapshots')).then((all) => all.toReversed().map(row), (error) => h('p.problem', sentence(error.message)));
    if (key === shown) fill(element, rows);
  }
  return { element, update };
}

export function vmPage(name) {
  const { pill, power, more, update: updateControls } = controls(name);
  const screen = viewer(name);
  const snapshots = snapshotList(name);
  const details = h('dl.facts');
  const failedStart = failedStartBanner();
  const pending = listPanel('At the next start');
  const download = downloadMeter();
  const downloading = h('section.panel.download', h('header.row', h('h2', 'Its image')), download.element);
  const labels = listPanel('Labels');
  const inUse = listPanel('In use');
  const stats = usage(vmPath(name, '/stats'), () => Boolean(store.vms.get(name)?.pid), update);
  const take = button('Take', 'camera', () => verbs.snapshot(store.vms.get(name)), 'quiet');
  const history = h('section.panel', h('header.row', h('h2', 'Snapshots'), take), snapshots.element);
  const page = h('div.machine',
    h('div.heading', h('div.row.grow', h('a.back', { href: '#/vms' }, 'VMs'), h('h1.name', name), pill), h('div.actions', power, more),
      failedStart.element),
    screen.element,
    h('aside.side', downloading, pending.element, h('section.panel', h('header.row', h('h2', 'Details')), details), labels.element, history, inUse.element));
  const missing = notice('search', 'There is no such VM', `“${name}” has been removed, or never was on this host.`,
    button('Show all VMs', null, () => { location.hash = '#/vms'; }));
  const element = h('div.whole');
  const show = keyed(element);
  const showFacts = keyed(details);

  function update() {
    const vm = store.vms.get(name);
    show(Boolean(vm), () => (vm ? page : missing));
    screen.update(vm);
    if (!vm) return;
    updateControls(vm);
    showFacts(vm, () => facts(vm));
    failedStart.update(vm.failed_start);
    downloading.hidden = !vm.download;
    download.update(vm.download);
    pending.update(pendingRows(vm.pending));
    inUse.update(verbs.isOn(vm) ? usageRows(stats.of(vm)) : []);
    labels.update(Object.entries(vm.labels ?? {}));
    snapshots.update(vm);
    history.hidden = Boolean(vm.error);
  }

  function close() {
    screen.close();
    stats.close();
  }
  return { title: name, element, update, close };
}
