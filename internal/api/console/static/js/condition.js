// What a VM is doing, in the words that its pill, its card and its screen use.

import { capital, sentence } from './format.js';
import { store } from './store.js';

/** How a stopped VM is labelled if its guest did not end the run, by the reason of its last exit. */
const abruptEnds = {
  killed: { label: 'Killed', text: 'Its power was cut.' },
  crash: { label: 'Crashed', text: 'QEMU ended by itself.' },
  failed: { label: 'Failed', text: 'It could not go on.' },
  unknown: { label: 'Killed', text: 'Its power was cut.' },
};

/**
 * @param {{download?: import('./download.js').Download}} vm one that is paused
 * @returns {{cause: string, outlook: string}}
 */
export function pauseReason(vm) {
  if (vm.download) return { cause: 'A part of its image has not arrived', outlook: 'The guest goes on once it has.' };
  return { cause: 'The host’s disk is full', outlook: 'The guest goes on once there is room.' };
}

/**
 * @param {{state: string, failed_start: ?object, last_exit: ?{reason: string, detail?: string}}} vm
 * @returns {{tint: string, label: string, text?: string}} the text explains a condition that nobody expects
 */
export function condition(vm) {
  if (vm.state === 'paused') {
    const { cause, outlook } = pauseReason(vm);
    return { tint: 'paused', label: 'Paused', text: `${cause}. ${outlook}` };
  }
  const end = vm.state === 'stopped' && !vm.failed_start && abruptEnds[vm.last_exit?.reason];
  if (!end) return { tint: vm.state, label: capital(vm.state) };
  return { tint: 'killed', label: end.label, text: vm.last_exit.detail ? sentence(vm.last_exit.detail) : end.text };
}

const activities = { vmStart: 'starting', vmStop: 'stopping', vmSuspend: 'suspending', vmRestore: 'restoring', vmRemove: 'removing' };

/**
 * @param {string} name a VM's
 * @returns {string | undefined} what is being done to its power or its disks, such as "stopping"
 */
export function activity(name) {
  const task = [...store.tasks.values()].find(({ operation, subject }) => subject === name && operation in activities);
  return store.busy.get(name) ?? activities[task?.operation];
}
