// Talking to the daemon, and hearing from it.

const RETRY_MS = 1500;

// "ready", "lost" (with the error), "interaction" (with its row), "approval" and "settings".
const news = new EventTarget();
const announce = (topic, detail) => news.dispatchEvent(new CustomEvent(topic, { detail }));

export function on(topics, listener, signal) {
  for (const topic of topics.split(" "))
    news.addEventListener(topic, ({ detail }) => listener(detail), { signal });
}

async function post(path, body, key = sessionStorage.session) {
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(`/console/${path}`, { method: "POST", headers, body }).catch(() => {
    throw new Error("the daemon does not answer; start it with `anet up`");
  });
  if (response.ok) return response;
  const answer = await response
    .json()
    .catch(() => ({ error: `the daemon answered ${response.status}; see \`anet logs\`` }));
  throw Object.assign(new Error(answer.error), { status: response.status });
}

export const call = async (name, values = {}) => (await post(`api/${name}`, JSON.stringify(values))).json();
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

export const hasSession = () => Boolean(sessionStorage.session);

export async function signIn(secret) {
  sessionStorage.session = (await (await post("session", null, secret)).json()).key;
}

let socket, retry;

/** Follow the daemon's changes until the session ends. After each "ready", views read their state afresh. */
export function follow() {
  clearTimeout(retry);
  if (socket) socket.onclose = null;
  socket?.close();
  socket = new WebSocket(`ws://${location.host}/console/changes`);
  socket.onopen = ({ target }) => target.send(sessionStorage.session);
  socket.onmessage = ({ data }) => {
    const { topic, task } = JSON.parse(data);
    announce(topic, task);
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

/** `load`, never twice at once: calls made meanwhile become one more run. */
export function coalesced(load) {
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
      }
    } finally {
      running = false;
    }
  };
}
