// Calls the server. The token is kept in localStorage and never in a cookie: a cookie would
// also go to every other port of this host, those that guests publish among them.

const tokenKey = 'cocoon-macos.token';

export const session = {
  get token() { return localStorage.getItem(tokenKey); },
  begin(token) { localStorage.setItem(tokenKey, token); },
  end() {
    localStorage.removeItem(tokenKey);
    window.dispatchEvent(new Event('signedout'));
  },
};

export class Failure extends Error {
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

const unreachable = () => new Failure({ kind: 'unreachable', message: 'the server cannot be reached' });

function refusal(status, body, token) {
  if (status === 401 && token && token === session.token) session.end();
  return new Failure(body?.error ?? { kind: 'failed', message: `the server answered with status ${status}` });
}

export const vmPath = (name, rest = '') => `vms/${encodeURIComponent(name)}${rest}`;

/** Returns a response that has succeeded, or throws a Failure. */
export async function request(method, path, { body, signal, accept = 'application/json', token = session.token } = {}) {
  const headers = { Accept: accept, Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' };
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: body && JSON.stringify(body) })
    .catch((error) => { throw signal?.aborted ? error : unreachable(); });
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null), token);
  return response;
}

export async function call(method, path, body, signal) {
  const response = await request(method, path, { body, signal });
  return response.status === 204 ? null : response.json();
}

/** Yields the lines of a response as they come, in batches. */
export async function* lines(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const { value, done } = await reader.read().catch((error) => { throw signal.aborted ? error : unreachable(); });
    if (done) return;
    const batch = (rest + value).split('\n');
    rest = batch.pop();
    yield batch;
  }
}

/** Is call for a verb that reports progress. */
export async function stream(path, body, { signal, report }) {
  const response = await request('POST', path, { body, signal, accept: 'application/x-ndjson' });
  for await (const batch of lines(response, signal)) {
    for (const line of batch.map((text) => JSON.parse(text))) {
      if (line.error) throw new Failure(line.error);
      if (line.result) return line.result;
      if (line.progress) report(line.progress);
    }
  }
  throw unreachable();
}

/** Sends a file. Unlike fetch, XMLHttpRequest tells how much has gone. */
export function upload(path, file, { signal, report }) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const { token } = session;
    xhr.open('POST', `v1/${path}`);
    xhr.setRequestHeader('Authorization', `Bearer ${token}`);
    xhr.responseType = 'json';
    xhr.upload.onprogress = ({ loaded, total }) => report({ label: 'uploading', done: loaded, total });
    xhr.onload = () => (xhr.status < 300 ? resolve(xhr.response) : reject(refusal(xhr.status, xhr.response, token)));
    xhr.onerror = xhr.onabort = () => reject(unreachable());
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
