// What this tab remembers across a reload: whose console it is, and what was being written.

let session = JSON.parse(sessionStorage.getItem("session"));

export const hasSession = () => Boolean(session);
export const sessionKey = () => session?.key;

/** Returns whether another identity has taken over the port, so that nothing on the page is its own. */
export function keepSession(opened) {
  const isAnother = Boolean(session) && session.aid !== opened.aid;
  sessionStorage.setItem("session", JSON.stringify(opened));
  if (!isAnother) session = opened;
  return isAnother;
}

/** A command as it must be typed for this identity: a bare `anet up` may create another. */
export const ownCommand = (command) => command.replace(/^anet(?= )/, () => session?.command ?? "anet");

const place = (name) => `${session.aid} ${name}`;

export const kept = (name) => JSON.parse(sessionStorage.getItem(place(name)));

export const keptNames = (prefix) =>
  Object.keys(sessionStorage)
    .filter((key) => key.startsWith(place(prefix)))
    .map((key) => key.slice(place("").length));

/** A false value is forgotten. */
export function keep(name, value) {
  sessionStorage.removeItem(place(name));
  try {
    if (value) sessionStorage.setItem(place(name), JSON.stringify(value));
  } catch {
    // Past the browser's quota of some megabytes. It is still on the page.
  }
}
