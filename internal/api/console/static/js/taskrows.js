// Rows for the long tasks that are under way, whichever tab or script began them.

import { arrange, button, h } from './dom.js';
import { meter } from './meter.js';
import { store } from './store.js';
import { cancelTask } from './tasks.js';
import { showError } from './toast.js';

/**
 * @param {string} id a task's
 * @param {string} title
 */
function taskRow(id, title) {
  const progress = meter();
  const cancel = button('Cancel', null, () => cancelTask(id).catch(showError), 'quiet');
  return { element: h('li.panel', h('div.row', h('h2.grow.name', title), cancel), progress.element), report: progress.report };
}

/**
 * @param {Record<string, (subject: string) => string>} titles by the operations that get a row
 * @returns {{element: HTMLElement, update: (more?: HTMLElement[]) => void}} update adds the given rows to the tasks' own
 */
export function taskRows(titles) {
  const element = h('ul.transfers');
  let rows = new Map();
  function update(more = []) {
    const tasks = [...store.tasks.values()].filter(({ operation }) => operation in titles);
    rows = new Map(tasks.map(({ id, operation, subject }) => [id, rows.get(id) ?? taskRow(id, titles[operation](subject))]));
    for (const task of tasks) rows.get(task.id).report(task.progress, task.retry);
    arrange(element, [...[...rows.values()].map((row) => row.element), ...more]);
  }
  return { element, update };
}
