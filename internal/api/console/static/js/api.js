// Calls the server. The token is kept in localStorage and never in a cookie: a cookie would
// also go to every other port of this host, those that guests publish among them.

import { showWarnings } from './toast.js';

const tokenKey = 'cocoon-macos.token';

/** How many milliseconds the server gets for an answer that needs no work. */
export const answerTimeout = 8000;

export const session = {
  get token() { return localStorage.getItem(tokenKey); },
  begin(token) { localStorage.setItem(tokenKey, token); },
  end() {
    localStorage.removeItem(tokenKey);
    window.dispatchEvent(new Event('signedout'));
  },
};

// The tabs of a browser share the token, so each follows the others' signing in and out.
addEventListener('storage', ({ key }) => {
  if (key === tokenKey || key === null) window.dispatchEvent(new Event(session.token ? 'signedin' : 'signedout'));
});

/** An error of the API. Its field, if it has one, is the JSON name of the input that it is about. */
export class Failure extends Error {
  /** @param {{kind: string, message: string, field?: string}} error */
  constructor({ kind, message, field }) {
    super(message);
    this.kind = kind;
    this.field = field;
  }
}

const unreachable = () => new Failure({ kind: 'unreachable', message: 'the server cannot be reached' });

/**
 * @param {Error} error that fetch, or a read of its body, threw
 * @param {AbortSignal} [signal] the request's
 * @returns {Error}
 */
function connectionFailure(error, signal) {
  if (signal?.reason?.name === 'TimeoutError') return new Failure({ kind: 'timeout', message: 'the server does not answer' });
  return signal?.aborted ? error : unreachable();
}

/**
 * Reads the warnings of a response whose body has no place for them.
 * @param {Response} response
 * @returns {string[]}
 */
function headerWarnings(response) {
  // fetch joins repeated headers with commas. A comma inside a warning is percent-encoded.
  const joined = response.headers.get('Cocoon-Warning');
  return joined ? joined.split(',').map((warning) => decodeURIComponent(warning.trim())) : [];
}

function failureOf(status, body, token) {
  showWarnings(body?.warnings);
  if (status === 401 && token && token === session.token) session.end();
  return new Failure(body?.error ?? { kind: 'failed', message: `the server answered with status ${status}` });
}

export const vmPath = (name, rest = '') => `vms/${encodeURIComponent(name)}${rest}`;

/**
 * The precondition that a name still belongs to the VM or the image that the user was shown.
 * @param {string} id
 * @returns {Record<string, string>}
 */
export const ifMatch = (id) => ({ 'If-Match': `"${id}"` });

/** Returns a response that has succeeded, or throws a Failure. With keepalive, a reload does not keep it from being sent. */
export async function request(method, path, { body, signal, headers: more, keepalive, accept = 'application/json', token = session.token } = {}) {
  const headers = { ...more, Accept: accept, Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' };
  const response = await fetch(`v1/${path}`, { method, headers, signal, keepalive, body: body && JSON.stringify(body) })
    .catch((error) => { throw connectionFailure(error, signal); });
  if (!response.ok) throw failureOf(response.status, await response.json().catch(() => null), token);
  // call takes the warnings from the body, which has them in full.
  if (response.headers.get('Content-Type') !== 'application/json') showWarnings(headerWarnings(response));
  return response;
}

/** Sends a request, shows its warnings, and returns its JSON result, or null if it has none. */
export async function call(method, path, options) {
  const response = await request(method, path, options);
  if (response.status === 204) return null;
  const result = await response.json();
  showWarnings(result.warnings ?? headerWarnings(response));
  return result;
}

/** Yields the lines of a response as they come, in batches. */
export async function* lines(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  while (true) {
    const { value, done } = await reader.read().catch((error) => { throw connectionFailure(error, signal); });
    if (done) return;
    const batch = (rest + value).split('\n');
    rest = batch.pop();
    yield batch;
  }
}

/** Sends a file. Unlike fetch, XMLHttpRequest tells how much has gone. */
export function upload(path, file, { signal, report, headers }) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const { token } = session;
    xhr.open('POST', `v1/${path}`);
    xhr.setRequestHeader('Authorization', `Bearer ${token}`);
    for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
    xhr.responseType = 'json';
    xhr.upload.onprogress = ({ loaded, total }) => report({ label: 'uploading', done: loaded, total });
    xhr.onload = () => {
      if (xhr.status >= 300) {
        reject(failureOf(xhr.status, xhr.response, token));
        return;
      }
      showWarnings(xhr.response?.warnings);
      resolve(xhr.response);
    };
    xhr.onerror = () => reject(unreachable());
    xhr.onabort = xhr.onerror;
    signal.addEventListener('abort', () => xhr.abort());
    xhr.send(file);
  });
}

/** Returns a WebSocket's address, and the subprotocols that carry the token. */
export function socket(path) {
  const url = new URL(`v1/${path}`, document.baseURI);
  url.protocol = url.protocol.replace('http', 'ws');
  const hex = [...new TextEncoder().encode(session.token)].map((byte) => byte.toString(16).padStart(2, '0')).join('');
  return { url: url.href, protocols: ['binary', `bearer.${hex}`] };
}
