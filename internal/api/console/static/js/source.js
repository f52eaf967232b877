// What a new VM is made from: a stored image, one to pull, or an empty disk with Apple's installer.

import { field } from './dialog.js';
import { h } from './dom.js';
import { byName, store } from './store.js';

const recoverySuffix = '+recovery';
const installDiskSize = '100G';

/** The releases that the server can fetch, each by the name of its recovery image. */
const releases = [['26', 'Tahoe'], ['15', 'Sequoia'], ['14', 'Sonoma'], ['13', 'Ventura']]
  .map(([version, name]) => [`macos:${version}${recoverySuffix}`, `Install macOS ${version} ${name} from Apple`]);

/**
 * @param {string} name an image's name
 * @returns {boolean} whether it is Apple's install media, and so no system disk
 */
const isRecovery = (name) => releases.some(([value]) => value === name);

/**
 * The choice of a source, and fields for an image to pull that show only when they are needed.
 * @param {string | undefined} chosen the name of the image to begin with
 * @param {HTMLLabelElement} storage the field of the disk's size, which an install needs
 * @returns {HTMLLabelElement[]}
 */
export function sourceFields(chosen, storage) {
  const stored = byName(store.images).filter(({ name }) => !isRecovery(name)).map(({ name }) => [name, name]);
  const options = [...stored, ['', 'Pull an image…'], ...releases];
  const choice = field('Image', 'image', { tag: 'select', options, onchange: update });
  const other = field('Image to pull', 'image', { required: true, placeholder: 'A registry reference or a URL' });
  const lazy = field('Start before the download has ended (untested on macOS)', 'lazy', { type: 'checkbox' });
  const hint = h('small', 'It boots Apple’s recovery with an empty disk, and you install by hand on its screen. Untested on macOS.');
  choice.append(hint);

  function update() {
    const pulling = choice.control.value === '';
    other.hidden = !pulling;
    other.control.disabled = !pulling;
    lazy.hidden = !pulling;
    lazy.control.disabled = !pulling;

    const installing = isRecovery(choice.control.value);
    hint.hidden = !installing;
    storage.control.required = installing;
    storage.control.defaultValue = installing ? installDiskSize : ''; // a size that was typed stays
    storage.querySelector('span').textContent = installing ? 'Disk size' : 'Grow disk to';
  }

  choice.control.value = chosen ?? options[0][0];
  update();
  return [choice, other, lazy];
}

/**
 * Turns a chosen recovery image into the request's installer.
 * @param {Record<string, string | number | boolean>} values the form's
 * @returns {Record<string, string | number | boolean>} the body of the request
 */
export function createRequest(values) {
  const { image, ...settings } = values;
  if (!isRecovery(image)) return values;
  return { ...settings, installer: image.slice(0, -recoverySuffix.length) };
}
