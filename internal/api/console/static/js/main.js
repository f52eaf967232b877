// Chooses the page, and keeps the frame around it.

import { call, session } from './api.js';
import { button, fill, h, iconButton, notice } from './dom.js';
import { sentence } from './format.js';
import { imagesPage } from './images.js';
import { jobsPage } from './jobs.js';
import { withMenu } from './menu.js';
import { ignoreRepeats } from './repeats.js';
import { followLink, signInPage, signOut } from './signin.js';
import { changed, follow, onChange, store, unfollow } from './store.js';
import { awaitsTasks, followTasks, unfollowTasks } from './tasks.js';
import { dropTransfers, isUploading } from './transfers.js';
import { vmPage } from './vm.js';
import { vmsPage } from './vms.js';

const themeKey = 'cocoon-macos.theme';
const main = document.getElementById('page');
const nav = document.querySelector('nav');
const banner = document.getElementById('offline');
const toasts = document.getElementById('toasts');
const host = h('span.host.clip');
const leave = iconButton('Sign out', 'leave', signOut);

let shown = {}; // a page is {title, element, update, close}, and here has the key that it was made for
let signInProblem = '';

const loadingPage = () => ({
  title: 'Loading',
  element: h('div.listing', { role: 'status' },
    h('div.heading', h('div.grow', h('h1', 'Loading…'), h('p.muted', 'Reading this host’s VMs and images'))),
    h('div.cards', [1, 2, 3].map(() => h('div.skeleton.panel')))),
});

const problemPage = () => ({
  title: 'No connection',
  element: notice('alert', 'Cannot load this host', `${sentence(store.problem)} The console keeps trying.`, button('Try now', 'restore', followServer)),
});

/** Returns a key for what should be shown now, and a function that makes it. */
function choose() {
  if (!session.token) return [`sign-in ${signInProblem}`, () => signInPage(signInProblem, beginSession)];
  if (!store.loaded) return store.problem ? [`problem ${store.problem}`, problemPage] : ['loading', loadingPage];
  const [, section, name] = location.hash.split('/');
  if (section === 'images') return ['images', imagesPage];
  if (section === 'jobs') return ['jobs', jobsPage];
  return name ? [`vm ${name}`, () => vmPage(name)] : ['vms', vmsPage]; // no VM's name has a character that a URL escapes
}

function render() {
  const [key, make] = choose();
  if (key !== shown.key) {
    shown.close?.();
    shown = { key, ...make() };
    document.title = `${shown.title} · cocoon-macos`;
    fill(main, shown.element);
    (main.querySelector('[data-first]') ?? main).focus({ preventScroll: true });
  }
  shown.update?.();
  for (const element of [nav, leave, host]) element.hidden = !session.token;
  const section = ['#/images', '#/jobs'].find((hash) => location.hash.startsWith(hash)) ?? '#/vms';
  for (const link of nav.children) link.ariaCurrent = link.hash === section ? 'page' : null;
  banner.hidden = !(session.token && store.loaded && store.problem);
  const warning = banner.hidden ? '' : `${sentence(store.problem)} What you see may be out of date. Reconnecting…`;
  if (banner.textContent !== warning) banner.textContent = warning;
}

/** A browser opens only six connections to a host, which tabs in the background must not use up. */
function followServer() {
  if (document.hidden) unfollow();
  else follow();
  if (document.hidden && !awaitsTasks()) unfollowTasks();
  else followTasks();
}

function beginSession() {
  signInProblem = '';
  followServer();
  render();
  call('GET', 'version').then((server) => {
    host.textContent = `Host: ${server.hostname}`;
    host.title = `cocoon-macos ${server.version}`;
  }, () => {}); // the event stream reports a server that is down
}

function endSession() {
  unfollow();
  unfollowTasks();
  dropTransfers();
  Object.assign(store, { loaded: false, streamProblem: null, pollProblem: null });
  fill(toasts);
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  render();
}

async function load() {
  signInProblem = await followLink();
  if (session.token) beginSession();
  else render();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(themeKey, theme);
}

const themes = () => [['system', 'Match the system'], ['light', 'Light'], ['dark', 'Dark']].map(([theme, label]) => (
  { label, keys: theme === document.documentElement.dataset.theme && '✓', run: () => setTheme(theme) }));

setTheme(localStorage.getItem(themeKey) ?? 'system');
fill(document.getElementById('session'), host, withMenu(iconButton('Appearance', 'contrast'), themes), leave);
ignoreRepeats();
onChange(render);
addEventListener('signedin', beginSession);
addEventListener('signedout', endSession);
addEventListener('hashchange', () => (location.hash.startsWith('#code=') ? load() : render()));
addEventListener('beforeunload', (event) => {
  if (isUploading()) event.preventDefault();
});
document.addEventListener('visibilitychange', () => {
  if (!session.token) return;
  followServer();
  changed();
});
// In full screen, only what is inside that element can be seen and clicked.
document.addEventListener('fullscreenchange', () => {
  const screen = document.fullscreenElement;
  if (screen) screen.prepend(banner);
  else main.before(banner);
  (screen ?? document.body).append(toasts);
});
load();
