// A VM's logs, as they grow, and from one start to the next.

import { lines, request, vmPath } from './api.js';
import { failedStartBanner } from './details.js';
import { modal } from './dialog.js';
import { button, h } from './dom.js';
import { sentence } from './format.js';
import { onChange, store } from './store.js';

const mostLines = 5000;

/** @param {{name: string}} vm */
export function showLogs({ name }) {
  const view = h('pre', { tabindex: 0, 'aria-label': 'Log' });
  const problem = h('p.problem', { role: 'alert' });
  const failedStart = failedStartBanner();
  const { dialog, signal: closed } = modal({ title: `Logs of ${name}`, text: 'QEMU, the serial port and guest resets, from the latest start.', className: 'wide' },
    failedStart.element, view, problem, h('footer', button('Close', null, () => dialog.close())));

  /** @param {AbortSignal} signal */
  async function read(signal) {
    const response = await request('GET', vmPath(name, '/logs?follow'), { signal });
    problem.textContent = '';
    view.textContent = '';
    let shown = [];
    for await (const batch of lines(response, signal)) {
      const atEnd = view.scrollTop + view.clientHeight >= view.scrollHeight - 4;
      shown = shown.concat(batch).slice(-mostLines);
      view.textContent = shown.join('\n');
      if (atEnd) view.scrollTop = view.scrollHeight;
    }
    view.textContent ||= 'Nothing has been logged.';
  }

  let reading;
  let shownRun;
  /** The server's answer ends with the run, so each new start needs a new request. */
  function update() {
    const vm = store.vms.get(name);
    failedStart.update(vm?.failed_start);
    const run = [vm?.vmid, vm?.pid, vm?.last_exit?.at, vm?.failed_start?.at, store.problem, document.hidden].join();
    if (run === shownRun) return;
    shownRun = run;
    reading?.abort();
    if (document.hidden) return;
    reading = new AbortController();
    const signal = AbortSignal.any([closed, reading.signal]);
    read(signal).catch((error) => {
      if (!signal.aborted) problem.textContent = sentence(error.message);
    });
  }
  onChange(update, closed);
  update();
}
