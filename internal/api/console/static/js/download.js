// The download of an image that guests may use already.

import { h } from './dom.js';
import { meter } from './meter.js';

/**
 * @typedef {object} Download
 * @property {'downloading' | 'waiting' | 'interrupted' | 'failed'} state
 * @property {number} done
 * @property {number} total
 * @property {string} [problem]
 */

const labels = { downloading: 'Downloading', waiting: 'Download stalled', interrupted: 'Download interrupted', failed: 'Download failed' };

/** @returns {{element: HTMLElement, update: (download?: Download) => void}} a meter that is hidden while there is no download */
export function downloadMeter() {
  const { element, report } = meter();
  element.hidden = true;
  return {
    element,
    update(download) {
      element.hidden = !download;
      if (download) report({ label: labels[download.state], done: download.done, total: download.total }, download.problem);
    },
  };
}

/** @returns {(images: {name: string, download?: Download}[]) => HTMLElement[]} gives a row for each image that is downloading */
export function downloadRows() {
  let rows = new Map();
  const newRow = (name) => {
    const progress = downloadMeter();
    return { element: h('li.panel', h('h2.name', name), progress.element), update: progress.update };
  };
  return (images) => {
    const downloading = images.filter((image) => image.download);
    rows = new Map(downloading.map(({ name }) => [name, rows.get(name) ?? newRow(name)]));
    for (const { name, download } of downloading) rows.get(name).update(download);
    return [...rows.values()].map((row) => row.element);
  };
}
