// Signing in, by the link that `serve` prints or with the token, and signing out.

import { answerTimeout, request, session } from './api.js';
import { field } from './dialog.js';
import { h } from './dom.js';
import { sentence } from './format.js';
import { showWarnings } from './toast.js';

/** Uses the code in the address, if there is one. It returns why that failed, or ''. */
export async function followLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get('code');
  if (code === null) return '';
  history.replaceState(null, '', '#/vms');
  try {
    const response = await request('POST', 'session', { body: { code }, token: '', signal: AbortSignal.timeout(answerTimeout) });
    session.begin((await response.json()).token);
    return '';
  } catch (error) {
    return sentence(error.message);
  }
}

/** Signs out every tab of this browser at once, and has the server end the printed link. */
export async function signOut() {
  const { token } = session;
  session.end();
  try {
    await request('DELETE', 'session', { token, keepalive: true, signal: AbortSignal.timeout(answerTimeout) });
  } catch (error) {
    showWarnings([`you are signed out, but the printed link may still sign in: ${error.message}`]);
  }
}

export function signInPage(reason, done) {
  const problem = h('p.problem', { role: 'alert' }, reason);
  async function onsubmit(event) {
    event.preventDefault();
    const token = event.target.elements.token.value.trim();
    try {
      if (/[^!-~]/.test(token)) throw new Error('a token is one word of ASCII characters');
      await request('GET', 'version', { token, signal: AbortSignal.timeout(answerTimeout) });
      session.begin(token);
      done();
    } catch (error) {
      problem.textContent = error.kind === 'unauthorized' ? 'That is not this server’s token.' : sentence(error.message);
    }
  }
  const element = h('div.notice',
    h('img', { src: 'console/logo.svg', alt: '', width: 48, height: 48 }),
    h('h1', 'Sign in'),
    h('p', 'Paste the token, or open the link that ', h('code', 'cocoon-macos serve'), ' printed. Signing out ends that link.'),
    h('form.panel', { onsubmit },
      h('div.fields', field('Token', 'token', {
        type: 'password', required: true, 'data-first': true, autocomplete: 'current-password',
        hint: 'By default, the file api-token in the state directory holds it.',
      })),
      problem, h('button.primary', 'Sign in')));
  return { title: 'Sign in', element };
}
