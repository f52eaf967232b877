// What the screen's keyboard needs beyond noVNC: a way in and out, and a Command key.

import KeyTable from '../novnc/core/input/keysym.js';
import { isMac } from '../novnc/core/util/browser.js';

const modifiers = ['Shift', 'Control', 'Alt', 'Meta'];

// On a Mac, noVNC sends Command as Alt, which suits PC guests. Ours have the same keys as the Mac.
const macKeys = { MetaLeft: KeyTable.XK_Super_L, MetaRight: KeyTable.XK_Super_R, AltLeft: KeyTable.XK_Alt_L, AltRight: KeyTable.XK_Alt_R };

export function keyboard(glass, { send, grab, showCommand }) {
  const down = new Set(); // of macKeys
  let command = false;

  function holdCommand(held) {
    if (held !== command) send(KeyTable.XK_Super_L, 'MetaLeft', held);
    showCommand((command = held));
  }
  const releaseSoon = () => command && setTimeout(() => holdCommand(false)); // once noVNC has sent the event

  function consume(event) {
    event.preventDefault();
    event.stopPropagation();
  }

  function onkey(event) {
    const pressed = event.type === 'keydown';
    if (event.target === glass) {
      if (pressed && event.key === 'Enter') {
        consume(event);
        grab();
      }
    } else if (pressed && event.ctrlKey && event.altKey && event.code === 'KeyG') {
      consume(event);
      glass.focus();
    } else if (isMac() && event.code in macKeys) {
      consume(event);
      down[pressed ? 'add' : 'delete'](event.code);
      send(macKeys[event.code], event.code, pressed);
    } else if (!pressed && !modifiers.includes(event.key)) {
      releaseSoon();
    }
  }

  // noVNC lets go of its keys only when the whole window loses the focus.
  function onleave() {
    for (const code of down) send(macKeys[code], code, false);
    down.clear();
    window.dispatchEvent(new Event('blur'));
  }

  glass.addEventListener('keydown', onkey, true);
  glass.addEventListener('keyup', onkey, true);
  glass.addEventListener('mouseup', releaseSoon, true);
  glass.addEventListener('focusout', onleave);
  showCommand(false);
  return { toggleCommand: () => holdCommand(!command), releaseCommand: () => holdCommand(false) };
}
