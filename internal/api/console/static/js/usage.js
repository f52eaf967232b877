// What running VMs use of the host: CPU, memory, disk and network.

import { answerTimeout, call } from './api.js';
import { bytes } from './format.js';

/**
 * A counter is null if the server could not read it.
 * @typedef {object} Stats
 * @property {string} vmid
 * @property {number} cpu_percent 100 is one of the host's CPUs
 * @property {number} memory_bytes
 * @property {number | null} disk_read_bytes
 * @property {number | null} disk_written_bytes
 * @property {number | null} net_received_bytes
 * @property {number | null} net_sent_bytes
 */

const refreshDelay = 2000;

/**
 * Asks for stats again and again, while they are wanted and the tab is in view.
 * @param {string} path of a route that gives one VM's stats, or a list of them
 * @param {() => boolean} wanted
 * @param {() => void} changed is called after each answer
 * @returns {{of: (vm: {vmid: string, pid: number}) => Stats | undefined, close: () => void}}
 */
export function usage(path, wanted, changed) {
  /** @type {Map<string, Stats>} */
  let byID = new Map();
  const closing = new AbortController();
  let timer = setTimeout(refresh);

  async function refresh() {
    let all = [];
    if (wanted() && !document.hidden) {
      const signal = AbortSignal.any([closing.signal, AbortSignal.timeout(answerTimeout)]);
      // Old figures would mislead, so a failure shows none. The banner says if the server is away.
      all = [await call('GET', path, { signal }).catch(() => [])].flat();
    }
    if (closing.signal.aborted) return;
    const wasEmpty = byID.size === 0;
    byID = new Map(all.map((stats) => [stats.vmid, stats]));
    if (!wasEmpty || byID.size > 0) changed();
    timer = setTimeout(refresh, refreshDelay);
  }

  return {
    of: (vm) => (vm.pid === 0 ? undefined : byID.get(vm.vmid)),
    close() {
      closing.abort();
      clearTimeout(timer);
    },
  };
}

/** @param {Stats} stats */
const cpu = (stats) => `${Math.round(stats.cpu_percent)}%`;

/**
 * @param {Stats} [stats]
 * @returns {string} a line for a VM's card, or nothing
 */
export const usageLine = (stats) => (stats ? `Using ${cpu(stats)} CPU · ${bytes(stats.memory_bytes)}` : '');

/**
 * The rows are there before their figures, so that nothing on the page moves when those come.
 * @param {Stats} [stats]
 * @returns {[string, string][]} the rows of a running VM's page
 */
export function usageRows(stats) {
  const amount = (count) => (typeof count === 'number' ? bytes(count) : '–');
  return [
    ['CPU', stats ? `${cpu(stats)} of a host CPU` : '–'],
    ['Memory', amount(stats?.memory_bytes)],
    ['Disk read', amount(stats?.disk_read_bytes)],
    ['Disk written', amount(stats?.disk_written_bytes)],
    ['Received', amount(stats?.net_received_bytes)],
    ['Sent', amount(stats?.net_sent_bytes)],
  ];
}
