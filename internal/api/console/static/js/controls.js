// The state and the buttons that a VM has on its card and on its own page.

import { activity, condition } from './condition.js';
import { button, fill, h, icon, iconButton } from './dom.js';
import { capital } from './format.js';
import { showLogs } from './logs.js';
import { withMenu } from './menu.js';
import { store } from './store.js';
import * as verbs from './verbs.js';

/** How many milliseconds the power button is off after its meaning has changed. A press that soon was meant for the old one. */
const settleTime = 500;

function items(vm) {
  const item = (label, symbol, verb, destructive) => ({ label, symbol, destructive, run: () => verb(vm) });
  const usable = !vm.error;
  return [
    usable && item('Take snapshot…', 'camera', verbs.snapshot),
    usable && vm.snapshots.length > 0 && item('Restore last snapshot…', 'restore', () => verbs.restore(vm, vm.snapshots.at(-1))),
    usable && item('Clone…', 'clone', verbs.clone),
    usable && item('Save as image…', 'layers', verbs.commit),
    usable && vm.state === 'stopped' && item('Resize…', 'sliders', verbs.resize),
    usable && vm.suspendable && verbs.isOn(vm) && item('Suspend', 'pause', verbs.suspend),
    item('Logs', 'lines', showLogs),
    (verbs.isOn(vm) || vm.state === 'suspended') && item('Force off…', 'unplug', verbs.forceOff, true),
    item('Remove…', 'trash', verbs.remove, true),
  ];
}

/** The elements last as long as the VM, so that a change of state does not take the focus away. */
export function controls(name) {
  const current = () => store.vms.get(name);
  const pill = h('span.pill');
  function togglePower() {
    if (power.ariaDisabled === 'true') return;
    const vm = current();
    if (verbs.isOn(vm)) verbs.shutDown(vm);
    else verbs.start(vm);
  }
  const power = button('', null, togglePower);
  const more = withMenu(iconButton(`More for ${name}`, 'more'), () => items(current()));
  let shown, wasOn, settling;
  function update(vm) {
    const busy = activity(name);
    const { tint, label } = condition(vm);
    const on = verbs.isOn(vm);
    if (wasOn === !on) {
      clearTimeout(settling);
      settling = setTimeout(() => {
        settling = undefined;
        if (current()) update(current());
      }, settleTime);
    }
    wasOn = on;
    power.ariaDisabled = Boolean(busy || settling);
    const key = [label, on, vm.error, busy].join();
    if (key === shown) return;
    shown = key;
    pill.dataset.state = busy ? 'busy' : tint;
    pill.textContent = busy ? capital(`${busy}…`) : label;
    fill(power, on ? [icon('power'), 'Shut down'] : [icon('play'), vm.state === 'suspended' ? 'Resume' : 'Start']);
    power.disabled = Boolean(vm.error) && !on;
  }
  return { pill, power, more, update };
}
