// What can be done to a VM. Whatever destroys something asks first.

import { call, Failure, ifMatch, vmPath } from './api.js';
import { activity } from './condition.js';
import { ask, field } from './dialog.js';
import { plural } from './format.js';
import { createRequest, sourceFields } from './source.js';
import { changed, store } from './store.js';
import { runTask } from './tasks.js';
import { showError, showSuccess } from './toast.js';

export const isOn = (vm) => vm.pid !== 0;

export const vmLink = (name) => `#/vms/${encodeURIComponent(name)}`;

/**
 * Runs a task on this very VM. It fails if another has taken the name since the user was shown this one.
 * @param {{name: string, vmid: string}} vm
 * @param {string} method
 * @param {string} rest of the path, after the VM's name
 * @param {import('./tasks.js').Watch & {body?: object, headers?: Record<string, string>}} [options]
 * @returns {Promise<object>}
 */
function change(vm, method, rest, options = {}) {
  return runTask(method, vmPath(vm.name, rest), { ...options, headers: { ...options.headers, ...ifMatch(vm.vmid) } });
}

/** Runs a slow verb, while the VM's pill says what is going on. */
async function perform(vm, doing, verb) {
  if (activity(vm.name)) return;
  store.busy.set(vm.name, doing);
  changed();
  try {
    const after = await change(vm, 'POST', `/${verb}`);
    if (store.vms.get(vm.name) === vm) store.vms.set(vm.name, after); // its event has yet to come
  } catch (error) {
    showError(error);
  }
  store.busy.delete(vm.name);
  changed();
}

export const start = (vm) => perform(vm, vm.state === 'suspended' ? 'resuming' : 'starting', 'start');
export const shutDown = (vm) => perform(vm, 'stopping', 'stop');
export const suspend = (vm) => perform(vm, 'suspending', 'suspend');

export function forceOff(vm) {
  ask({
    title: `Force off ${vm.name}?`,
    text: isOn(vm) ? 'This cuts the power. Whatever the guest has not saved is lost.' : 'This discards its saved RAM, as if the power had been cut.',
    verb: 'Force off',
    danger: true,
    cancellable: false,
    act: () => change(vm, 'POST', '/stop', { body: { force: true } }),
  });
}

export function remove(vm) {
  const snapshots = vm.snapshots.length ? ` and ${plural(vm.snapshots.length, 'snapshot')}` : '';
  ask({
    title: `Remove ${vm.name}?`,
    text: `This ${isOn(vm) ? 'cuts its power, and ' : ''}deletes its disks${snapshots} for good. Its clones and its image stay.`,
    verb: 'Remove',
    danger: true,
    cancellable: false,
    async act() {
      await change(vm, 'DELETE', `?force=${Boolean(vm.error)}`);
      if (location.hash === vmLink(vm.name)) location.hash = '#/vms';
      showSuccess(`Removed ${vm.name}.`);
    },
  });
}

const nameField = (label, name) => field(label, name, {
  placeholder: 'Generated if empty', maxlength: 63, pattern: ' *([a-zA-Z0-9][\\w.\\-]*)? *',
  title: 'Letters, digits, dots, dashes and underscores, the first a letter or digit',
});

const hardwareFields = (cpus, memory, placeholder = '') => [
  field('CPUs', 'cpus', { type: 'number', min: 2, max: 128, step: 2, value: cpus, placeholder, width: 'third' }),
  field('Memory', 'memory', { value: memory, placeholder, width: 'third' }),
  field('Grow disk to', 'storage', { placeholder: 'e.g. 200G', width: 'third' }),
];

/** The server refuses this too, but its remedy is no button of the console. */
function refuseUsedName({ name }) {
  if (store.vms.has(name)) {
    throw new Failure({ kind: 'conflict', field: 'name', message: `there is already a VM named ${name}; pick another name` });
  }
}

export function create(image) {
  const [cpus, memory, storage] = hardwareFields('', '', 'The default'); // a value would win over the image's
  ask({
    title: 'New VM',
    fields: [
      nameField('Name', 'name'),
      sourceFields(image, storage),
      [cpus, memory, storage],
      field('Guest user', 'ssh_user', { placeholder: 'The default', width: 'half' }),
      field('Password', 'ssh_password', { type: 'password', autocomplete: 'new-password', placeholder: 'The default', width: 'half' }),
      field('Allow suspending (untested on macOS)', 'suspendable', { type: 'checkbox' }),
      field('Start it now', 'start', { type: 'checkbox', checked: true }),
    ],
    verb: 'Create',
    async act(values, watch) {
      refuseUsedName(values);
      openNewVM(await runTask('POST', 'vms', { body: createRequest(values), ...watch }));
    },
  });
}

/** Shows a new VM without waiting for its event. */
function openNewVM(vm) {
  if (!store.vms.has(vm.name)) store.vms.set(vm.name, vm);
  location.hash = vmLink(vm.name);
}

