// A progress bar with its figures.

import { h } from './dom.js';
import { bytes, capital } from './format.js';

export function meter() {
  const bar = h('progress', { 'aria-label': 'Progress' });
  const label = h('span.grow.clip', 'Starting…');
  const figures = h('span');
  let first;
  return {
    element: h('div.meter', bar, h('div.row', label, figures)),
    report(update) {
      const now = performance.now();
      if (first?.label !== update.label) first = { ...update, now };
      const rate = now - first.now > 500 && (1000 * (update.done - first.done)) / (now - first.now);
      label.textContent = capital(update.label);
      figures.textContent = bytes(update.done) + (update.total ? ` of ${bytes(update.total)}` : '') + (rate > 0 ? ` · ${bytes(rate)}/s` : '');
      if (update.total) bar.value = update.done / update.total;
      else bar.removeAttribute('value');
    },
  };
}
