// Talking to the daemon, and hearing from it.

import { keepSession, sessionKey } from "./session.js";

const RETRY_MS = 1500;

// The topics of the daemon's feed, each with the id of what changed; "ready"; "lost", with the error;
// and "draft", with the name of the draft.
const news = new EventTarget();
export const announce = (topic, detail) => news.dispatchEvent(new CustomEvent(topic, { detail }));

export function on(topics, listener, signal) {
  for (const topic of topics.split(" "))
    news.addEventListener(topic, ({ detail }) => listener(detail), { signal });
}

async function post(path, body, { key = sessionKey(), signal } = {}) {
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(`/console/${path}`, { method: "POST", headers, body, signal }).catch(() => {
    throw new Error("the daemon does not answer; start it with `anet up`");
  });
  if (response.ok) return response;
  const answer = await response
    .json()
    .catch(() => ({ error: `the daemon answered ${response.status}; see \`anet logs\`` }));
  throw Object.assign(new Error(answer.error), { status: response.status });
}

/** Give a `signal` to what waits for the hub: six such requests would hold up every other. */
export const call = async (name, values = {}, signal = undefined) =>
  (await post(`api/${name}`, JSON.stringify(values), { signal })).json();

export const attachment = async (values) => (await post("api/attachment", JSON.stringify(values))).blob();

export async function send(name, values, files) {
  const form = new FormData();
  form.append(
    "form",
    new Blob([JSON.stringify({ arguments: values, names: files.map((file) => file.name) })]),
  );
  for (const file of files) {
    // Otherwise this would fail in fetch, which looks just like a daemon that is away.
    const start = file.slice(0, 1).arrayBuffer();
    await start.catch(() => {
      throw new Error(`cannot read ${file.name}: it is a folder, or has changed since you attached it`);
    });
    form.append("file", file, "file");
  }
  return (await post(`api/${name}`, form)).json();
}

/** Returns whether the session is another identity's than the one before. */
export const signIn = async (secret) =>
  keepSession(await (await post("session", null, { key: secret })).json());

let socket, retry;

/** Follow the daemon's changes until the session ends. After each "ready", views read their state afresh. */
export function follow() {
  clearTimeout(retry);
  if (socket) socket.onclose = null;
  socket?.close();
  socket = new WebSocket(`ws://${location.host}/console/changes`);
  socket.onopen = ({ target }) => target.send(sessionKey());
  socket.onmessage = ({ data }) => {
    const { topic, id } = JSON.parse(data);
    announce(topic, id);
  };
  socket.onclose = async ({ target }) => {
    const error = await call("me").then(
      () => null,
      (error) => error,
    );
    if (target !== socket) return;
    if (error) announce("lost", error);
    if (error?.status !== 401) retry = setTimeout(follow, RETRY_MS);
  };
}

/** `load`, never twice at once: calls made meanwhile become one more run, after `pause` ms. */
export function coalesced(load, pause = 0) {
  let running = false,
    again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await load();
        if (pause) await new Promise((resume) => setTimeout(resume, pause));
      }
    } finally {
      running = false;
    }
  };
}
