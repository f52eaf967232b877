// Short messages in the corner. An error stays until it is dismissed.

import { h, icon, iconButton } from './dom.js';
import { sentence } from './format.js';

const shownFor = 4000;
const mostShown = 4;

function show(symbol, text, role) {
  const all = document.getElementById('toasts');
  const element = h('div.toast', { role }, icon(symbol), h('p.grow', text), iconButton('Dismiss', 'close', () => element.remove()));
  all.append(element);
  if (all.children.length > mostShown) all.firstChild.remove();
  return element;
}

export function tell(text) {
  const element = show('check', text);
  setTimeout(() => element.remove(), shownFor);
}

export function complain(error) {
  show('alert', sentence(error.message), 'alert');
}
