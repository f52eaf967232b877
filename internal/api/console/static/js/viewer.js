// A VM's live screen, drawn by noVNC.

import RFB from '../novnc/core/rfb.js';
import { call, ifMatch, socket, vmPath } from './api.js';
import { activity, condition } from './condition.js';
import { ask, field } from './dialog.js';
import { button, h, iconButton, keyed, notice } from './dom.js';
import { capital, sentence } from './format.js';
import { keyboard } from './keyboard.js';
import { withMenu } from './menu.js';
import { showError } from './toast.js';
import { isOn, start } from './verbs.js';

const retryDelay = 2000;

// The chords that a browser or its desktop keeps for itself.
const chords = [
  ['Spotlight', '⌘ Space', 'cmd-space'],
  ['Switch app', '⌘ Tab', 'cmd-tab'],
  ['Close window', '⌘ W', 'cmd-w'],
  ['Quit app', '⌘ Q', 'cmd-q'],
  ['Force Quit', '⌥ ⌘ Esc', 'opt-cmd-esc'],
];

const confirmLeaving = (event) => event.preventDefault();

function paste(vm, done) {
  ask({
    title: 'Paste as typing',
    text: 'The text is typed on a US keyboard, about 16 characters a second. Cancel stops it.',
    fields: [field('Text', 'text', { tag: 'textarea', rows: 5, required: true })],
    verb: 'Type it',
    async act(values, { signal }) {
      addEventListener('beforeunload', confirmLeaving); // a reload stops the typing too
      await call('POST', vmPath(vm.name, '/type'), { body: values, signal, headers: ifMatch(vm.vmid) })
        .finally(() => removeEventListener('beforeunload', confirmLeaving));
      setTimeout(done); // after the dialog has handed the focus back
    },
  });
}

function offNotice(vm) {
  if (vm.error) return notice('alert', 'This VM cannot be used', sentence(vm.error));
  const again = button(vm.state === 'suspended' ? 'Resume' : 'Start', 'play', () => start(vm), 'primary');
  if (vm.failed_start) return notice('alert', 'The last start failed', sentence(vm.failed_start.reason), again);
  const { label, text } = condition(vm);
  if (text) return notice('unplug', label, text, again);
  return notice('screen', vm.state === 'suspended' ? 'Suspended' : 'Not running', 'Its screen appears here once it runs.', again);
}

const waiting = (text) => h('div.notice', { role: 'status' }, h('span.spinner'), h('p', text));

export function viewer(name) {
  let vm, rfb, retry;
  let pid = 0; // of the QEMU that rfb is for
  let status = 'connecting';

  const grab = () => rfb?.focus({ preventScroll: true });
  const display = h('div.display', { tabindex: 0, role: 'application', 'aria-label': `Screen of ${name}. Enter takes the keyboard; Control Alt G gives it back.` });
  const cover = h('div.cover');
  const showCover = keyed(cover);
  const paused = h('p.banner', { role: 'status', hidden: true });
  const hint = h('p.grow.clip');
  const command = button('Command', 'command', () => {
    keys.toggleCommand();
    grab();
  });
  command.title = 'Hold the Command key for the next key or click';
  const keys = keyboard(display, { send: (...key) => rfb?.sendKey(...key), grab, showCommand(held) { command.ariaPressed = held; } });
  const press = (chord) => call('POST', vmPath(name, '/key'), { body: { keys: [chord] }, headers: ifMatch(vm.vmid) }).then(grab, showError);
  const tools = [
    command,
    withMenu(button('Shortcuts', 'keyboard'), () => chords.map(([label, shown, chord]) => ({ label, keys: shown, run: () => press(chord) }))),
    button('Paste', 'paste', () => paste(vm, grab)),
    iconButton('Full screen', 'expand', () => (document.fullscreenElement ? document.exitFullscreen() : element.requestFullscreen().then(grab, showError))),
  ];
  // With Command still held, pasted text would become a run of shortcuts.
  for (const tool of tools.slice(1, -1)) tool.addEventListener('click', keys.releaseCommand);
  const element = h('section.viewer.panel', { 'aria-label': 'Screen' },
    h('div.tools', tools.slice(0, -1), hint, tools.at(-1)), paused, h('div.stage', display, cover));

  function showHint() {
    const typing = document.activeElement?.tagName === 'CANVAS';
    const text = typing ? 'Ctrl+Alt+G releases the keyboard' : `${document.activeElement === display ? 'Press Enter' : 'Click the screen'} to type`;
    hint.textContent = cover.hidden ? text : '';
  }
  display.addEventListener('focusin', showHint);
  display.addEventListener('focusout', showHint);

  function show() {
    const busy = activity(name);
    paused.hidden = vm?.state !== 'paused';
    const why = paused.hidden ? '' : `Paused. ${condition(vm).text}`;
    if (paused.textContent !== why) paused.textContent = why;
    cover.hidden = pid !== 0 && status === 'connected';
    display.inert = !cover.hidden;
    for (const tool of tools.slice(0, -1)) tool.disabled = !cover.hidden;
    showHint();
    if (!vm || cover.hidden) return;
    if (pid !== 0) showCover(status, () => waiting(status === 'lost' ? 'The screen was disconnected. Trying again…' : 'Connecting to the screen…'));
    else showCover(busy ?? vm, () => (busy ? waiting(`${capital(busy)}…`) : offNotice(vm)));
  }

  function connect() {
    const { url, protocols } = socket(vmPath(name, '/screen'));
    const connection = new RFB(display, url, { wsProtocols: protocols });
    rfb = connection;
    Object.assign(rfb, { scaleViewport: true, showDotCursor: true, background: 'none' });
    rfb.addEventListener('connect', () => {
      status = 'connected';
      show();
    });
    rfb.addEventListener('disconnect', () => {
      if (rfb !== connection) return;
      rfb = null;
      status = 'lost';
      retry = setTimeout(connect, retryDelay);
      keys.releaseCommand();
      show();
    });
  }

  function close() {
    const old = rfb;
    clearTimeout(retry);
    keys.releaseCommand();
    rfb = null;
    status = 'connecting';
    old?.disconnect();
  }

  function update(now) {
    vm = now;
    if (pid !== (vm?.pid ?? 0)) {
      close();
      pid = vm?.pid ?? 0;
      if (vm && isOn(vm)) connect();
    }
    show();
  }

  return { element, update, close };
}