export function clone(vm) {
  const sources = [['', 'Its disks as they are now'], ...vm.snapshots.toReversed().map((each) => [each, `Snapshot ${each}`])];
  ask({
    title: `Clone ${vm.name}`,
    text: 'The clone shares unchanged data with its source, and gets an identity of its own.',
    fields: [
      nameField('Name', 'name'),
      vm.snapshots.length > 0 && field('From', 'tag', { tag: 'select', options: sources }),
      field('Start it now', 'start', { type: 'checkbox' }),
    ],
    verb: 'Clone',
    async act(values, { signal }) {
      refuseUsedName(values);
      openNewVM(await change(vm, 'POST', '/clone', { body: values, signal }));
    },
  });
}

/** These settings change only while a VM is stopped, so none is ever pending. The form sends no others. */
export function resize(vm) {
  ask({
    title: `Resize ${vm.name}`,
    fields: hardwareFields(vm.cpus, vm.memory % 1024 ? `${vm.memory}M` : `${vm.memory / 1024}G`),
    verb: 'Save',
    act: (values, { signal }) => change(vm, 'PATCH', '', { body: values, signal }),
  });
}

export function commit(vm) {
  ask({
    title: `Save ${vm.name} as an image`,
    text: isOn(vm) ? 'It is running. A stopped VM gives a cleaner image.' : 'The image holds its system disk.',
    fields: [field('Image name', 'ref', { required: true, placeholder: 'e.g. xcode:26' })],
    verb: 'Save',
    async act(values, { signal }) {
      await refuseStoredName(values.ref, signal);
      const image = await change(vm, 'POST', '/commit', { body: values, signal, headers: { 'If-None-Match': '*' } });
      showSuccess(`Saved the image ${image.name}.`);
    },
  });
}

/** Refuses a taken name before the work begins. The request's precondition covers one that is taken later. */
export async function refuseStoredName(ref, signal) {
  const stored = await call('GET', `images/${encodeURIComponent(ref)}`, { signal }).catch((error) => {
    if (error.kind !== 'not_found') throw error;
  });
  if (stored) {
    throw new Failure({ kind: 'conflict', field: 'ref', message: `there is already an image "${stored.name}"; remove it first, or pick another name` });
  }
}

export function snapshot(vm) {
  ask({
    title: `Snapshot ${vm.name}`,
    text: isOn(vm) ? 'It keeps running. The snapshot holds its disks, not its RAM.' : 'The snapshot holds its disks as they are now.',
    fields: [nameField('Tag', 'tag')],
    verb: 'Take snapshot',
    async act(values, { signal }) {
      const { tag } = await change(vm, 'POST', '/snapshots', { body: values, signal });
      showSuccess(`Took the snapshot ${tag}.`);
    },
  });
}

/**
 * Looks up, as a dialog opens, when a snapshot was taken. That tells it from a later one with its tag.
 * @param {{name: string}} vm
 * @param {string} tag
 * @returns {Promise<string>} a failure is left for whoever awaits it
 */
function takenAt(vm, tag) {
  const created = call('GET', vmPath(vm.name, '/snapshots')).then((all) => {
    const found = all.find((each) => each.tag === tag);
    if (!found) throw new Failure({ kind: 'not_found', message: `the snapshot ${tag} has been deleted` });
    return found.created;
  });
  created.catch(() => {});
  return created;
}

/**
 * Offers to open a VM's VNC port again after a restart. The server keeps no password to do that with.
 * @param {{vnc: number, vnc_listen: string}} vm
 * @returns {HTMLLabelElement[]}
 */
function vncFields(vm) {
  const password = field('VNC password', 'vnc_password', {
    type: 'password', autocomplete: 'new-password', disabled: true,
    hint: 'The earlier one is not kept. Left empty, there is none, unless the server has a default.',
  });
  password.hidden = true;
  const onchange = ({ target }) => {
    password.hidden = !target.checked;
    password.control.disabled = !target.checked;
  };
  return [field(`Open VNC on ${vm.vnc_listen}:${5900 + vm.vnc} again`, 'reopen', { type: 'checkbox', onchange }), password];
}

export function restore(vm, tag) {
  const power = { running: ' Its power is cut, and it starts again.', suspended: ' Its saved RAM is discarded.' };
  const effect = power[isOn(vm) ? 'running' : vm.state] ?? '';
  const created = takenAt(vm, tag);
  const hasVNC = vm.vnc >= 0;
  ask({
    title: `Restore ${vm.name} to ${tag}?`,
    text: `Every change to its disks that no snapshot holds is lost.${effect}${hasVNC ? ' Its VNC port closes, unless you open it again.' : ''}`,
    fields: hasVNC ? vncFields(vm) : [],
    verb: 'Restore',
    danger: true,
    async act({ reopen, vnc_password }, { signal }) {
      const vnc = reopen && { vnc: vm.vnc, vnc_listen: vm.vnc_listen, vnc_password };
      await change(vm, 'POST', '/restore', { body: { tag, created: await created, force: effect !== '', ...vnc }, signal });
      showSuccess(`Restored ${vm.name} to ${tag}.`);
    },
  });
}

export function deleteSnapshot(vm, tag) {
  const created = takenAt(vm, tag);
  ask({
    title: `Delete the snapshot ${tag}?`,
    text: `${vm.name} stays as it is, but can no longer go back to this snapshot.`,
    verb: 'Delete',
    danger: true,
    act: async (_, { signal }) => change(vm, 'DELETE', `/snapshots/${encodeURIComponent(tag)}?created=${encodeURIComponent(await created)}`, { signal }),
  });
}
