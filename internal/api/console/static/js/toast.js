// Short messages in the corner. Warnings and errors stay until they are dismissed.

import { h, icon, iconButton } from './dom.js';
import { sentence } from './format.js';

const toasts = document.getElementById('toasts');
const shortestStay = 4000;
const stayPerCharacter = 80;

/**
 * Adds a toast. It replaces an earlier one with the same text, so a repeated request does not pile them up.
 * @param {'success' | 'info' | 'warning' | 'error'} kind
 * @param {string} symbol the name of an icon
 * @param {string} text
 */
function show(kind, symbol, text) {
  const isProblem = kind === 'warning' || kind === 'error';
  const dismiss = () => toast.remove();
  const toast = h(`div.toast.${kind}`, { role: isProblem && 'alert' },
    icon(symbol), h('p.grow', text), iconButton('Dismiss', 'close', dismiss));
  [...toasts.children].find((earlier) => earlier.textContent === text)?.remove();
  toasts.append(toast);
  toasts.scrollTop = toasts.scrollHeight;
  if (!isProblem) setTimeout(dismiss, Math.max(shortestStay, stayPerCharacter * text.length));
}

/** @param {string} text a whole sentence */
export const showSuccess = (text) => show('success', 'check', text);

/** @param {string} message as the server sent it */
export const showNotice = (message) => show('info', 'lines', sentence(message));

/** @param {string[]} [messages] as the server sent them */
export function showWarnings(messages = []) {
  for (const message of messages) show('warning', 'alert', sentence(message));
}

/** @param {Error & {kind?: string}} error a cancellation is none to show */
export function showError(error) {
  if (error.kind !== 'cancelled') show('error', 'alert', sentence(error.message));
}
