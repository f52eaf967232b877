// Modal forms, and their fields.

import { Failure } from './api.js';
import { button, fill, h } from './dom.js';
import { labelledSentence, sentence } from './format.js';
import { meter } from './meter.js';
import { showError, showWarnings } from './toast.js';

/** A labelled input. Its width is 'half', 'third' or the whole row. */
export function field(label, name, { hint, width = '', tag = 'input', options = [], ...attributes } = {}) {
  const choices = options.map(([value, text]) => h('option', { value }, text));
  const input = h(tag, { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes }, choices);
  if (attributes.type === 'checkbox') return h('label.field.check', input, h('span', label));
  return h(`label.field.${width}`, h('span', label), input, hint && h('small', hint));
}

/** Leaves out what is empty, so that the server's defaults hold. */
function valuesOf(form) {
  const value = (input) => {
    if (input.type === 'checkbox') return input.checked;
    if (input.type === 'file') return input.files[0];
    if (input.type === 'number') return input.value && input.valueAsNumber;
    return ['password', 'textarea'].includes(input.type) ? input.value : input.value.trim();
  };
  const entries = inputsOf(form).map((input) => [input.name, value(input)]);
  return Object.fromEntries(entries.filter(([, given]) => given));
}

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLInputElement[]} those whose values are sent
 */
const inputsOf = (form) => [...form.elements].filter((input) => input.name && !input.disabled);

/**
 * The browser takes spaces for a value, but they are trimmed away.
 * @param {HTMLFormElement} form
 */
function refuseBlanks(form) {
  const blank = inputsOf(form).find((input) => input.required && (input.type === 'textarea' ? input.value : input.value.trim()) === '');
  if (blank) throw new Failure({ kind: 'invalid', field: blank.name, message: `${blank.name} cannot be blank` });
}

/**
 * Shows an error in a form, and marks the input that it is about until that is edited.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} problem where the message goes
 * @param {Error & {field?: string}} error
 */
function showProblem(form, problem, error) {
  const input = inputsOf(form).findLast(({ name }) => name === error.field); // of two with one name, the last is sent
  if (!input) {
    problem.textContent = sentence(error.message);
    return;
  }
  const label = input.labels[0].querySelector('span').textContent;
  problem.textContent = labelledSentence(error.message, error.field, label);
  input.ariaInvalid = 'true';
  input.addEventListener('input', () => input.removeAttribute('aria-invalid'), { once: true });
  input.focus();
}

/** Shows a modal dialog, and returns it with a signal that its closing aborts. */
export function modal({ title, text, className = '', role, onsubmit }, ...content) {
  const closed = new AbortController();
  const form = h('form', { onsubmit }, h('header', h('h2', title), text && h('p.muted', text)), content);
  function onclose() {
    closed.abort();
    dialog.remove();
  }
  const dialog = h(`dialog.${className}`, { role, 'aria-label': title, onclose }, form);
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, signal: closed.signal };
}

/**
 * Asks, then calls act(values, {signal, report}). The dialog stays until that ends, so an error appears beside what caused it.
 * Cancel aborts the signal, and act then fails if it was in time. A verb that cannot be taken back
 * once it is sent is not cancellable: its Cancel becomes Close, and its error a toast.
 */
export function ask({ title, text, fields = [], verb, danger = false, cancellable = true, act }) {
  const problem = h('p.problem', { role: 'alert' });
  const goesOn = h('p.muted', { role: 'status' }, 'This can no longer be cancelled. It goes on if you close the dialog.');
  const progress = meter();
  const submit = h(danger ? 'button.danger' : 'button.primary', { type: 'submit' }, verb);
  const cancel = button('Cancel', null, () => cancelRequest() || dialog.close());
  let pending = null; // the AbortController of the request that is under way

  function showState() {
    const committed = Boolean(pending) && !cancellable;
    const cancelling = Boolean(pending?.signal.aborted);
    goesOn.hidden = !committed;
    progress.element.hidden = true;
    submit.ariaDisabled = Boolean(pending);
    fill(submit, pending && h('span.spinner'), cancelling ? 'Cancelling…' : verb);
    fill(cancel, committed || cancelling ? 'Close' : 'Cancel');
  }

  /** @returns {boolean} whether there was a request to cancel */
  function cancelRequest() {
    if (!pending || !cancellable || pending.signal.aborted) return false;
    pending.abort();
    showState();
    return true;
  }

  function report(update, retry) {
    progress.element.hidden = !update && !retry;
    progress.report(update, retry);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (pending) return;
    pending = new AbortController();
    const { signal } = pending;
    showState();
    const form = event.target;
    problem.textContent = '';
    for (const input of form.elements) input.removeAttribute('aria-invalid');
    try {
      refuseBlanks(form);
      await act(valuesOf(form), { signal, report });
      if (signal.aborted) showWarnings([`it was too late to cancel “${title.replace(/\?$/, '')}”, which is done`]);
      dialog.close();
    } catch (error) {
      if (dialog.open && !signal.aborted) {
        showProblem(form, problem, error);
      } else {
        if (error.name !== 'AbortError') showError(error);
        dialog.close();
      }
    }
    pending = null;
    showState();
  }

  showState();
  // Cancel comes first, so a confirmation opens with the focus on it.
  const { dialog, signal: closed } = modal({ title, text, onsubmit, role: danger && 'alertdialog' },
    h('div.fields', fields), progress.element, goesOn, problem, h('footer', cancel, submit));
  dialog.addEventListener('cancel', (event) => { // Escape; a file input sends this event too
    if (event.target === dialog && cancelRequest()) event.preventDefault();
  });
  closed.addEventListener('abort', cancelRequest);
}
