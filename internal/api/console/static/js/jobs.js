// The page of jobs, with the host's limits and its queue.

import { h, keyed, notice } from './dom.js';
import { bytes, capital, date, plural, sentence } from './format.js';
import { store } from './store.js';
import { vmLink } from './verbs.js';

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} kind
 * @property {string} state
 * @property {string} created
 * @property {string} [title]
 * @property {string} [source]
 * @property {string} [vm]
 * @property {string} [vmid]
 * @property {number} [position]
 * @property {string} [waiting_for]
 * @property {string} [admitted]
 * @property {string} [ended]
 * @property {number} [exit_code]
 * @property {string} [failure]
 *
 * @typedef {{vms: number, memory_mib: number}} Amount
 * @typedef {{limits: Amount, used: Amount, waiting: {name: string, vmid: string, since: string, waiting_for: string}[]}} Occupancy
 */

const kinds = { command: 'Command', github: 'GitHub', gitlab: 'GitLab' };
const tints = { waiting: 'paused', starting: 'busy', running: 'running', succeeded: 'stopped', failed: 'broken', cancelled: 'stopped', killed: 'killed' };
const liveStates = ['running', 'starting', 'waiting'];
const clockInterval = 1000;

/** @param {Job} job */
const isLive = (job) => liveStates.includes(job.state);

/**
 * @param {number} milliseconds
 * @returns {string} such as "3 min 20 s"
 */
function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/**
 * A cell with the time between two moments. While the job lives, one with no end counts on.
 * @param {Job} job
 * @param {string | undefined} from
 * @param {string | undefined} to
 * @param {string} [className]
 */
function spanCell(job, from, to, className = '') {
  if (from && to) return h(`td.${className}`, duration(Date.parse(to) - Date.parse(from)));
  if (from && isLive(job)) return h(`td.${className}`, { 'data-since': from });
  return h(`td.muted.${className}`, '–');
}

/** @param {Job} job */
function remark(job) {
  if (job.waiting_for) return `${job.position ? `Number ${job.position} in the queue. ` : ''}${sentence(job.waiting_for)}`;
  if (job.state === 'killed') return 'Its process or the host ended, and left no outcome.';
  if (job.failure === 'timeout') return job.admitted ? 'It ran out of time.' : 'It got no place in time.';
  return job.failure && 'cocoon-macos could not finish it. Its caller was told why.';
}

/** @param {Job} job */
const hasVM = (job) => job.vmid !== undefined && store.vms.get(job.vm)?.vmid === job.vmid;

/** @param {Job} job */
const row = (job) => h('tr', { 'data-job': job.id },
  h('th', { scope: 'row' }, job.title || job.id.slice(0, 8),
    h('small', [kinds[job.kind] ?? job.kind, job.source].filter(Boolean).join(' · ')),
    remark(job) && h('small', remark(job))),
  h('td', h('span.pill', { 'data-state': tints[job.state] }, capital(job.state))),
  h('td.mono', String(job.exit_code ?? '–')),
  h('td.secondary', hasVM(job) ? h('a', { href: vmLink(job.vm) }, job.vm) : h('span.muted', job.vm ?? '–')),
  h('td.muted.secondary', date(job.created)),
  spanCell(job, job.created, job.admitted ?? job.ended, 'secondary'),
  spanCell(job, job.admitted, job.ended, 'secondary'));

/** @param {Job[]} jobs */
const table = (jobs) => h('table.panel.jobs',
  h('thead', h('tr', ['Job', 'State', 'Exit code'].map((name) => h('th', name)), ['VM', 'Created', 'Waited', 'Took'].map((name) => h('th.secondary', name)))),
  h('tbody', jobs.map(row)));

/**
 * Puts those that run first, then the queue in its order, then the latest that have ended.
 * @param {Job[]} jobs
 */
function inOrder(jobs) {
  const byAge = (a, b) => Date.parse(a.created) - Date.parse(b.created);
  const byTurn = (a, b) => liveStates.indexOf(a.state) - liveStates.indexOf(b.state) || (a.position ?? 0) - (b.position ?? 0) || byAge(a, b);
  return [...jobs.filter(isLive).sort(byTurn), ...jobs.filter((job) => !isLive(job)).sort(byAge).reverse()];
}

/** @param {Job[]} jobs */
function census(jobs) {
  const count = (state) => jobs.filter((job) => job.state === state).length;
  return `${count('running') + count('starting')} running, ${count('waiting')} waiting, ${jobs.filter((job) => !isLive(job)).length} ended`;
}

/**
 * @param {Occupancy | undefined} occupancy
 * @param {Job[]} jobs
 */
function limitsPanel(occupancy, jobs) {
  if (!occupancy) return h('p.muted', 'This host has no limits, so no job waits. To set them, run ', h('code', 'cocoon-macos limit'), ' on it.');
  const { limits, used, waiting } = occupancy;
  const memory = (mib) => bytes(mib * 2 ** 20);
  const gauge = (label, amount, limit, format) => h('div',
    h('dt', label),
    h('dd', limit ? `${format(amount)} of ${format(limit)}` : `${format(amount)}, with no limit`,
      limit > 0 && h('progress', { max: limit, value: amount, 'aria-label': label })));
  const others = waiting.filter(({ vmid }) => !jobs.some((job) => job.vmid === vmid));
  return h('dl.panel.limits',
    gauge('VMs', used.vms, limits.vms, String),
    gauge('Memory', used.memory_mib, limits.memory_mib, memory),
    h('div', h('dt', 'Queue'), h('dd', waiting.length ? `${waiting.length} waiting` : 'Empty',
      others.length > 0 && h('small.clip', `${plural(others.length, 'VM')} with no job: ${others.map(({ name }) => name).join(', ')}`))));
}

export function jobsPage() {
  const summary = h('p.muted');
  const limits = h('div');
  const body = h('div');
  const showLimits = keyed(limits);
  const showBody = keyed(body);
  const none = () => notice('lines', 'No jobs yet', 'A job is one command in a throw-away VM, from the command line, the API or a CI runner.');

  function showClocks() {
    for (const cell of body.querySelectorAll('[data-since]')) cell.textContent = duration(Date.now() - Date.parse(cell.dataset.since));
  }

  function update() {
    const jobs = inOrder([...store.jobs.values()]);
    summary.textContent = jobs.length ? census(jobs) : 'None on this host';
    showLimits(JSON.stringify([store.limits, jobs.map((job) => job.vmid)]), () => limitsPanel(store.limits, jobs));
    showBody(JSON.stringify([jobs, jobs.map(hasVM)]), () => (jobs.length ? table(jobs) : none()));
    showClocks();
  }

  const clock = setInterval(showClocks, clockInterval);
  const heading = h('div.heading', h('div.grow', h('h1', 'Jobs'), summary));
  return { title: 'Jobs', element: h('div.listing', heading, limits, body), update, close: () => clearInterval(clock) };
}
