// Building the page. Every string becomes a text node; nothing is ever parsed as markup.

// What could hide in a line or reorder it. Line breaks, tabs and the joiners of emoji and scripts stay.
const INVISIBLE = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

export const visible = (text) =>
  String(text)
    .replaceAll("\r\n", "\n")
    .replace(INVISIBLE, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : visible(child)));

/** `h("a.big", {href}, "text", child)`. The properties are optional, and false children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...nodes(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...nodes(children));
export const $ = (selector) => document.querySelector(selector);

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.classList.add("icon");
  use.setAttribute("href", `#${name}`);
  svg.append(use);
  return svg;
}

/** Show `items` in order, rebuilding only those that changed, so that focus and selections survive. */
export function keyed(parent, keyOf, build) {
  let shown = new Map();
  return (items) => {
    const next = new Map();
    items.forEach((item, index) => {
      const key = keyOf(item, index),
        state = JSON.stringify(item),
        old = shown.get(key);
      next.set(key, old?.state === state ? old : { state, element: build(item) });
    });
    let focused;
    for (const [key, { element }] of shown) {
      if (next.get(key)?.element === element) continue;
      if (element.contains(document.activeElement)) focused = next.get(key)?.element;
      element.remove();
    }
    let place = parent.firstChild;
    for (const { element } of next.values()) {
      if (element === place) place = place.nextSibling;
      else parent.insertBefore(element, place);
    }
    focused?.focus();
    shown = next;
  };
}

export const link = (place, id) => `#/${place}/${encodeURIComponent(id)}`;
export const backLink = () => h("a.back", { href: "#/", ariaLabel: "Back to tasks" }, icon("back"));
export const stars = (rating) =>
  h(
    "span.stars",
    { role: "img", ariaLabel: `${rating} of 5` },
    "★".repeat(rating),
    h("i", "★".repeat(5 - rating)),
  );

export function empty(title, ...more) {
  return h("div.empty", h("h2", title), more);
}

/** The daemon's messages start in lower case and mark commands with backticks. */
export function sentence(message) {
  const text = message.charAt(0).toUpperCase() + message.slice(1) + (/[.?]$/.test(message) ? "" : ".");
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

export function failure(title, error, retry) {
  return empty(
    title,
    h("p", { role: "alert" }, sentence(error.message)),
    h("button", { onclick: retry }, "Try again"),
  );
}

export const problemLine = () => h("p.problem", { role: "alert" });

/** A handler that runs `action` once at a time, and shows its failure in `problem`. */
export function attempt(problem, action) {
  let running = false;
  return async (event) => {
    event.preventDefault();
    if (running) return;
    const control = event.currentTarget;
    control.ariaBusy = running = true;
    fill(problem);
    try {
      await action();
    } catch (error) {
      fill(problem, sentence(error.message));
    }
    control.ariaBusy = running = false;
  };
}

/** Ask before something that cannot be taken back. */
export function confirmThen(action, { title, verb, body }) {
  const problem = problemLine();
  const onsubmit = attempt(problem, () => action().then(() => dialog.close()));
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    "dialog",
    { ariaLabel: title, onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", title),
      body,
      problem,
      h("div.actions", cancel, h("button.primary", verb)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Whatever the bytes are, the browser is told only to save them. */
export function download(data, name) {
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href, download: name.replace(INVISIBLE, "_") || "attachment" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function when(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return null;
  const today = date.toDateString() === new Date().toDateString();
  return h(
    "time",
    { dateTime: date.toISOString(), title: date.toLocaleString() },
    (today ? TIME : DAY).format(date),
  );
}
