// A progress bar with its figures, and the reason if the transfer has stalled.

import { h } from './dom.js';
import { bytes, capital, sentence } from './format.js';

/** @param {string} [beginning] what it says until the first report */
export function meter(beginning = 'Starting…') {
  const bar = h('progress', { 'aria-label': 'Progress' });
  const label = h('span.grow.name', beginning);
  const figures = h('span');
  const stall = h('p.retry', { role: 'status', hidden: true });
  let first;

  /** @param {import('./tasks.js').Progress} update */
  function showProgress(update) {
    const now = performance.now();
    if (first?.label !== update.label) first = { ...update, now };
    const rate = now - first.now > 500 && (1000 * (update.done - first.done)) / (now - first.now);
    label.textContent = capital(update.label);
    figures.textContent = bytes(update.done) + (update.total ? ` of ${bytes(update.total)}` : '') + (rate > 0 ? ` · ${bytes(rate)}/s` : '');
    if (update.total) bar.value = update.done / update.total;
    else bar.removeAttribute('value');
  }

  return {
    element: h('div.meter', bar, h('div.row', label, figures), stall),
    /**
     * @param {import('./tasks.js').Progress} [update]
     * @param {string} [retry] why it has stalled
     */
    report(update, retry) {
      if (update) showProgress(update);
      const reason = retry ? sentence(retry) : '';
      stall.hidden = !retry;
      if (stall.textContent !== reason) stall.textContent = reason;
    },
  };
}
